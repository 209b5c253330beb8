"""Reads what a checkpoint holds of the workspace's repository: HEAD, branches, tags, the stash, the index, settings."""

import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from barry.checkpoints.git import Git
from barry.checkpoints.objects import SaveBlob
from barry.checkpoints.values import (
    HEAD,
    REPOSITORY,
    SETTINGS,
    STASH,
    UNFINISHED,
    Change,
    CheckpointFailed,
    File,
    Key,
    Ref,
    Repository,
    Staged,
    Stash,
    Stored,
    Unfinished,
)
from barry.system.repositories import repository_root
from barry.system.stamps import is_settled, stamp_of

_REF_FORMAT = "--format=%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)%00"
# The first that exists counts: a rebase may be in the middle of a merge, and `git am` uses a rebase's folder.
_MARKERS = {
    b"rebase-apply/applying": "am",
    b"rebase-apply": "rebase",
    b"rebase-merge": "rebase",
    b"MERGE_HEAD": "merge",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"REVERT_HEAD": "revert",
    b"sequencer": "cherry-pick",
}
_LONGEST_NOTE = 4096
# Only `ls-files --debug` shows what `git add -N` has marked, and version 2 of the index has no room for that mark.
_INDEX_WITHOUT_MARKS, _INTENT_TO_ADD = b"DIRC\0\0\0\2", 1 << 29
_FLAGS = re.compile(rb"([^\0]*)\0[^\0]*?\tflags: (\w+)\n")


class RepositoryState(Stored):
    repository: Repository | None = None
    refs: dict[bytes, Ref] = {}
    """HEAD, branches, tags and remote-tracking branches."""
    in_other_worktrees: frozenset[bytes] = frozenset()
    """The branches that other worktrees are on. What happens to those is no doing of this workspace's sessions."""
    stash: Stash | None = None
    settings: File | None = None
    index: bytes = b""
    """As `git ls-files --stage -v -z` prints it, but with the letter N for an intent to add."""
    refs_stamp: int | None = None
    index_stamp: int | None = None
    unfinished: Unfinished | None = None


def git_in(repository: Repository, user_home: str) -> Git:
    folders = {"GIT_DIR": repository.git_folder, "GIT_OBJECT_DIRECTORY": repository.common_folder + b"/objects"}
    return Git(repository.top, {"HOME": user_home, "GIT_WORK_TREE": repository.top, **folders})


