"""One attempt on a worker: claim it, fetch its files, run it, and report, all under a lease."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec.structs import replace

from barry.bags import environment
from barry.bags.programs import python_of
from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.home import Home
from barry.ipc.client import Client
from barry.keeper.journal import read_from
from barry.lifecycle.daemon import connect_or_start
from barry.lifecycle.spawn import inherited_variables
from barry.manifests.identity import BASE
from barry.policy.decide import is_restricted
from barry.protocol.actions import Action, Program
from barry.protocol.framing import encode
from barry.protocol.messages import Refusal, Reply, Request, Unavailable, first_error
from barry.protocol.policy import SELF_BOUND, PackedBag
from barry.protocol.resolver import Selection
from barry.protocol.runs import Line, Source, TaskResult
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.sessions import SessionGrant
from barry.protocol.workers import LEASE_SECONDS, ClaimTask, FetchFile, HubLink, ReportTask, TaskReport, WorkerJob
from barry.runs import contracts, keepers
from barry.runs.keepers import KeeperPool
from barry.runs.plans import Phase, Plan, Progress, Step, preflight_report
from barry.runs.tasks import TASK, WORKER_TASK_PREFIX, TaskFiles, task_for
from barry.sandbox.rights import for_the_sandbox
from barry.system.leftover_processes import kill_marked
from barry.workers import route
from barry.workers.file_transfer import FileCache

_REPORT_SECONDS = 1
_REPORT_CHARACTERS = 128 << 10
_LAST_REPORT_SECONDS = 600
_REPORTED_AS: dict[str, Literal["failed", "overdue"]] = {"failed": "failed", "overdue": "overdue"}


class WorkerContext(NamedTuple):
    """What all of a worker's attempts share."""

    home: Home
    link: HubLink
    pool: KeeperPool
    cache: FileCache
    notice: Callable[[str], None]


