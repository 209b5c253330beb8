"""The `workers.hub` actor. With no worker linked it listens nowhere, and loads and starts nothing."""

import ipaddress
import re
import ssl
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import trio

from barry.actors.base import HomeActor
from barry.actors.daemon.listening import Endpoint, certificate_in, endpoint_of, listen_on, spelled
from barry.actors.runtime.actor import handles
from barry.actors.workers.links import LinkedWorker, read_links, save_links
from barry.actors.workers.temporal_service import TemporalService, require_temporal
from barry.manifests.bounds import NAME
from barry.protocol import workers
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal, Sender, Unavailable
from barry.secrets import tokens
from barry.wording import suggest

if TYPE_CHECKING:
    from barry.actors.workers.listener import WorkerListener

_WAIT_SECONDS = 20
_LOOPBACK = "127.0.0.1"


class _Presence(NamedTuple):
    slots: int
    running: int
    time: float
    lapses: float


class Hub(HomeActor):
    address = workers.ADDRESS

    async def start(self) -> None:
        self._links, self._present = read_links(self.home), dict[str, _Presence]()
        self._engine: TemporalService | None = None
        self._door: WorkerListener | None = None
        self._tls: ssl.SSLContext | None = None
        self._listening: set[Endpoint] = set()
        self._deaf: dict[Endpoint, str] = {}
        self._serving = trio.CancelScope()
        self.resources.callback(self.router.publish, workers.Capacity(0))
        if self._links:
            self._open_up()

    def troubles(self) -> list[str]:
        engine = [self._engine.trouble] if self._engine and self._engine.trouble else []
        return [*engine, *self._deaf.values()] if self._links else []

    @handles(workers.LinkWorker)
    async def link(self, request: workers.LinkWorker, sender: Sender) -> workers.HubLink:
        from barry.workers import route

        if not re.fullmatch(NAME, request.name):
            raise Refusal("a worker's name is up to 64 letters, digits, dashes, underscores and dots.")
        if request.name in self._links:
            raise Refusal(f"`{request.name}` is linked already. Unlink it, or choose another name.")
        require_temporal(self.home)
        host, port = endpoint_of(request.listen or _LOOPBACK)
        reached = endpoint_of(request.address) if request.address else (host, 0)
        with suppress(ValueError):
            if ipaddress.ip_address(reached[0]).is_unspecified:
                raise Refusal(f"no worker can reach {reached[0]}. Give this machine's name with `--address`.")
        token, pin = tokens.new_token(), self._pin()
        listen = self._listen((host, port or next((it[1] for it in self._listening if it[0] == host), 0)))
        self._save(self._links | {request.name: LinkedWorker(tokens.token_hash(token), time.time(), listen)})
        if not self._engine:
            self._open_up()
        return workers.HubLink(f"https://{spelled((reached[0], reached[1] or listen[1]))}{route.PATH}", pin, token)

    @handles(workers.UnlinkWorker)
    async def unlink(self, request: workers.UnlinkWorker, sender: Sender) -> None:
        from barry.workers import route

        if request.name not in self._links:
            raise Refusal(f"no worker `{request.name[:200]}` is linked.{suggest(request.name, self._links)}")
        self._save({name: it for name, it in self._links.items() if name != request.name})
        self._present.pop(request.name, None)
        if self._door:
            self._door.cut(request.name, route.CALLS, route.TEMPORAL)
        if not self._links:
            self._serving.cancel()
            self._engine = None
        self._announce()
        self.router.publish(workers.Unlinked(request.name))

    @handles(workers.ListWorkers)
    async def list_workers(self, request: workers.ListWorkers, sender: Sender) -> workers.WorkerList:
        return workers.WorkerList(
            [self._describe(name, it) for name, it in sorted(self._links.items())], self.troubles()
        )

    @handles(workers.Heartbeat)
    async def greet(self, request: workers.Heartbeat, sender: Sender) -> workers.TemporalAddress:
        lapses, before = trio.current_time() + workers.LEASE_SECONDS, self._places()
        if sender.id in self._links:
            self._present[sender.id] = _Presence(request.slots, request.running, time.time(), lapses)
        if self._places() != before:
            self._announce()
        if not (self._engine and self._engine.directions):
            raise Unavailable("; ".join(self.troubles()))
        return self._engine.directions

    @handles(workers.Dispatch, concurrently=True)
    async def dispatch(self, request: workers.Dispatch, sender: Sender) -> bool:
        if not ((engine := self._engine) and (temporal := engine.temporal)):
            raise Unavailable(engine.trouble if engine else "no worker is linked")
        lost, is_done = engine.changed.next, False

        async def give_up(scope: trio.CancelScope) -> None:
            with trio.move_on_after(_WAIT_SECONDS):
                await lost.wait()
            scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(give_up, nursery.cancel_scope)
            await temporal.dispatch(request.task, request.seconds)
            is_done = True
            nursery.cancel_scope.cancel()
        return is_done

    @handles(workers.Withdraw, concurrently=True)
    async def withdraw(self, request: workers.Withdraw, sender: Sender) -> None:
        if self._engine and self._engine.temporal:
            await self._engine.temporal.withdraw(request.task)

    def _save(self, links: dict[str, LinkedWorker]) -> None:
        save_links(self.home, links)
        self._links = links

    def _pin(self) -> str:
        """Of the certificate as it is now, which is also the one that is served from now on."""
        from barry.workers.route import pin_of

        try:
            pin = pin_of(certificate_in(self.home.certificate))
            self._tls = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
            self._tls.load_cert_chain(self.home.certificate)
        except (OSError, ValueError) as error:
            raise Refusal(f"{self.home.certificate} can't be used ({error}). Delete it, and link again.") from None
        return pin

    def _open_up(self) -> None:
        # The pin tells this home's queue from those of others that share a service.
        self._engine, self._serving = (
            TemporalService(self.router, self.home, f"barry-{self._pin()[:16]}"),
            trio.CancelScope(),
        )
        self.tasks.start_soon(self._serve, self._engine, self._serving)

    async def _serve(self, engine: TemporalService, scope: trio.CancelScope) -> None:
        from barry.workers import route

        with scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(engine.run_forever)
                while True:
                    changed, self._deaf = engine.changed.next, {}
                    for endpoint in {it.listen for it in self._links.values()}:
                        try:
                            self._listen(endpoint)
                        except Refusal as error:
                            self._deaf[endpoint] = str(error)
                    for name in (name for name in self._present if self._health_of(name) == "away"):
                        if self._door:  # or Temporal would hand a job to a poll that leads nowhere
                            self._door.cut(name, route.TEMPORAL)
                    self._announce()
                    with trio.move_on_after(1):
                        await changed.wait()

    def _listen(self, endpoint: Endpoint) -> Endpoint:
        """It goes on after the last worker there is unlinked, so that this one hears why, until the hub restarts."""
        from barry.actors.workers.listener import WorkerListener

        if endpoint in self._listening:
            return endpoint
        if not self._door:
            assert self._tls
            self._door = WorkerListener(
                self.router, self._tls, self._holder_of, lambda: self._engine.port if self._engine else None
            )
        listener = listen_on(endpoint)
        self._listening.add(endpoint := (endpoint[0], listener.getsockname()[1]))
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
        self.tasks.start_soon(trio.serve_listeners, self._door.serve, listeners)
        return endpoint

    def _holder_of(self, authorization: str) -> str | None:
        token = tokens.bearer_in(authorization)
        return next((name for name, it in self._links.items() if token and tokens.matches(token, it.token_hash)), None)

    def _health_of(self, name: str) -> Literal["ok", "starting", "away", "not seen"]:
        if not (presence := self._present.get(name)):
            return "not seen"
        return "away" if trio.current_time() > presence.lapses else "ok" if presence.slots else "starting"

    def _describe(self, name: str, linked: LinkedWorker) -> workers.Worker:
        health, it = self._health_of(name), self._present.get(name)
        running, slots = (it.running, it.slots) if it and health == "ok" else (0, 0)
        seen = timestamp(it.time) if it else None
        return workers.Worker(name, health, running, slots, seen, timestamp(linked.time), spelled(linked.listen))

    def _places(self) -> int:
        slots = sum(it.slots for name, it in self._present.items() if self._health_of(name) == "ok")
        return min(slots, workers.MOST_PLACES) if self._engine and self._engine.temporal else 0

    def _announce(self) -> None:
        self.router.publish(workers.Capacity(self._places()))
