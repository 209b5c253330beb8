"""Takes one run from its stored state to its end, one task at a time."""

import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import trio

from barry.actors.runs.records import CallJournal, RunHeader, RunLog, RunRecords, RunState
from barry.actors.runs.remote import RemoteAttempt
from barry.actors.runs.work_done import read_work_done
from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.children import log, sole_cause
from barry.actors.runtime.router import Router
from barry.bags.database import Database
from barry.home import Home
from barry.launch import worktrees
from barry.protocol.messages import OWNER, Refusal, Sender, Unavailable
from barry.protocol.runs import CloseCall, JournalEntry, TaskResult
from barry.protocol.secrets import RevealedSecrets, RevealSecrets
from barry.protocol.sessions import FindLiveSession
from barry.protocol.vocabulary import REQUESTS
from barry.runs import contracts, keepers
from barry.runs.keepers import KeeperPool
from barry.runs.plans import LONGEST_PAUSE, Plan, Progress, Step, advance, initial_progress, offered_to_workers
from barry.runs.prompts import assignment
from barry.runs.tasks import TaskFiles, task_for, task_id
from barry.secrets.masking import Mask
from barry.stores.store import Store, StoreError
from barry.system.paths import is_within

_KEEPER_GRACE_SECONDS = 30
_EXIT_SECONDS = 60  # for an agent to end its turn after it has reported
_SESSION_POLL_SECONDS = 60
_CANCELLED = TaskResult("cancelled")


class DriverContext(NamedTuple):
    """What all of the runtime's drivers share."""

    home: Home
    router: Router
    store: Store
    records: RunRecords
    pool: KeeperPool
    plan_slot: Callable[[RunHeader], Awaitable[Plan]]


