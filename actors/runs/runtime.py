"""The `workflows.runtime` actor, with a child for each run that is going."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec
import trio

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.keeper_connection import connect_to_keeper
from barry.actors.runs.driver import Driver, DriverContext
from barry.actors.runs.notices import Notices
from barry.actors.runs.planner import Planner, RunRequest, StartingSession
from barry.actors.runs.queue import Place, Queue
from barry.actors.runs.records import RunHeader, RunRecords
from barry.actors.runs.remote import NOT_HELD, RemoteAttempt
from barry.actors.runtime.actor import handles, hears
from barry.actors.runtime.children import Backoff, Child, Intensity, describe
from barry.actors.runtime.dynamic import DynamicSupervisor
from barry.catalog.actions import Catalog
from barry.catalog.library import Library
from barry.home import SESSION_TOKEN
from barry.launch.request import LaunchRequest
from barry.policy.tools import BEGIN_ACTION
from barry.protocol import runs, workers
from barry.protocol.actions import Action
from barry.protocol.gate import AuthorizeCall
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Call, Tool
from barry.protocol.secrets import Revoked
from barry.protocol.sessions import FindLiveSession, FindResumable
from barry.runs import following
from barry.runs.contracts import read_inputs
from barry.runs.plans import Plan
from barry.runs.pool import Pool
from barry.runs.tasks import OF_A_WORKER, RUN_ID
from barry.settings import RunSettings, read_settings
from barry.stores import schemas
from barry.stores.store import open_store

_WAIT_SECONDS = 20
_PRUNE_SECONDS = 3600
_MOST_QUEUED_SLOTS = 100
_MOST_QUEUED_EVENTS = 1000
_MOST_OF_A_SESSION = 50
_DEEPEST = 4
_NOT_INHERITED = ("BARRY_SECRET", SESSION_TOKEN)


class Runtime(HomeActor):
    address = runs.ADDRESS

    async def start(self) -> None:
        store = await self.resources.enter_async_context(open_store(self.home.stores / "runs.db", schemas.RUNS))
        self._records, self._planner = RunRecords(store), Planner(self.router, self.home)
        pool = Pool(self.home, self.tasks)
        self._means = DriverContext(self.home, self.router, store, self._records, pool, self._planner.plan_slot)
        self._notices, self._queue, self._settings = Notices(self.router, self.home, store), Queue(), RunSettings()
        self._children = DynamicSupervisor(self.tasks, Intensity(max_restarts=100_000))
        self._drivers: dict[str, Driver] = {}
        self._troubles: dict[str, str] = {}
        self._remote_places = 0
        unfinished = await self._records.unfinished()
        ids = {heading.id for heading, _ in unfinished}
        await trio.to_thread.run_sync(
            following.sweep, self.home, lambda task: not (task.partition(".")[0] in ids or task.startswith(OF_A_WORKER))
        )
        for heading, is_running in unfinished:
            self._enqueue(heading)
            state = await self._records.state(heading.id) if is_running or heading.session else None
            if state and state.plan and state.plan.is_inline:
                self._let_through(heading.id, "none")
            elif state and state.progress and is_running:
                self._let_through(heading.id, "remote" if state.progress.is_remote else "local")
        self._admit()
        self.tasks.start_soon(self._notices.deliver_forever)
        self.tasks.start_soon(self._prune_forever)

    def troubles(self) -> list[str]:
        return [*filter(None, [self._notices.trouble]), *self._troubles.values()][:5]

    # Starting

    @handles(runs.ListActions, concurrently=True)
    async def list_actions(self, request: runs.ListActions, sender: Sender) -> list[Action]:
        identity = (await self._starter(sender.id)).policy.identity if sender.session else request.identity

        def read(library: Library) -> list[Action]:
            catalog = Catalog(library, library.packed(library.identity(identity)))
            return (
                [catalog.find(request.name, or_job=not sender.session)]
                if request.name
                else catalog.matching(request.query)
            )

        return await with_library(self.home, read)

    @handles(runs.StartRun, concurrently=True)
    async def start_run(self, request: runs.StartRun, sender: Sender) -> runs.Run:
        starter = await self._starter(sender.id) if sender.session else None
        if starter and request.worktree:
            raise Refusal("a session may not make a worktree; run this outside the session.")
        wanted = RunRequest(
            partial(Catalog.find, name=request.action, or_job=not starter),
            read_inputs(request.inputs),
            request.selection,
            LaunchRequest(request.harness, request.model, request.endpoint, sandbox=request.sandbox),
            await self._environment_of(starter.id) if starter else request.environment,
            starter,
            worktree=request.worktree,
        )
        return await self._start(wanted, notifies=not request.watched, approved=False)

    @handles(runs.BeginAction, concurrently=True)
    async def begin(self, request: runs.BeginAction, sender: Sender) -> runs.Run:
        starter = await self._starter(sender.id)
        wanted = RunRequest(
            partial(Catalog.find, name=request.action),
            read_inputs(request.inputs),
            starter.selection,
            LaunchRequest(request.harness, request.model),
            await self._environment_of(starter.id),
            starter,
            is_inline=not request.detached,
        )
        return await self._start(wanted, notifies=request.detached, approved=sender.by_a_tool)

    @handles(runs.StartSlots)
    async def start_slots(self, request: runs.StartSlots, sender: Sender) -> list[bool]:
        started = {it.id for it in await self._records.summaries([slot.run for slot in request.slots])}
        counts, headings = self._queue.of_schedule.copy(), []
        for slot in (slot for slot in request.slots if slot.run not in started):
            if counts[slot.schedule] < (
                1 if slot.overlap == "skip" else _MOST_QUEUED_EVENTS if slot.event else _MOST_QUEUED_SLOTS
            ):
                counts[slot.schedule] += 1
                bag, _, action = slot.action.rpartition(":")
                bag = bag or slot.schedule.rpartition("/")[0]
                heading = RunHeader(slot.run, action, bag, slot.identity, True, slot.schedule, slot.time)
                headings.append(heading._replace(event=slot.event))
        await self._records.create([(heading, None) for heading in headings])
        for heading in headings:
            self._enqueue(heading)
        self._admit()
        return [slot.run in started or slot.run in self._drivers for slot in request.slots]

    async def _start(self, wanted: RunRequest, *, notifies: bool, approved: bool) -> runs.Run:
        id, starter = str(uuid.uuid4()), wanted.starter
        plan = await self._planner.plan(id, wanted)
        action, identity = plan.steps[-1].action, plan.granted.resolved.policy.identity
        heading = RunHeader(id, str(action.name), str(action.bag), str(identity), notifies)
        parent = self._drivers.get((starter and starter.policy.run) or wanted.environment.get(RUN_ID, ""))
        if starter:
            await self._check_session_may(starter, plan, approved=approved)
            heading = heading._replace(session=starter.id)
        if parent:
            heading = heading._replace(parent=parent.heading.id, depth=parent.heading.depth + 1)
        if heading.depth > _DEEPEST:
            raise Refusal(f"runs may start runs only {_DEEPEST} deep.")
        with trio.CancelScope(shield=True):  # a run that is stored must be driven
            if parent and parent.task and not plan.needs_its_caller:
                id = await parent.child_once(action.id, plan.steps[-1].inputs, id)
                if await self._records.summaries([id]):
                    return await self._records.find(id)
                heading = heading._replace(id=id)
            await self._records.create([(heading, plan)])
            self._enqueue(heading, plan, wanted.environment)
            if plan.is_inline:
                self._let_through(id, "none")
            self._admit()
        return await self._records.find(id)

    async def _check_session_may(self, starter: StartingSession, plan: Plan, *, approved: bool) -> None:
        if self._queue.of_session[starter.id] >= _MOST_OF_A_SESSION:
            raise Refusal(f"this session has {_MOST_OF_A_SESSION} unfinished runs, which is the limit.")
        writer = next((step.action.name for step in plan.steps if not step.action.prompt), None)
        call = Call(tool=Tool(BEGIN_ACTION.name, BEGIN_ACTION.namespace, "write" if writer else "read"))
        step = plan.steps[-1]
        arguments = msgspec.json.encode({"action": str(step.action.id), "inputs": msgspec.Raw(step.inputs)}).decode()
        decision = await self.router.call(AuthorizeCall(starter.id, step.action.id, call, arguments, approved))
        if decision.verdict != "allow":
            raise Refusal(f"Barry runs `{writer}` itself, which counts as a write. " * bool(writer) + decision.reason)

    async def _starter(self, session: str) -> StartingSession:
        if not (live := await self.router.call(FindLiveSession(session))):
            raise Refusal("the session has ended.")
        stored = await self.router.call(FindResumable(session))
        return StartingSession(session, stored.selection, stored.launch, live.policy)

    async def _environment_of(self, session: str) -> Mapping[str, str]:
        async with connect_to_keeper(self.home, session, "runs") as keeper_connection:
            return keeper_connection.environment if keeper_connection else {}

    # Driving

    def _enqueue(self, heading: RunHeader, plan: Plan | None = None, environment: Mapping[str, str] = {}) -> None:
        inherited = {name: it for name, it in environment.items() if name not in _NOT_INHERITED}
        self._drivers[heading.id] = Driver(self._means, heading, plan, inherited)
        self._queue.add(heading)

    def _let_through(self, id: str, place: Place) -> None:
        if self._queue.let_through(id, place):
            drive = partial(self._drive, self._drivers[id], place)
            self._children.start_child(Child(f"{id} {uuid.uuid4()}", drive, "transient", Backoff()))

    def _admit(self) -> None:
        limits: dict[Place, int] = {"local": self._current_settings().concurrent, "remote": self._remote_places}
        for id, place in self._queue.next_up(limits, lambda id: self._drivers[id].can_travel).items():
            self._let_through(id, place)

    async def _drive(self, driver: Driver, place: Place, *, task_status: trio.TaskStatus[None]) -> None:
        task_status.started()
        id = driver.heading.id
        self._troubles.pop(id, None)
        try:
            has_ended = await driver.drive(is_remote=place == "remote")
        except Exception as error:
            self._troubles[id] = f"run {id} is held up: {describe(error)}"
            raise
        if not has_ended:
            self._queue.put_back(id)
            self._admit()
            return
        del self._drivers[id]
        self._queue.remove(id)
        driver.is_recovered.set()
        driver.changed.ring()
        if driver.heading.notifies:
            self._notices.owed.ring()
        self._admit()

    def _current_settings(self) -> RunSettings:
        with suppress(Refusal):  # `status` names the mistake, and the last good values hold
            self._settings = read_settings(self.home).runs
        return self._settings

    async def _prune_forever(self) -> None:
        while True:
            with suppress(Refusal):
                await self._records.prune(time.time() - self._current_settings().retention_days * 86400)
            await trio.sleep(_PRUNE_SECONDS)

    @hears(Revoked)
    async def session_ended(self, event: Revoked) -> None:
        for driver in self._drivers.values() if self._queue.of_session[event.holder] else ():
            if driver.heading.session == event.holder:
                driver.nudge()

    @handles(runs.CancelRun, concurrently=True)
    async def cancel(self, request: runs.CancelRun, sender: Sender) -> runs.Run:
        run = await self._records.find(request.run, sender.session)
        if run.id not in self._drivers:
            raise Refusal(f"that run has ended already, as `{run.status}`.")
        family = [self._drivers[run.id]]
        for driver in family:
            await driver.cancel()
            self._let_through(driver.heading.id, "none")
            family += [it for it in self._drivers.values() if it.heading.parent == driver.heading.id]
        for driver in family:
            while driver.heading.id in self._drivers:
                await driver.changed.next.wait()
        return await self._records.find(run.id)

    # What agents send

    @handles(runs.CompleteAction, concurrently=True)
    async def complete(self, request: runs.CompleteAction, sender: Sender) -> runs.Completed:
        policy = (await self._starter(sender.id)).policy
        own = [it for it in self._drivers.values() if it.heading.session == sender.id and it.assignment]
        if (working := await self._recovered(policy.run)) and policy.task and working.task == policy.task:
            own.insert(0, working)
        if request.run:
            own = [it for it in own if it.heading.id.startswith(request.run)]
        if not own:
            raise Refusal("no such run waits for this session. begin_action starts one.")
        if len(own) - (own[0] is working) > 1:
            raise Refusal(f"more than one run is open; give `run_id`: {', '.join(it.heading.id for it in own)}.")
        await own[-1].take_report(request.output, request.error)
        return runs.Completed(own[-1].heading.id, own[-1] is not working)

    @handles(runs.OpenCall, concurrently=True)
    async def open_call(self, request: runs.OpenCall, sender: Sender) -> runs.Journalled:
        if not (driver := await self._recovered(request.run)):
            raise Refusal("this run has ended")
        return await driver.open_call(request.task, request.tool, request.arguments, request.relay)

    @handles(runs.CloseCall, concurrently=True)
    async def close_call(self, request: runs.CloseCall, sender: Sender) -> None:
        if driver := self._drivers.get(request.run):
            await driver.close_call(request)

    async def _recovered(self, id: str | None) -> Driver | None:
        if driver := self._drivers.get(id or ""):
            await driver.is_recovered.wait()
        return driver

    # What workers send

    @hears(workers.Capacity)
    async def places_changed(self, event: workers.Capacity) -> None:
        self._remote_places = event.count
        self._admit()

    @hears(workers.Unlinked)
    async def worker_unlinked(self, event: workers.Unlinked) -> None:
        for driver in self._drivers.values():
            if driver.remote and driver.remote.holder == event.name:
                driver.remote.disown()

    @handles(workers.ClaimTask, concurrently=True)
    async def claim(self, request: workers.ClaimTask, sender: Sender) -> workers.WorkerJob:
        return await (await self._attempt(request.task)).claim(sender.id)

    @handles(workers.FetchFile, concurrently=True)
    async def fetch(self, request: workers.FetchFile, sender: Sender) -> bytes:
        return await (await self._attempt(request.task)).fetch(sender.id, request.digest, request.offset)

    @handles(workers.ReportTask, concurrently=True)
    async def report(self, request: workers.ReportTask, sender: Sender) -> None:
        await (await self._attempt(request.task)).take_report(sender.id, request)

    async def _attempt(self, task: str) -> RemoteAttempt:
        driver = await self._recovered(task.partition(".")[0])
        if not (driver and driver.remote and driver.remote.task == task):
            raise Refusal(NOT_HELD)
        return driver.remote

    # Reading

    @handles(runs.AwaitRun, concurrently=True)
    async def await_run(self, request: runs.AwaitRun, sender: Sender) -> runs.RunStatus:
        driver = self._drivers.get(id := await self._reachable(request.run, sender))

        def assignment() -> str | None:
            return driver.assignment if driver and driver.heading.session == sender.session else None

        with trio.move_on_after(_WAIT_SECONDS):
            while driver and id in self._drivers and not assignment():
                await driver.changed.next.wait()
        warnings = await self._records.warnings(id) if sender.session else ()
        return runs.RunStatus(await self._records.find(id), assignment(), warnings)

    @handles(runs.ReadLog, concurrently=True)
    async def read_log(self, request: runs.ReadLog, sender: Sender) -> runs.LogPage:
        """The run is read before the page, so that one which has ended comes with all of its lines."""
        id = await self._reachable(request.run, sender)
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

    @handles(runs.SummariseRuns, concurrently=True)
    async def summarise(self, request: runs.SummariseRuns, sender: Sender) -> list[runs.Summary]:
        return await self._records.summaries(request.runs)

    @handles(runs.ListWorktrees)
    async def worktrees(self, request: runs.ListWorktrees, sender: Sender) -> runs.Worktrees:
        return runs.Worktrees(await self._records.worktrees(), await self._records.workspaces_in_use())

    @handles(runs.NotePrunedWorktree)
    async def note_pruned(self, request: runs.NotePrunedWorktree, sender: Sender) -> None:
        text = f"its worktree, {request.top}, was pruned: {request.account}"
        await self._records.note_worktree(request.top, text, is_gone=request.is_gone)

    async def _reachable(self, name: str, sender: Sender) -> str:
        """A retried agent also reaches the runs that its earlier attempts started."""
        if not (session := sender.session):
            return name if name in self._drivers else (await self._records.find(name)).id
        return (await self._records.find(name, session, (await self._starter(session)).policy.run)).id
