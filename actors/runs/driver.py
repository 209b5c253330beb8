"""Takes one run from its stored state to its end, a task at a time."""

import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import trio

from barry.actors.runs.calls import CallJournal
from barry.actors.runs.log import RunLog
from barry.actors.runs.records import RunHeader, RunRecords, RunState
from barry.actors.runs.remote import RemoteAttempt
from barry.actors.runtime.children import log, sole_cause
from barry.actors.runtime.notify import ChangeSignal
from barry.actors.runtime.router import Router
from barry.bags.database import Database
from barry.home import Home
from barry.launch import worktrees
from barry.protocol.messages import OWNER, Refusal, Sender, Unavailable
from barry.protocol.runs import CloseCall, Journalled
from barry.protocol.secrets import RevealedSecrets, RevealSecrets
from barry.protocol.sessions import FindLiveSession
from barry.protocol.vocabulary import REQUESTS
from barry.runs import contracts, following, outputs
from barry.runs.assembly import task_for, task_id
from barry.runs.plans import Plan, Step
from barry.runs.pool import Pool
from barry.runs.progress import LONGEST_PAUSE, Progress, TaskResult, advance, beginning, sent_away
from barry.runs.prompts import assignment
from barry.runs.tasks import TaskFiles
from barry.sandbox.rights import is_within
from barry.secrets.masking import Mask
from barry.stores.store import Store, StoreError

_KEEPER_GRACE_SECONDS = 30
_FAREWELL_SECONDS = 60
_CANCELLED = TaskResult("cancelled")


class DriverContext(NamedTuple):
    """What all of the runtime's drivers share."""

    home: Home
    router: Router
    store: Store
    records: RunRecords
    pool: Pool
    plan_slot: Callable[[RunHeader], Awaitable[Plan]]


