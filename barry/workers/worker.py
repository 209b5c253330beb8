"""`barry worker run`: takes tasks from Temporal's queue, runs them, and tells the hub how many it can take."""

import shutil
import signal
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import trio

from barry.home import Home
from barry.lifecycle.spawn import try_lock
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.workers import Heartbeat, HubLink, TemporalAddress
from barry.runs import keepers
from barry.runs.keepers import KeeperPool
from barry.runs.tasks import WORKER_TASK_PREFIX
from barry.workers import route
from barry.workers.attempt import Attempt, WorkerContext
from barry.workers.extra import load_temporal
from barry.workers.file_transfer import FileCache

_HEARTBEAT_SECONDS = 1


async def work(home: Home, link: HubLink, slots: int, notice: Callable[[str], None]) -> None:
    """Runs until SIGTERM or SIGINT. Raises `Refusal` if the hub rejects the link."""
    home.workers.mkdir(exist_ok=True)
    with (home.workers / "lock").open("w") as lock, trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        if not try_lock(lock):
            raise Refusal(f"a worker is running in {home.root} already. Give another its own BARRY_HOME.")
        keepers.sweep(home, lambda task: task.startswith(WORKER_TASK_PREFIX))
        for folder in home.jobs.glob(f"{WORKER_TASK_PREFIX}*-*-*-*-*"):
            shutil.rmtree(folder, ignore_errors=True)
        home.jobs.mkdir(mode=0o700, exist_ok=True)
        async with trio.open_nursery() as nursery:
            context = WorkerContext(home, link, KeeperPool(home, nursery), FileCache(home.workers / "files"), notice)
            nursery.start_soon(_Worker(context, slots, nursery).run)
            await anext(signals)
            nursery.cancel_scope.cancel()


class _Worker:
    def __init__(self, context: WorkerContext, slots: int, nursery: trio.Nursery) -> None:
        self._context, self._slots, self._nursery = context, slots, nursery
        self._running = 0
        self._is_polling = False
        self._temporal_address: TemporalAddress | None = None
        self._polling = trio.CancelScope()
        self._tunnels: set[trio.CancelScope] = set()
        self._last_notice = ""

    async def run(self) -> None:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self._tunnel_address = f"127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        self._nursery.start_soon(trio.serve_listeners, self._tunnel_to_hub, listeners)
        while True:
            try:
                await self._send_heartbeats()
            except Unavailable as error:
                self._notice_once(f"Waiting for the hub: {error}")
            for tunnel in self._tunnels:  # after an outage, a tunnel may be dead without any error
                tunnel.cancel()
            await trio.sleep(_HEARTBEAT_SECONDS / 2)

    async def _send_heartbeats(self) -> None:
        with await route.connect(self._context.link) as client:
            while True:
                address = await client.call(Heartbeat(self._slots * self._is_polling, self._running))
                if address != self._temporal_address:
                    self._polling.cancel()
                    self._temporal_address, self._polling = address, trio.CancelScope()
                    self._nursery.start_soon(self._poll, address, self._polling)
                if self._is_polling:
                    self._notice_once(f"Working for {self._context.link.url}, {self._slots} at a time.")
                await trio.sleep(_HEARTBEAT_SECONDS)

    async def _poll(self, address: TemporalAddress, scope: trio.CancelScope) -> None:
        start = partial(self._start, trio.lowlevel.current_trio_token())
        with scope:
            connect = (await load_temporal()).connect
            while True:
                try:
                    temporal = await connect(address, address.address or self._tunnel_address)
                    self._is_polling = True
                    await temporal.serve_attempts(start, self._slots)
                except Unavailable as error:
                    self._notice_once(f"Waiting: {error}")
                finally:
                    self._is_polling = False
                await trio.sleep(_HEARTBEAT_SECONDS)

    def _start(self, token: trio.lowlevel.TrioToken, task: str) -> Future[None]:
        done = Future[None]()
        done.set_running_or_notify_cancel()  # only the hub, and not Temporal, can stop an attempt

        async def attempt() -> None:
            self._running += 1
            try:
                await Attempt(self._context, task).run()
            finally:
                self._running -= 1
                done.set_result(None)

        def spawn() -> None:
            with suppress(RuntimeError):  # the worker is on its way out
                self._nursery.start_soon(attempt)

        token.run_sync_soon(spawn)
        return done

    async def _tunnel_to_hub(self, local: trio.SocketStream) -> None:
        with trio.CancelScope() as tunnel, suppress(Refusal, *route.BROKEN):
            self._tunnels.add(tunnel)
            remote, early = await route.open_route(self._context.link, route.TEMPORAL)
            with remote.transport_stream.socket:
                await local.send_all(early)
                await route.splice(local, remote)
        self._tunnels.discard(tunnel)

    def _notice_once(self, text: str) -> None:
        if text != self._last_notice:
            self._last_notice = text
            self._context.notice(text)