def find_repository(workspace: str, user_home: str) -> Repository | None:
    """None too if git can't read the repository, or if the repository ignores the whole workspace."""
    if not (root := repository_root(Path(workspace))):
        return None
    top = os.fsencode(root)
    git = Git(top, {"HOME": user_home, "GIT_DIR": top + b"/.git", "GIT_WORK_TREE": top})
    with suppress(CheckpointFailed, ValueError):
        output = git.run("rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
        git_folder, common_folder, object_format = output.splitlines()
        if root == Path(workspace) or not ignored_among(git, [os.fsencode(os.path.relpath(workspace, root))]):
            return Repository(
                top, git_folder, os.path.realpath(os.path.join(top, common_folder)), object_format.decode()
            )
    return None


def ignored_among(git: Git, paths: Collection[bytes]) -> set[bytes]:
    """The paths, from git's working directory, that an ignore rule matches, whether or not git tracks them."""
    asked = b"".join(b"./%b\0" % path for path in paths)  # so that a leading colon is no pathspec magic
    matched = git.run("check-ignore", "--no-index", "--stdin", "-z", input=asked, succeeds_with=(0, 1))
    return {path[2:] for path in matched.split(b"\0")[:-1]}


def read_state(
    workspace: str, user_home: str, old: RepositoryState, save: SaveBlob, is_denied: Callable[[bytes], bool]
) -> RepositoryState:
    """Gives `old` itself if git's files are as they were, and then starts no process."""
    began, repository = time.time_ns(), old.repository
    if repository and old.refs_stamp is not None and _refs_stamp(repository, began) == old.refs_stamp:
        new = old
    elif repository := find_repository(workspace, user_home):
        stamp = _refs_stamp(repository, began)
        new = _with_refs(replace(old, repository=repository, refs_stamp=stamp), git_in(repository, user_home))
        settings = repository.common_folder + b"/config"
        new = replace(new, settings=None if is_denied(settings) else _saved(settings, save))
    else:
        return RepositoryState() if old.repository else old
    stamp = _stamp([repository.git_folder + b"/index"], began)
    if stamp is None or stamp != old.index_stamp:
        new = replace(new, index=read_index(repository, git_in(repository, user_home)), index_stamp=stamp)
    unfinished = unfinished_in(repository)
    return new if unfinished == new.unfinished else replace(new, unfinished=unfinished)


def read_index(repository: Repository, git: Git) -> bytes:
    index = git.run("ls-files", "--stage", "-v", "-z")
    if _note_in(repository.git_folder + b"/index").startswith(_INDEX_WITHOUT_MARKS):
        return index
    entries = _FLAGS.findall(git.run("ls-files", "--debug", "-z"))
    intended = {path for path, flags in entries if int(flags, 16) & _INTENT_TO_ADD}
    return b"\0".join(b"N" + line[1:] if line.partition(b"\t")[2] in intended else line for line in index.split(b"\0"))


def unfinished_in(repository: Repository) -> Unfinished | None:
    for marker, command in _MARKERS.items():
        if os.path.exists(path := repository.git_folder + b"/" + marker):
            return Unfinished(command, _note_in(path))
    return None


def linked_worktrees(repository: Repository) -> Iterator[bytes]:
    """The `.git` file of each of the repository's other worktrees, as a whole path."""
    with suppress(OSError):
        for name in os.listdir(folder := repository.common_folder + b"/worktrees/"):
            if link := _note_in(folder + name + b"/gitdir"):
                path = os.path.realpath(os.path.join(folder + name, link))
                if path != repository.top + b"/.git":
                    yield path


def _note_in(path: bytes) -> bytes:
    """Empty unless it is a plain file: a session could put a pipe there, or a link to a denied file."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return os.read(descriptor, _LONGEST_NOTE).rstrip(b"\n")
        finally:
            os.close(descriptor)
    return b""


def _with_refs(state: RepositoryState, git: Git) -> RepositoryState:
    refs, checked_out = {}, set()
    listing = git.run("for-each-ref", _REF_FORMAT, "refs/heads", "refs/tags", "refs/remotes", "refs/stash")
    for name, target, symbolic, worktree in (row.split(b"\0") for row in listing.split(b"\0\n")[:-1]):
        if not symbolic:
            refs[name] = Ref(target.decode())
        if worktree:
            checked_out.add(name)
    head = git.run("symbolic-ref", "--quiet", "HEAD", succeeds_with=(0, 1)) or git.run("rev-parse", "HEAD")
    refs[HEAD.name] = Ref(head.strip().decode(errors="backslashreplace"))
    stash = read_stash(git) if refs.pop(b"refs/stash", None) else None
    return replace(state, refs=refs, in_other_worktrees=frozenset(checked_out - {head.strip()}), stash=stash)


def read_stash(git: Git) -> Stash | None:
    log = git.run("log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs", "refs/stash", "--")
    entries = [line.partition(b" ") for line in reversed(log.splitlines())]
    return Stash(tuple((commit.decode(), message) for commit, _, message in entries)) if entries else None


def _saved(path: bytes, save: SaveBlob) -> File | None:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode):
            return File(mode, save(file.read()))
    return None


def _refs_stamp(repository: Repository, began: int) -> int | None:
    common = repository.common_folder
    paths = [repository.git_folder + b"/HEAD", repository.git_folder + b"/reftable"]
    paths += [common + b"/" + name for name in (b"config", b"packed-refs", b"reftable", b"logs/refs/stash")]
    paths += [folder for folder, _, _ in os.walk(common + b"/refs")]  # git writes a ref by renaming a file
    paths.append(common + b"/HEAD")  # this and the next say which branches the other worktrees are on
    with suppress(OSError):
        paths += [b"%b/worktrees/%b/HEAD" % (common, name) for name in os.listdir(common + b"/worktrees")]
    if repository.git_folder != repository.top + b"/.git":
        paths.append(repository.top + b"/.git")
    return _stamp(paths, began)


def _stamp(paths: list[bytes], began: int) -> int | None:
    """None if a path has changed too lately for its stamp to be relied on."""
    stamps = []
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            stamps.append(0)
            continue
        if not is_settled(status, began):
            return None
        stamps.append(stamp_of(status))
    return hash(tuple(stamps))


def changes_between(old: RepositoryState, new: RepositoryState) -> Iterator[Change]:
    # A branch that is deleted along with its worktree still counts: that is done from outside the worktree.
    theirs = (old.in_other_worktrees | new.in_other_worktrees) & new.refs.keys()
    names = (old.refs.keys() | new.refs.keys()) - theirs
    candidates = [
        Change(REPOSITORY, old.repository, new.repository),
        Change(SETTINGS, old.settings, new.settings),
        Change(STASH, old.stash, new.stash),
        Change(UNFINISHED, old.unfinished, new.unfinished),
        *(Change(Key("ref", name), old.refs.get(name), new.refs.get(name)) for name in sorted(names)),
    ]
    yield from (change for change in candidates if change.before != change.after)
    if old.index != new.index:
        old_lines, new_lines = set(old.index.split(b"\0")), set(new.index.split(b"\0"))
        paths = {line.partition(b"\t")[2] for line in old_lines ^ new_lines}
        before, after = staged_in(old.index, paths), staged_in(new.index, paths)
        yield from (Change(Key("staged", path), before.get(path), after.get(path)) for path in sorted(paths))


def staged_in(index: bytes, paths: Collection[bytes] | None = None) -> dict[bytes, Staged]:
    """Each line starts with a letter. It is S for skip-worktree, and in lower case for assume-unchanged."""
    stages, letters = defaultdict(list), {}
    for line in index.split(b"\0")[:-1]:
        stage, _, path = line.partition(b"\t")
        if paths is None or path in paths:
            stages[path].append(stage[2:].decode())
            letters[path] = stage[:1]
    return {path: Staged(tuple(stages[path]), it in b"Ss", it.islower(), it == b"N") for path, it in letters.items()}
