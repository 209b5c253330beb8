"""A session's or a run's checkpoints as its owner sees them: the list, the diff, and the undo."""

import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from barry.checkpoints.denied import set_aside_what_git_lacks
from barry.checkpoints.only_copies import maybe_the_only_copies
from barry.checkpoints.plan import Step, UndoPlan, describe, name_of, plan_undo, set_aside
from barry.checkpoints.recorder import LATE_END, Recorder, left_out_of, with_folders
from barry.checkpoints.repository import git_in
from barry.checkpoints.scan import Listing, TooLarge
from barry.checkpoints.store import SessionRow, Store, folder_for
from barry.checkpoints.timeline import Timeline, change_word, is_file, is_file_change
from barry.checkpoints.undo import Undo
from barry.checkpoints.values import (
    HEAD,
    REASONS,
    REMOTE_REFS,
    REPOSITORY,
    Change,
    CheckpointFailed,
    File,
    Folder,
    Key,
    LeftOut,
    Reason,
    Ref,
    Version,
)
from barry.home import Home
from barry.policy.findings import quote
from barry.protocol.audit import timestamp
from barry.protocol.checkpoints import FileChange
from barry.protocol.messages import Refusal
from barry.settings import read_settings
from barry.system.paths import is_within
from barry.wording import first_few

_PATHS_NAMED = 8


class NoCheckpoints(Refusal):
    pass


def latest_in(home: Home, workspace: str, id_start: str = "") -> SessionRow | None:
    """The session that started last in this workspace, of those with checkpoints and such an id."""
    with closing(Store(folder_for(home, workspace))) as store:
        if store.exists:
            with store.locked():
                return next((row for row in store.sessions() if row.id.startswith(id_start)), None)
    return None


@contextmanager
def open_review(home: Home, workspace: str, id: str) -> Iterator["Review"]:
    """`id` is a session's or a run's. Raises `NoCheckpoints`, and `Refusal` if the store can't be used."""
    try:
        with closing(Store(folder_for(home, workspace))) as store:
            rows = []
            if store.exists:
                with store.locked():
                    rows = [row for row in store.sessions() if id in (row.id, row.run)]
                    policy = store.policy_of(rows[0].id) if rows else None
        if not (rows and policy):
            raise NoCheckpoints(f"{id[:8]} has no checkpoints: they were switched off, failed, or have expired.")
        recorder = Recorder(home, rows[0].id, policy, read_settings(home).checkpoints)
        with closing(recorder.store):
            yield Review(id, recorder, rows, os.path.realpath(home.worktrees))
    except TooLarge as error:
        raise Refusal(f"{error}. Move some files away, or have git ignore them, and try again.") from None
    except CheckpointFailed as error:
        raise Refusal(f"the checkpoints can't be used: {error}.") from None