class Attempt:
    def __init__(self, context: WorkerContext, task: str) -> None:
        self._context, self._task = context, task
        self._client: Client | None = None
        self._lines: list[Line] = []
        self._sent = self._logged = 0
        self._result: TaskReport | None = None
        self._ended = trio.Event()
        self._lease = trio.CancelScope()

    async def run(self) -> None:
        """Raises nothing: if no result is reported, the hub notices when the lease runs out."""
        try:
            self._lease.relative_deadline = LEASE_SECONDS
            with self._lease:
                job = await self._call_hub(ClaimTask(self._task))
            if self._lease.cancelled_caught:
                return
            self._lease = trio.CancelScope(deadline=self._lease.deadline)
            self._context.notice(f"Took `{job.action.name}`, attempt {job.attempt} of run {job.run}.")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._report_until_done)
                await self._work_on(job, nursery.cancel_scope)
            self._context.notice(
                f"Run {job.run}: {self._result.how if self._result else 'stopped, as its lease ran out'}."
            )
        except* Exception as errors:  # one attempt's fault must not end the others
            self._context.notice(f"Dropped {self._task}: {first_error(errors)}")
        finally:
            self._disconnect()

    async def _work_on(self, job: WorkerJob, reporting: trio.CancelScope) -> None:
        folder = self._context.home.jobs.resolve() / f"{WORKER_TASK_PREFIX}{uuid.uuid4()}"
        try:
            with self._lease:
                self._result = await self._run_phases(job, folder)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))
        reporting.relative_deadline = _LAST_REPORT_SECONDS if self._result else 0
        self._ended.set()

    async def _report_until_done(self) -> None:
        """The hub refuses a report once the run is cancelled or the worker is unlinked, and that ends the work."""
        while True:
            if sum(len(line.text) for line in self._lines) < _REPORT_CHARACTERS:
                with trio.move_on_after(_REPORT_SECONDS):
                    await self._ended.wait()
            sizes = takewhile(lambda size: size <= _REPORT_CHARACTERS, accumulate(len(it.text) for it in self._lines))
            lines = self._lines[: max(len(list(sizes)), 1)]
            result, sent_at = self._result if len(lines) == len(self._lines) else None, trio.current_time()
            try:
                await self._call_hub(ReportTask(self._task, self._sent, lines, result))
            except Unavailable:
                await trio.sleep(_REPORT_SECONDS / 4)
                continue
            if result:
                return
            self._lease.deadline = sent_at + LEASE_SECONDS
            self._sent, self._lines = self._sent + len(lines), self._lines[len(lines) :]

    async def _call_hub(self, request: Request[Reply]) -> Reply:
        try:
            self._client = self._client or await route.connect(self._context.link)
            return await self._client.call(request)
        except Unavailable:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    async def _run_phases(self, job: WorkerJob, folder: Path) -> TaskReport:
        try:
            if problem := await self._fetch(job, folder / "bag"):
                return TaskReport("unstarted", problem)
            plan = await self._prepare(job, folder)
            result = output = TaskResult("finished")
            for phase in plan.steps[0].phases:
                result = await self._perform(job, plan, phase)
                if phase == "preflight":
                    source: Source = "step" if result.how == "finished" else "warning"
                    self._lines.append(Line(time.time(), source, preflight_report(plan.steps[0], result)))
                elif result.how != "finished":
                    detail = f"validation failed: {result.detail}" if phase == "validate" else result.detail
                    return TaskReport(_REPORTED_AS.get(result.how, "interrupted"), detail)
                elif phase == "work":
                    output = result
        except Unavailable as error:
            return TaskReport("interrupted", str(error))
        except (Refusal, OSError) as error:
            return TaskReport("failed", f"on its worker, {error}")
        return TaskReport("finished", output.detail)

    async def _fetch(self, job: WorkerJob, into: Path) -> str | None:
        """Returns why the files can't be fetched, if so, as when a job on the hub is writing in the bag."""
        with await route.connect(self._context.link) as client:
            try:
                await self._context.cache.unpack(
                    job.files, into, lambda *part: client.call(FetchFile(self._task, *part))
                )
            except Unavailable:
                raise
            except Refusal as error:
                return str(error)
        return None

    async def _prepare(self, job: WorkerJob, folder: Path) -> Plan:
        home, bag_folder, workspace = self._context.home, folder / "bag", folder / "workspace"
        workspace.mkdir()
        contents = Path(
            hashlib.sha256(encode(job.files)).hexdigest()
        )  # names the packages, as the folder is new each time
        if packages := environment.environment_of(home, contents, job.dependencies):
            await trio.to_thread.run_sync(
                environment.build, packages, bag_folder, job.dependencies, abandon_on_cancel=True
            )
        bag = PackedBag(
            job.action.bag, job.action.bag, str(bag_folder), environment=str(packages) if packages else None
        )
        plan = await trio.to_thread.run_sync(_plan_for, home, job, bag, workspace)
        if is_restricted(plan.granted.resolved.policy):  # the worker's own daemon provides the gate and the proxy
            (await connect_or_start(home)).close()
        return plan

    async def _perform(self, job: WorkerJob, plan: Plan, phase: Phase) -> TaskResult:
        step, id = plan.steps[0], f"{WORKER_TASK_PREFIX}{uuid.uuid4()}"
        if phase == "validate" and (checked := contracts.check_expected_files(step.action, plan.selection.workspace)):
            return checked
        progress, files, position = Progress(phase=phase, attempt=job.attempt), TaskFiles(self._context.home, id), 0
        secrets, room = RevealedSecrets(job.secrets, {}), job.room - self._logged
        task = task_for(job.run, plan, progress, secrets, id=id, seconds=step.seconds_for(phase), room=room)

        async def collect_lines() -> None:
            nonlocal position
            with suppress(FileNotFoundError):
                for lines, end in read_from(files.log, position, Line):
                    position = end
                    self._lines += lines
                    self._logged += sum(len(line.text.encode()) for line in lines)

        result = None
        try:
            await self._context.pool.launch(replace(task, tethered=True), files)
            result = await keepers.follow(files, collect_lines)
        finally:
            if not result or result.how != "finished":
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(kill_marked, TASK, id)
                    await keepers.stop(files, id)
            keepers.clear(files)
        return result


def _plan_for(home: Home, job: WorkerJob, bag: PackedBag, workspace: Path) -> Plan:
    """The plan has the run's bounds, but this machine's paths and its own `barry-self` bound."""
    selection = Selection(identity=BASE, workspace=str(workspace), user_home=str(Path.home()), default_traits=False)
    own = resolve_selection(Library(home), selection)
    bounds = (*own.policy.bounds, *(bound for bound in job.bounds if bound.name != SELF_BOUND))
    # The workspace is a scratch folder, which holds nobody's work.
    policy = replace(own.policy, bounds=bounds, bags=(), actions=(), instructions=(), checkpoints=False)
    sandbox = "require" if job.sandbox == "auto" and is_restricted(for_the_sandbox(policy)) else job.sandbox
    return Plan(
        steps=(Step(_relocated(job, bag), job.inputs, bag=bag),),
        selection=selection,
        granted=SessionGrant(replace(own, policy=policy), None),
        sandbox=sandbox,
        environment=inherited_variables(os.environ),
    )


def _relocated(job: WorkerJob, bag: PackedBag) -> Action:
    """The job's action, with the worker's copy of the bag in place of the hub's folder, and the worker's Python."""
    program = job.action.program
    assert program

    def relocated(word: str) -> str:
        for old, new in ((job.folder, bag.folder), (Path(job.folder).as_uri(), Path(bag.folder).as_uri())):
            if word == old or word.startswith(f"{old}/"):
                return new + word.removeprefix(old)
        return word

    words = [python_of(bag) if program.is_python else relocated(program.words[0]), *map(relocated, program.words[1:])]
    folder = relocated(program.folder) if program.folder != job.action.folder else bag.folder
    return replace(
        job.action, folder=bag.folder, program=Program(tuple(words), folder, tuple(map(relocated, program.needs)))
    )
