"""The `workflows.runtime` actor. It queues runs, starts a `Driver` for each, and passes messages to the drivers."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.keeper_connection import connect_to_keeper
from barry.actors.runs.driver import Driver, DriverContext
from barry.actors.runs.notices import Notices
from barry.actors.runs.planner import Planner, RunRequest, StartingSession
from barry.actors.runs.queue import Place, RunQueue
from barry.actors.runs.records import RunHeader, RunRecords
from barry.actors.runs.remote import NOT_HELD, RemoteAttempt
from barry.actors.runs.report import gather_report, timeline_of
from barry.actors.runs.spending import record_spending
from barry.actors.runtime.actor import handles, subscribes_to
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child, describe_error
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.catalog.actions import ActionCatalog
from barry.catalog.library import Library
from barry.home import SESSION_TOKEN
from barry.launch.request import LaunchRequest
from barry.manifests.runs import recipe_of
from barry.policy.tools import BEGIN_ACTION
from barry.protocol import runs, workers
from barry.protocol.actions import Action
from barry.protocol.gate import AuthorizeCall
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Call, Tool
from barry.protocol.report import Mark, ReadReport, ReadTimeline, Report
from barry.protocol.secrets import Revoked
from barry.protocol.sessions import FindLiveSession, FindResumable
from barry.runs import keepers
from barry.runs.contracts import read_inputs
from barry.runs.keepers import KeeperPool
from barry.runs.plans import Plan
from barry.runs.tasks import RUN_ID, WORKER_TASK_PREFIX
from barry.settings import RunSettings, read_settings
from barry.stores import schemas
from barry.stores.store import open_store

_WAIT_SECONDS = 20
_PRUNE_SECONDS = 3600
_MOST_QUEUED_SLOTS = 100
_MOST_QUEUED_EVENTS = 1000
_MOST_PER_SESSION = 50
_MOST_DEPTH = 4
_NOT_INHERITED = ("BARRY_SECRET", SESSION_TOKEN)


class Runtime(HomeActor):
    address = runs.ADDRESS

    async def start(self) -> None:
        store = await self.resources.enter_async_context(open_store(self.home.stores / "runs.db", schemas.RUNS))
        self._records, self._planner = RunRecords(store), Planner(self.router, self.home)
        pool = KeeperPool(self.home, self.tasks)
        self._context = DriverContext(self.home, self.router, store, self._records, pool, self._planner.plan_slot)
        self._notices, self._queue = Notices(self.router, self.home, store), RunQueue()
        self._settings = RunSettings()
        self._settings_stamp: tuple[int, ...] = ()
        self._children = DynamicSupervisor(self.tasks, NEVER_GIVE_UP)
        self._drivers: dict[str, Driver] = {}
        self._problems: dict[str, str] = {}
        self._worker_slots = 0
        unfinished = await self._records.unfinished()
        ids = {header.id for header, _ in unfinished}
        await trio.to_thread.run_sync(
            keepers.sweep,
            self.home,
            lambda task: not (task.partition(".")[0] in ids or task.startswith(WORKER_TASK_PREFIX)),
        )
        for header, is_running in unfinished:
            self._enqueue(header)
            state = await self._records.state(header.id) if is_running or header.session else None
            if state and state.plan and state.plan.is_inline:
                self._start_driver(header.id, "none")
            elif state and state.progress and is_running:
                self._start_driver(header.id, "remote" if state.progress.is_remote else "local")
        self._start_ready_runs()
        self.tasks.start_soon(self._notices.deliver_forever)
        self.tasks.start_soon(self._prune_forever)

    def health_problems(self) -> list[str]:
        return [*filter(None, [self._notices.problem]), *self._problems.values()][:5]

    # Starting

    @handles(runs.ListActions, concurrently=True)
    async def list_actions(self, request: runs.ListActions, sender: Sender) -> list[Action]:
        identity = (await self._starting_session(sender.id)).policy.identity if sender.session else request.identity

        def read(library: Library) -> list[Action]:
            catalog = ActionCatalog(library, library.packed(library.identity(identity)))
            return (
                [catalog.find(request.name, or_job=not sender.session)]
                if request.name
                else catalog.matching(request.query)
            )

        return await with_library(self.home, read)

    @handles(runs.StartRun, concurrently=True)
    async def start_run(self, request: runs.StartRun, sender: Sender) -> runs.Run:
        starter = await self._starting_session(sender.id) if sender.session else None
        if starter and request.worktree:
            raise Refusal("a session may not make a worktree; run this outside the session.")
        run_request = RunRequest(
            partial(ActionCatalog.find, name=request.action, or_job=not starter),
            read_inputs(request.inputs),
            request.selection,
            LaunchRequest(
                request.harness, request.model, request.endpoint, sandbox=request.sandbox, budget=request.budget
            ),
            await self._environment_of(starter.id) if starter else request.environment,
            starter,
            worktree=recipe_of(request.worktree),
        )
        return await self._start(run_request, notifies=not request.watched, approved=False)

    @handles(runs.BeginAction, concurrently=True)
    async def begin(self, request: runs.BeginAction, sender: Sender) -> runs.Run:
        starter = await self._starting_session(sender.id)
        run_request = RunRequest(
            partial(ActionCatalog.find, name=request.action),
            read_inputs(request.inputs),
            starter.selection,
            LaunchRequest(request.harness, request.model),
            await self._environment_of(starter.id),
            starter,
            is_inline=not request.detached,
        )
        return await self._start(run_request, notifies=request.detached, approved=sender.by_a_tool)

    @handles(runs.StartSlots)
    async def start_slots(self, request: runs.StartSlots, sender: Sender) -> list[bool]:
        started = await self._records.statuses([slot.run for slot in request.slots])
        counts, headers = self._queue.count_by_schedule.copy(), []
        for slot in (slot for slot in request.slots if slot.run not in started):
            limit = 1 if slot.overlap == "skip" else _MOST_QUEUED_EVENTS if slot.event else _MOST_QUEUED_SLOTS
            if counts[slot.schedule] < limit:
                counts[slot.schedule] += 1
                bag, _, action = slot.action.rpartition(":")
                bag = bag or slot.schedule.rpartition("/")[0]
                header = RunHeader(slot.run, action, bag, slot.identity, not slot.rehearsal, slot.schedule, slot.time)
                headers.append(header._replace(event=slot.event, rehearsal=slot.rehearsal))
        await self._records.create([(header, None) for header in headers])
        for header in headers:
            self._enqueue(header)
        self._start_ready_runs()
        return [slot.run in started or slot.run in self._drivers for slot in request.slots]

    async def _start(self, run_request: RunRequest, *, notifies: bool, approved: bool) -> runs.Run:
        id, starter = str(uuid.uuid4()), run_request.starter
        parent = self._drivers.get((starter and starter.policy.run) or run_request.environment.get(RUN_ID, ""))
        if parent and parent.is_recovered.is_set() and not starter:  # a session's policy has its run's budgets
            own = parent.plan.budgets_of_step(parent.header.id, parent.progress.step)
            run_request = run_request._replace(budgets=(*parent.plan.granted.resolved.policy.budgets, *own))
        plan = await self._planner.plan(id, run_request)
        action, identity = plan.steps[-1].action, plan.granted.resolved.policy.identity
        header = RunHeader(id, str(action.name), str(action.bag), str(identity), notifies)
        if plan.granted.resolved.policy.is_rehearsal:
            header = header._replace(notifies=False, rehearsal=True)
        if starter:
            await self._authorize_start(starter, plan, approved=approved)
            header = header._replace(session=starter.id)
        if parent:
            header = header._replace(parent=parent.header.id, depth=parent.header.depth + 1)
        if header.depth > _MOST_DEPTH:
            raise Refusal(f"runs may start runs only {_MOST_DEPTH} deep.")
        with trio.CancelScope(shield=True):  # a run that is stored must be driven
            if parent and parent.task and not plan.needs_its_caller:
                id = await parent.child_run_id(action.id, plan.steps[-1].inputs, id)
                if await self._records.statuses([id]):
                    return await self._records.find(id)
                header = header._replace(id=id)
            await self._records.create([(header, plan)])
            self._enqueue(header, plan, run_request.environment)
            if plan.is_inline:
                self._start_driver(id, "none")
            self._start_ready_runs()
        return await self._records.find(id)

    async def _authorize_start(self, starter: StartingSession, plan: Plan, *, approved: bool) -> None:
        if self._queue.count_by_session[starter.id] >= _MOST_PER_SESSION:
            raise Refusal(f"this session has {_MOST_PER_SESSION} unfinished runs, which is the limit.")
        writer = next((step.action.name for step in plan.steps if not step.action.prompt), None)
        call = Call(tool=Tool(BEGIN_ACTION.name, BEGIN_ACTION.namespace, "write" if writer else "read"))
        step = plan.steps[-1]
        arguments = msgspec.json.encode({"action": str(step.action.id), "inputs": msgspec.Raw(step.inputs)}).decode()
        decision = await self.router.call(AuthorizeCall(starter.id, step.action.id, call, arguments, approved))
        if decision.verdict != "allow":
            raise Refusal(f"Barry runs `{writer}` itself, which counts as a write. " * bool(writer) + decision.reason)

    async def _starting_session(self, session: str) -> StartingSession:
        if not (live := await self.router.call(FindLiveSession(session))):
            raise Refusal("the session has ended.")
        stored = await self.router.call(FindResumable(session))
        return StartingSession(session, stored.selection, stored.launch, live.policy)

    async def _environment_of(self, session: str) -> Mapping[str, str]:
        async with connect_to_keeper(self.home, session, "runs") as keeper_connection:
            return keeper_connection.environment if keeper_connection else {}

    # Driving

    def _enqueue(self, header: RunHeader, plan: Plan | None = None, environment: Mapping[str, str] = {}) -> None:
        inherited = {name: it for name, it in environment.items() if name not in _NOT_INHERITED}
        self._drivers[header.id] = Driver(self._context, header, plan, inherited)
        self._queue.add(header)

    def _start_driver(self, id: str, place: Place) -> None:
        if self._queue.start(id, place):
            drive = partial(self._drive, self._drivers[id], place)
            self._children.start_child(Child(f"{id} {uuid.uuid4()}", drive, "transient", Backoff()))

    def _start_ready_runs(self) -> None:
        limits: dict[Place, int] = {"local": self._current_settings().concurrent, "remote": self._worker_slots}
        for id, place in self._queue.ready_to_start(limits, lambda id: self._drivers[id].can_run_on_worker).items():
            self._start_driver(id, place)

    async def _drive(self, driver: Driver, place: Place, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        id = driver.header.id
        self._problems.pop(id, None)
        try:
            has_ended = await driver.drive(is_remote=place == "remote")
        except Exception as error:
            self._problems[id] = f"run {id} is held up: {describe_error(error)}"
            raise
        if not has_ended:
            self._queue.put_back(id)
            self._start_ready_runs()
            return
        del self._drivers[id]
        self._queue.remove(id)
        driver.is_recovered.set()
        driver.changed.notify_all()
        if driver.header.notifies:
            self._notices.added.notify_all()
        self._start_ready_runs()

    def _current_settings(self) -> RunSettings:
        """An edit applies to the next run that starts or ends, but the file is read only when it has changed."""
        try:
            status = self.home.settings.stat()
            stamp: tuple[int, ...] = (status.st_ino, status.st_size, status.st_ctime_ns)
        except OSError:
            stamp = ()
        if stamp != self._settings_stamp:
            with suppress(Refusal):  # `barry status` names the mistake, and the last good values hold
                self._settings, self._settings_stamp = read_settings(self.home).runs, stamp
        return self._settings

    async def _prune_forever(self) -> None:
        while True:
            with suppress(Refusal):
                await self._records.prune(time.time() - self._current_settings().retention_days * 86400)
            await trio.sleep(_PRUNE_SECONDS)

    @subscribes_to(Revoked)
    async def session_ended(self, event: Revoked) -> None:
        for driver in self._drivers.values() if self._queue.count_by_session[event.holder] else ():
            if driver.header.session == event.holder:
                driver.wake()

    @handles(runs.CancelRun, concurrently=True)
    async def cancel(self, request: runs.CancelRun, sender: Sender) -> runs.Run:
        run = await self._records.find(request.run, sender.session)
        if run.id not in self._drivers:
            raise Refusal(f"that run has ended already, as `{run.status}`.")
        family = [self._drivers[run.id]]
        for driver in family:
            await driver.cancel()
            self._start_driver(driver.header.id, "none")
            family += [it for it in self._drivers.values() if it.header.parent == driver.header.id]
        for driver in family:
            while driver.header.id in self._drivers:
                await driver.changed.next.wait()
        return await self._records.find(run.id)

    # What agents send

    @handles(runs.CompleteAction, concurrently=True)
    async def complete(self, request: runs.CompleteAction, sender: Sender) -> runs.Completion:
        policy = (await self._starting_session(sender.id)).policy
        waiting = [it for it in self._drivers.values() if it.header.session == sender.id and it.assignment]
        if (working := await self._recovered(policy.run)) and policy.task and working.task == policy.task:
            waiting.insert(0, working)
        if request.run:
            waiting = [it for it in waiting if it.header.id.startswith(request.run)]
        if not waiting:
            raise Refusal("no such run waits for this session. begin_action starts one.")
        if len(waiting) - (waiting[0] is working) > 1:
            raise Refusal(f"more than one run is open; give `run_id`: {', '.join(it.header.id for it in waiting)}.")
        await waiting[-1].accept_report(request.output, request.error)
        return runs.Completion(waiting[-1].header.id, waiting[-1] is not working)

    @handles(runs.OpenCall, concurrently=True)
    async def open_call(self, request: runs.OpenCall, sender: Sender) -> runs.JournalEntry:
        if not (driver := await self._recovered(request.run)):
            raise Refusal("this run has ended")
        return await driver.open_call(request.task, request.tool, request.arguments, request.relay)

    @handles(runs.CloseCall, concurrently=True)
    async def close_call(self, request: runs.CloseCall, sender: Sender) -> None:
        if driver := self._drivers.get(request.run):
            await driver.close_call(request)

    @handles(runs.RecordSend, concurrently=True)
    async def record_send(self, request: runs.RecordSend, sender: Sender) -> None:
        """On a worker, the run is its hub's, and has no driver here."""
        if driver := await self._recovered(request.run):
            await driver.record_send(request.text)

    @handles(runs.RecordSpending, concurrently=True)
    async def record_spending(self, request: runs.RecordSpending, sender: Sender) -> dict[str, runs.Spent]:
        return await record_spending(self._context.store, replace(request, run=None) if sender.session else request)

    async def _recovered(self, id: str | None) -> Driver | None:
        if driver := self._drivers.get(id or ""):
            await driver.is_recovered.wait()
        return driver

    # What workers send

    @subscribes_to(workers.Capacity)
    async def capacity_changed(self, event: workers.Capacity) -> None:
        self._worker_slots = event.count
        self._start_ready_runs()

    @handles(workers.ClaimTask, concurrently=True)
    async def claim(self, request: workers.ClaimTask, sender: Sender) -> workers.WorkerJob:
        return await (await self._attempt(request.task)).claim(sender.id)

    @handles(workers.FetchFile, concurrently=True)
    async def fetch(self, request: workers.FetchFile, sender: Sender) -> bytes:
        return await (await self._attempt(request.task)).fetch(sender.id, request.digest, request.offset)

    @handles(workers.ReportTask, concurrently=True)
    async def report(self, request: workers.ReportTask, sender: Sender) -> None:
        await (await self._attempt(request.task)).accept_report(sender.id, request)

    async def _attempt(self, task: str) -> RemoteAttempt:
        driver = await self._recovered(task.partition(".")[0])
        if not (driver and driver.remote and driver.remote.task == task):
            raise Refusal(NOT_HELD)
        return driver.remote

    # Reading

    @handles(runs.AwaitRun, concurrently=True)
    async def await_run(self, request: runs.AwaitRun, sender: Sender) -> runs.RunStatus:
        driver = self._drivers.get(id := await self._find_id(request.run, sender))

        def assignment() -> str | None:
            return driver.assignment if driver and driver.header.session == sender.session else None

        with trio.move_on_after(_WAIT_SECONDS):
            while driver and id in self._drivers and not assignment():
                await driver.changed.next.wait()
        warnings = await self._records.warnings(id) if sender.session else ()
        return runs.RunStatus(await self._records.find(id), assignment(), warnings)

    @handles(runs.ReadLog, concurrently=True)
    async def read_log(self, request: runs.ReadLog, sender: Sender) -> runs.LogPage:
        """The run is read before its lines, so that a run which is reported as ended comes with all of them."""
        id = await self._find_id(request.run, sender)
        with trio.move_on_after(_WAIT_SECONDS):
            while True:
                changed = self._drivers[id].changed.next if request.wait and id in self._drivers else None
                run, page = await self._records.find(id), await self._records.lines(id, request.cursor)
                if page[0] or changed is None:
                    return runs.LogPage(run, *page)
                await changed.wait()
        return runs.LogPage(await self._records.find(id), *await self._records.lines(id, request.cursor))

    @handles(runs.ListRuns, concurrently=True)
    async def list_runs(self, request: runs.ListRuns, sender: Sender) -> runs.RunPage:
        return await self._records.page(request, sender.session)

    @handles(ReadReport, concurrently=True)
    async def report_on_period(self, request: ReadReport, sender: Sender) -> Report:
        return await gather_report(self.router, self._context.store, request.since)

    @handles(ReadTimeline, concurrently=True)
    async def timeline(self, request: ReadTimeline, sender: Sender) -> list[Mark]:
        return await timeline_of(self._context.store, request.since)

    @handles(runs.SummariseRuns, concurrently=True)
    async def summarise(self, request: runs.SummariseRuns, sender: Sender) -> dict[str, runs.Status]:
        return await self._records.statuses(request.runs)

    @handles(runs.FindFoldersInUse)
    async def find_folders_in_use(self, request: runs.FindFoldersInUse, sender: Sender) -> list[str]:
        return await self._records.folders_in_use(request.folders)

    @handles(runs.ListWorktrees)
    async def worktrees(self, request: runs.ListWorktrees, sender: Sender) -> runs.Worktrees:
        return runs.Worktrees(await self._records.worktrees(), await self._records.workspaces_in_use())

    @handles(runs.NotePrunedWorktree)
    async def note_pruned(self, request: runs.NotePrunedWorktree, sender: Sender) -> None:
        text = f"its worktree, {request.top}, was pruned: {request.account}"
        await self._records.note_worktree(request.top, text, is_gone=request.is_gone)

    async def _find_id(self, name: str, sender: Sender) -> str:
        """A retried agent also reaches the runs that its earlier attempts started."""
        if not (session := sender.session):
            return name if name in self._drivers else (await self._records.find(name)).id
        return (await self._records.find(name, session, (await self._starting_session(session)).policy.run)).id