class Review:
    def __init__(self, id: str, recorder: Recorder, rows: Sequence[SessionRow], worktrees: str) -> None:
        """`worktrees` is the folder of those that Barry makes."""
        self._worktrees = worktrees
        self.id, self.workspace = id, recorder.policy.workspace
        self._recorder, self._store, self._sessions = recorder, recorder.store, {row.id for row in rows}
        is_open = any(row.ended is None for row in rows)
        with recorder.locked():
            if is_open:
                recorder.record("look", "")
            self.timeline = self._read_timeline()
            self.is_running = any(self._store.is_alive(row.id) for row in rows)

    def _read_timeline(self) -> Timeline:
        return Timeline(self._store.checkpoints_since(self._sessions), self._sessions)

    def left_out(self) -> dict[Reason, list[str]]:
        """What the workspace's latest checkpoint has no copy of, by the reason."""
        paths = defaultdict(list)
        with self._recorder.locked():
            for path, entry in sorted(left_out_of(self._store.latest_folders(Listing))):
                paths[entry.reason].append(os.fsdecode(path) + ("" if entry.edition else "/"))
        return dict(paths)

    # The diff

    def files(self, since: int = 1) -> list[FileChange]:
        changes = self._file_changes(since)
        return [FileChange(it.key.name.decode(errors="backslashreplace"), change_word(it)) for it in changes]

    def patch(self, since: int = 1, *options: str) -> bytes:
        """As `git diff` prints it with these options. It lacks the files of which there is no copy."""
        changes = [it for it in self._file_changes(since) if not _left_out_in(it)]
        if not changes:
            return b""
        with self._recorder.locked():
            before = self._tree({it.key.name: it.before for it in changes})
            after = self._tree({it.key.name: it.after for it in changes})
            git = self._store.objects.git.with_settings("core.quotePath=false")
            return git.run("diff-tree", "-r", *(options or ["--patch"]), before, after)

    def notes(self, since: int = 1) -> list[str]:
        """What the patch doesn't show."""
        uncopied = defaultdict(list)
        for change in self._file_changes(since):
            if left_out := _left_out_in(change):
                uncopied[change_word(change), left_out.reason].append(os.fsdecode(change.key.name))
        notes = [
            f"{word.capitalize()}, with no copy to show ({REASONS[reason]}): {first_few(paths, _PATHS_NAMED)}."
            for (word, reason), paths in uncopied.items()
        ]
        if in_git := _git_changes_among(self.timeline.changes(since)):
            notes.append(f"In git, it changed {first_few(in_git, _PATHS_NAMED)}.")
        if others := list(map(os.fsdecode, self.timeline.files_changed_meanwhile())):
            named = first_few(others, _PATHS_NAMED)
            notes.append(f"Not shown, since they changed between turns or while another session was at work: {named}.")
        return notes + self._warnings()

    def _warnings(self) -> list[str]:
        warnings = ["The session is still running."] if self.is_running else []
        if late := [it.time for it in self.timeline.checkpoints if it.cause == LATE_END]:
            warnings.append(
                "The session was killed, or its last checkpoint failed, "
                f"so all that changed here until {timestamp(late[-1])} is taken for its work."
            )
        return warnings

    def _file_changes(self, since: int) -> list[Change]:
        return [change for change in self.timeline.changes(since) if is_file_change(change.key, change)]

    def _tree(self, files: dict[bytes, Version]) -> bytes:
        entries = (
            b"%o %b\t%b\0" % (_git_mode(it), it.blob.encode(), name)
            for name, it in files.items()
            if isinstance(it, File)
        )
        with tempfile.TemporaryDirectory(dir=self._store.folder) as scratch:
            git = self._store.objects.git.with_variables(GIT_INDEX_FILE=f"{scratch}/index")
            git.run("update-index", "-z", "--index-info", input=b"".join(entries))
            return git.run("write-tree").strip()

    # The undo

    def plan(self, number: int, paths: Sequence[bytes], *, force: bool) -> UndoPlan:
        """`paths` are from the workspace. Takes a checkpoint, which isn't listed, to see the workspace as it is."""
        with self._recorder.locked():
            self._refuse_removed_worktree()
            self._recorder.record("look", "", also=self._saved_files(number))
            return self._plan(number, paths, force=force)

    def undo(self, shown: UndoPlan, number: int, paths: Sequence[bytes], *, force: bool) -> tuple[Undo, int]:
        """Does the steps that were shown, where they still apply. Also returns the checkpoint that undoes this."""
        recorder = self._recorder
        with recorder.locked():
            recorder.record("undo", f"before an undo to checkpoint {number}", also=self._saved_files(number))
            self._store.commit()
            steps = set(self._plan(number, paths, force=force).steps)
            undo = Undo(self.workspace, recorder.policy.user_home, self._store.objects)
            undo.failures |= {step.key: "it has just changed again" for step in shown.steps if step not in steps}
            undo.apply([step for step in shown.steps if step in steps])
        with suppress(CheckpointFailed), recorder.locked():  # the next checkpoint would record the same
            recorder.record("undone", "")
        return undo, len(self.timeline.checkpoints)

    def irreversible(self, plan: UndoPlan, number: int) -> list[str]:
        """What the session did that lies outside every checkpoint."""
        pushes = self._pushes(plan.moved_remote_refs)
        return [*self.timeline.irreversible(number), *pushes, *self._forgotten_worktrees(plan)]

    def beyond_reach(self, plan: UndoPlan, number: int) -> list[str]:
        """What can't be undone, and warnings about the plan."""
        warnings = [f"This can't be undone: {action}." for action in self.irreversible(plan, number)]
        if nested := first_few(self._nested_repositories(plan), _PATHS_NAMED):
            warnings.append(f"In a nested repository only files are put back, not HEAD, branches or index: {nested}.")
        if shared := first_few(self._shared_with_other_worktrees(plan), _PATHS_NAMED):
            warnings.append(f"warning: someone at work in another worktree may have changed {shared}.")
        return warnings + self._warnings()

    def _refuse_removed_worktree(self) -> None:
        """Its files would come back in a folder that git no longer knows."""
        if is_within(self.workspace, self._worktrees) and not os.path.exists(self.workspace):
            raise Refusal(
                f"{self.id[:8]} worked in a worktree that has been removed, so there are no files to put back. "
                f"`barry diff {self.id[:8]}` shows its changes. To drop any commits that it left, delete their branch."
            )

    def _forgotten_worktrees(self, plan: UndoPlan) -> Iterator[str]:
        """A worktree's or a submodule's `.git` is a file, which names a folder that no checkpoint holds."""
        for key, _, target in plan.steps:
            if key.kind == "file" and key.name.endswith(b"/.git") and isinstance(target, File):
                with self._recorder.locked(), self._store.objects.reading() as read:
                    link = read(target.blob).removeprefix(b"gitdir: ").rstrip(b"\n")
                folder = os.path.dirname(key.name)
                if not os.path.exists(os.path.normpath(os.path.join(os.fsencode(self.workspace), folder, link))):
                    name = quote(os.fsdecode(folder))
                    yield f"git has forgotten the worktree {name}, so its files come back, but git won't work there"

    def _nested_repositories(self, plan: UndoPlan) -> list[str]:
        folders, known = with_folders(it.key.name for it in plan.steps if it.key.kind == "file"), self._recorder.folders
        return sorted(os.fsdecode(it) for it in folders if it + b"/" in known and b".git" in known[it + b"/"].entries)

    def _shared_with_other_worktrees(self, plan: UndoPlan) -> list[str]:
        """The worktrees of a repository have one stash, and the same branches, tags and settings."""
        state = self._recorder.state
        if not state.in_other_worktrees:
            return []
        own = (HEAD, Key("ref", state.refs[HEAD.name].branch))
        return [
            name_of(it.key) for it in plan.steps if it.key.kind in ("ref", "stash", "settings") and it.key not in own
        ]

    def _saved_files(self, number: int) -> list[bytes]:
        """The session may have made git ignore a file before it overwrote that file."""
        start = self.timeline.position_of(number)
        events = ((key, it) for key, events in self.timeline.events.items() for it in events if it.position > start)
        return [
            key.name
            for key, it in events
            if key.kind == "file" and it.source != "outside" and isinstance(it.before, File)
        ]

    def _plan(self, number: int, paths: Sequence[bytes], *, force: bool) -> UndoPlan:
        self.timeline = self._read_timeline()
        is_wiped_out = not self._recorder.folders[b""].entries
        by_anyone = force and (bool(paths) or is_wiped_out)
        plan = plan_undo(self.timeline, number, selects=self._selector(paths), force=force, by_anyone=by_anyone)
        set_aside(
            plan, self._branches_of_other_worktrees(plan), plan.lost, "another worktree is on it, or has moved it"
        )
        recorder = self._recorder
        set_aside_what_git_lacks(plan, recorder.state, os.fsencode(self.workspace), recorder.policy.user_home)
        if not force:
            reason = "it may hold what came from a place of which there is no copy"
            set_aside(plan, maybe_the_only_copies(plan, self.timeline, number, self.workspace), plan.left, reason)
        _keep_folders_in_use(plan)
        if paths:
            return plan
        # The states of two different repositories can't be compared. One that is gone is put back as a whole.
        if REPOSITORY in plan.lost:
            return _only(plan, lambda key: key.kind == "file" or key == REPOSITORY)
        if (events := self.timeline.events.get(REPOSITORY)) and events[-1].after is None:
            whole = plan_undo(self.timeline, number, selects=lambda key: key.kind != "file", force=True, by_anyone=True)
            plan = _only(plan, lambda key: key.kind == "file")
            if force or events[-1].source == "own":
                plan.steps.extend(whole.steps)
            elif whole.steps:
                plan.left[REPOSITORY] = "it was deleted after the session"
        return plan

    def _branches_of_other_worktrees(self, plan: UndoPlan) -> set[Key]:
        """The journal doesn't follow a branch while another worktree is on it, so it may hold commits with no copy."""
        state, refs = self._recorder.state, (step for step in plan.steps if step.key.kind == "ref")
        return {
            key for key, seen, _ in refs if key.name in state.in_other_worktrees or state.refs.get(key.name) != seen
        }

    def _selector(self, paths: Sequence[bytes]) -> Callable[[Key], bool]:
        repository, parents = self._recorder.state.repository, with_folders(paths)
        prefixes = tuple(b"" if path == b"." else path + b"/" for path in paths)

        def selects(key: Key) -> bool:
            name = key.name
            if key.kind == "staged" and repository:
                name = os.path.relpath(os.path.join(repository.top, name), os.fsencode(self.workspace))
            elif key.kind != "file":
                return False
            return name in parents or (name.startswith(prefixes) and not name.startswith(b"../"))

        return selects if paths else lambda _: True

    def _pushes(self, moved: Sequence[Step]) -> Iterator[str]:
        """A push from inside a script shows only in the log of the remote-tracking branch."""
        if not (repository := self._recorder.state.repository):
            return
        git, targets = git_in(repository, self._recorder.policy.user_home), defaultdict(set)
        for step in moved:
            if isinstance(step.current, Ref):
                targets[step.key.name].add(f"{step.current.target} update by push".encode())
        for name, lines in targets.items():
            log = git.run("log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs", name, "--")
            if lines.intersection(log.splitlines()):
                yield f"the push to {os.fsdecode(name.removeprefix(REMOTE_REFS))}"


