"""File patterns, which read like gitignore's.

A pattern is either *floating* (`*.pem`, `**/.ssh/**`), and matches at any depth anywhere on the machine, or
*anchored* at a root folder. A match on a folder covers all beneath it.
"""

import functools
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import re2

from barry.policy import globs
from barry.policy.disk import Disk
from barry.protocol.policy import Policy, Rule

_PLACES = """
    workspace git tmp caches barry-home barry-code identities bags stores claude codex pi gnupg xdg-config xdg-data
    moved-credentials
""".split()
"""The names that a pattern may start with, as `${name}`. Each stands for some folders."""

_PLACE_PREFIX = re.compile(r"(?P<place>~|\$\{[^}/]*\})(?:/|\Z)")
Places = Mapping[str, Sequence[str]]


def places_of(policy: Policy) -> Places:
    return {**policy.places, "workspace": (policy.workspace,), "~": (policy.user_home,)}


def working_folders(places: Places) -> list[str]:
    """The workspace, and the folders that `barry allow --write` has added to it."""
    return [*places["workspace"], *places.get("allowed", ())]


def searched_folders(places: Places) -> list[str]:
    """Where a sandbox applies floating patterns: the working folders, and the rest of the workspace's repository."""
    tops = places.get("repositories", ())
    outside = (
        it for it in places["workspace"] if "/.git/" in f"{it}/" or not it.startswith(tuple(f"{top}/" for top in tops))
    )
    return list(dict.fromkeys([*tops, *outside, *places.get("allowed", ())]))


def git_folders_of(places: Places) -> list[str]:
    """Those of all the working folders."""
    return [*places.get("git", ()), *places.get("allowed-git", ())]


def check_pattern(pattern: str) -> None:
    """Raises `ValueError` for a pattern that would not do what it appears to."""
    start = _PLACE_PREFIX.match(pattern)
    if not pattern or pattern != pattern.strip():
        raise ValueError("it is empty, or has a space at one end")
    if pattern.startswith("!"):
        raise ValueError("`!` does not lift a rule here; list the pattern under `except`")
    if start and start["place"] != "~" and start["place"][2:-1] not in _PLACES:
        raise ValueError(f"{start['place']} is not a known place; use ${{workspace}}, `~` or an absolute path")
    if not start and re.match(r"~\w+/|\$\w+/|\$\{|%\w+%", pattern):
        raise ValueError("variables are not expanded; start with `~/`, `${workspace}/` or `/`")
    if re.search(r"\\[\w.]|[^\\/]\\\*+$", pattern):
        raise ValueError("separate folders with `/`, not a backslash")
    if any("," in choices and "/" in choices for choices in re.findall(r"(?<!\\)\{[^{}]*\}", pattern)):
        raise ValueError("`{…}` chooses among names, so it can't hold a `/`; write a pattern for each")
    if "[" in pattern:
        globs.check_regex(_regex_for(pattern.split("/")))


def _regex_for(segments: Sequence[str]) -> str:
    """The regex for path segments, each with its leading slash, and for anything under the last."""
    parts = list(segments)
    while parts and parts[-1] == "**":
        parts.pop()
    return "".join("(?:/.*)?" if part == "**" else "/" + globs.name_regex(part) for part in parts) + "(?:/|$)"


