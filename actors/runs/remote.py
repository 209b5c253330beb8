"""One attempt of a job on a linked worker, as the hub sees it.

Temporal only delivers the task's id to a worker. The worker that claims the task holds a lease on it, which each of its
requests renews. That lease alone decides whether the attempt is alive.
"""

import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from barry.actors.runs.records import RunLog, RunRecords, RunState
from barry.actors.runtime.router import Router
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.runs import Line, TaskResult
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.workers import LEASE_SECONDS, OFFER_SECONDS, Dispatch, ReportTask, Withdraw, WorkerJob
from barry.runs.contracts import CUT
from barry.runs.plans import Plan, Progress
from barry.runs.tasks import secrets_of, task_id
from barry.secrets.masking import Mask
from barry.workers.file_transfer import FileBundle, bundle_files

NOT_HELD = "this worker doesn't hold that attempt, or it is over."

_PREPARATION_SECONDS = 900  # for fetching files and building packages
_SILENCE_SECONDS = LEASE_SECONDS + 2  # by then the worker's own lease has run out, and it has killed the job
_LONGEST_CAUSE = 4000
_NOTICE_BYTES = 1000  # beyond the log's limit, for the line which says that it was cut


class RemoteAttempt:
    def __init__(
        self,
        router: Router,
        records: RunRecords,
        log: RunLog,
        run: str,
        state: RunState,
        reveal: Callable[[], Awaitable[RevealedSecrets]],
    ) -> None:
        assert state.plan
        assert state.progress
        self._plan: Plan = state.plan
        self._progress: Progress = state.progress
        self.task = task_id(run, state.progress)
        self.holder = state.worker
        self.must_stay_on_hub = False
        self._router, self._records, self._log, self._run, self._reveal_secrets = router, records, log, run, reveal
        self._step, self._result = state.plan.steps[-1], state.report
        self._bundle: FileBundle | None = None
        self._mask: Mask | None = None
        self._renewed = trio.current_time()
        self._is_over = False
        self._lock, self._claimed = trio.Lock(), trio.Event()
        self._waiting = trio.CancelScope()

    async def result(self) -> TaskResult:
        """Raises `Refusal` if the job could start nowhere."""
        try:
            with self._waiting:  # cancelled when the worker's result has been stored
                if not self._result:
                    failure = await self._wait_for_failure()
        finally:
            with trio.CancelScope(shield=True):
                async with self._lock:  # so that a claim or a report is either stored whole or refused
                    self._is_over = True
                if not self._result:
                    with suppress(Refusal):
                        await self._router.call(Withdraw(self.task))
        if self._result:
            self.must_stay_on_hub = self._result.how == "unstarted"
            return self._result
        if not self.holder:
            return TaskResult("unstarted", failure.detail)
        await trio.sleep_until(self._renewed + _SILENCE_SECONDS)  # so that the next attempt can't overlap this one
        return TaskResult(failure.how, f"{failure.detail}, on `{self.holder}`")

    async def claim(self, worker: str) -> WorkerJob:
        plan, step = self._plan, self._step
        bundle, policy = await self._files(), plan.granted.resolved.policy
        secrets = secrets_of(step, policy, await self._reveal_secrets())
        async with self._lock:
            if not (self.holder or self._is_over):
                await self._records.save_worker(self._run, worker)
                self.holder = worker
                self._claimed.set()
            self._renew_lease(worker)
        return WorkerJob(
            run=self._run,
            attempt=self._progress.attempt,
            action=step.action,
            inputs=step.inputs,
            folder=bundle.folder,
            files=bundle.files,
            dependencies=step.dependencies,
            secrets=secrets,
            bounds=policy.bounds,
            sandbox=plan.sandbox,
            room=self._log.bytes_left,
        )

    async def fetch(self, worker: str, digest: str, offset: int) -> bytes:
        self._renew_lease(worker)
        return await trio.to_thread.run_sync((await self._files()).read, digest, offset)

    async def accept_report(self, worker: str, report: ReportTask) -> None:
        """A worker is not trusted to mask secrets, to keep to the log's limit, or to write lines in Barry's name."""
        self._renew_lease(worker)
        mask = self._mask = self._mask or Mask((await self._reveal_secrets()).values)
        async with self._lock:
            self._renew_lease(worker)
            if (end := report.first + len(report.lines)) > self._log.position:
                room, kept = self._log.bytes_left + _NOTICE_BYTES, []
                for line in report.lines[max(self._log.position - report.first, 0) :]:
                    if line.text and (room := room - len(line.text.encode())) >= 0:
                        kept.append(Line(time.time(), "step" if line.source == "barry" else line.source, line.text))
                await self._log.add(mask.value(kept), end)
            if report.result and not self._result:
                how, detail = report.result.how, mask.text(report.result.detail)
                longest = LONGEST_OUTPUT + _NOTICE_BYTES if how == "finished" else _LONGEST_CAUSE
                cut = CUT if how == "finished" and len(detail) > longest else ""
                result = TaskResult(how, detail[:longest] + cut)
                await self._records.save_report(self._run, result)
                self._result = result
                self._waiting.cancel()

    def _renew_lease(self, worker: str) -> None:
        if self._is_over or worker != self.holder:
            raise Refusal(NOT_HELD)
        self._renewed = trio.current_time()

    async def _wait_for_failure(self) -> TaskResult:
        seconds = math.ceil(sum(map(self._step.seconds_for, self._step.phases))) + _PREPARATION_SECONDS
        cause = "" if self.holder else await self._offer(seconds)
        with trio.move_on_after(seconds):
            while self.holder and trio.current_time() < (expiry := self._renewed + _SILENCE_SECONDS):  # noqa: ASYNC110
                await trio.sleep_until(expiry)
            return TaskResult("interrupted", "its worker was lost" if self.holder else cause)
        return TaskResult("overdue", f"it timed out after {seconds} s")

    async def _offer(self, seconds: int) -> str:
        """Put the task in Temporal's queue, and wait for a worker to claim it. Returns the cause, for if none does."""
        # A missing secret fails the run here, before any worker is asked.
        secrets_of(self._step, self._plan.granted.resolved.policy, await self._reveal_secrets())
        try:
            await self._files()
        except Refusal as error:
            self.must_stay_on_hub = True
            return str(error)
        try:
            await self._router.call(Dispatch(self.task, seconds))
        except Unavailable as error:
            return str(error)
        with trio.move_on_after(OFFER_SECONDS):
            await self._claimed.wait()
        return "no worker took it"

    async def _files(self) -> FileBundle:
        if not self._bundle:
            program, folder = self._step.action.program, os.path.realpath(self._step.action.folder)
            needs, policy = program.needs if program else (), self._plan.granted.resolved.policy
            self._bundle = await trio.to_thread.run_sync(bundle_files, folder, needs, policy)
        return self._bundle