def _git_changes_among(changes: Iterator[Change]) -> list[str]:
    own = (it for it in changes if it.key.kind != "file" and not it.key.name.startswith(REMOTE_REFS))
    return [name for _, name in describe([Step(change.key, change.before, None) for change in own])]


def _keep_folders_in_use(plan: UndoPlan) -> None:
    """A folder that holds something which stays can't be removed, so the plan mustn't say that it will be."""
    in_use = with_folders(key.name for key in (*plan.left, *plan.lost) if key.kind == "file")
    plan.steps[:] = [
        it for it in plan.steps if not (isinstance(it.current, Folder) and it.target is None and it.key.name in in_use)
    ]


def _only(plan: UndoPlan, keeps: Callable[[Key], bool]) -> UndoPlan:
    return plan._replace(
        steps=[step for step in plan.steps if keeps(step.key)],
        left={key: reason for key, reason in plan.left.items() if keeps(key)},
        lost={key: reason for key, reason in plan.lost.items() if keeps(key)},
    )


def _left_out_in(change: Change) -> LeftOut | None:
    return next((it for it in (change.before, change.after) if isinstance(it, LeftOut) and is_file(it)), None)


def _git_mode(file: File) -> int:
    return stat.S_IFLNK if stat.S_ISLNK(file.mode) else stat.S_IFREG | (0o755 if file.mode & stat.S_IXUSR else 0o644)
