"""A supervisor with OTP's restart types, intensity, escalation and ordered shutdown.

A child that ends is restarted alone, which OTP calls `one_for_one`.

All decisions are taken by one loop, which reads exits and retries from its own queue. Each child runs in a
shielded scope, so that cancelling the supervisor stops the children in reverse order and not all at once.
Nothing can kill a task that won't yield: a kill deadline belongs to children that are processes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import trio

from barry.actors.runtime.children import Child, ChildRun, Intensity, RestartWindow, Shutdown, StartFailed, log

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
    current: ChildRun | None = None
    retry: "_Retry | None" = None
    """The restart that the child is waiting for. Clearing this field calls the restart off."""
    restarts: int = 0
    failures_in_a_row: int = 0
    last_failure: str = ""

    def status(self) -> ChildStatus:
        current = self.current
        if current and current.ready and not current.exit:
            return ChildStatus(self.child.id, "running", current.pid, self.restarts, self.last_failure)
        state: State = "restarting" if current or self.retry else "stopped"
        return ChildStatus(self.child.id, state, None, self.restarts, self.last_failure)


class _Exited(NamedTuple):
    slot: _Slot
    incarnation: ChildRun


@dataclass(eq=False)
class _Retry:
    slot: _Slot


class Supervisor:
    """`run` is itself a child's `start`, so supervisors nest. Each run begins with an empty window."""

    def __init__(self, children: Sequence[Child], *, intensity: Intensity = Intensity()) -> None:
        ids = [child.id for child in children]
        if len(set(ids)) < len(ids):
            raise ValueError(f"children share an id: {ids}")
        self._children, self._intensity = children, intensity
        self._slots: list[_Slot] = []

    def which_children(self) -> list[ChildStatus]:
        return [slot.status() for slot in self._slots]

    def kill(self, id: str) -> bool:
        """Crash a running child, and say whether there was one."""
        for slot in self._slots:
            if slot.child.id == id and slot.current and not slot.current.exit:
                slot.current.kill()
                return True
        return False

    def start_child(self, child: Child) -> None:
        """Add one while running. As in OTP, it is forgotten if the supervisor itself restarts."""
        self._slots.append(_Slot(child))
        self._launch(self._slots[-1])

    async def delete_child(self, id: str) -> None:
        await self.terminate_child(id)
        self._slots = [slot for slot in self._slots if slot.child.id != id]

    async def terminate_child(self, id: str) -> None:
        """It stays stopped, whatever its restart type, until `restart_child`."""
        await self._stop([slot for slot in self._slots if slot.child.id == id])

    async def restart_child(self, id: str) -> str | None:
        """Start a child unless it is running. If that fails, say why; it is then retried as after any crash."""
        [slot] = (slot for slot in self._slots if slot.child.id == id)
        slot.retry = None
        incarnation = slot.current or self._launch(slot)
        await incarnation.settled.wait()
        return None if incarnation.ready else incarnation.cause

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Supervise until cancelled. Raises `StartFailed`, or `Shutdown` on giving up."""
        self._slots = [_Slot(child) for child in self._children]
        # Unbounded in name only: each run of a child adds one exit and one retry at the most.
        self._report, self._reports = trio.open_memory_channel[_Exited | _Retry](math.inf)
        async with trio.open_nursery() as self._nursery:
            try:
                outcome = await self._start_and_supervise(task_status)
            finally:
                await self._stop(self._slots)
                self._slots = [slot for slot in self._slots if slot.child in self._children]
                self._nursery.cancel_scope.cancel()
        raise outcome

    async def _start_and_supervise(self, task_status: trio.TaskStatus[None]) -> Exception:
        for slot in self._slots[:]:
            await trio.lowlevel.checkpoint_if_cancelled()
            incarnation = self._launch(slot)
            await incarnation.settled.wait()
            if not incarnation.ready and self._note_exit(slot, incarnation):
                return StartFailed(f"{slot.child.id} could not start: {slot.last_failure}")
        task_status.started()
        window = RestartWindow(self._intensity)
        while True:
            match await self._reports.receive():
                case _Exited(slot, incarnation) if slot.current is incarnation:
                    if self._note_exit(slot, incarnation) and slot.child.restart != "temporary":
                        slot.retry = _Retry(slot)
                        self._nursery.start_soon(self._report_when_due, slot.retry)
                case _Retry(slot) as retry if slot.retry is retry:
                    if not window.admits(trio.current_time()):
                        log.error("reached_max_restart_intensity, restarting %s", slot.child.id)
                        return Shutdown(f"{slot.child.id} keeps failing: {slot.last_failure}")
                    slot.restarts += 1
                    slot.retry = None
                    # OTP waits for the start, which deadlocks if the child needs a sibling that is to restart next.
                    self._launch(slot)

    def _note_exit(self, slot: _Slot, incarnation: ChildRun) -> bool:
        """Record how a child ended by itself, and say whether that calls for a restart."""
        assert incarnation.exit is not None
        failed_to_start = not incarnation.ready and incarnation.exit != "ignored"
        restarts = failed_to_start or slot.child.restarts_after(incarnation.exit)
        slot.current = None
        slot.failures_in_a_row = incarnation.failures_in_a_row(slot.failures_in_a_row)
        if restarts or incarnation.exit != "normal":
            slot.last_failure = incarnation.cause
        if slot.child.restart == "temporary":
            self._slots.remove(slot)
        return restarts

    async def _report_when_due(self, retry: _Retry) -> None:
        await trio.sleep(retry.slot.child.restart_delay(retry.slot.failures_in_a_row))
        self._report.send_nowait(retry)

    async def _stop(self, slots: list[_Slot]) -> None:
        for slot in reversed(slots):
            incarnation, slot.current, slot.retry = slot.current, None, None
            if incarnation:
                await incarnation.stop()

    def _launch(self, slot: _Slot) -> ChildRun:
        slot.current = incarnation = ChildRun(slot.child, shield=True)
        self._nursery.start_soon(self._watch, slot, incarnation, name=slot.child.id)
        return incarnation

    async def _watch(self, slot: _Slot, incarnation: ChildRun) -> None:
        await incarnation.run()
        self._report.send_nowait(_Exited(slot, incarnation))