class PathRules:
    """One list of patterns. The cost of a match barely grows with their number.

    A list that `permits` follows links only in the folder that a pattern starts from. A list that denies also
    follows links in the rest of the pattern, so that `~/.ssh/**` covers the folder that `~/.ssh` links to, and it
    covers each second mount of what it denies.
    """

    def __init__(self, rules: Sequence[Rule], places: Places, disk: Disk, *, permits: bool = False) -> None:
        self.floats = False
        """Whether any of the patterns is floating."""
        self.roots: dict[str, Rule] = {}
        """The deepest folder or file that holds all of an anchored pattern's matches."""
        self._entries: list[tuple[str, Rule]] = []
        resolve = functools.cache(disk.resolve)
        # Containers often put the home folder in /tmp, and that doesn't make its files temporary.
        in_tmp = tuple(f"{folder}/" for folder in places.get("tmp", ()))
        homes = {f"{form}/" for home in places["~"] if home.startswith(in_tmp) for form in (home, resolve(home))}
        self._not_temporary = tuple(homes) if permits else ()
        for rule in rules:
            bases, segments = split_pattern(rule.text, places)
            if bases is None:
                self.floats = True
                self._entries.append((_regex_for(segments), rule))
                continue
            fixed = list(takewhile(lambda part: not globs.has_wildcards(part), segments))
            roots = {_join(base, fixed) for folder in bases for base in (folder, resolve(folder))}
            if not permits or bases == ["/"]:
                roots |= {resolve(root) for root in roots}
            if not permits:
                roots = {counterpart for root in roots for counterpart in in_each_checkout(root, places)}
                roots |= {second for root in roots for second in disk.second_paths.of(root)}
            for root in sorted(roots):
                self._add(root, segments[len(fixed) :], rule)
                if not permits:
                    self._add_mounts_from_beneath(root, rule, disk)
        self._set = globs.regex_set([regex for regex, _ in self._entries], ignore_case=True)

    def _add(self, root: str, segments: Sequence[str], rule: Rule) -> None:
        self.roots.setdefault(root, rule)
        self._entries.append((f"^{globs.literal_regex(root.rstrip('/'))}{_regex_for(segments)}", rule))

    def _add_mounts_from_beneath(self, root: str, rule: Rule, disk: Disk) -> None:
        """For the entry that was added last: a part of what it matches may be mounted somewhere else."""
        regex, inside = self._entries[-1][0].encode(), root.rstrip("/") + "/"
        for mount_point, origins in disk.second_paths.origins.items():
            beneath = (globs.to_re2_text(origin) for origin in origins if origin.startswith(inside))
            if any(re2.search(regex, origin, globs.re2_options()) for origin in beneath):
                self._add(mount_point, (), rule)

    def matching(self, path: str, disk: Disk) -> Rule | None:
        """The first rule that covers a normalised absolute path."""
        if not self._entries:
            return None
        text = globs.to_re2_text(path)
        # The set ignores case. Only a match in another case, which is rare, asks the disk whether it ignores case too.
        for index in self._set.search(text):
            rule = self._entries[index][1]
            if rule.text.startswith("${tmp}") and f"{path}/".startswith(self._not_temporary):
                continue
            if _in_exact_case(self._entries[index][0]).search(text) or disk.ignores_case(path):
                return rule
        return None


@functools.lru_cache(maxsize=1024)
def _in_exact_case(regex: str) -> Any:
    return re2.compile(regex.encode(), globs.re2_options())


def split_pattern(pattern: str, places: Places) -> tuple[list[str] | None, list[str]]:
    """The folders that a pattern starts from (None if it floats), and its segments from there."""
    start = _PLACE_PREFIX.match(pattern)
    segments = [part for part in pattern[start.end() if start else 0 :].split("/") if part not in ("", ".")]
    if start:
        return list(places.get(start["place"].strip("${}"), ())), segments
    if pattern.startswith("/"):
        return ["/"], segments
    if pattern.startswith("**/"):
        return None, segments[1:]
    if "/" not in pattern.rstrip("/") and pattern.rstrip("/") not in (".", ".."):
        return None, segments
    return list(places["workspace"]), segments


def in_each_checkout(path: str, places: Places) -> set[str]:
    """What is denied in a session's worktree is denied in the checkout that it came from, and the other way round."""
    tops = places.get("checkouts", ())
    return {path, *(other + path[len(top) :] for top in tops if f"{path}/".startswith(f"{top}/") for other in tops)}


def _join(base: str, segments: Sequence[str]) -> str:
    return posixpath.normpath(posixpath.join(base, *segments))


def quoted(path: os.PathLike[str] | str) -> str:
    """A path as a file pattern that matches only itself, and what is beneath it."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(path))
