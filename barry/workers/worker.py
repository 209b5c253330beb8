"""`barry worker run`: takes jobs from Temporal, and stays in touch with its hub."""

import shutil
import signal
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import trio

from barry.home import Home
from barry.lifecycle.daemon import try_lock
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.workers import Heartbeat, HubLink, TemporalAddress
from barry.runs import following
from barry.runs.pool import Pool
from barry.runs.tasks import OF_A_WORKER
from barry.workers import route
from barry.workers.attempt import Attempt, WorkerContext
from barry.workers.extra import load_temporal
from barry.workers.file_transfer import FileCache

_GREET_SECONDS = 1


async def work(home: Home, link: HubLink, slots: int, tell: Callable[[str], None]) -> None:
    """Until a signal. Raises `Refusal` if the hub rejects it."""
    home.workers.mkdir(exist_ok=True)
    with (home.workers / "lock").open("w") as lock, trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        if not try_lock(lock):
            raise Refusal(f"a worker is running in {home.root} already. Give another its own BARRY_HOME.")
        following.sweep(home, lambda task: task.startswith(OF_A_WORKER))
        for left in home.jobs.glob(f"{OF_A_WORKER}*-*-*-*-*"):
            shutil.rmtree(left, ignore_errors=True)
        home.jobs.mkdir(mode=0o700, exist_ok=True)
        async with trio.open_nursery() as nursery:
            bench = WorkerContext(home, link, Pool(home, nursery), FileCache(home.workers / "files"), tell)
            nursery.start_soon(_Worker(bench, slots, nursery).run)
            await anext(signals)
            nursery.cancel_scope.cancel()


class _Worker:
    def __init__(self, bench: WorkerContext, slots: int, nursery: trio.Nursery) -> None:
        self._bench, self._slots, self._nursery = bench, slots, nursery
        self._running = 0
        self._is_polling = False
        self._directions: TemporalAddress | None = None
        self._polling = trio.CancelScope()
        self._tunnels: set[trio.CancelScope] = set()
        self._last_said = ""

    async def run(self) -> None:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self._tunnel = f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        self._nursery.start_soon(trio.serve_listeners, self._carry, listeners)
        while True:
            try:
                await self._stay_in_touch()
            except Unavailable as error:
                self._say(f"Waiting for the hub: {error}")
            for tunnel in self._tunnels:  # after a cut they may be dead at the other end, and would never say so
                tunnel.cancel()
            await trio.sleep(_GREET_SECONDS / 2)

    async def _stay_in_touch(self) -> None:
        with await route.connect(self._bench.link) as client:
            while True:
                directions = await client.call(Heartbeat(self._slots * self._is_polling, self._running))
                if directions != self._directions:
                    self._polling.cancel()
                    self._directions, self._polling = directions, trio.CancelScope()
                    self._nursery.start_soon(self._poll, directions, self._polling)
                if self._is_polling:
                    self._say(f"Working for {self._bench.link.url}, {self._slots} at a time.")
                await trio.sleep(_GREET_SECONDS)

    async def _poll(self, directions: TemporalAddress, scope: trio.CancelScope) -> None:
        start = partial(self._start, trio.lowlevel.current_trio_token())
        with scope:
            connect = (await load_temporal()).connect
            while True:
                try:
                    temporal = await connect(directions, directions.address or self._tunnel)
                    self._is_polling = True
                    await temporal.serve_attempts(start, self._slots)
                except Unavailable as error:
                    self._say(f"Waiting: {error}")
                finally:
                    self._is_polling = False
                await trio.sleep(_GREET_SECONDS)

    def _start(self, token: trio.lowlevel.TrioToken, task: str) -> Future[None]:
        done = Future[None]()
        done.set_running_or_notify_cancel()  # only the hub, and not Temporal, can stop an attempt

        async def attempt() -> None:
            self._running += 1
            try:
                await Attempt(self._bench, task).run()
            finally:
                self._running -= 1
                done.set_result(None)

        def spawn() -> None:
            with suppress(RuntimeError):  # the worker is on its way out
                self._nursery.start_soon(attempt)

        token.run_sync_soon(spawn)
        return done

    async def _carry(self, local: trio.SocketStream) -> None:
        with trio.CancelScope() as tunnel, suppress(Refusal, *route.BROKEN):
            self._tunnels.add(tunnel)
            remote, early = await route.open_route(self._bench.link, route.TEMPORAL)
            with remote.transport_stream.socket:
                await local.send_all(early)
                await route.splice(local, remote)
        self._tunnels.discard(tunnel)

    def _say(self, text: str) -> None:
        """Only what is new."""
        if text != self._last_said:
            self._last_said = text
            self._bench.tell(text)
