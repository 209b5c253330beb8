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

from barry.actors.runtime.children import Child, Incarnation, Intensity, RestartWindow, Shutdown, StartFailed, log

State = Literal["running", "restarting", "stopped"]


class ChildStatus(NamedTuple):
    id: str
    state: State
    pid: int | None
    restarts: int
    last_failure: str


@dataclass(eq=False)
class _Entry:
    child: Child
    current: Incarnation | None = None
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
    entry: _Entry
    incarnation: Incarnation


@dataclass(eq=False)
class _Retry:
    entry: _Entry


class Supervisor:
    """`run` is itself a child's `start`, so supervisors nest. Each call begins with no restarts counted."""

    def __init__(self, children: Sequence[Child], *, intensity: Intensity = Intensity()) -> None:
        ids = [child.id for child in children]
        if len(set(ids)) < len(ids):
            raise ValueError(f"children share an id: {ids}")
        self._children, self._intensity = children, intensity
        self._entries: list[_Entry] = []

    def which_children(self) -> list[ChildStatus]:
        return [entry.status() for entry in self._entries]

    def kill(self, id: str) -> bool:
        """Crash a running child, and say whether there was one."""
        for entry in self._entries:
            if entry.child.id == id and entry.current and not entry.current.exit:
                entry.current.kill()
                return True
        return False

    def start_child(self, child: Child) -> None:
        """Add a child while running. As in OTP, the child is forgotten if the supervisor itself restarts."""
        self._entries.append(_Entry(child))
        self._launch(self._entries[-1])

    async def delete_child(self, id: str) -> None:
        await self.terminate_child(id)
        self._entries = [entry for entry in self._entries if entry.child.id != id]

    async def terminate_child(self, id: str) -> None:
        """The child stays stopped, whatever its restart type, until `restart_child`."""
        await self._stop([entry for entry in self._entries if entry.child.id == id])

    async def restart_child(self, id: str) -> str | None:
        """Start a child unless it is running. If the start fails, return why. It is then retried as after any crash."""
        [entry] = (entry for entry in self._entries if entry.child.id == id)
        entry.retry = None
        incarnation = entry.current or self._launch(entry)
        await incarnation.ready_or_ended.wait()
        return None if incarnation.ready else incarnation.cause

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Supervise until cancelled. Raises `StartFailed`, or `Shutdown` on giving up."""
        self._entries = [_Entry(child) for child in self._children]
        # The queue stays short, as each incarnation adds at most one exit and one retry.
        self._send_report, self._reports = trio.open_memory_channel[_Exited | _Retry](math.inf)
        async with trio.open_nursery() as self._nursery:
            try:
                outcome = await self._start_and_supervise(task_status)
            finally:
                await self._stop(self._entries)
                self._entries = [entry for entry in self._entries if entry.child in self._children]
                self._nursery.cancel_scope.cancel()
        raise outcome

    async def _start_and_supervise(self, task_status: trio.TaskStatus[None]) -> Exception:
        for entry in self._entries[:]:
            await trio.lowlevel.checkpoint_if_cancelled()
            incarnation = self._launch(entry)
            await incarnation.ready_or_ended.wait()
            if not incarnation.ready and self._record_exit(entry, incarnation):
                return StartFailed(f"{entry.child.id} could not start: {entry.last_failure}")
        task_status.started()
        window = RestartWindow(self._intensity)
        while True:
            match await self._reports.receive():
                case _Exited(entry, incarnation) if entry.current is incarnation:
                    if self._record_exit(entry, incarnation) and entry.child.restart != "temporary":
                        entry.retry = _Retry(entry)
                        self._nursery.start_soon(self._report_when_due, entry.retry)
                case _Retry(entry) as retry if entry.retry is retry:
                    if not window.allows_restart(trio.current_time()):
                        log.error("reached_max_restart_intensity, restarting %s", entry.child.id)
                        return Shutdown(f"{entry.child.id} keeps failing: {entry.last_failure}")
                    entry.restarts += 1
                    entry.retry = None
                    # OTP waits for the start, which deadlocks if the child needs a sibling that is to restart next.
                    self._launch(entry)

    def _record_exit(self, entry: _Entry, incarnation: Incarnation) -> bool:
        """Record how a child ended by itself, and say whether that calls for a restart."""
        assert incarnation.exit is not None
        failed_to_start = not incarnation.ready and incarnation.exit != "ignored"
        restarts = failed_to_start or entry.child.restarts_after(incarnation.exit)
        entry.current = None
        entry.failures_in_a_row = incarnation.failures_in_a_row(entry.failures_in_a_row)
        if restarts or incarnation.exit != "normal":
            entry.last_failure = incarnation.cause
        if entry.child.restart == "temporary":
            self._entries.remove(entry)
        return restarts

    async def _report_when_due(self, retry: _Retry) -> None:
        await trio.sleep(retry.entry.child.restart_delay(retry.entry.failures_in_a_row))
        self._send_report.send_nowait(retry)

    async def _stop(self, entries: list[_Entry]) -> None:
        for entry in reversed(entries):
            incarnation, entry.current, entry.retry = entry.current, None, None
            if incarnation:
                await incarnation.stop()

    def _launch(self, entry: _Entry) -> Incarnation:
        entry.current = incarnation = Incarnation(entry.child, shield=True)
        self._nursery.start_soon(self._watch, entry, incarnation, name=entry.child.id)
        return incarnation

    async def _watch(self, entry: _Entry, incarnation: Incarnation) -> None:
        await incarnation.run()
        self._send_report.send_nowait(_Exited(entry, incarnation))


class DynamicSupervisor:
    """Supervises children that come and go at run time, like OTP's `simple_one_for_one`.

    The children run in `nursery`: they all stop when it is cancelled, and it fails if they exceed the intensity.
    """

    def __init__(self, nursery: trio.Nursery, intensity: Intensity = Intensity()) -> None:
        self._nursery = nursery
        self._window = RestartWindow(intensity)
        self._running: set[str] = set()

    def __contains__(self, id: str) -> bool:
        return id in self._running

    def start_child(self, child: Child) -> None:
        if child.id in self._running:
            raise ValueError(f"a child named {child.id} is running")
        self._nursery.start_soon(self._supervise, child, name=child.id)
        self._running.add(child.id)

    async def _supervise(self, child: Child) -> None:
        failures = 0
        try:
            while True:
                incarnation = Incarnation(child, shield=False)
                await incarnation.run()
                if not child.restarts_after(incarnation.exit or "normal"):
                    return
                failures = incarnation.failures_in_a_row(failures)
                # This checkpoint precedes the count, so a child that fails while it is cancelled is not counted.
                await trio.sleep(child.restart_delay(failures))
                if not self._window.allows_restart(trio.current_time()):
                    log.error("reached_max_restart_intensity, restarting %s", child.id)
                    raise Shutdown(f"{child.id} keeps failing: {incarnation.cause}")
        finally:
            self._running.remove(child.id)
