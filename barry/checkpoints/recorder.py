"""Takes a session's checkpoints. All of this blocks, so a keeper runs it in a thread."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property

from barry.checkpoints import history
from barry.checkpoints.git import Git
from barry.checkpoints.ignored import IgnoredPaths
from barry.checkpoints.repository import (
    RepositoryState,
    changes_between,
    find_repository,
    git_in,
    ignored_among,
    linked_worktrees,
    read_state,
)
from barry.checkpoints.scan import Listing, Scan, Selection
from barry.checkpoints.store import Store, folder_for
from barry.checkpoints.values import (
    REASONS,
    REMOTE_REFS,
    Change,
    Checkpoint,
    CheckpointFailed,
    File,
    Kind,
    LeftOut,
    Repository,
)
from barry.home import Home
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.policy import Call, FileUse, Policy
from barry.settings import CheckpointSettings

REPOSITORY_ROW, SKIPPED_COMMITS_ROW = b"/repository", b"/skipped commits"
LATE_END = "the end, saved late"
# A folder that is no repository has no ignore rules of its own.
_IGNORED_WITHOUT_A_REPOSITORY = (b"node_modules", b"__pycache__", b".venv", b".cache")
_FEW_OBJECTS, _FEW_FOLDERS, _FEW_IGNORED = 5000, 300, 30
_SMALL_INDEX = 1 << 20  # bytes, which list about 10,000 files
_STATE_PLACES = ("barry-home", "claude", "codex", "pi", "xdg-data")
_KEPT_EVEN_IF_UNCHANGED: tuple[Kind, ...] = ("start", "turn", "end", "undo")
_LEAVES_SESSION_AT_WORK: dict[Kind, bool] = {"turn": True, "call": True, "idle": False}
# However much a session has written, its end must be saved, and its damage can be seen and undone.
_NEVER_TOO_LARGE: tuple[Kind, ...] = ("end", "look", "undo", "undone")
# What git ignores can mostly be made again, and the guards and the sandbox protect what the policy denies.
_WORK_WITHOUT_A_COPY = ("large", "repository", "unreadable")
_WORKTREE = "the link that makes its folder a worktree of this repository"


class _Stopped(Exception):
    pass


class Recorder:
    def __init__(self, home: Home, session: str, policy: Policy, settings: CheckpointSettings) -> None:
        self.session, self.policy = session, policy
        self.store = Store(folder_for(home, policy.workspace))
        self.folders: dict[bytes, Listing] = {}
        self.state = RepositoryState()
        """This and `folders` are the workspace as the last checkpoint saw it."""
        self.is_stopped = False
        """Any thread may set this. A long scan then ends at once, and its checkpoint records no changes."""
        self._home, self._settings, self._workspace = home, settings, os.fsencode(policy.workspace)
        self.ignored_paths = IgnoredPaths(self._workspace)
        self._known_ignored = set[bytes]()
        self._revision: int | None = None
        self._has_cut_a_scan_short = False
        self._is_denied = cache(self._judge_denied)

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Holds off the workspace's other sessions. Raises `CheckpointFailed`."""
        try:
            with self.store.locked(self._object_format, on_wait):
                yield
        except BaseException:
            self._revision = None  # the store has rolled back, so what is in memory may be ahead of it
            raise

    def start(self, *, acts: bool) -> bool:
        """Changes are not put down to a session until it `acts`. False if it is stopped before it gets the lock."""
        with suppress(_Stopped), self.locked(self._check_stop):
            self.record("start", "the start")
            self.store.open_session(self.session, self.policy, acts=acts)
            return True
        return False

    def record(self, kind: Kind, cause: str, *, always: bool = False, also: Collection[bytes] = ()) -> None:
        """For use inside `locked`. A checkpoint that finds no change is mostly dropped, unless it is `always` kept.

        `also` names files to hold even if git now ignores them.
        """
        store, changes = self.store, []
        with suppress(_Stopped):
            changes = self._save_changes(kind, also)
        others = store.sessions(only_open=True)
        at_work = sorted((it for it in others if it.acted), key=lambda it: -(it.acted or 0))
        authors = (self.session,) if kind == "undone" else tuple(it.id for it in at_work)
        for dead in (it.id for it in others if not store.is_alive(it.id)):
            store.add(Checkpoint(time.time(), dead, "end", LATE_END, tuple(changes), authors))
            store.end_session(dead)
            changes = []
        if changes or always or kind in _KEPT_EVEN_IF_UNCHANGED:
            store.add(Checkpoint(time.time(), self.session, kind, cause, tuple(changes), authors))
        if kind == "end":
            store.end_session(self.session)
        elif (acts := _LEAVES_SESSION_AT_WORK.get(kind)) is not None and (not acts or authors[:1] != (self.session,)):
            store.set_acting(self.session, acts=acts)

    def record_irreversible(self, actions: tuple[str, ...]) -> None:
        """For use inside `locked`. Looks at no file."""
        self.store.add(Checkpoint(time.time(), self.session, "look", "", irreversible=actions))

    def unsaved_work(self) -> dict[bytes, str]:
        """For use inside `locked`. What would be lost for good if it were deleted now, with the reason."""
        found = {
            path: REASONS[it.reason] for path, it in left_out_of(self.folders) if it.reason in _WORK_WITHOUT_A_COPY
        }
        if os.path.isdir(self._workspace + b"/.git"):
            has_remote = any(name.startswith(REMOTE_REFS) for name in self.state.refs)
            skipped = self.store.latest(SKIPPED_COMMITS_ROW, set[str])
            if self.state.in_other_worktrees:
                found[b".git"] = "other worktrees keep their commits in it"
            elif skipped and not has_remote:
                found[b".git"] = "too large, and no remote has its commits"
        return found | self._worktrees_of(self.state.repository)

    def worktrees(self) -> dict[bytes, str]:
        """The part of `unsaved_work` that is known without the store."""
        return self._worktrees_of(self._repository)

    def _worktrees_of(self, repository: Repository | None) -> dict[bytes, str]:
        links = linked_worktrees(repository) if repository else ()
        return {os.path.relpath(link, self._workspace): _WORKTREE for link in links}

    def tracked(self) -> list[bytes]:
        """From the workspace, the paths that git's index had at the last checkpoint."""
        return self._tracked_in(self.state)

    def unignored(self, paths: Collection[bytes]) -> list[bytes]:
        """Works without the store, since it tells which files a checkpoint that has failed would have held."""
        # Git is asked about their folders too, so that a build needs no process for each file in an ignored one.
        unknown = [path for path in paths if self._known_ignored.isdisjoint(with_folders([path]))]
        with suppress(CheckpointFailed):
            self._known_ignored |= self._ignored(self._repository, with_folders(unknown)) if unknown else set()
        return [path for path in unknown if self._known_ignored.isdisjoint(with_folders([path]))]

    @cached_property
    def _repository(self) -> Repository | None:
        """For when no checkpoint has found it."""
        return find_repository(self.policy.workspace, self.policy.user_home)

    def _save_changes(self, kind: Kind, also: Collection[bytes]) -> list[Change]:
        store, policy = self.store, self.policy
        if self._has_cut_a_scan_short:
            raise _Stopped
        if self._revision != (revision := store.revision()):
            self.folders = store.latest_folders(Listing)
            self.state = store.latest(REPOSITORY_ROW, RepositoryState) or RepositoryState()
            self._revision = revision
        old = self.state
        if len(self.folders) > _FEW_FOLDERS:
            self._check_stop()
        with store.objects.saving() as save:
            new = read_state(policy.workspace, policy.user_home, old, save, self._is_denied)
            if len(new.index) > _SMALL_INDEX:
                self._check_stop()
            scan = Scan(self._workspace, self.folders, self._selection(kind, new, also), self._check_stop)
            reconsiders = kind in ("start", "undo") or bool(also)
            scan.run(save, reconsiders=reconsiders, lists_all=kind not in _LEAVES_SESSION_AT_WORK)
        changes = [*scan.changes, *changes_between(old, new)] if new is not old else scan.changes
        folders = {name: it for name, it in (self.folders | scan.listings).items() if it}
        if new.repository and len(changes) > len(scan.changes):
            self._save_history(old, new, changes, folders)
        store.set_latest(scan.listings | ({REPOSITORY_ROW: new} if new is not old else {}))
        is_first, self.folders, self.state = not self.folders, folders, new
        return [] if is_first else [*changes, *self.ignored_paths.changes(folders)]

    def _save_history(
        self, old: RepositoryState, new: RepositoryState, changes: list[Change], folders: dict[bytes, Listing]
    ) -> None:
        assert new.repository
        store, top, git = self.store, new.repository.top, git_in(new.repository, self.policy.user_home)
        if new.repository.object_format != store.objects.format:
            return
        if new.repository != old.repository:
            store.set_latest({SKIPPED_COMMITS_ROW: history.commits_to_skip(git, new, self._workspace)})
        skipped = store.latest(SKIPPED_COMMITS_ROW, set[str]) or set()
        saved = history.own_commits(old)
        candidates = history.reachable(git, history.own_commits(new) - saved, saved | skipped)
        candidates |= {blob: it.key.name for it in changes for blob in history.staged_blobs_in(it.after)}
        if len(candidates) > _FEW_OBJECTS:
            self._check_stop()
        history.save_history(
            git,
            store.objects,
            candidates,
            held=set(blobs_in(folders.values())),
            is_denied=lambda path: self._is_denied(top + b"/" + path),
            largest_file=self._settings.largest_file,
        )

    def _tracked_in(self, state: RepositoryState) -> list[bytes]:
        prefix = self._prefix_in(state)
        paths = dict.fromkeys(line.partition(b"\t")[2] for line in state.index.split(b"\0")[:-1])
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    def _prefix_in(self, state: RepositoryState) -> bytes:
        inside = self._workspace.removeprefix(state.repository.top).lstrip(b"/") if state.repository else b""
        return inside + b"/" if inside else b""

    def _selection(self, kind: Kind, state: RepositoryState, also: Collection[bytes]) -> Selection:
        @cache
        def held_despite_ignore_rules() -> set[bytes]:
            return with_folders([*self._tracked_in(state), *also])

        def ignored(paths: Collection[bytes]) -> set[bytes]:
            matched = self._ignored(state.repository, paths)
            # Parsing a large index takes long, and mostly nothing in it even begins like an ignored path.
            start = b"\t" + self._prefix_in(state)
            may_be_held = also or len(matched) > _FEW_IGNORED or any(start + path in state.index for path in matched)
            return matched - held_despite_ignore_rules() if may_be_held else matched

        def staged_blob(path: bytes, read: Callable[[], bytes | None]) -> str | None:
            ending = b" 0\t%b%b\0" % (self._prefix_in(state), path)
            if ending not in state.index or (content := read()) is None:
                return None
            blob = self.store.objects.id_of(content)
            return blob if blob.encode() + ending in state.index else None

        return Selection(
            ignored=ignored,
            is_denied=lambda path: self._is_denied(os.path.join(self._workspace, path)),
            staged_blob=staged_blob,
            state_folders=self._state_folders,
            largest_file=self._settings.largest_file,
            most_bytes=self._settings.most_bytes // 2,  # which leaves room for the changes to it
            leaves_out_excess=kind in _NEVER_TOO_LARGE,
        )

    def _ignored(self, repository: Repository | None, paths: Collection[bytes]) -> set[bytes]:
        home, usual = self.policy.user_home, set[bytes]()
        if repository:
            git = git_in(repository, home)
        else:
            usual = {path for path in paths if path.rpartition(b"/")[2] in _IGNORED_WITHOUT_A_REPOSITORY}
            git = Git("/", {"HOME": home, "GIT_DIR": str(self.store.folder / "git"), "GIT_WORK_TREE": self._workspace})
        return (usual | ignored_among(git._replace(folder=self._workspace), paths)) - {b".git"}

    @cached_property
    def _state_folders(self) -> set[bytes]:
        """For a workspace that holds them, as the home folder does. They change with every session."""
        folders = [folder for place in _STATE_PLACES for folder in self.policy.places.get(place, ())]
        folders += [str(self._home.worktrees), str(self._home.jobs), f"{self.policy.user_home}/.claude.json"]
        return {os.path.relpath(os.fsencode(os.path.realpath(folder)), self._workspace) for folder in folders}

    @cached_property
    def _compiled(self) -> CompiledPolicy:
        return CompiledPolicy(self.policy)

    def _judge_denied(self, path: bytes) -> bool:
        call = Call(files=(FileUse(os.fsdecode(path), "read"),))
        return decide_with_full_budget(self._compiled, call).verdict == "deny"

    def _object_format(self) -> str:
        repository = find_repository(self.policy.workspace, self.policy.user_home)
        return repository.object_format if repository else "sha1"

    def _check_stop(self) -> None:
        if self.is_stopped:
            self._has_cut_a_scan_short = True
            raise _Stopped


def left_out_of(folders: dict[bytes, Listing]) -> Iterator[tuple[bytes, LeftOut]]:
    for folder, listing in folders.items():
        yield from ((folder + name, entry) for name, entry in listing.entries.items() if isinstance(entry, LeftOut))


def blobs_in(listings: Iterable[Listing]) -> Iterator[str]:
    return (entry.blob for listing in listings for entry in listing.entries.values() if isinstance(entry, File))


def with_folders(paths: Iterable[bytes]) -> set[bytes]:
    """These paths, and every folder that holds one of them."""
    found = set[bytes]()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition(b"/")[0]
    return found
