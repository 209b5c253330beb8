"""Pathname expansion. Patterns are those of `fnmatch`, so a quoted wildcard is written `[*]`."""

import re
from collections.abc import Callable, Collection

from barry.policy.disk import UNLISTED, Disk
from barry.policy.globs import LONGEST_FNMATCH, matches_glob

WILDCARD = re.compile(r"[*?]|\[[^\[]*\]|[+@!]\(")

_QUOTABLE = re.compile(r"([*?\[(])")
_EXTENDED = re.compile(r"([?*+@!])\(([^()]*)\)")
_CLASSES = {
    "[^": "[!",
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:graph:]": '"-~!',
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": ":-@!-/_`{-~",
    "[:space:]": " \t-\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}


def escape(text: str) -> str:
    return _QUOTABLE.sub(r"[\1]", text)


def matcher(pattern: str, disk: Disk) -> Callable[[str], bool]:
    """A test of one name. A pattern too intricate to follow matches too much rather than too little."""
    if len(pattern) > LONGEST_FNMATCH:
        return lambda name: True
    disk.spend(len(pattern))
    if "[" in pattern:
        for spelled, members in _CLASSES.items():
            pattern = pattern.replace(spelled, members)
    group = _EXTENDED.search(pattern)
    if not group:
        return lambda name: matches_glob(name, pattern)
    before, after = pattern[: group.start()], pattern[group.end() :]
    if "(" in before + after:
        return lambda name: True
    anything = f"{before}*{after}"
    choices = [before + choice + after for choice in group[2].split("|")]
    if group[1] == "!":
        return lambda name: matches_glob(name, anything) and not any(matches_glob(name, c) for c in choices)
    choices += {"@": [], "?": [before + after]}.get(group[1], [anything])
    return lambda name: any(matches_glob(name, choice) for choice in choices)


def expand_glob(pattern: str, cwd: str, disk: Disk, options: Collection[str] = ()) -> list[str]:
    """The existing paths that match, spelled as the pattern spells them. `shopt` sets the `options`."""
    base = "" if pattern.startswith("/") else cwd + "/"
    hidden = "dotglob" in options
    fold: Callable[[str], str] = str.lower if "nocaseglob" in options else str
    *folders, last = pattern.split("/")
    paths = [""]
    for segment in folders:
        if segment == "**":
            paths = [folder for path in paths for folder in _folders_under(base, path, disk, hidden=hidden)]
        else:
            paths = [path + "/" for path in _match_segment(base, paths, segment, disk, fold, hidden=hidden)]
    if last == "**" and "globstar" in options:
        paths = [folder for path in paths for folder in _folders_under(base, path, disk, hidden=hidden)]
    paths = _match_segment(base, paths, last, disk, fold, hidden=hidden)
    return sorted(paths if WILDCARD.search(last) else [path for path in paths if _may_exist(base + path, disk)])


def _may_exist(path: str, disk: Disk) -> bool:
    return disk.exists(path) or UNLISTED in path or disk.is_inaccessible(path)


def _match_segment(
    base: str, paths: list[str], segment: str, disk: Disk, fold: Callable[[str], str], *, hidden: bool
) -> list[str]:
    if not paths or not WILDCARD.search(segment):
        disk.spend(len(paths))
        return [path + segment for path in paths]
    matches = matcher(fold(segment), disk)
    hidden = hidden or segment.startswith(".") or "(." in segment or "|." in segment
    matched = []
    for path in paths:
        if (entries := disk.entries(base + path)) is None:
            matched.append(path + UNLISTED)
        else:
            matched += [path + it.name for it in entries if (hidden or it.name[0] != ".") and matches(fold(it.name))]
    return matched


def _folders_under(base: str, top: str, disk: Disk, *, hidden: bool) -> list[str]:
    """`**/` is taken to descend, as it does in zsh and under `globstar`."""
    folders = [top]
    for folder in folders:
        folders += [
            f"{folder}{entry.name}/"
            for entry in disk.entries(base + folder) or ()
            if entry.is_folder and (hidden or entry.name[0] != ".")
        ]
    return folders
