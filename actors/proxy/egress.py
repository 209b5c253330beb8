"""One session's way out. A name is judged before it is looked up, looked up once, and dialled at an address that
was judged too."""

import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import NamedTuple, Protocol

import h11
import trio
from msgspec.structs import replace

from actors.proxy.company import Company, CompanyProxies
from actors.proxy.peer import Peer
from barry import sockets
from barry.policy.findings import quote, refusal
from barry.policy.hosts import Host, parse_host
from barry.policy.urls import destination
from protocol.policy import Call, Decision, NetworkUse

HEAD_SECONDS = 30
DIAL_SECONDS = 30
IDLE_SECONDS = 3600

_LOOK_UP_SECONDS = 10
_COURTESY_LOOK_UP_SECONDS = 2
_ENDPOINT = Decision("allow", "The session's model and login are always reachable.")
_OWN_SERVER = Decision("allow", "The server runs in the session's own sandbox.")


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = HTTPStatus(status), reason


class Destination(NamedTuple):
    host: str
    port: int
    writes: bool = False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Route(NamedTuple):
    socket: socket.socket
    company: Company | None
    """Set if the socket leads to it, and not to the destination."""


class Referee(Protocol):
    async def judge(self, call: Call) -> Decision: ...

    def record(self, tool: str, call: Call | None, decision: Decision, *, replayable: bool = True) -> Decision: ...


class Egress:
    def __init__(
        self,
        referee: Referee,
        reachable: Iterable[str],
        companies: CompanyProxies,
        own_server: Callable[[int], Awaitable[socket.socket | None]],
    ) -> None:
        self._referee, self._companies, self._own_server = referee, companies, own_server
        self._endpoints = {(parse_host(use.host or ""), use.port) for use in map(destination, reachable)}

    async def open(self, method: str, wanted: Destination, *, tunnelled: bool = False) -> Route:
        """Raises `Refused`. The caller closes the socket."""
        use = NetworkUse(wanted.host, wanted.port, wanted.writes, f"{method} {wanted}")
        if not (host := parse_host(wanted.host)):
            self._settle(method, use, refusal(f"{quote(wanted.host)} is not a host."))
        assert host
        is_endpoint = (host, wanted.port) in self._endpoints
        if not is_endpoint and _is_loopback(host) and (own := await self._own_server(wanted.port)):
            with ExitStack() as on_refusal:
                on_refusal.enter_context(own)
                self._settle(method, use, _OWN_SERVER)
                on_refusal.pop_all()
            return Route(own, None)
        decision = _ENDPOINT if is_endpoint else await self._judge(use)
        if decision.verdict != "allow":
            self._settle(method, use, decision)  # before any look-up, since a name can carry data out
        company = self._company_for(host, wanted.port, tunnelled=tunnelled)
        # Behind a company's proxy, outside names often have no address that this machine can learn.
        addresses = await _look_up(host, _COURTESY_LOOK_UP_SECONDS if company else _LOOK_UP_SECONDS)
        if addresses and host.name and not is_endpoint:
            verdicts = {address: await self._judge(replace(use, address=address)) for address in addresses}
            allowed = [address for address in addresses if verdicts[address].verdict == "allow"]
            # A company's proxy chooses the address itself, so then every one must pass.
            if not allowed or (company and allowed != addresses):
                address = next(address for address in addresses if address not in allowed)
                use, decision = replace(use, address=address), verdicts[address]
            addresses = allowed
        self._settle(method, use, decision)
        if company:
            there = await _look_up(parse_host(company.host) or Host(None), _LOOK_UP_SECONDS)
            return Route(await _dial(there, company.port, "the proxy that your environment names"), company)
        return Route(await _dial(addresses, wanted.port, quote(str(wanted))), None)

    async def open_tunnel(self, method: str, wanted: Destination) -> socket.socket:
        server, company = await self.open(method, wanted, tunnelled=True)
        try:
            if company:
                await _ask_for_tunnel(server, company, wanted)
        except BaseException:
            server.close()
            raise
        return server

    async def _judge(self, use: NetworkUse) -> Decision:
        return await self._referee.judge(Call(network=(use,)))

    def _settle(self, method: str, use: NetworkUse, decision: Decision) -> None:
        """Records a decision, and raises it unless it allows."""
        by_rules = decision not in (_ENDPOINT, _OWN_SERVER)
        decision = self._referee.record(method, Call(network=(use,)), decision, replayable=by_rules)
        if decision.verdict != "allow":
            raise Refused(HTTPStatus.FORBIDDEN, decision.reason)

    def _company_for(self, host: Host, port: int, *, tunnelled: bool) -> Company | None:
        try:
            return self._companies.choose(host, port, tunnelled=tunnelled)
        except ValueError:  # whose text may quote a password
            reason = "Barry can't use the proxy that your environment names: it must be http://HOST:PORT."
            raise Refused(HTTPStatus.BAD_GATEWAY, reason) from None


async def tunnel(client: socket.socket, server: socket.socket) -> None:
    await sockets.relay(client, server, idle_seconds=IDLE_SECONDS)


def canonical(wanted: Destination) -> Destination:
    """Spelled as it was judged, so that the next hop can't read it another way."""
    host = parse_host(wanted.host)
    return wanted._replace(host=host.name or str(host.addresses[0])) if host else wanted


def _is_loopback(host: Host) -> bool:
    return any(address.is_loopback for address in host.addresses)


async def _look_up(host: Host, seconds: float) -> list[str]:
    if host.addresses or not host.name:
        return [str(address) for address in host.addresses]
    with trio.move_on_after(seconds), suppress(OSError, UnicodeError):
        answers = await trio.socket.getaddrinfo(host.name.encode(), None, type=socket.SOCK_STREAM)
        hosts = filter(None, (parse_host(str(answer[4][0])) for answer in answers))
        return list(dict.fromkeys(str(address) for found in hosts for address in found.addresses))
    return []


async def _dial(addresses: Sequence[str], port: int, what: str) -> socket.socket:
    try:
        with trio.move_on_after(DIAL_SECONDS):
            return await sockets.dial(addresses, port)
    except OSError as error:
        cause = str(error.strerror).lower() if addresses else "its name has no address"
        raise Refused(HTTPStatus.BAD_GATEWAY, f"Barry's proxy can't reach {what}: {cause}.") from None
    raise Refused(HTTPStatus.GATEWAY_TIMEOUT, f"Barry's proxy had no answer from {what} in {DIAL_SECONDS} s.")


async def _ask_for_tunnel(server: socket.socket, company: Company, wanted: Destination) -> None:
    peer, target = Peer(server, h11.CLIENT), str(canonical(wanted)).encode()
    answer = "nothing"
    with trio.move_on_after(DIAL_SECONDS), suppress(OSError, h11.ProtocolError):
        await peer.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *company.headers]))
        # Byte by byte, so that the first words of a server that speaks first stay in the socket.
        while not isinstance(event := await peer.receive(most=1), h11.Response | h11.ConnectionClosed):
            pass
        if isinstance(event, h11.Response):
            if 200 <= event.status_code < 300:
                return
            answer = str(event.status_code)
    raise Refused(HTTPStatus.BAD_GATEWAY, f"The proxy that your environment names answered {answer} for {wanted}.")
