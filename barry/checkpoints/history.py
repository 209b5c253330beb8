"""Copies commits and staged contents into the store, where they outlast `git gc`, and back again for an undo."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping

from barry.checkpoints.git import Git, as_lines
from barry.checkpoints.objects import Objects, copy_objects
from barry.checkpoints.repository import RepositoryState
from barry.checkpoints.values import HEAD, REMOTE_REFS, Ref, Staged, Stash, Version

_WHOLE_HISTORY_KIB = 100 << 10
_SUBMODULE_MODE = "160000"


def commits_in(version: Version) -> list[str]:
    match version:
        case Ref() if not version.is_symbolic:
            return [version.target]
        case Stash(entries):
            return [commit for commit, _ in entries]
    return []


def staged_blobs_in(version: Version) -> list[str]:
    stages = map(str.split, version.stages if isinstance(version, Staged) else ())
    return [blob for mode, blob, _ in stages if mode != _SUBMODULE_MODE]


def own_commits(state: RepositoryState) -> set[str]:
    """The tips that an undo in this workspace may have to put back."""
    own = (ref for name, ref in state.refs.items() if not _is_kept_elsewhere(name, state))
    return {commit for version in (*own, state.stash) for commit in commits_in(version)}


def _is_kept_elsewhere(name: bytes, state: RepositoryState) -> bool:
    return name.startswith(REMOTE_REFS) or name in state.in_other_worktrees


def commits_to_skip(git: Git, state: RepositoryState, workspace: bytes) -> set[str]:
    """A small repository inside the workspace is copied whole. Of any other, what exists elsewhere too is skipped.

    If nothing does, all that HEAD leads to is skipped, since copying it would hold the session up for too long.
    """
    assert state.repository
    if state.repository.common_folder.startswith(workspace + b"/"):
        sizes = dict(line.split(b": ", 1) for line in git.run("count-objects", "-v").splitlines())
        if int(sizes[b"size"]) + int(sizes[b"size-pack"]) <= _WHOLE_HISTORY_KIB:
            return set()
    elsewhere = {ref.target for name, ref in state.refs.items() if _is_kept_elsewhere(name, state)}
    head = state.refs[HEAD.name]
    return elsewhere or set(commits_in(state.refs.get(head.branch, head)))


def reachable(git: Git, tips: Collection[str], excluded: Iterable[str] = ()) -> dict[str, bytes]:
    """Each object that the tips lead to, with a path that it has. A missing blob or tree is listed too."""
    if not tips:
        return {}
    # `--ignore-missing` would not cover these, since they come on standard input.
    present = described(git, {*tips, *excluded})
    revisions = [*(it for it in tips if it in present), *(f"^{it}" for it in excluded if it in present)]
    lines = git.run("rev-list", "--objects", "--missing=print", "--stdin", input=as_lines(revisions)).split(b"\n")
    return {id.lstrip(b"?").decode(): path for id, _, path in (line.partition(b" ") for line in lines[:-1])}


def save_history(
    git: Git,
    objects: Objects,
    candidates: Mapping[str, bytes],
    *,
    held: Container[str],
    is_denied: Callable[[bytes], bool],
    largest_file: int,
) -> None:
    """`candidates` has each object's path from the repository's top. A denied or large file's blobs are left out."""
    found = described(_without_promises(git, objects), [id for id in candidates if id not in held])
    wanted = [
        id
        for id, (kind, size) in found.items()
        if kind != "blob" or (size <= largest_file and not is_denied(candidates[id]))
    ]
    try:
        copy_objects(wanted, git, objects.git, objects.folder)
    finally:
        objects.remove_drafts()


def with_saved_objects(git: Git, objects: Objects) -> Git:
    """For commands that only read. Git would not write an object that it found here."""
    quoted = os.fsencode(objects.folder / "objects").replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return git.with_variables(GIT_ALTERNATE_OBJECT_DIRECTORIES=b'"%b"' % quoted)


def restore_objects(git: Git, objects: Objects, ids: Collection[str]) -> set[str]:
    """Copies back those of the objects that the repository lacks, and returns those that the store lacks too."""
    missing = set(ids).difference(described(_without_promises(git, objects), ids))
    saved = described(objects.git, missing)
    copy_objects(saved, objects.git, git, objects.folder)
    return missing.difference(saved)


def _without_promises(git: Git, objects: Objects) -> Git:
    """The repository's objects under the store's settings. A partial clone's own would fail on a missing one."""
    return objects.git.with_variables(GIT_OBJECT_DIRECTORY=git.variables["GIT_OBJECT_DIRECTORY"])


def described(git: Git, ids: Collection[str]) -> dict[str, tuple[str, int]]:
    """The type and size of each of the objects that exists."""
    lines = git.run("cat-file", "--batch-check", "--buffer", input=as_lines(ids)) if ids else b""
    return {id: (kind, int(size)) for id, kind, size in _rows_of_three(lines.decode())}


def _rows_of_three(text: str) -> Iterator[list[str]]:
    return (row for row in map(str.split, text.splitlines()) if len(row) == 3)
