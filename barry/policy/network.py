"""The network guard: one bound's `network` rules against the places that a call connects to."""

from ipaddress import ip_address

from barry.policy.findings import finding, quote
from barry.policy.hosts import Host, HostRules, parse_host
from barry.protocol.policy import Bound, Field, Finding, NetworkUse

_ANY_HOST = Host(None)


class NetworkGuard:
    def __init__(self, bound: Bound) -> None:
        rules = bound.rules
        self._bound = bound
        self._deny = HostRules(rules["network.deny"]) if rules.get("network.deny") else None
        self._allow = HostRules(rules["network.allow"]) if "network.allow" in rules else None
        self._deny_write = rules.get("network.denyWrite")

    def judge(self, use: NetworkUse, *, sandboxed: bool) -> Finding | None:
        part = quote(use.spelled or use.host or "")
        if use.writes and self._deny_write:
            return finding(self._bound, "network.denyWrite", self._deny_write[0], f"{part} sends data out")
        if not (self._deny or self._allow):
            return None
        if use.host is None:
            return None if sandboxed else self._judge_unknown(part)
        if not (host := parse_host(use.host)):
            field: Field = "network.allow" if self._allow else "network.deny"
            return finding(self._bound, field, None, f"{part} has no clear host")
        place = quote(f"{use.host}:{use.port}" if use.port else use.host)
        if self._deny and (rule := self._deny.matching(host, use.port, any_port_if_unknown=True)):
            return finding(self._bound, "network.deny", rule, f"the call connects to {place}")
        if self._allow and not self._allow.matching(host, use.port):
            return finding(self._bound, "network.allow", None, f"{place} is not among the allowed hosts")
        return self._judge_address(place, use.address, use.port) if use.address else None

    def _judge_address(self, place: str, address: str, port: int | None) -> Finding | None:
        """Whoever controls an allowed name could point it at this machine, or at the network behind it."""
        host = Host(None, (ip_address(address),))
        if self._deny and (rule := self._deny.matching(host, port)):
            return finding(self._bound, "network.deny", rule, f"{place} leads to {quote(address)}")
        if self._allow and not host.addresses[0].is_global and not self._allow.matching(host, port):
            matched = f"{place} leads to the private address {quote(address)}, which is not listed as well"
            return finding(self._bound, "network.allow", None, matched)
        return None

    def _judge_unknown(self, part: str) -> Finding | None:
        matched = f"{part} connects to a host that it doesn't name; give the full URL on the command line"
        if self._deny and (rule := self._deny.matching(_ANY_HOST, None)):
            return finding(self._bound, "network.deny", rule, matched)
        if self._allow and not self._allow.matching(_ANY_HOST, None):
            return finding(self._bound, "network.allow", None, matched)
        return None
