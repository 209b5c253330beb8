"""Says what a call would destroy for good. It takes no checkpoint, so it is quick enough for each `rm` of a build."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from barry.policy.findings import quote
from barry.policy.globs import includes_file
from barry.protocol.keeper import TakeCheckpoint
from barry.protocol.policy import FileUse
from barry.system.paths import is_within

_GIT_FOLDER = ".git"


def unsaved_loss(
    workspace: str,
    unsaved: Mapping[bytes, str],
    call: TakeCheckpoint,
    tracked: Callable[[], Collection[bytes]],
) -> str | None:
    """`unsaved` gives, by its path from the workspace, why no checkpoint holds each piece of work."""
    if not unsaved:
        return None
    # A write goes through a link, while a deletion takes the link itself.
    files = (FileUse(os.path.realpath(path), "write") for path in call.overwrites if not os.path.isdir(path))
    for use in (*call.discards, *files):
        target = _entry_of(use.path)
        for name, reason in unsaved.items():
            path = os.path.normpath(os.path.join(workspace, os.fsdecode(name)))
            is_reached = _reaches(use, target, path, call.path_globs) and os.path.lexists(path)
            if is_reached and (not (use.contents and use.contents.tracked_only) or name in tracked()):
                return f"the call would destroy {_named(name)}, which no checkpoint holds ({reason})"
    return None


def loss_without_a_checkpoint(
    workspace: str, discards: Sequence[FileUse], unignored: Callable[[Collection[bytes]], list[bytes]]
) -> str | None:
    """For when the last checkpoint has failed, so that anything which git doesn't ignore may be the only copy."""
    existing = [use for use in discards if os.path.lexists(use.path)]
    for use in filter(_drops_refs, existing):
        top = os.path.dirname(_entry_of(use.path))
        if is_within(workspace, top) or unignored([*from_workspace(workspace, [use.path])]):
            return "the call would drop a branch or a stash entry"
    paths = unignored([*from_workspace(workspace, [use.path for use in existing])])
    return f"the call would destroy {_named(paths[0])}" if paths else None


def from_workspace(workspace: str, paths: Sequence[str]) -> Iterator[bytes]:
    """Skips the paths that are outside the workspace. A folder that holds the workspace is `.`."""
    for path in map(_entry_of, paths):
        if is_within(workspace, path):
            yield b"."
        elif is_within(path, workspace):
            yield os.fsencode(os.path.relpath(path, workspace))


def _entry_of(path: str) -> str:
    """With the links on the way resolved, but not one at the end."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _drops_refs(use: FileUse) -> bool:
    """`git branch -D` and `git stash drop` are described as reaching into `.git`, and sparing the folder itself."""
    return os.path.basename(use.path) == _GIT_FOLDER and use.contents is not None and _GIT_FOLDER in use.contents.skip


def _reaches(use: FileUse, target: str, path: str, globs: Sequence[str]) -> bool:
    if use.contents is None:
        return path == target
    if not (is_within(path, target) and includes_file(os.path.basename(path), use.contents)):
        return False
    spelled = f"./{os.path.relpath(path, target)}"
    return all(fnmatchcase(spelled, glob) for glob in globs)


def _named(path: bytes) -> str:
    return "files in the workspace" if path == b"." else quote(os.fsdecode(path))
