"""A session's secrets as its proxy holds them: where each may go, and the TLS on both sides of such a host."""

import ssl
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import truststore

from barry.actors.enforcement.session import STAND_IN, GuardedSession
from barry.policy.findings import quote
from barry.policy.hosts import Host, HostRules, parse_host
from barry.protocol.keeper import Swap
from barry.protocol.policy import Call, Decision, NetworkUse, Rule
from barry.secrets.explanations import misdirected, misplaced
from barry.secrets.swapping import Headers, HostSwaps

_MOST_REMEMBERED = 1024
_SEARCHED_BYTES = 16 << 10
"""Of a request's body. A login comes early, and an upload must not be slowed."""


class ProxySecrets:
    def __init__(self, session: GuardedSession) -> None:
        self._session, self._settings = session, session.keeper.proxy
        self._opened = HostRules([Rule(host) for host in self._settings.opened_hosts])
        self._contexts: dict[Host, ssl.SSLContext] = {}
        self._swaps: tuple[Swap, ...] = ()
        self._by_destination: dict[tuple[Host, int, bool], HostSwaps] = {}
        self._recorded: set[tuple[str, str, str]] = set()

    def opens(self, host: Host, port: int) -> bool:
        return self._opened.matching(host, port) is not None

    def swaps_at(self, host: str, port: int, *, is_secure: bool) -> HostSwaps:
        if self._swaps is not self._session.keeper.swaps or len(self._by_destination) > _MOST_REMEMBERED:
            self._swaps, self._by_destination = self._session.keeper.swaps, {}
        key = (parse_host(host) or Host(None), port, is_secure)
        if key not in self._by_destination:
            self._by_destination[key] = HostSwaps(self._swaps, key[0], port, is_secure=is_secure)
        return self._by_destination[key]

    def swap(
        self, swaps: HostSwaps, host: str, target: bytes, headers: Headers
    ) -> tuple[bytes, Headers, Callable[[bytes], None]]:
        """The target and the headers to send on, and what to call with each part of the body."""
        target, headers, seen = swaps.in_request(target, headers)
        used = {swap.name for swap in seen if swap in swaps.own}
        for swap in seen:
            allowed = Decision("allow", f"The proxy gave {quote(host)} the real value.")
            self._record(swap, host, allowed if swap.name in used else misdirected([swap], host))
        for swap in swaps.own_in(target.partition(b"?")[0]):
            self._record(swap, host, misplaced(swap, host, "path"))
        body = bytearray()

        def on_body(part: bytes) -> None:
            # In a request that has its login, a stand-in is only part of some text.
            if swaps.own and not used and len(body) < _SEARCHED_BYTES:
                body.extend(part[: _SEARCHED_BYTES - len(body)])
                for swap in swaps.own_in(bytes(body)):
                    self._record(swap, host, misplaced(swap, host, "body"))

        return target, headers, on_body

    def _record(self, swap: Swap, host: str, decision: Decision) -> None:
        """The audit has each thing that happens to a secret at a host once, and the agent is told of each failure."""
        if (key := (swap.name, host, decision.reason)) not in self._recorded:
            self._recorded.add(key)
            call = Call(network=(NetworkUse(host, spelled=f"{swap.name} to {host}"),))
            recorded = self._session.record(call, STAND_IN, decision)
            if decision.verdict == "deny":
                self._session.tell_agent(recorded.reason)

    def context_as(self, name: str) -> ssl.SSLContext:
        """For speaking to the session as that host."""
        from barry.secrets.authority import issue  # only some sessions need its library

        host, authority = parse_host(name), self._settings.authority
        assert host
        assert authority
        if host not in self._contexts:
            if len(self._contexts) > _MOST_REMEMBERED:
                self._contexts.clear()
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1"])
            with tempfile.NamedTemporaryFile(dir=self._session.home.run) as file:  # Python reads a key only from a file
                file.write(issue(authority, host))
                file.flush()
                context.load_cert_chain(file.name)
            self._contexts[host] = context
        return self._contexts[host]

    @cached_property
    def verifying_context(self) -> ssl.SSLContext:
        """It trusts what the user's own programs would, and not the session's authority."""
        # macOS keeps a company's authority in the Keychain, and in no file.
        context: ssl.SSLContext = (truststore if sys.platform == "darwin" else ssl).SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_alpn_protocols(["http/1.1"])
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        for certificates in self._settings.trusted:
            with suppress(ssl.SSLError, ValueError):
                context.load_verify_locations(cadata=certificates)
        return context
