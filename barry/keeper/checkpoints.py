"""A keeper's side of checkpoints: when to take one, what to say if it fails, and the line that ends a session."""

import math
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import TypeVar

import trio

from barry.checkpoints.losses import from_workspace, loss_without_a_checkpoint, unsaved_loss
from barry.checkpoints.plan import plan_undo
from barry.checkpoints.recorder import Recorder
from barry.checkpoints.scan import TooLarge
from barry.checkpoints.timeline import Timeline, is_file_change
from barry.checkpoints.values import REMOTE_REFS, CheckpointFailed
from barry.home import Home
from barry.protocol.keeper import TakeCheckpoint
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.settings import CheckpointSettings, read_settings
from barry.system.paths import is_within
from barry.wording import counted

T = TypeVar("T")


class Checkpoints:
    def __init__(self, home: Home, session: str, policy: Policy, show_notice: Callable[[str], None]) -> None:
        settings = CheckpointSettings()
        with suppress(Refusal):  # `barry status` names the mistake
            settings = read_settings(home).checkpoints
        self.start_is_saved = trio.Event()
        """Set too if the first checkpoint has failed."""
        self._recorder, self._show_notice = Recorder(home, session, policy, settings), show_notice
        self._worktrees = os.path.realpath(home.worktrees)
        self._one_at_a_time = trio.Lock()
        self._acts_from_the_start = self._has_started = self._has_ended = self._has_warned = False
        self._lasting_failure: CheckpointFailed | None = None
        self._last_failure: CheckpointFailed | None = None
        """None once a later checkpoint has succeeded."""
        self._began = time.time()
        self._users_unsaved_work: dict[bytes, str] = {}
        """Only what was there at the start or came between turns: a session may delete a large file that it made."""

    @asynccontextmanager
    async def around_session(self, *, waits_for_a_prompt: bool) -> AsyncIterator[None]:
        """The first checkpoint is taken while the session starts. A call that may change files waits for it."""
        self._acts_from_the_start = not waits_for_a_prompt
        with closing(self._recorder.store):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._save_start)
                try:
                    yield
                finally:
                    with trio.CancelScope(shield=True):
                        await self._save_end()

    async def take(self, request: TakeCheckpoint) -> str | None:
        """Returns a clause that says what the call would destroy for good, if it would."""
        await self.start_is_saved.wait()
        with suppress(CheckpointFailed):
            if request.saves:
                await self._in_thread(partial(self._take, request))
                self._last_failure = None
            if request.irreversible:
                await self._in_thread(partial(self._note_irreversible, request.irreversible))
        if not (request.discards or request.overwrites):
            return None
        if self._last_failure:  # git may have to be asked
            return await trio.to_thread.run_sync(self._objection, request)
        return self._objection(request)

    def _objection(self, request: TakeCheckpoint) -> str | None:
        recorder, failure = self._recorder, self._last_failure
        workspace = recorder.policy.workspace
        paths = from_workspace(workspace, [*(use.path for use in request.discards), *request.overwrites])
        # What a program deletes of this session's own output is mostly its scratch files.
        recorder.ignored_paths.follow(paths, recorder.folders, older_than=math.inf if request.saves else self._began)
        if failure and (loss := loss_without_a_checkpoint(workspace, request.discards, recorder.unignored)):
            return f"{loss}, and the checkpoint before it failed ({failure})"
        unsaved = self._users_unsaved_work if self._has_started else recorder.worktrees()
        return unsaved_loss(workspace, unsaved, request, recorder.tracked)

    def _note_irreversible(self, actions: tuple[str, ...]) -> None:
        if self._has_started and not self._has_ended:
            with self._recorder.locked():
                self._recorder.record_irreversible(actions)

    def _take(self, request: TakeCheckpoint) -> None:
        if self._has_started and not self._has_ended:
            with self._recorder.locked():
                recorder = self._recorder
                before = recorder.unsaved_work() if request.kind == "turn" else None
                recorder.record(request.kind, request.cause, always=request.is_listed)
                if self._users_unsaved_work or before is not None:
                    self._users_unsaved_work = {
                        path: reason
                        for path, reason in recorder.unsaved_work().items()
                        if path in self._users_unsaved_work or (before is not None and path not in before)
                    }

    async def _save_start(self) -> None:
        with trio.CancelScope(shield=True), suppress(CheckpointFailed):
            await self._in_thread(lambda: None)
        self.start_is_saved.set()

    def drop_unsaved_start(self) -> None:
        """For the end. If the start isn't saved yet, no call has been let through that could change a file."""
        self._recorder.is_stopped |= not self.start_is_saved.is_set()

    async def _save_end(self) -> None:
        self.drop_unsaved_start()
        await self.start_is_saved.wait()
        with suppress(CheckpointFailed, OSError):  # `OSError`: the terminal is gone
            if self._has_started and (line := await self._in_thread(self._end)):
                self._show_notice(line)
        self._has_ended = True

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """Saves the start first, if that has yet to succeed. Tells the user of the first failure."""

        def start_and_work() -> T:
            if not (self._has_started or self._has_ended) and self._recorder.start(acts=self._acts_from_the_start):
                self._has_started = True
                with self._recorder.locked():
                    self._users_unsaved_work = self._recorder.unsaved_work()
            return work()

        async with self._one_at_a_time:
            if self._lasting_failure:
                raise self._lasting_failure
            try:
                return await trio.to_thread.run_sync(start_and_work)
            except CheckpointFailed as error:
                self._on_failure(error)
                raise

    def _on_failure(self, error: CheckpointFailed) -> None:
        self._last_failure = error
        # A workspace that was small enough at the start may shrink again, as when a build cleans up.
        if isinstance(error, TooLarge) and not self._has_started:
            self._lasting_failure = error
        if not self._has_warned:
            self._has_warned = True
            with suppress(OSError):
                self._show_notice(
                    f"warning: a checkpoint failed, so `barry undo` may not restore all that this session changes: "
                    f"{error}. A command that deletes or discards files needs approval until one succeeds."
                )

    def _end(self) -> str | None:
        recorder, self._has_ended = self._recorder, True
        with recorder.locked():
            recorder.record("end", "the end")
            recorder.store.commit()
            timeline = Timeline(recorder.store.checkpoints_since([recorder.session]), [recorder.session])
        changes = list(timeline.changes())
        files = sum(is_file_change(change.key, change) for change in changes)
        if not files and all(it.key.kind == "file" or it.key.name.startswith(REMOTE_REFS) for it in changes):
            return None
        id = (recorder.policy.run or recorder.session)[:8]
        changed = f"{counted(files, 'file')} changed" if files else "No file changed, but the repository did"
        if recorder.policy.run and is_within(recorder.policy.workspace, self._worktrees):  # which may go with the run
            return f"{changed}. `barry diff {id}` shows the changes."
        plan = plan_undo(timeline, 1, selects=lambda _: True, force=False, by_anyone=False)
        is_partial = plan.lost or timeline.irreversible()
        undo = "takes back what it can, which isn't everything" if is_partial else "takes them back"
        return f"{changed}. `barry diff {id}` shows the changes, and `barry undo {id}` {undo}."
