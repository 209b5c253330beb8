"""The `workers.hub` actor: links workers, counts their free slots, and offers tasks to them through Temporal.

With no worker linked, it listens nowhere, and loads and starts nothing.
"""

import ipaddress
import re
import ssl
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec
import trio

from barry.actors.base import HomeActor
from barry.actors.daemon.listening import Endpoint, format_endpoint, listen_on, load_certificate, parse_endpoint
from barry.actors.runtime.actor import handles
from barry.actors.workers.temporal_service import TemporalService, require_temporal
from barry.home import Home, write_atomically
from barry.manifests.bounds import NAME
from barry.protocol import workers
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal, Sender, Unavailable
from barry.secrets import tokens
from barry.wording import suggest

if TYPE_CHECKING:
    from barry.actors.workers.listener import WorkerListener

_LOOPBACK = "127.0.0.1"


class LinkedWorker(msgspec.Struct):
    """Stored beside the vault and not in a store, so that `barry db restore` can't bring back an unlinked worker."""

    token_hash: str
    time: float
    listen: Endpoint


def read_links(home: Home) -> dict[str, LinkedWorker]:
    try:
        return msgspec.json.decode(home.links.read_bytes(), type=dict[str, LinkedWorker])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise Refusal(f"{home.links} is damaged. Delete it, and link your workers again.") from None


class _LastHeartbeat(NamedTuple):
    slots: int
    running: int
    time: float
    expires: float