class Driver:
    plan: Plan
    progress: Progress

    def __init__(
        self, means: DriverContext, heading: RunHeader, plan: Plan | None, inherited: Mapping[str, str]
    ) -> None:
        """With a `plan` it is a new run, which has nothing else in the store."""
        self.heading = heading
        self.changed = ChangeSignal()
        self.calls = CallJournal(means.store, heading.id)
        self.assignment: str | None = None
        """What it waits for the session that started it to do."""
        self.task: str | None = None
        """The prompt that an agent may report on now."""
        self.remote: RemoteAttempt | None = None
        self.can_travel = plan.can_travel if plan else True
        """Until it has a plan, nothing says that it can't."""
        self.is_recovered = trio.Event()
        self._means, self._records, self._id = means, means.records, heading.id
        self._inherited = inherited
        self._fresh = RunState(plan) if plan else None
        self._log = RunLog(means.records, heading.id, self.changed)
        self._report: TaskResult | None = None
        self._mistake: str | None = None
        self._cancelling = self._has_lost_a_call = False
        self._nudged = ChangeSignal()
        self._scope = trio.CancelScope()

    @property
    def step(self) -> Step:
        return self.plan.steps[self.progress.step]

    async def drive(self, *, is_remote: bool) -> bool:
        """Says whether the run has ended, or else needs another place. After a crash it goes on from the store."""
        if not (state := await self._recover()):
            return True
        if is_remote and not (self.can_travel or self._cancelling or (state.progress and state.progress.is_remote)):
            return False
        if state.progress:
            await self._sweep_all_but(task_id(self._id, state.progress))
        await self._take_up(state, is_remote=is_remote)
        while self.progress.status == "running":
            if is_remote and not (self.progress.is_remote or self._cancelling):
                return False
            files = TaskFiles(self._means.home, task := task_id(self._id, self.progress))
            ending = _CANCELLED
            with trio.CancelScope() as self._scope:
                if not self._cancelling:
                    ending = await self._perform(files)
            self.can_travel &= not (self.remote and self.remote.cannot_travel)
            self.task = self.assignment = self.remote = None
            if ending.how != "finished" and not await self._dismiss(files, task):
                ending = TaskResult("hopeless", "some of its processes won't die")
            await self._commit(_CANCELLED if self._cancelling else ending)
            following.clear(files)
        return True

    async def cancel(self) -> None:
        await self._records.mark_cancelling(self._id)
        self._cancelling = True
        self._scope.cancel()

    def nudge(self) -> None:
        """A session has ended, which may be the one that it waits for."""
        self._nudged.ring()

    async def take_report(self, output: str, error: str | None) -> None:
        """Raises `Refusal` for an output that the agent can still mend."""
        task, mask = self.task, Mask((await self._secrets()).values)
        if error and error.strip():
            report = TaskResult("failed", f"the agent reported failure: {mask.text(error)[:4000]}")
        else:
            schema = self.step.action.output_schema
            report = await trio.to_thread.run_sync(outputs.reported, schema, output, mask)
            if report.how != "finished":
                self._mistake = report.detail
                raise Refusal(f"{report.detail}. The run is still open; call complete_action again.")
        if self.task == task and not self._report:
            await self._records.save_report(self._id, report)
            self._report, self.assignment = self._report or report, None
            self._nudged.ring()

    async def open_call(self, task: str, tool: str, arguments: str, relay: str) -> Journalled:
        if task != self.task:
            raise Refusal("this attempt of the run is over")
        if lost := await self.calls.lost(relay):
            self._lose_call()
            raise Refusal(f"this run is failing: {lost}")
        opened = await self.calls.open(self.progress, tool, arguments, relay)
        if opened.recorded:
            await self._records.note(self._id, ("barry", f"`{tool}` was not called again; the agent got its result"))
        return opened

    async def child_once(self, action: str, inputs: str, id: str) -> str:
        """The id of a run that its agent starts: that of the one which an earlier attempt started, or else this."""
        entry = await self.calls.open(self.progress, f"begin_action {action}", inputs, "", result=json.dumps(id))
        if not entry.recorded:
            return id
        await self._records.note(self._id, ("barry", f"`{action}` was not started again; the agent got its run"))
        return str(json.loads(entry.recorded))

    async def close_call(self, closing: CloseCall) -> None:
        await self.calls.close(closing)
        if closing.outcome == "unknown":
            self._lose_call()

    def _lose_call(self) -> None:
        self._has_lost_a_call = True
        self._nudged.ring()

    async def _recover(self) -> RunState | None:
        """With a plan, unless there is nothing left to do."""
        state, self._fresh = self._fresh or await self._records.state(self._id), None
        if not state:
            return None
        self._log.folded, self._log.size = state.folded, state.logged
        self._report, self._cancelling = state.report, self._cancelling or state.cancelling
        if self._cancelling and not state.progress:
            await self._records.end(self._id, "cancelled", None, None, [("barry", "cancelled")])
            return None
        try:
            self.plan = state.plan or await self._means.plan_slot(self.heading)
        except Unavailable:
            raise
        except Exception as error:
            cause = f"it could not start: {_cause_of(error)}"
            await self._records.end(self._id, "failed", None, cause, [("barry", f"failed: {cause}")])
            return None
        if not state.plan:
            await self._records.save_plan(self._id, self.plan)
        self.can_travel &= self.plan.can_travel
        return state._replace(plan=self.plan)

    async def _take_up(self, state: RunState, *, is_remote: bool) -> None:
        progress, notes = (state.progress, []) if state.progress else beginning(self.plan, time.time())
        progress = msgspec.structs.replace(progress, is_waiting=False)
        if is_remote and not progress.is_remote:
            progress, notes = sent_away(progress), [*notes, ("barry", "offered to the workers")]
        if progress != state.progress:
            await self._records.move_on(self._id, progress, notes)
            state = RunState(self.plan, progress)
        self.progress = progress
        if progress.is_remote:
            self.remote = RemoteAttempt(self._means.router, self._records, self._log, self._id, state, self._secrets)
        self._open_to_reports()
        self.is_recovered.set()
        self.changed.ring()

    def _open_to_reports(self) -> None:
        is_prompt = self.progress.status == "running" and self.progress.phase == "work" and self.step.action.prompt
        self.task = task_id(self._id, self.progress) if is_prompt else None

    async def _sweep_all_but(self, current: str) -> None:
        """A crash just after a commit leaves the files of the task before."""
        await trio.to_thread.run_sync(
            following.sweep, self._means.home, lambda task: task.startswith(f"{self._id}.") and task != current
        )

    async def _commit(self, ending: TaskResult) -> None:
        progress, notes = advance(self.plan, self.progress, ending, time.time())
        if progress.status == "running":
            await self._records.move_on(self._id, progress, notes)
        else:
            has_succeeded = progress.status == "succeeded"
            output = progress.results[-1] if has_succeeded else None
            await self._records.end(self._id, progress.status, output, progress.error, notes)
            if self.plan.worktree:  # only now, since a `validate` that ran again would need it
                with suppress(Refusal):  # the run has ended, even if this can't be noted
                    await self._settle_worktree(self.plan.worktree, has_succeeded=has_succeeded)
        self.progress, self._report, self._mistake, self._log.folded = progress, None, None, 0
        self._open_to_reports()
        self.changed.ring()

    async def _settle_worktree(self, top: str, *, has_succeeded: bool) -> None:
        """Removes it if the run has succeeded and nothing would be lost. Either way, the run's history says so."""
        if not has_succeeded:
            reason = "the run did not succeed."
        elif any(is_within(it, top) for it in await self._records.workspaces_in_use()):
            reason = "another run is using it."
        else:
            try:
                account = await trio.to_thread.run_sync(worktrees.remove, top, self.plan.selection.checkouts[-1])
            except (Refusal, OSError) as error:
                reason = str(error)
            else:
                await self._records.note_worktree(top, f"its worktree held no work to keep: {account}", is_gone=True)
                return
        await self._records.note_worktree(top, f"its worktree is kept, in {top}: {reason}", is_gone=False)

    async def _perform(self, files: TaskFiles) -> TaskResult:
        await trio.sleep(min(max(self.progress.not_before - time.time(), 0), LONGEST_PAUSE))  # the clock may go back
        try:
            return await self._perform_phase(files)
        except StoreError:  # no fault of the task's, whose keeper the next incarnation takes over
            raise
        except Unavailable as error:
            return TaskResult("interrupted" if self.step.action.message else "unstarted", str(error))
        except Exception as error:
            return TaskResult("failed", _cause_of(error))

    async def _perform_phase(self, files: TaskFiles) -> TaskResult:
        action, phase = self.step.action, self.progress.phase
        if phase == "validate" and (ending := outputs.files_checked(action, self.plan.selection.workspace)):
            return ending
        if phase != "work":
            return await self._kept(files)
        if action.prompt:
            return await (self._by_agent(files) if self.step.agent else self._by_caller())
        if self.remote:
            ending = await self.remote.outcome()
        else:
            ending = await (self._by_message(action.message) if action.message else self._kept(files))
        if ending.how != "finished":
            return ending
        if not (action.output_schema or action.message):
            return outputs.as_text(ending.detail)
        mask = Mask()
        with suppress(Refusal):  # the work is done, and its keeper has masked the usual spellings
            mask = Mask((await self._secrets()).values)
        return await trio.to_thread.run_sync(outputs.printed, action.output_schema, ending.detail, mask)

    async def _by_message(self, message: str) -> TaskResult:
        starter = self.plan.granted.starter
        try:
            request = msgspec.convert(json.loads(self.step.inputs) | json.loads(message), REQUESTS)
        except msgspec.ValidationError as error:
            return TaskResult("failed", f"its message is not valid: {error}")
        with trio.move_on_after(seconds := max(self._seconds(), 0)):
            reply = await self._means.router.call(request, sender=Sender("session", starter) if starter else OWNER)
            return TaskResult("finished", contracts.as_json(reply))
        return TaskResult("overdue", f"it timed out after {seconds:.0f} s")

    async def _by_caller(self) -> TaskResult:
        if not self._report:
            self.assignment = assignment(self._id, self.plan, self.progress)
            self.changed.ring()
        while True:
            nudged = self._nudged.next
            is_live = True
            with suppress(Unavailable):
                is_live = bool(await self._means.router.call(FindLiveSession(str(self.heading.session))))
            if self._report:
                return self._report
            if not is_live:
                return TaskResult("failed", self._mistake or "its session ended without calling complete_action")
            with trio.move_on_after(_FAREWELL_SECONDS):
                await nudged.wait()

    async def _by_agent(self, files: TaskFiles) -> TaskResult:
        """The agent's report decides, whatever then becomes of its harness."""
        is_adopted, ending = await following.is_started(files), TaskResult("interrupted", "it was stopped")
        prompt = assignment(self._id, self.plan, self.progress, await self.calls.done(self.progress.step))
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_a_needless_agent, nursery.cancel_scope)
                ending = await self._kept(files, prompt)
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as errors:
            raise sole_cause(errors) from None
        self.task = None
        await self.calls.settle()
        if lost := await self.calls.lost():
            return TaskResult("hopeless", lost)
        await self._dismiss(files, task_id(self._id, self.progress))
        if self._report:
            return self._report
        if ending.how == "failed" and is_adopted:  # every call of its was denied for a while
            return TaskResult("interrupted", f"the daemon went away, and {ending.detail}")
        return TaskResult(ending.how, f"{self._mistake}, and then {ending.detail}") if self._mistake else ending

    async def _stop_a_needless_agent(self, watching: trio.CancelScope) -> None:
        while not self._has_lost_a_call:
            if self._report:
                watching.deadline = min(watching.deadline, trio.current_time() + _FAREWELL_SECONDS)
            await self._nudged.next.wait()
        watching.cancel()

    async def _kept(self, files: TaskFiles, prompt: str | None = None) -> TaskResult:
        """A keeper that is alive, or has left word, is taken over."""
        seconds = self._seconds()
        if not await following.is_started(files):
            if seconds <= 0:
                return TaskResult("overdue", "the run timed out")
            await self._launch(files, prompt, seconds)
        with trio.move_on_after(max(seconds, 0) + _KEEPER_GRACE_SECONDS):
            return await following.follow(files, partial(self._log.fold, files.log))
        return TaskResult("overdue", f"it timed out after {seconds:.0f} s")

    async def _launch(self, files: TaskFiles, prompt: str | None, seconds: float) -> None:
        for store in self.step.bag.stores if self.step.bag and not prompt else ():
            await trio.to_thread.run_sync(Database.migrated, store)
        task = task_for(
            *(self._id, self.plan, self.progress, await self._secrets()),
            id=task_id(self._id, self.progress),
            prompt=prompt,
            inherited=self._inherited,
            seconds=seconds,
            room=self._log.room,
        )
        await self._means.pool.launch(task, files)

    def _seconds(self) -> float:
        return min(self.step.seconds_for(self.progress.phase), (self.progress.deadline or math.inf) - time.time())

    async def _secrets(self) -> RevealedSecrets:
        if not self.plan.secrets:
            return RevealedSecrets({}, {})
        return await self._means.router.call(RevealSecrets(self.heading.identity, self.plan.secrets))

    async def _dismiss(self, files: TaskFiles, task: str) -> bool:
        if not await following.is_started(files):
            return True
        is_dead = await following.dismiss(files, task)
        await self._log.fold(files.log)
        return is_dead


def _cause_of(error: Exception) -> str:
    """A fault fails its run too. Left to the supervisor, it would hold a place for ever, and tell nobody."""
    if isinstance(error, Refusal | OSError):
        return str(error)
    log.error("a run met a fault", exc_info=error)
    return f"this is a fault in Barry: {error!r}"
