"""The `schedules.scheduler` actor. It stores each slot that falls due, and then asks the runtime to start its run."""

import hashlib
import math
import subprocess
import sys
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import trio
from msgspec.structs import replace

from barry.actors.base import HomeActor, with_library
from barry.actors.runtime.actor import handles, subscribes_to
from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.router import Router
from barry.actors.schedules import github
from barry.actors.schedules.discovery import LiveSchedules, find_live_schedules, problems_of
from barry.actors.schedules.records import Delivery, ScheduleRecords, SlotRow
from barry.catalog.actions import ActionCatalog
from barry.catalog.library import Library
from barry.catalog.schedules import BagSchedule, timings_of
from barry.home import Home
from barry.manifests.bag import BagFile
from barry.manifests.identity import BASE
from barry.manifests.inheritance import Identity
from barry.protocol import schedules
from barry.protocol.actions import LONGEST_EVENT
from barry.protocol.audit import timestamp
from barry.protocol.identities import BagChanged
from barry.protocol.messages import Refusal, Sender
from barry.protocol.runs import Slot, StartSlots, SummariseRuns
from barry.protocol.sessions import FindSession
from barry.runs.contracts import as_json, parse, read_inputs
from barry.schedules import timetable
from barry.schedules.timetable import Firing, ScheduleState
from barry.stores import schemas
from barry.stores.store import open_store
from barry.wording import counted, listed, suggest

_TICK_SECONDS = 1
_LONGEST_DELIVERY = 200
_RESCAN_SECONDS = 5  # for manifests that are edited by hand


class Clock:
    """The wall clock. Trio's own clock won't do, since it stands still while the machine sleeps."""

    def now(self) -> float:
        return time.time()

    async def wait_until(self, moment: float) -> None:
        """Returns within a second at the latest, since the clock may be set or the machine may sleep meanwhile."""
        await trio.sleep(min(max(moment - self.now(), 0), _TICK_SECONDS))


def boot_id() -> str:
    """Identifies this start of the machine. Unlike the time of boot, it doesn't change when the clock is set."""
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True)
    return Path("/proc/sys/kernel/random/boot_id").read_text()


def to_the_second(seconds: float) -> str:
    return timestamp(math.floor(seconds)).replace(".000Z", "Z")


