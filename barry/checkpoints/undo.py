"""Carries out an undo's steps. Each file is replaced in one rename, so an undo that is cut off can be run again."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from barry.checkpoints import history
from barry.checkpoints.git import NO_USER_SETTINGS, Git
from barry.checkpoints.objects import Objects
from barry.checkpoints.plan import Step
from barry.checkpoints.repository import find_repository, git_in, read_index, read_stash, staged_in, unfinished_in
from barry.checkpoints.scan import UNDO_DRAFT
from barry.checkpoints.values import (
    HEAD,
    REPOSITORY,
    SETTINGS,
    STASH,
    UNFINISHED,
    CheckpointFailed,
    File,
    Folder,
    Key,
    LeftOut,
    Ref,
    Repository,
    Staged,
    Stash,
)

_REFLOG_MESSAGE = "barry undo"
_OWNER_ACCESS = 0o700
# Writing the index can run a filter, and newer versions of git take hooks from their settings.
_SWITCHED_OFF = {b"filter": (b"clean=", b"smudge=", b"process=", b"required=false"), b"hook": (b"enabled=false",)}

ReadBlob = Callable[[str], bytes]


class Undo:
    def __init__(self, workspace: str, user_home: str, objects: Objects) -> None:
        self.failures: dict[Key, str] = {}
        self.notes: list[str] = []
        self._workspace, self._user_home, self._objects = workspace, user_home, objects

    def apply(self, steps: Sequence[Step]) -> None:
        """A step that fails goes into `failures`, and the others are still done."""
        with self._objects.reading() as read:
            self._restore_files([step for step in steps if step.key.kind == "file"], read)
            if git_steps := [step for step in steps if step.key.kind != "file"]:
                with self._failing(REPOSITORY):
                    self._restore_repository(git_steps, read)
        with suppress(OSError, CheckpointFailed):
            self._forget_sizes(step.key.name for step in steps if step.key.kind == "file" and step.target)

    @contextmanager
    def _failing(self, *keys: Key) -> Iterator[None]:
        try:
            yield
        except (OSError, CheckpointFailed) as error:
            self.failures |= dict.fromkeys(keys, getattr(error, "strerror", None) or str(error))

    # Files

    def _restore_files(self, steps: Sequence[Step], read: ReadBlob) -> None:
        """`steps` has each folder before what is in it."""
        for step in reversed(steps):
            if step.current and (
                not step.target or isinstance(step.current, Folder) != isinstance(step.target, Folder)
            ):
                with self._failing(step.key), self._writable_parent(step.key.name) as path:
                    _remove(path, step)
        for step in steps:
            if isinstance(step.target, File | Folder | LeftOut) and step.key not in self.failures:
                with self._failing(step.key), self._writable_parent(step.key.name) as path:
                    if isinstance(step.target, File):
                        _write(path, step.target, read)
                    elif isinstance(step.target, LeftOut):
                        _write(path, File(step.target.mode, step.target.blob), self._read_from_repository)
                    else:
                        with suppress(FileExistsError):
                            os.mkdir(path, _OWNER_ACCESS)
                        _require_no_link(path)
                        os.chmod(path, step.target.mode)

    def _read_from_repository(self, blob: str) -> bytes:
        if not (repository := find_repository(self._workspace, self._user_home)):
            raise CheckpointFailed("the repository that had it is gone")
        return git_in(repository, self._user_home).run("cat-file", "blob", blob)

    @contextmanager
    def _writable_parent(self, name: bytes) -> Iterator[bytes]:
        """Yields the whole path. A link on the way could lead the undo to write outside the workspace."""
        path = os.path.join(os.fsencode(self._workspace), name)
        _require_no_link(parent := os.path.dirname(path))
        os.makedirs(parent, exist_ok=True)
        if os.access(parent, os.W_OK):
            yield path
            return
        mode = os.stat(parent).st_mode
        os.chmod(parent, mode | _OWNER_ACCESS)
        try:
            yield path
        finally:
            os.chmod(parent, mode)

    # The repository

    def _restore_repository(self, steps: Sequence[Step], read: ReadBlob) -> None:
        targets = {step.key: step.target for step in steps}
        if isinstance(lost := targets.get(REPOSITORY), Repository):
            self._make_again(lost)
        if not (repository := find_repository(self._workspace, self._user_home)) or lost not in (None, repository):
            raise CheckpointFailed("it is gone or damaged; clone it again, and then repeat the undo")
        if isinstance(settings := targets.get(SETTINGS), File):
            with self._failing(SETTINGS):
                _write(repository.common_folder + b"/config", settings, read)
        git = _without_programs(git_in(repository, self._user_home))
        # HEAD leaves a branch before that branch is deleted, and a deletion frees a name such as `fix` for `fix/a`.
        refs = sorted((it for it in steps if it.key.kind == "ref"), key=lambda it: (it.key != HEAD, bool(it.target)))
        for step in refs:
            with self._failing(step.key):
                self._set_ref(git, step)
        if STASH in targets:
            with self._failing(STASH):
                self._set_stash(git, stash if isinstance(stash := targets[STASH], Stash) else Stash(()))
        staged = [step for step in steps if step.key.kind == "staged"]
        with self._failing(*(step.key for step in staged)):
            self._set_index(git, staged)
        if UNFINISHED in targets:
            with self._failing(UNFINISHED):
                _quit_unfinished(git, repository)
        if unfinished := unfinished_in(repository):
            command = unfinished.command
            self.notes.append(f"Git is still in the middle of a {command}. `git {command} --quit` forgets it.")

    def _forget_sizes(self, names: Iterable[bytes]) -> None:
        """Git takes a file for changed if its size isn't the one in the index, even when only its line ends differ."""
        if not (repository := find_repository(self._workspace, self._user_home)):
            return
        workspace, git = os.fsencode(self._workspace), git_in(repository, self._user_home)
        paths = {os.path.relpath(os.path.join(workspace, name), repository.top) for name in names}
        entries = staged_in(read_index(repository, git), paths) if paths else {}
        plain = {path: it.stages for path, it in entries.items() if it == Staged(it.stages[:1])}
        lines = [b"%b\t%b" % (stage.encode(), path) for path, (stage,) in plain.items()]
        _update_index(_without_programs(git), lines, "--index-info")

    def _make_again(self, lost: Repository) -> None:
        marker = lost.top + b"/.git"
        if lost.git_folder == marker and lost.top == os.fsencode(self._workspace):
            os.makedirs(lost.top, exist_ok=True)
            _require_no_link(marker)
            Git(lost.top, NO_USER_SETTINGS).run("init", "--quiet", f"--object-format={lost.object_format}")

    def _bring_back(self, git: Git, commits: Sequence[str]) -> None:
        both = history.with_saved_objects(git, self._objects)
        kept = git.run("for-each-ref", "--format=%(objectname)").decode().split()
        try:
            missing = history.restore_objects(git, self._objects, {*commits, *history.reachable(both, commits, kept)})
        except CheckpointFailed:
            missing = set(commits)
        if missing.intersection(commits):
            raise CheckpointFailed("there is no copy of its older commits; fetch them, and then repeat the undo")
        note = "The restored history lacks the versions of denied and very large files, which are never copied."
        if missing and note not in self.notes:
            self.notes.append(note)

    def _set_ref(self, git: Git, step: Step) -> None:
        if not isinstance(step.target, Ref):
            if step.key != HEAD:
                git.run("update-ref", "--no-deref", "-d", step.key.name)
        elif step.target.is_symbolic:
            git.run("symbolic-ref", "-m", _REFLOG_MESSAGE, step.key.name, step.target.branch)
        else:
            self._bring_back(git, [step.target.target])
            git.run("update-ref", "--no-deref", "-m", _REFLOG_MESSAGE, step.key.name, step.target.target)

    def _set_stash(self, git: Git, target: Stash) -> None:
        """Git can add an entry only on top. So entries that are out of order are added again, and then dropped."""
        self._bring_back(git, history.commits_in(target))
        current = list((read_stash(git) or Stash(())).entries)
        kept = 0
        stale = []
        for place, entry in enumerate(current):
            if target.entries[kept : kept + 1] == (entry,):
                kept += 1
            else:
                stale.append(place)
        for commit, message in target.entries[kept:]:
            if current and current[-1][0] == commit:  # git would not log it again
                _drop_stash_entry(git, current, stale.pop())
            git.run("update-ref", "--create-reflog", "-m", message or _REFLOG_MESSAGE, "refs/stash", commit)
            current.append((commit, message))
        for place in reversed(stale):
            _drop_stash_entry(git, current, place)

    def _set_index(self, git: Git, steps: Sequence[Step]) -> None:
        paths = {blob: step.key.name for step in steps for blob in history.staged_blobs_in(step.target)}
        missing = history.restore_objects(git, self._objects, paths)
        for blob in list(missing):  # a denied or large file may itself still hold what was staged
            with suppress(CheckpointFailed):
                if git.run("hash-object", "--no-filters", "--", paths[blob]).strip() == blob.encode():
                    git.run("hash-object", "--no-filters", "-w", "--", paths[blob])
                    missing.remove(blob)
        removal = b"0 %b\t" % (b"0" * len(self._objects.id_of(b"")))
        removals, additions, intended, restored = [], [], [], {}
        for step in steps:
            if missing.intersection(history.staged_blobs_in(step.target)):
                self.failures[step.key] = "there is no copy of it"
                continue
            removals.append(removal + step.key.name)
            if isinstance(step.target, Staged) and step.target.intent_to_add:
                intended.append(step.key.name)
            elif isinstance(step.target, Staged):
                additions += [b"%b\t%b" % (stage.encode(), step.key.name) for stage in step.target.stages]
                restored[step.key.name] = step.target
        _update_index(git, removals + additions, "--index-info")
        _update_index(git, [path for path, it in restored.items() if it.skip_worktree], "--skip-worktree", "--stdin")
        unchanged = [path for path, it in restored.items() if it.assume_unchanged]
        _update_index(git, unchanged, "--assume-unchanged", "--stdin")
        if present := [path for path in intended if os.path.lexists(os.path.join(os.fsencode(git.folder), path))]:
            options = ("--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
            git.run("--literal-pathspecs", "add", *options, input=b"\0".join(present))


def _quit_unfinished(git: Git, repository: Repository) -> None:
    """`--quit` touches no file, unlike `--abort`, and moves what git had stashed by itself to the stash."""
    ended = set[str]()
    while (unfinished := unfinished_in(repository)) and unfinished.command not in ended:
        git.run(unfinished.command, "--quit")
        ended.add(unfinished.command)
    git.run("merge", "--quit")  # a rebase leaves its message behind for the next commit


def _update_index(git: Git, lines: Sequence[bytes], *options: str) -> None:
    if lines:
        git.run("update-index", "-z", *options, input=b"".join(line + b"\0" for line in lines))


def _drop_stash_entry(git: Git, entries: list[tuple[str, bytes]], place: int) -> None:
    git.run("reflog", "delete", "--updateref", "--rewrite", f"refs/stash@{{{len(entries) - 1 - place}}}")
    del entries[place]
    if not entries:
        git.run("update-ref", "-d", "refs/stash")


def _without_programs(git: Git) -> Git:
    names = git.run("config", "-z", "--name-only", "--get-regexp", r"^(filter|hook)\..+\.", succeeds_with=(0, 1))
    sections = {name.rpartition(b".")[0] for name in names.split(b"\0")[:-1]}
    if any(b"=" in section for section in sections):  # `git -c` couldn't name it
        raise CheckpointFailed("its settings name a filter or a hook that can't be switched off")
    return git.with_settings(*(it + b"." + off for it in sections for off in _SWITCHED_OFF[it.partition(b".")[0]]))


def _remove(path: bytes, step: Step) -> None:
    if not isinstance(step.current, Folder):
        os.unlink(path)
        return
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(path, UNDO_DRAFT))
    if step.target or not os.listdir(path):  # a folder that holds ignored files, or files that are left, stays
        os.rmdir(path)


def _write(path: bytes, file: File, read: ReadBlob) -> None:
    draft, content = os.path.join(os.path.dirname(path), UNDO_DRAFT), read(file.blob)
    with suppress(FileNotFoundError):
        os.unlink(draft)
    try:
        if stat.S_ISLNK(file.mode):
            os.symlink(content, draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
                output.write(content)
                output.flush()
                os.fchmod(output.fileno(), stat.S_IMODE(file.mode))
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _require_no_link(path: bytes) -> None:
    if os.path.realpath(path) != path:
        raise CheckpointFailed("a link is in its way")
