"""A supervisor with OTP's restart types, strategies, intensity, escalation and ordered shutdown.

All decisions are taken by one loop, which reads exits and retries from its own queue. Each child runs in a
shielded scope, so that cancelling the supervisor stops the children in reverse order and not all at once.
Nothing can kill a task that won't yield: a kill deadline belongs to children that are processes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import trio

from actors.runtime.children import (
    Child,
    Incarnation,
    Intensity,
    RestartWindow,
    Shutdown,
    StartFailed,
    log,
)

Strategy = Literal["one_for_one", "rest_for_one", "one_for_all"]
State = Literal["running", "restarting", "stopped"]


class ChildStatus(NamedTuple):
    id: str
    state: State
    pid: int | None
    restarts: int
    last_failure: str


@dataclass(eq=False)
class _Slot:
    child: Child
    current: Incarnation | None = None
    awaits_retry: bool = False
    restarts: int = 0
    failures_in_a_row: int = 0
    last_failure: str = ""

    def status(self) -> ChildStatus:
        current = self.current
        if current and current.ready and not current.exit:
            return ChildStatus(self.child.id, "running", current.pid, self.restarts, self.last_failure)
        state: State = "restarting" if current or self.awaits_retry else "stopped"
        return ChildStatus(self.child.id, state, None, self.restarts, self.last_failure)


class _Exited(NamedTuple):
    slot: _Slot
    incarnation: Incarnation


class _RetryDue(NamedTuple):
    slot: _Slot


class Supervisor:
    """`run` is itself a child's `start`, so supervisors nest. Each run begins with an empty window."""

    def __init__(
        self,
        children: Sequence[Child],
        *,
        strategy: Strategy = "one_for_one",
        intensity: Intensity = Intensity(),
    ) -> None:
        ids = [child.id for child in children]
        if len(set(ids)) < len(ids):
            raise ValueError(f"children share an id: {ids}")
        self._children, self._strategy, self._intensity = children, strategy, intensity
        self._slots: list[_Slot] = []

    def which_children(self) -> list[ChildStatus]:
        return [slot.status() for slot in self._slots]

    def kill(self, id: str) -> bool:
        """Crash a running child, and say whether there was one."""
        for slot in self._slots:
            if slot.child.id == id and slot.current:
                slot.current.kill()
                return True
        return False

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Supervise until cancelled. Raises `StartFailed`, or `Shutdown` on giving up."""
        self._slots = [_Slot(child) for child in self._children]
        # Unbounded in name only: a child has one exit and one retry outstanding at the most.
        self._report, self._reports = trio.open_memory_channel[_Exited | _RetryDue](math.inf)
        async with trio.open_nursery() as self._nursery:
            try:
                outcome = await self._start_and_supervise(task_status)
            finally:
                await self._stop(self._slots)
                self._nursery.cancel_scope.cancel()
        raise outcome

    async def _start_and_supervise(self, task_status: trio.TaskStatus[None]) -> Exception:
        if failed := await self._start(self._slots):
            return StartFailed(f"{failed.child.id} could not start: {failed.last_failure}")
        task_status.started()
        window = RestartWindow(self._intensity)
        while True:
            match await self._reports.receive():
                case _Exited(slot, incarnation) if slot.current is incarnation:
                    if self._note_exit(slot, incarnation):
                        self._schedule_retry(slot)
                case _RetryDue(slot) if slot.awaits_retry and slot in self._slots:
                    if not window.admits(trio.current_time()):
                        log.error("reached_max_restart_intensity, restarting %s", slot.child.id)
                        return Shutdown(f"{slot.child.id} keeps failing: {slot.last_failure}")
                    await self._restart(slot)

    def _note_exit(self, slot: _Slot, incarnation: Incarnation) -> bool:
        """Record how a child ended by itself, and say whether that calls for a restart."""
        assert incarnation.exit is not None
        slot.current = None
        slot.last_failure = incarnation.cause or slot.last_failure
        backoff = slot.child.backoff
        was_healthy = backoff and trio.current_time() - incarnation.born >= backoff.healthy_after
        slot.failures_in_a_row = 1 if was_healthy else slot.failures_in_a_row + 1
        if slot.child.restart == "temporary":
            self._slots.remove(slot)
        return slot.child.restarts_after(incarnation.exit)

    def _schedule_retry(self, slot: _Slot) -> None:
        async def after_delay(seconds: float) -> None:
            await trio.sleep(seconds)
            self._report.send_nowait(_RetryDue(slot))

        slot.awaits_retry = True
        backoff = slot.child.backoff
        self._nursery.start_soon(after_delay, backoff.delay(slot.failures_in_a_row) if backoff else 0)

    async def _restart(self, slot: _Slot) -> None:
        position = self._slots.index(slot)
        group = {
            "one_for_one": [slot],
            "rest_for_one": self._slots[position:],
            "one_for_all": self._slots[:],
        }[self._strategy]
        await self._stop(group)
        self._slots = [s for s in self._slots if s not in group or s.child.restart != "temporary"]
        group = [member for member in group if member in self._slots]
        for member in group:
            member.restarts += 1
            member.awaits_retry = False
        if failed := await self._start(group):
            self._schedule_retry(failed)

    async def _start(self, slots: list[_Slot]) -> _Slot | None:
        """Start children in order, each ready before the next. Returns the one that failed, if any."""
        for slot in slots[:]:
            slot.current = incarnation = Incarnation(slot.child, shield=True)
            self._nursery.start_soon(self._watch, slot, incarnation, name=slot.child.id)
            await incarnation.settled.wait()
            if not incarnation.ready:
                self._note_exit(slot, incarnation)
                if incarnation.exit != "ignored":
                    return slot
        return None

    async def _stop(self, slots: list[_Slot]) -> None:
        for slot in reversed(slots):
            incarnation, slot.current = slot.current, None
            if incarnation:
                await incarnation.stop()

    async def _watch(self, slot: _Slot, incarnation: Incarnation) -> None:
        await incarnation.run()
        self._report.send_nowait(_Exited(slot, incarnation))