class Hub(HomeActor):
    address = workers.ADDRESS

    async def start(self) -> None:
        self._links, self._heartbeats = read_links(self.home), dict[str, _LastHeartbeat]()
        self._service: TemporalService | None = None
        self._listener: WorkerListener | None = None
        self._tls: ssl.SSLContext | None = None
        self._listening: set[Endpoint] = set()
        self._listen_errors: dict[Endpoint, str] = {}
        self._serving = trio.CancelScope()
        self.resources.callback(self.router.publish, workers.Capacity(0))
        if self._links:
            self._start_serving()

    def health_problems(self) -> list[str]:
        service = [self._service.problem] if self._service and self._service.problem else []
        return [*service, *self._listen_errors.values()] if self._links else []

    @handles(workers.LinkWorker)
    async def link(self, request: workers.LinkWorker, sender: Sender) -> workers.HubLink:
        from barry.workers import route

        if not re.fullmatch(NAME, request.name):
            raise Refusal("a worker's name is up to 64 letters, digits, dashes, underscores and dots.")
        if request.name in self._links:
            raise Refusal(f"`{request.name}` is linked already. Unlink it, or choose another name.")
        require_temporal(self.home)
        host, port = parse_endpoint(request.listen or _LOOPBACK)
        reached = parse_endpoint(request.address) if request.address else (host, 0)
        with suppress(ValueError):
            if ipaddress.ip_address(reached[0]).is_unspecified:
                raise Refusal(f"no worker can reach {reached[0]}. Give this machine's name with `--address`.")
        token, pin = tokens.new_token(), self._load_certificate()
        listen = self._listen((host, port or next((it[1] for it in self._listening if it[0] == host), 0)))
        self._save(self._links | {request.name: LinkedWorker(tokens.token_hash(token), time.time(), listen)})
        if not self._service:
            self._start_serving()
        return workers.HubLink(
            f"https://{format_endpoint((reached[0], reached[1] or listen[1]))}{route.PATH}", pin, token
        )

    @handles(workers.UnlinkWorker)
    async def unlink(self, request: workers.UnlinkWorker, sender: Sender) -> None:
        if request.name not in self._links:
            raise Refusal(f"no worker `{request.name[:200]}` is linked.{suggest(request.name, self._links)}")
        self._save({name: it for name, it in self._links.items() if name != request.name})
        self._heartbeats.pop(request.name, None)
        if self._listener:
            self._listener.disconnect(request.name)
        if not self._links:
            self._serving.cancel()
            self._service = None
        self._publish_capacity()

    @handles(workers.ListWorkers)
    async def list_workers(self, request: workers.ListWorkers, sender: Sender) -> workers.WorkerList:
        linked = [self._describe(name, it) for name, it in sorted(self._links.items())]
        return workers.WorkerList(linked, self.health_problems())

    @handles(workers.Heartbeat)
    async def heartbeat(self, request: workers.Heartbeat, sender: Sender) -> workers.TemporalAddress:
        expires, before = trio.current_time() + workers.LEASE_SECONDS, self._capacity()
        if sender.id in self._links:
            self._heartbeats[sender.id] = _LastHeartbeat(request.slots, request.running, time.time(), expires)
        if self._capacity() != before:
            self._publish_capacity()
        if not (self._service and self._service.address):
            raise Unavailable("; ".join(self.health_problems()))
        return self._service.address

    @handles(workers.Dispatch, concurrently=True)
    async def dispatch(self, request: workers.Dispatch, sender: Sender) -> None:
        if not ((service := self._service) and (temporal := service.temporal)):
            raise Unavailable(service.problem if service else "no worker is linked")
        await temporal.dispatch(request.task, request.seconds)

    @handles(workers.Withdraw, concurrently=True)
    async def withdraw(self, request: workers.Withdraw, sender: Sender) -> None:
        if self._service and self._service.temporal:
            await self._service.temporal.withdraw(request.task)

    def _save(self, links: dict[str, LinkedWorker]) -> None:
        try:
            write_atomically(self.home.links, msgspec.json.encode(links))
        except OSError as error:
            raise Refusal(f"{self.home.links} can't be written: {error.strerror}.") from None
        self._links = links

    def _load_certificate(self) -> str:
        """Serve the certificate as it is on disk now, and return its pin."""
        from barry.workers.route import pin_of

        try:
            pin = pin_of(load_certificate(self.home.certificate))
            self._tls = self._tls or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
            self._tls.load_cert_chain(self.home.certificate)
        except (OSError, ValueError) as error:
            raise Refusal(f"{self.home.certificate} can't be used ({error}). Delete it, and link again.") from None
        return pin

    def _start_serving(self) -> None:
        queue = f"barry-{self._load_certificate()[:16]}"  # distinct from that of any other home on the same Temporal
        self._service, self._serving = TemporalService(self.router, self.home, queue), trio.CancelScope()
        self.tasks.start_soon(self._serve, self._service, self._serving)

    async def _serve(self, service: TemporalService, scope: trio.CancelScope) -> None:
        with scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(service.run_forever)
                while True:
                    changed, self._listen_errors = service.changed.next, {}
                    for endpoint in {it.listen for it in self._links.values()}:
                        try:
                            self._listen(endpoint)
                        except Refusal as error:
                            self._listen_errors[endpoint] = str(error)
                    for name in (name for name in self._heartbeats if self._health_of(name) == "away"):
                        if self._listener:  # or Temporal would hand a job to the absent worker's open poll
                            self._listener.close_tunnels(name)
                    self._publish_capacity()
                    with trio.move_on_after(1):
                        await changed.wait()

    def _listen(self, endpoint: Endpoint) -> Endpoint:
        """The port stays open until the hub restarts, so that an unlinked worker is told that it was unlinked."""
        from barry.actors.workers.listener import WorkerListener

        if endpoint in self._listening:
            return endpoint
        if not self._listener:
            assert self._tls
            self._listener = WorkerListener(
                self.router, self._tls, self._worker_for, lambda: self._service.port if self._service else None
            )
        listener = listen_on(endpoint)
        self._listening.add(endpoint := (endpoint[0], listener.getsockname()[1]))
        listeners = [trio.SocketListener(trio.socket.from_stdlib_socket(listener))]
        self.tasks.start_soon(trio.serve_listeners, self._listener.serve, listeners)
        return endpoint

    def _worker_for(self, authorization: str) -> str | None:
        token = tokens.parse_bearer(authorization)
        return next((name for name, it in self._links.items() if token and tokens.matches(token, it.token_hash)), None)

    def _health_of(self, name: str) -> Literal["ok", "starting", "away", "not seen"]:
        if not (heartbeat := self._heartbeats.get(name)):
            return "not seen"
        return "away" if trio.current_time() > heartbeat.expires else "ok" if heartbeat.slots else "starting"

    def _describe(self, name: str, linked: LinkedWorker) -> workers.Worker:
        health, it = self._health_of(name), self._heartbeats.get(name)
        running, slots = (it.running, it.slots) if it and health == "ok" else (0, 0)
        seen = timestamp(it.time) if it else None
        return workers.Worker(
            name, health, running, slots, seen, timestamp(linked.time), format_endpoint(linked.listen)
        )

    def _capacity(self) -> int:
        slots = sum(it.slots for name, it in self._heartbeats.items() if self._health_of(name) == "ok")
        return min(slots, workers.MOST_PLACES) if self._service and self._service.temporal else 0

    def _publish_capacity(self) -> None:
        self.router.publish(workers.Capacity(self._capacity()))
