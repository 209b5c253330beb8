"""Takes back what a throwaway worktree has done to the branches, tags and stashes that it shares with the checkout.

The user may be at work in the checkout meanwhile. So a ref is deleted only if it leads to the worktree's own work.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.protocol.messages import Refusal

Git = Callable[..., str]
"""Runs git in the checkout."""

_SWITCHED_TO = re.compile(r"\tcheckout: moving from \S+ to (\S+)$", re.MULTILINE)
_COMMITTED = re.compile(r"^\w+ (\w+) [^\t]*\tcommit\b", re.MULTILINE)
_STASH_ENTRY = re.compile(r"^(stash@\{\d+\}) (?:WIP on|On) ([^\s:]+):", re.MULTILINE)
_BRANCHES = "refs/heads/"
_OF_A_WORKTREE = f"{_BRANCHES}barry/"  # which goes when Barry removes that other worktree
_NOTE = "barry-refs"  # in the worktree's own git folder


class SharedRefChanges(NamedTuple):
    was_on: Collection[str]
    """The new branches that the worktree has been on."""
    at_its_commits: Collection[str] = ()
    """The new refs at commits that were made in the worktree."""
    deleted_refs: Mapping[str, str] = {}
    """Each with its object."""
    dropped_stashes: Mapping[str, str] = {}
    """Each one's message by its commit, the oldest first."""


def note_shared_refs(own_folder: Path, git: Git) -> None:
    (own_folder / _NOTE).write_text(json.dumps([_refs(git), _stashes(git)]))


def read_changes(own_folder: Path, own_branch: str, git: Git) -> SharedRefChanges:
    """Raises `OSError` and `ValueError`."""
    earlier_refs, earlier_stashes = json.loads((own_folder / _NOTE).read_text())
    log, refs, stashes = os.fsdecode((own_folder / "logs/HEAD").read_bytes()), _refs(git), _stashes(git)
    new = {ref: objects[-1] for ref, objects in refs.items() if ref not in earlier_refs}
    return SharedRefChanges(
        {own_branch, *(name for name in _SWITCHED_TO.findall(log) if _BRANCHES + name in new)},
        [ref for ref, commit in new.items() if commit in _COMMITTED.findall(log)],
        {ref: it[0] for ref, it in earlier_refs.items() if ref not in refs and not ref.startswith(_OF_A_WORKTREE)},
        {commit: message for commit, message in earlier_stashes.items() if commit not in stashes},
    )


def take_back(changes: SharedRefChanges, git: Git) -> None:
    """Once the worktree is gone. Git keeps a branch that another worktree is on."""
    with suppress(Refusal):
        for stash, branch in reversed(_STASH_ENTRY.findall(git("stash", "list", "--format=%gd %gs"))):
            if branch in changes.was_on:
                git("stash", "drop", stash)
    branches = {ref.removeprefix(_BRANCHES) for ref in changes.at_its_commits if ref.startswith(_BRANCHES)}
    commands = [
        *(("update-ref", "-d", ref) for ref in changes.at_its_commits if not ref.startswith(_BRANCHES)),
        ("branch", "--delete", "--force", "--", *branches.union(changes.was_on)),
        *(("update-ref", "--", ref, target, "") for ref, target in changes.deleted_refs.items()),
        *(("stash", "store", f"--message={it}", "--", commit) for commit, it in changes.dropped_stashes.items()),
    ]
    for command in commands:
        with suppress(Refusal):
            git(*command)


def _refs(git: Git) -> dict[str, list[str]]:
    """Each branch and tag, with its object and, for an annotated tag, that object's commit."""
    listing = git("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", _BRANCHES, "refs/tags")
    return {ref: objects for ref, *objects in map(str.split, listing.splitlines())}


def _stashes(git: Git) -> dict[str, str]:
    lines = reversed(git("stash", "list", "--format=%H %gs").splitlines())
    return {commit: message for commit, _, message in (line.partition(" ") for line in lines)}
