"""One attempt of a job on a linked worker.

Temporal finds it a worker, and notices if that dies. Who holds it, and how it ended, are only what this store says.
"""

import math
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from barry.actors.runs.log import RunLog
from barry.actors.runs.records import RunRecords, RunState
from barry.actors.runtime.router import Router
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.runs import Line
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.workers import LEASE_SECONDS, Dispatch, ReportTask, Withdraw, WorkerJob
from barry.runs.assembly import secrets_of, task_id
from barry.runs.plans import Plan
from barry.runs.progress import Progress, TaskResult
from barry.runs.tasks import CUT
from barry.secrets.masking import Mask
from barry.workers.file_transfer import FileBundle, wrap

NOT_HELD = "this worker doesn't hold that attempt, or it is over."

_PREPARATION_SECONDS = 900  # for fetching files and building packages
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
        self.cannot_travel = False
        self._router, self._records, self._log, self._run, self._reveal = router, records, log, run, reveal
        self._step, self._ending = state.plan.steps[-1], state.report
        self._parcel: FileBundle | None = None
        self._mask: Mask | None = None
        self._heard = trio.current_time()
        self._is_over = False
        self._turn = trio.Lock()
        self._waiting = trio.CancelScope()

    async def outcome(self) -> TaskResult:
        """Raises `Refusal` if the job could start nowhere."""
        lost = TaskResult("interrupted", "its worker was lost")
        try:
            with self._waiting:
                if not self._ending:
                    lost = await self._offer()
        finally:
            with trio.CancelScope(shield=True):
                async with self._turn:  # so that a claim or a report is either whole or refused
                    self._is_over = True
                if not self._ending:
                    with suppress(Refusal):
                        await self._router.call(Withdraw(self.task))
        if self._ending:
            self.cannot_travel = self._ending.how == "unstarted"
            return self._ending
        if not self.holder:
            return TaskResult("unstarted", lost.detail)
        await trio.sleep_until(self._heard + LEASE_SECONDS + 0.5)  # by then its worker has killed it
        return TaskResult(lost.how, f"{lost.detail}, on `{self.holder}`")

    def disown(self) -> None:
        """Its worker has been unlinked."""
        self._waiting.cancel()

    async def claim(self, worker: str) -> WorkerJob:
        plan, step = self._plan, self._step
        parcel, policy = await self._wrapped(), plan.granted.resolved.policy
        secrets = secrets_of(step, policy, await self._reveal())
        async with self._turn:
            if not (self.holder or self._is_over):
                await self._records.give_to(self._run, worker, f"the worker `{worker}` has taken it")
                self.holder = worker
            self._check(worker)
        return WorkerJob(
            run=self._run,
            attempt=self._progress.attempt,
            action=step.action,
            inputs=step.inputs,
            folder=parcel.folder,
            files=parcel.files,
            dependencies=step.dependencies,
            secrets=secrets,
            bounds=policy.bounds,
            sandbox=plan.sandbox,
            room=self._log.room,
        )

    async def fetch(self, worker: str, digest: str, offset: int) -> bytes:
        self._check(worker)
        return await trio.to_thread.run_sync((await self._wrapped()).read, digest, offset)

    async def take_report(self, worker: str, report: ReportTask) -> None:
        """A worker is not trusted to mask, to keep to the log's limit, or to speak for Barry."""
        self._check(worker)
        mask = self._mask = self._mask or Mask((await self._reveal()).values)
        async with self._turn:
            self._check(worker)
            if (end := report.first + len(report.lines)) > self._log.folded:
                room, kept = self._log.room + _NOTICE_BYTES, []
                for line in report.lines[max(self._log.folded - report.first, 0) :]:
                    if line.text and (room := room - len(line.text.encode())) >= 0:
                        kept.append(Line(time.time(), "step" if line.source == "barry" else line.source, line.text))
                await self._log.add(mask.value(kept), end)
            if report.result and not self._ending:
                how, detail = report.result.how, mask.text(report.result.detail)
                longest = LONGEST_OUTPUT + _NOTICE_BYTES if how == "finished" else _LONGEST_CAUSE
                ending = TaskResult(
                    how, detail if len(detail) <= longest else detail[:longest] + CUT * (how == "finished")
                )
                await self._records.save_report(self._run, ending)
                self._ending = ending
                self._waiting.cancel()

    def _check(self, worker: str) -> None:
        if self._is_over or worker != self.holder:
            raise Refusal(NOT_HELD)
        self._heard = trio.current_time()

    async def _offer(self) -> TaskResult:
        """Returns once there is no result to hope for."""
        if not self.holder:
            secrets_of(self._step, self._plan.granted.resolved.policy, await self._reveal())
            try:
                await self._wrapped()
            except Refusal as error:
                self.cannot_travel = True
                return TaskResult("unstarted", str(error))
        seconds = math.ceil(sum(map(self._step.seconds_for, self._step.phases))) + _PREPARATION_SECONDS
        with trio.move_on_after(seconds):
            cause = await self._until_temporal_gives_up(seconds)
            # An outage of Temporal's times a job out too. One whose worker still renews its lease is adopted.
            heard = None
            while self.holder and heard != self._heard:
                heard = self._heard
                await trio.sleep_until(heard + LEASE_SECONDS)
            return TaskResult("interrupted", cause)
        return TaskResult("overdue", f"it timed out after {seconds} s")

    async def _until_temporal_gives_up(self, seconds: int) -> str:
        try:
            while not await self._router.call(Dispatch(self.task, seconds)) and self.holder:
                pass
        except Unavailable as error:
            return "its worker was lost" if self.holder else str(error)
        return "its worker was lost" if self.holder else "no worker took it"

    async def _wrapped(self) -> FileBundle:
        if not self._parcel:
            program, folder = self._step.action.program, os.path.realpath(self._step.action.folder)
            needs, policy = program.needs if program else (), self._plan.granted.resolved.policy
            self._parcel = await trio.to_thread.run_sync(wrap, folder, needs, policy)
        return self._parcel