class Scheduler(HomeActor):
    address = schedules.ADDRESS

    def __init__(self, router: Router, home: Home, clock: Clock | None = None) -> None:
        super().__init__(router, home)
        self._clock = clock or Clock()

    async def start(self) -> None:
        path = self.home.stores / "schedules.db"
        self._records = ScheduleRecords(await self.resources.enter_async_context(open_store(path, schemas.SCHEDULES)))
        self._states, self._packs = await self._records.states(), await self._records.packs()
        self._owners, self._packer_ids = dict(reversed(self._packs)), await self._records.packer_ids()
        self._bag_files: dict[str, BagFile] = {}
        self._awake_since, self._next_due = self._clock.now(), 0.0
        self._lock = trio.Lock()
        """Held from reading a schedule's state until its change is stored."""
        self._edited, self._slots_due = ChangeSignal(), ChangeSignal()
        self._problems: dict[str, str] = {}
        self.tasks.start_soon(self._fire_forever)
        self.tasks.start_soon(self._start_runs_forever)

    def health_problems(self) -> list[str]:
        broken = [id for id, state in self._states.items() if state.timing.problem and not state.gone]
        never = [f"{counted(len(broken), 'schedule')} can't fire: {listed(broken[:5])}"] if broken else []
        return [*self._problems.values(), *never]

    @subscribes_to(BagChanged)
    async def bag_changed(self, event: BagChanged) -> None:
        self._edited.notify_all()

    # Keeping time

    async def _fire_forever(self) -> None:
        await self._try("reading", self._rescan)
        await self._try("firing", partial(self._fire, partial(timetable.fire_at_login, boot=boot_id())))
        self.tasks.start_soon(self._rescan_forever)
        while True:
            if self._clock.now() >= self._next_due and not await self._try("firing", partial(self._fire, self._if_due)):
                await trio.sleep(_TICK_SECONDS)
            await self._clock.wait_until(self._next_due)

    async def _rescan_forever(self) -> None:
        edited = self._edited.next
        while True:
            with trio.move_on_after(_RESCAN_SECONDS):
                await edited.wait()
            edited = self._edited.next
            await self._try("reading", self._rescan)

    async def _start_runs_forever(self) -> None:
        while True:
            due = self._slots_due.next
            if await self._try("starting runs", self._start_runs):
                await due.wait()
            else:
                await trio.sleep(_TICK_SECONDS)

    async def _try(self, what: str, work: Callable[[], Awaitable[None]]) -> bool:
        try:
            await work()
        except Refusal as error:
            self._problems[what] = f"{what} failed: {error}"
            return False
        self._problems.pop(what, None)
        return True

    def _if_due(self, state: ScheduleState, now: float) -> Firing | None:
        is_due = state.due is not None and state.due <= now
        return timetable.fire(state, now, self._awake_since) if is_due else None

    async def _fire(self, rule: Callable[..., Firing | None]) -> None:
        def apply() -> dict[str, Firing]:
            now = self._clock.now()
            return {id: firing for id, state in self._states.items() if (firing := rule(state, now=now))}

        async with self._lock:
            firings = await trio.to_thread.run_sync(apply)
            await self._save(
                {id: it.state for id, it in firings.items()},
                missed={id: it.missed for id, it in firings.items() if it.missed},
                slots=[self._slot(id, it.slot) for id, it in firings.items() if it.slot],
            )
        self._slots_due.notify_all()

    async def _start_runs(self) -> None:
        while slots := await self._records.due():
            await self._records.save_outcomes(zip(slots, await self.router.call(StartSlots(slots)), strict=True))

    async def _rescan(self) -> None:
        def changes_in(library: Library) -> tuple[LiveSchedules, dict[str, ScheduleState | None]]:
            live, now = find_live_schedules(library, self._packs, self._packer_ids), self._clock.now()
            # A manifest is the same object for as long as its file is the same.
            edited = {name: bag for name, bag in live.bags.items() if bag.file is not self._bag_files.get(name)}
            states = {id: live.with_current_assignee(it) for id, it in self._states.items()}
            if not edited and (live.packs, states) == (self._packs, self._states):
                return live, {}
            untouched = {bag for bag, _ in live.packs} - edited.keys()
            changes: dict[str, ScheduleState | None] = {
                id: it if it.timing.bag in untouched else timetable.without_timing(it, now) for id, it in states.items()
            }
            for id, timing in (entry for bag in edited.values() for entry in timings_of(bag).items()):
                state = timetable.with_timing(states.get(id), timing, now)
                changes[id] = state if id in states else live.with_inherited_assignee(state, states.values())
            return live, {id: it for id, it in changes.items() if it != self._states.get(id)}

        async with self._lock:
            live, changes = await with_library(self.home, changes_in)
            if changes or (live.packs, live.packer_ids) != (self._packs, self._packer_ids):
                await self._save(changes, packs=live.packs, packer_ids=live.packer_ids)
            self._packs, self._owners, self._packer_ids = live.packs, dict(reversed(live.packs)), live.packer_ids
            self._bag_files = {name: bag.file for name, bag in live.bags.items()}

    async def _save(self, states: Mapping[str, ScheduleState | None], **more: Any) -> None:
        if states or more.get("packs") is not None:
            await self._records.save(states, **more)
        self._states = {id: it for id, it in (self._states | dict(states)).items() if it}
        self._next_due = min((it.due for it in self._states.values() if it.due is not None), default=math.inf)

    def _identity_of(self, id: str) -> str:
        state = self._states[id]
        return state.assigned or self._owners.get(state.timing.bag, BASE)

    def _slot(self, id: str, moment: float | None, event: str | None = None) -> Slot:
        timing = self._states[id].timing
        return Slot(str(uuid.uuid4()), id, timing.action, self._identity_of(id), moment, timing.overlap, event)

    # Requests

    @handles(schedules.ListSchedules)
    async def list_all(self, request: schedules.ListSchedules, sender: Sender) -> list[schedules.Schedule]:
        return await self._describe(await self._visible_to(sender))

    @handles(schedules.ShowSchedule)
    async def show(self, request: schedules.ShowSchedule, sender: Sender) -> schedules.ScheduleDetail:
        id = await self._find(request.schedule, sender)
        identity, timing = self._identity_of(id), self._states[id].timing
        [schedule], slots = await self._describe([id]), await self._past_slots(await self._records.history(id))

        def details(library: Library) -> tuple[str | None, tuple[str, ...], tuple[str, ...]]:
            with suppress(Refusal):
                bags = library.packed(library.identity(identity))
                scheduled = BagSchedule.packed(ActionCatalog(library, bags), bags, id, identity)
                return scheduled.workspace, scheduled.traits, scheduled.bounds
            return None, (), ()

        return schedules.ScheduleDetail(
            schedule, timing.missed, timing.overlap, *await with_library(self.home, details), slots
        )

    @handles(schedules.ListMissedSlots)
    async def list_missed(self, request: schedules.ListMissedSlots, sender: Sender) -> list[schedules.MissedSlots]:
        return await self._records.missed(request.since)

    @handles(schedules.NextSlots)
    async def next_slots(self, request: schedules.NextSlots, sender: Sender) -> list[str]:
        state = self._states[await self._find(request.schedule, sender)]
        if state.timing.problem:
            raise Refusal(state.timing.problem)
        after = self._clock.now()
        if request.after is not None:
            after = timetable.read_time(request.after, timetable.zone_named(state.timing.timezone))
        slots = await trio.to_thread.run_sync(timetable.upcoming, state, after, request.count)
        return [to_the_second(slot) for slot in slots]

    @handles(schedules.RunSchedule)
    async def run(self, request: schedules.RunSchedule, sender: Sender) -> str:
        [schedule] = await self._describe([await self._find(request.schedule, sender)])
        if schedule.problem:
            raise Refusal(schedule.problem)
        if (request.event is not None) != isinstance(self._states[schedule.id].timing.trigger, timetable.OnGitHub):
            raise Refusal("a `github` schedule, and no other, is run with a payload: `--event FILE`.")
        slot = self._slot(schedule.id, None, request.event and as_json(read_inputs(request.event, LONGEST_EVENT)))
        if not (await self.router.call(StartSlots([replace(slot, rehearsal=request.rehearse)])))[0]:
            raise Refusal(f"an earlier run of {schedule.id} is still going. `barry action runs` shows it.")
        return slot.run

    @handles(schedules.ReceiveEvent, concurrently=True)
    async def receive_event(self, request: schedules.ReceiveEvent, sender: Sender) -> schedules.EventReceipt:
        if not (delivery := await github.verify(self.router, self.home, request.body, request.signature)):
            return schedules.EventReceipt("unsigned")
        try:
            event = as_json(payload := await trio.to_thread.run_sync(lambda: parse(delivery.payload.decode())))
        except ValueError:
            return schedules.EventReceipt("malformed")
        if not (isinstance(payload, dict) and request.name and 0 < len(request.delivery) <= _LONGEST_DELIVERY):
            return schedules.EventReceipt("malformed")
        await self._rescan()
        matching_triggers = {timetable.OnGitHub(request.name), timetable.OnGitHub(f"{request.name}.{delivery.action}")}
        async with self._lock:
            received = Delivery(request.delivery, hashlib.sha256(request.body).digest()[:16], self._clock.now())
            if await self._records.has_delivery(received):
                return schedules.EventReceipt("repeat")
            ids = await self._listening_for(matching_triggers, delivery.identity) if delivery.identity else []
            slots = [replace(self._slot(id, self._clock.now(), event), identity=delivery.identity) for id in ids]
            await self._records.save({}, slots=slots, delivery=received)
        self._slots_due.notify_all()
        return schedules.EventReceipt("accepted", [slot.run for slot in slots])

    async def _listening_for(self, matching_triggers: Collection[timetable.Trigger], identity: str) -> list[str]:
        """If the identity's bags can't be read, those it last packed still get their runs, which fail and say why."""
        bags: Collection[str] = {bag for bag, packer in self._packs if packer == identity}
        with suppress(Refusal):
            bags = await with_library(self.home, lambda library: library.packed(library.identity(identity)))
        return [
            id
            for id, it in self._states.items()
            if it.timing.trigger in matching_triggers and it.timing.bag in bags and it.assigned in (None, identity)
            if not (it.paused or it.gone)
        ]

    @handles(schedules.PauseSchedule)
    async def pause(self, request: schedules.PauseSchedule, sender: Sender) -> schedules.Schedule:
        def change(it: ScheduleState) -> ScheduleState:
            has_changed = it.paused != request.paused
            return timetable.rescheduled(replace(it, paused=request.paused), self._clock.now()) if has_changed else it

        return await self._change(await self._find(request.schedule, sender), change)

    @handles(schedules.AssignSchedule)
    async def assign(self, request: schedules.AssignSchedule, sender: Sender) -> schedules.Schedule:
        id = await self._find(request.schedule, sender)

        def checked(library: Library) -> tuple[str, int]:
            identity = library.identity(request.identity)
            if (bag := id.rpartition("/")[0]) not in library.packed(identity):
                raise Refusal(
                    f"`{identity.name}` doesn't have `{bag}`. First `barry --name {identity.name} pack {bag}`."
                )
            return str(identity.name), identity.id

        name, identity_id = await with_library(self.home, checked)
        return await self._change(id, lambda it: replace(it, assigned=name, assigned_id=identity_id))

    @handles(schedules.MoveFromBase)
    async def move_from_base(self, request: schedules.MoveFromBase, sender: Sender) -> schedules.MovedSchedules:
        def read(library: Library) -> tuple[Identity, Collection[str], Collection[str]]:
            identity = library.identity(request.identity)
            return identity, library.packed(identity), library.bags_of_shipped_base()

        identity, packed_bags, shipped = await with_library(self.home, read)
        await self._rescan()
        async with self._lock:
            as_base = {
                id: it
                for id, it in self._states.items()
                if self._identity_of(id) == BASE and not (it.gone or it.assigned or it.timing.bag in shipped)
            }
            moved = {
                id: replace(it, assigned=str(identity.name), assigned_id=identity.id)
                for id, it in as_base.items()
                if it.timing.bag in packed_bags
            }
            await self._save(moved)
        return schedules.MovedSchedules(sorted(moved), sorted(as_base.keys() - moved.keys()))

    async def _change(self, id: str, change: Callable[[ScheduleState], ScheduleState]) -> schedules.Schedule:
        async with self._lock:
            if not self._states[id].gone:
                await self._save({id: change(self._states[id])})
        return (await self._describe([id]))[0]

    async def _visible_to(self, sender: Sender) -> list[str]:
        session = await self.router.call(FindSession(sender.id)) if sender.session else None
        await self._rescan()
        live = (id for id, state in sorted(self._states.items()) if not state.gone)
        return [id for id in live if not session or self._identity_of(id) == session.identity]

    async def _find(self, name: str, sender: Sender) -> str:
        ids = await self._visible_to(sender)
        matches = [id for id in ids if name in (id, id.rpartition("/")[2])]
        if len(matches) > 1:
            raise Refusal(f"more than one bag has `{name}`. Choose from {listed(matches)}.")
        if not matches:
            raise Refusal(f"no packed bag has the schedule `{name[:200]}`.{suggest(name, ids)}")
        return matches[0]

    async def _describe(self, ids: Iterable[str]) -> list[schedules.Schedule]:
        states = {id: self._states[id] for id in ids}
        identities = {id: self._identity_of(id) for id in states}
        problems = await with_library(self.home, lambda library: problems_of(library, identities))
        latest = {id: row for id, row in (await self._records.latest()).items() if id in states}
        last = dict(zip(latest, await self._past_slots(list(latest.values())), strict=True))
        return [
            schedules.Schedule(
                id,
                it.timing.action,
                it.timing.words,
                it.timing.timezone,
                identities[id],
                state=_status_of(it, id in problems),
                next=None if it.due is None else to_the_second(it.due),
                last=last[id].time if id in last else None,
                last_status=last[id].status if id in last else None,
                description=it.timing.description,
                problem=problems.get(id),
            )
            for id, it in states.items()
        ]

    async def _past_slots(self, rows: list[SlotRow]) -> list[schedules.PastSlot]:
        statuses: dict[str, Any] = {}
        with suppress(Refusal):
            statuses = await self.router.call(SummariseRuns([it.run for it in rows if it.run]))
        return [
            schedules.PastSlot(
                to_the_second(it.time),
                statuses.get(it.run or "", "queued" if it.outcome == "due" else it.outcome),
                it.run,
                None if it.since is None else to_the_second(it.since),
                it.count,
            )
            for it in rows
        ]


def _status_of(state: ScheduleState, is_broken: bool) -> Literal["active", "paused", "done", "broken"]:
    if state.paused or is_broken:
        return "paused" if state.paused else "broken"
    has_no_time = isinstance(state.timing.trigger, timetable.AtLogin | timetable.OnGitHub)
    return "active" if state.due or has_no_time else "done"
