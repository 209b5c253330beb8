"""Ways to wait for a change."""

import trio


class ChangeSignal:
    def __init__(self) -> None:
        self.next = trio.Event()
        """Set by the next ring. Take it before you look at the state, and no change in between is missed."""

    def ring(self) -> None:
        self.next.set()
        self.next = trio.Event()


class Waker:
    """For a single waiter on a hot path, where trio's `ParkingLot` would keep a queue for nothing."""

    def __init__(self) -> None:
        self._sleeper: trio.lowlevel.Task | None = None

    async def sleep(self) -> None:
        self._sleeper = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._give_up)

    def wake(self) -> None:
        if sleeper := self._sleeper:
            self._sleeper = None
            trio.lowlevel.reschedule(sleeper)

    def _give_up(self, _: object) -> trio.lowlevel.Abort:
        self._sleeper = None
        return trio.lowlevel.Abort.SUCCEEDED


class Room:
    """A semaphore that costs no trip through the scheduler while there is a place."""

    def __init__(self, places: int) -> None:
        self._places, self._queue = places, trio.lowlevel.ParkingLot()

    async def enter(self) -> None:
        while not self._places:
            await self._queue.park()
        self._places -= 1

    def leave(self) -> None:
        self._places += 1
        self._queue.unpark()
