"""Finds the paths on disk at which a policy's file patterns may begin to match.

A pattern that covers a folder covers all beneath it, so a match begins at a name that fits the pattern's last
part. That is tested once for the listings of many folders, which is what keeps a large workspace quick. The search may
find too much: `Rights` decides what each path gets.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from barry.home import Home
from barry.policy import globs
from barry.policy.patterns import in_each_checkout, places_of, searched_folders, split_pattern
from barry.policy.secrets.guard import file_patterns
from barry.protocol.policy import Field, Policy
from barry.sandbox.listings import walk

# Where a pattern that matches anywhere is looked for in the home folder, and how deep. All of it would take minutes.
_CREDENTIAL_PLACES = {"": 1, ".config": 2, ".ssh": 3, ".aws": 3, ".docker": 2, ".kube": 2, ".cargo": 1, ".gem": 1}
_FOLDERS_AT_ONCE = 32
_FIELDS: tuple[Field, ...] = ("files.deny", "files.denyWrite", "files.except", "files.writable")


class Candidates(NamedTuple):
    paths: set[str]
    """Not all of them exist."""
    unlisted: set[str]
    """Folders that could not be searched."""


def candidates(policy: Policy) -> Candidates:
    places = places_of(policy)
    result = Candidates(set(), set())
    searches: defaultdict[tuple[str, float], set[str]] = defaultdict(set)
    anywhere = [(os.path.join(policy.user_home, name), depth) for name, depth in _CREDENTIAL_PLACES.items()]
    workspaces = [(copy, math.inf) for folder in searched_folders(places) for copy in in_each_checkout(folder, places)]
    for pattern in _file_patterns(policy):
        bases, parts = split_pattern(pattern, places)
        while parts and parts[-1] == "**":
            parts.pop()
        if bases is None:
            for place in (*workspaces, *anywhere):
                searches[place].update(parts[-1:])
            continue
        fixed = list(takewhile(lambda part: not globs.has_wildcards(part), parts))
        roots = (os.path.normpath(os.path.join(base, *fixed)) for base in bases)
        for root in (copy for it in roots for copy in in_each_checkout(it, places)):
            result.paths.add(root)
            if rest := parts[len(fixed) :]:
                searches[root, math.inf if "**" in rest else len(rest)].add(rest[-1])
    for place in workspaces if policy.gives_stand_ins else ():
        searches[place].add(".git")  # a nested repository's settings may hold a login
    kept_in = next((Home(Path(home)).listings for home in places.get("barry-home", ())), None)
    for (root, depth), names in searches.items():
        if names:
            result.paths.update(_search(os.path.normpath(root), depth, names, result.unlisted, kept_in))
    return result


def candidates_in(folders: Iterable[str], policy: Policy) -> set[str]:
    """The files at the top level of these folders that a pattern which matches anywhere may deny."""
    rules = (rule for it in policy.bounds for rule in (*it.rules.get("files.deny", ()), *file_patterns(it)))
    patterns = (split_pattern(rule.text, places_of(policy)) for rule in rules)
    names = {parts[-1] for bases, parts in patterns if bases is None and parts and parts[-1] != "**"}
    listings = [it for folder in folders for it in walk(folder, 1, set(), None)] if names else []
    return set(filter(os.path.isfile, _matching(listings, names))) if listings else set()


def _file_patterns(policy: Policy) -> set[str]:
    rules = [rule for bound in policy.bounds for field in _FIELDS for rule in bound.rules.get(field, ())]
    return {rule.text for rule in (*rules, *(rule for bound in policy.bounds for rule in file_patterns(bound)))}


def _search(
    top: str, depth: float, name_globs: Iterable[str], unlisted: set[str], kept_in: Path | None
) -> Iterator[str]:
    if not os.path.lexists(top) and os.access(os.path.dirname(top), os.X_OK):
        return
    yield from _matching(list(walk(top, depth, unlisted, kept_in)), name_globs)


def _matching(folders: Sequence[tuple[str, str]], name_globs: Iterable[str]) -> Iterator[str]:
    matcher = globs.regex_set(sorted(f"/{globs.name_regex(glob)}/" for glob in name_globs), ignore_case=True)

    def matches(names: str) -> bool:
        return bool(matcher.search(globs.to_re2_text(names)))

    for start in range(0, len(folders), _FOLDERS_AT_ONCE):
        batch = folders[start : start + _FOLDERS_AT_ONCE]
        for folder, names in batch if matches("".join([names for _, names in batch])) else ():
            found = (name for name in names.split("/") if name and matches(f"/{name}/")) if matches(names) else ()
            yield from (f"{folder.rstrip('/')}/{name}" for name in found)