class Driver:
    plan: Plan
    progress: Progress

    def __init__(
        self, context: DriverContext, header: RunHeader, plan: Plan | None, inherited: Mapping[str, str]
    ) -> None:
        """A `plan` is given for a new run. Any other run's state is read from the store."""
        self.header = header
        self.changed = ChangeSignal()
        self.calls = CallJournal(context.store, header.id)
        self.assignment: str | None = None
        """The prompt that the run waits for its starting session to carry out."""
        self.task: str | None = None
        """The id of the current task if it is a prompt, and so one that an agent may report on."""
        self.remote: RemoteAttempt | None = None
        self.can_run_on_worker = plan.can_run_on_worker if plan else True
        """Whether a worker may take the run. That is assumed until the run has a plan."""
        self.is_recovered = trio.Event()
        self._context, self._records, self._id = context, context.records, header.id
        self._inherited = inherited
        self._new_state = RunState(plan) if plan else None
        self._log = RunLog(context.records, header.id, self.changed)
        self._report: TaskResult | None = None
        self._output_error: str | None = None
        self._cancelling = self._has_unknown_call = False
        self._woken = ChangeSignal()
        self._scope = trio.CancelScope()

    @property
    def step(self) -> Step:
        return self.plan.steps[self.progress.step]

    async def drive(self, *, is_remote: bool) -> bool:
        """Returns True once the run has ended, or False if it must queue again. It resumes from the store."""
        if not (state := await self._recover()):
            return True
        if is_remote and not (
            self.can_run_on_worker or self._cancelling or (state.progress and state.progress.is_remote)
        ):
            return False
        if state.progress:  # a crash just after a commit leaves the previous task's files
            current = task_id(self._id, state.progress)
            await trio.to_thread.run_sync(
                keepers.sweep, self._context.home, lambda task: task.startswith(f"{self._id}.") and task != current
            )
        await self._begin_or_resume(state, is_remote=is_remote)
        while self.progress.status == "running":
            if is_remote and not (self.progress.is_remote or self._cancelling):
                return False
            files = TaskFiles(self._context.home, task := task_id(self._id, self.progress))
            result = _CANCELLED
            with trio.CancelScope() as self._scope:
                if not self._cancelling:
                    result = await self._perform(files)
            self.can_run_on_worker &= not (self.remote and self.remote.must_stay_on_hub)
            self.task = self.assignment = self.remote = None
            if result.how != "finished" and not await self._stop_keeper(files, task):
                result = TaskResult("hopeless", "some of its processes won't die")
            await self._commit(_CANCELLED if self._cancelling else result)
            keepers.clear(files)
        return True

    async def cancel(self) -> None:
        await self._records.mark_cancelling(self._id)
        self._cancelling = True
        self._scope.cancel()

    def wake(self) -> None:
        """Called when the starting session ends, since the run may be waiting for that session."""
        self._woken.notify_all()

    async def accept_report(self, output: str, error: str | None) -> None:
        """Raises `Refusal` for an invalid output, which the agent can correct and report again."""
        task, mask = self.task, Mask((await self._secrets()).values)
        if error and error.strip():
            report = TaskResult("failed", f"the agent reported failure: {mask.text(error)[:4000]}")
        else:
            schema = self.step.action.output_schema
            report = await trio.to_thread.run_sync(contracts.agent_output, schema, output, mask)
            if report.how != "finished":
                self._output_error = report.detail
                raise Refusal(f"{report.detail}. The run is still open; call complete_action again.")
        if self.task == task and not self._report:
            await self._records.save_report(self._id, report)
            self._report, self.assignment = self._report or report, None
            self._woken.notify_all()

    async def open_call(self, task: str, tool: str, arguments: str, server_instance: str) -> JournalEntry:
        if task != self.task:
            raise Refusal("this attempt of the run is over")
        if unknown := await self.calls.unknown_outcome(server_instance):
            self._fail_for_unknown_call()
            raise Refusal(f"this run is failing: {unknown}")
        opened = await self.calls.open(self.progress, tool, arguments, server_instance)
        if opened.recorded:
            await self._records.note(self._id, f"`{tool}` was not called again; the agent got its result")
        return opened

    async def record_send(self, text: str) -> None:
        """A retry does only the work again, so what a setup or a check sends doesn't count."""
        if self.progress.phase == "work":
            await self._records.save_send(self._id, self.progress.step, text)

    async def child_run_id(self, action: str, inputs: str, id: str) -> str:
        """The id for a run that the agent starts: `id`, unless an earlier attempt started that action already."""
        entry = await self.calls.open(self.progress, f"begin_action {action}", inputs, "", result=json.dumps(id))
        if not entry.recorded:
            return id
        await self._records.note(self._id, f"`{action}` was not started again; the agent got its run")
        return str(json.loads(entry.recorded))

    async def close_call(self, request: CloseCall) -> None:
        await self.calls.close(request)
        if request.outcome == "unknown":
            self._fail_for_unknown_call()

    def _fail_for_unknown_call(self) -> None:
        self._has_unknown_call = True
        self._woken.notify_all()

    async def _recover(self) -> RunState | None:
        """The stored state, planned if it had no plan. None if the run has ended, or ends here."""
        state, self._new_state = self._new_state or await self._records.state(self._id), None
        if not state:
            return None
        self._log.position, self._log.size = state.folded, state.logged
        self._report, self._cancelling = state.report, self._cancelling or state.cancelling
        if self._cancelling and not state.progress:
            await self._records.end(self._id, "cancelled", None, None, [("barry", "cancelled")])
            return None
        try:
            self.plan = state.plan or await self._context.plan_slot(self.header)
        except Unavailable:
            raise
        except Exception as error:
            cause = f"it could not start: {_failure_message(error)}"
            await self._records.end(self._id, "failed", None, cause, [("barry", f"failed: {cause}")])
            return None
        if not state.plan:
            await self._records.save_plan(self._id, self.plan)
        self.can_run_on_worker &= self.plan.can_run_on_worker
        return state._replace(plan=self.plan)

    async def _begin_or_resume(self, state: RunState, *, is_remote: bool) -> None:
        progress, notes = (state.progress, []) if state.progress else initial_progress(self.plan, time.time())
        progress = msgspec.structs.replace(progress, is_waiting=False)
        if is_remote and not progress.is_remote:
            progress, notes = offered_to_workers(progress), [*notes, ("barry", "offered to the workers")]
        if progress != state.progress:
            await self._records.save_progress(self._id, progress, notes)
            state = RunState(self.plan, progress)
        self.progress = progress
        if progress.is_remote:
            self.remote = RemoteAttempt(self._context.router, self._records, self._log, self._id, state, self._secrets)
        self._update_prompt_task()
        self.is_recovered.set()
        self.changed.notify_all()

    def _update_prompt_task(self) -> None:
        is_prompt = self.progress.status == "running" and self.progress.phase == "work" and self.step.action.prompt
        self.task = task_id(self._id, self.progress) if is_prompt else None

    async def _commit(self, result: TaskResult) -> None:
        sent = None if result.how == "finished" else await self._records.first_send(self._id, self.progress.step)
        progress, notes = advance(self.plan, self.progress, result, time.time(), sent)
        if progress.status == "running":
            await self._records.save_progress(self._id, progress, notes)
        else:
            has_succeeded = progress.status == "succeeded"
            output = progress.results[-1] if has_succeeded else None
            written, home = await self.calls.results(), self._context.home
            work = await trio.to_thread.run_sync(read_work_done, home, self._id, self.plan, output, written)
            await self._records.end(self._id, progress.status, output, progress.error, notes, work)
            if self.plan.worktree:  # only now, since a `validate` that ran again would need it
                with suppress(Refusal):  # the run has ended, even if this can't be noted
                    await self._remove_or_keep_worktree(self.plan.worktree, has_succeeded=has_succeeded)
                    checkout = self.plan.selection.checkouts[-1]
                    if work.branch and not await trio.to_thread.run_sync(worktrees.has_branch, checkout, work.branch):
                        await self._records.forget_branch(self._id)
        self.progress, self._report, self._output_error, self._log.position = progress, None, None, 0
        self._update_prompt_task()
        self.changed.notify_all()

    async def _remove_or_keep_worktree(self, top: str, *, has_succeeded: bool) -> None:
        """Remove the worktree if the run succeeded and no work would be lost. The run's history says which."""
        if self.header.rehearsal:
            await trio.to_thread.run_sync(worktrees.discard, top, self.plan.selection.checkouts[-1])
            await self._records.note_worktree(top, "its worktree was thrown away", is_gone=True)
            return
        if not has_succeeded:
            reason = "the run did not succeed."
        elif any(is_within(it, top) for it in await self._records.workspaces_in_use()):
            reason = "another run is using it."
        else:
            try:
                outcome = await trio.to_thread.run_sync(worktrees.remove, top, self.plan.selection.checkouts[-1])
            except (Refusal, OSError) as error:
                reason = str(error)
            else:
                await self._records.note_worktree(top, f"its worktree held no work to keep: {outcome}", is_gone=True)
                return
        await self._records.note_worktree(top, f"its worktree is kept, in {top}: {reason}", is_gone=False)

    async def _perform(self, files: TaskFiles) -> TaskResult:
        await trio.sleep(min(max(self.progress.not_before - time.time(), 0), LONGEST_PAUSE))  # the clock may go back
        try:
            return await self._perform_phase(files)
        except StoreError:  # the task is not at fault, and the restarted driver adopts its keeper
            raise
        except Unavailable as error:
            return TaskResult("interrupted" if self.step.action.message else "unstarted", str(error))
        except Exception as error:
            return TaskResult("failed", _failure_message(error))

    async def _perform_phase(self, files: TaskFiles) -> TaskResult:
        action, phase = self.step.action, self.progress.phase
        if phase == "validate" and (result := contracts.check_expected_files(action, self.plan.selection.workspace)):
            return result
        if phase != "work":
            return await self._by_keeper(files)
        if action.prompt:
            return await (self._by_agent(files) if self.step.agent else self._by_caller())
        if self.remote:
            result = await self.remote.result()
        else:
            result = await (self._by_message(action.message) if action.message else self._by_keeper(files))
        if result.how != "finished":
            return result
        if not (action.output_schema or action.message):
            return contracts.text_output(result.detail)
        mask = Mask()
        with suppress(Refusal):  # don't fail finished work; its keeper has masked the usual spellings
            mask = Mask((await self._secrets()).values)
        return await trio.to_thread.run_sync(contracts.json_output, action.output_schema, result.detail, mask)

    async def _by_message(self, message: str) -> TaskResult:
        starter = self.plan.granted.starter
        try:
            request = msgspec.convert(json.loads(self.step.inputs) | json.loads(message), REQUESTS)
        except msgspec.ValidationError as error:
            return TaskResult("failed", f"its message is not valid: {error}")
        with trio.move_on_after(seconds := max(self._seconds_left(), 0)):
            reply = await self._context.router.call(request, sender=Sender("session", starter) if starter else OWNER)
            return TaskResult("finished", contracts.as_json(reply))
        return TaskResult("overdue", f"it timed out after {seconds:.0f} s")

    async def _by_caller(self) -> TaskResult:
        if not self._report:
            self.assignment = assignment(self._id, self.plan, self.progress)
            self.changed.notify_all()
        while True:
            woken = self._woken.next
            is_live = True
            with suppress(Unavailable):
                is_live = bool(await self._context.router.call(FindLiveSession(str(self.header.session))))
            if self._report:
                return self._report
            if not is_live:
                return TaskResult("failed", self._output_error or "its session ended without calling complete_action")
            with trio.move_on_after(_SESSION_POLL_SECONDS):
                await woken.wait()

    async def _by_agent(self, files: TaskFiles) -> TaskResult:
        """The agent's report decides, whatever then becomes of its harness."""
        is_adopted, result = await keepers.is_started(files), TaskResult("interrupted", "it was stopped")
        prompt = assignment(self._id, self.plan, self.progress, await self.calls.earlier_writes(self.progress.step))
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stop_agent_when_done, nursery.cancel_scope)
                result = await self._by_keeper(files, prompt)
                nursery.cancel_scope.cancel()
        except BaseExceptionGroup as errors:
            raise sole_cause(errors) from None
        self.task = None
        await self.calls.wait_for_open_calls()
        if unknown := await self.calls.unknown_outcome():
            return TaskResult("hopeless", unknown)
        await self._stop_keeper(files, task_id(self._id, self.progress))
        if self._report:
            return self._report
        if result.how == "failed" and is_adopted:  # its calls were denied while the daemon was down
            return TaskResult("interrupted", f"the daemon went away, and {result.detail}")
        if self._output_error:
            return TaskResult(result.how, f"{self._output_error}, and then {result.detail}")
        return result

    async def _stop_agent_when_done(self, agent_scope: trio.CancelScope) -> None:
        while not self._has_unknown_call:
            if self._report:
                agent_scope.deadline = min(agent_scope.deadline, trio.current_time() + _EXIT_SECONDS)
            await self._woken.next.wait()
        agent_scope.cancel()

    async def _by_keeper(self, files: TaskFiles, prompt: str | None = None) -> TaskResult:
        """Start a keeper, unless an earlier daemon did and that keeper is alive or has left its result."""
        seconds = self._seconds_left()
        if not await keepers.is_started(files):
            if seconds <= 0:
                return TaskResult("overdue", "the run timed out")
            await self._launch(files, prompt, seconds)
        with trio.move_on_after(max(seconds, 0) + _KEEPER_GRACE_SECONDS):
            return await keepers.follow(files, partial(self._log.copy_from, files.log))
        return TaskResult("overdue", f"it timed out after {seconds:.0f} s")

    async def _launch(self, files: TaskFiles, prompt: str | None, seconds: float) -> None:
        for store in self.step.bag.stores if self.step.bag and not prompt else ():
            await trio.to_thread.run_sync(Database.migrated, store)
        task = task_for(
            self._id,
            self.plan,
            self.progress,
            await self._secrets(),
            id=task_id(self._id, self.progress),
            prompt=prompt,
            inherited=self._inherited,
            seconds=seconds,
            room=self._log.bytes_left,
        )
        await self._context.pool.launch(task, files)

    def _seconds_left(self) -> float:
        return min(self.step.seconds_for(self.progress.phase), (self.progress.deadline or math.inf) - time.time())

    async def _secrets(self) -> RevealedSecrets:
        if not self.plan.secrets:
            return RevealedSecrets({}, {})
        return await self._context.router.call(RevealSecrets(self.header.identity, self.plan.secrets))

    async def _stop_keeper(self, files: TaskFiles, task: str) -> bool:
        if not await keepers.is_started(files):
            return True
        is_dead = await keepers.stop(files, task)
        await self._log.copy_from(files.log)
        return is_dead


def _failure_message(error: Exception) -> str:
    """A bug fails the run too. If the supervisor retried it, the run would hold a place for ever, with no notice."""
    if isinstance(error, Refusal | OSError):
        return str(error)
    log.error("a run met a fault", exc_info=error)
    return f"this is a fault in Barry: {error!r}"
