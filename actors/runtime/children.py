"""How a supervisor's children are specified, and `Incarnation`, which runs one child once."""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
import trio

from barry.protocol.messages import first_error

log = logging.getLogger("supervisor")

Exit = Literal["normal", "shutdown", "ignored", "crashed"]


class Shutdown(Exception):
    """Ends a child on purpose, so that a transient child stays down."""


class Ignore(Exception):
    """A child declines to start. That is no failure, and it is not restarted."""


class StartFailed(Exception):
    """A child ended before it was ready."""


def sole_cause(error: BaseException) -> BaseException:
    """The exception inside the groups that nurseries wrap around it, if there is just one."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def describe_error(error: BaseException) -> str:
    """One line about the error, for a status listing. The log has the traceback."""
    error = first_error(error)
    return str(error) or type(error).__name__


class Backoff(msgspec.Struct, frozen=True):
    """Spaces out the restarts of a child that keeps failing soon after it starts. The first restart is immediate."""

    first: float = 0.1
    longest: float = 30
    healthy_after: float = 10

    def delay(self, failures_in_a_row: int) -> float:
        if failures_in_a_row <= 1:
            return 0
        return min(self.longest, self.first * 2.0 ** min(failures_in_a_row - 2, 32))


class Child(msgspec.Struct, frozen=True):
    id: str
    start: Callable[..., Awaitable[None]]
    """Runs the child to its end, calling `task_status.started()` once it is ready."""
    restart: Literal["permanent", "transient", "temporary"] = "permanent"
    backoff: Backoff | None = None

    def restarts_after(self, exit: Exit) -> bool:
        if exit == "ignored":
            return False
        return self.restart == "permanent" or (self.restart == "transient" and exit == "crashed")

    def restart_delay(self, failures_in_a_row: int) -> float:
        return self.backoff.delay(failures_in_a_row) if self.backoff else 0


class Intensity(msgspec.Struct, frozen=True):
    """A supervisor gives up when restarts within the period exceed the maximum, so 0 permits none."""

    max_restarts: float = 1
    period: float = 5


NEVER_GIVE_UP = Intensity(max_restarts=math.inf)
"""For children whose failures must not take their siblings down. Give each of them a `Backoff`."""


class RestartWindow:
    """The recent restarts of all of one supervisor's children."""

    def __init__(self, intensity: Intensity) -> None:
        self._intensity = intensity
        self._times: deque[float] = deque()

    def allows_restart(self, now: float) -> bool:
        """Count one more restart, and say whether it is within the intensity."""
        self._times.append(now)
        while now - self._times[0] > self._intensity.period:
            self._times.popleft()
        return len(self._times) <= self._intensity.max_restarts


class Incarnation:
    """One life of a child. It turns any exception into an exit reason, so that the child's siblings go on."""

    def __init__(self, child: Child, *, shield: bool) -> None:
        self.child = child
        self.ready = False
        self.pid: int | None = None
        self.exit: Exit | None = None
        self.cause = ""
        self.ready_or_ended = trio.Event()
        """Set once the child is ready, or has ended before it was ready."""
        self._ready_at = math.inf
        self._ended = trio.Event()
        self._scope = trio.CancelScope(shield=shield)

    def started(self, value: int | None = None) -> None:
        """The child's `task_status`. A child that runs as a process passes its pid."""
        self.ready, self.pid, self._ready_at = True, value, trio.current_time()
        self.ready_or_ended.set()

    async def run(self) -> None:
        try:
            with self._scope:
                await self.child.start(task_status=self)
        except* Exception as errors:  # a cancellation in the same group goes on to its scope
            self._fail(errors)
        finally:
            if not self.exit:
                self.exit, self.cause = "normal", "it ended" if self.ready else "it ended before it was ready"
            self.ready_or_ended.set()
            self._ended.set()

    def failures_in_a_row(self, before: int) -> int:
        """The new count, given the count `before` this incarnation. Only time spent ready counts as healthy."""
        backoff = self.child.backoff
        return 1 if backoff and trio.current_time() - self._ready_at >= backoff.healthy_after else before + 1

    def kill(self) -> None:
        """End the child as if it had crashed."""
        self.exit, self.cause = "crashed", "killed on request"
        self._scope.cancel()

    async def stop(self) -> None:
        """Ask the child to end, and wait until it has, even if the caller is cancelled."""
        self.exit = self.exit or "shutdown"
        self._scope.cancel()
        with trio.CancelScope(shield=True):
            await self._ended.wait()

    def _fail(self, error: Exception) -> None:
        cause = sole_cause(error)
        self.cause = describe_error(cause)
        if isinstance(cause, Ignore) and not self.ready:
            self.exit = "ignored"
        elif isinstance(cause, Shutdown):
            self.exit = self.exit or "shutdown"
        else:
            self.exit = self.exit or "crashed"
            log.error("%s crashed: %s", self.child.id, self.cause, exc_info=cause)
