"""Matches requests against network rules with a method or a path, such as `DELETE api.github.com/repos/**`."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from barry.policy import globs
from barry.policy.hosts import Host, HostRules, parse_rule
from barry.protocol.policy import NetworkUse, Policy, Rule

READ_METHODS = ("GET", "HEAD", "OPTIONS")
TUNNEL = "TUNNEL"
"""In place of a method, for a connection that doesn't speak HTTP."""

_METHODS = (*READ_METHODS, "POST", "PUT", "PATCH", "DELETE", "TRACE", "QUERY")
_RANGE = re.compile(r"(?:[\d.]+|\[?[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)/\d+\]?(?::\d+)?")


class RuleParts(NamedTuple):
    methods: tuple[str, ...]
    host: str
    path: str


def split_rule(text: str) -> RuleParts:
    methods, _, target = text.rpartition(" ")
    host, slash, path = (target, "", "") if _RANGE.fullmatch(target) or "://" in target else target.partition("/")
    return RuleParts(tuple(filter(None, re.split(r"[\s,|]+", methods.upper()))), host, slash + path)


def is_about_requests(rule: Rule) -> bool:
    return (" " in rule.text or "/" in rule.text) and split_rule(rule.text).host != rule.text


def check_rule(text: str) -> None:
    """Raises `ValueError`."""
    methods, host, path = split_rule(text)
    if unknown := [method for method in methods if method not in _METHODS]:
        raise ValueError(f"`{unknown[0]}` is not a method; write a rule as `DELETE api.github.com/repos/**`")
    parse_rule(host)
    if (methods or path) and (host.partition(":")[0] == "*" or "/" in host):
        raise ValueError("a rule with a method or a path must name its host, as Barry has to open TLS for it")
    if re.search(r"[?#]", path):
        raise ValueError("a rule's path takes no query")
    globs.check_regex(_path_regex(path))


def hosts_with_request_rules(policy: Policy) -> list[str]:
    held = (bound.rules for bound in policy.bounds if bound.sandbox != "off")
    rules = (rule for lists in held for rule in (*lists.get("network.deny", ()), *lists.get("network.allow", ())))
    return list(dict.fromkeys(split_rule(rule.text).host for rule in filter(is_about_requests, rules)))


def readings_of(path: str) -> set[str]:
    """The path as each kind of server may read it, since they differ on escapes, `;` and `..`."""
    spellings = {path, unquote(path), unquote(unquote(path))}
    spellings |= {it.replace("\\", "/") for it in spellings}
    spellings |= {re.sub(r";[^/]*", "", it) for it in spellings}
    # A name with an escaped slash, such as a scoped package's, is read as two parts.
    return {posixpath.normpath("/" + unquote(posixpath.normpath(f"/{it}")).lstrip("/")) for it in spellings}


def _path_regex(path: str) -> str:
    """As with files, a path covers all beneath it."""
    parts = [unquote(part) for part in path.split("/") if part]
    return "^" + "".join("(?:/.*)?" if it == "**" else f"/{globs.name_regex(it)}" for it in parts) + "(?:/.*)?$"


class RequestRules:
    def __init__(self, rules: Sequence[Rule], *, permits: bool) -> None:
        """A list that `permits` must match every reading of a path, in its own case. One that denies needs only one."""
        self._rules = [
            (rule, parts, HostRules([Rule(parts.host)])) for rule in rules for parts in [split_rule(rule.text)]
        ]
        self._paths = globs.RegexSet([_path_regex(parts.path) for _, parts, _ in self._rules], ignore_case=not permits)
        self._permits = permits

    @classmethod
    def among(cls, rules: Sequence[Rule], *, permits: bool) -> "RequestRules | None":
        about_requests = list(filter(is_about_requests, rules))
        return cls(about_requests, permits=permits) if about_requests else None

    def names_host(self, host: Host, port: int | None) -> bool:
        return any(hosts.matching(host, port) for _, _, hosts in self._rules)

    def matching(self, host: Host, use: NetworkUse) -> Rule | None:
        """A rule with a path matches only a request whose path is known."""
        readings = [set(self._paths.search(globs.to_re2_text(it))) for it in readings_of(use.path or "")]
        for index, (rule, parts, hosts) in enumerate(self._rules):
            on_path = (all if self._permits else any)(index in reading for reading in readings)
            if use.path is None or use.method == TUNNEL:
                on_path = not parts.path and use.method != TUNNEL
            if on_path and self._has_method(parts.methods, use) and hosts.matching(host, use.port):
                return rule
        return None

    def _has_method(self, methods: tuple[str, ...], use: NetworkUse) -> bool:
        if not methods or use.method:
            return not methods or use.method in methods or (use.method == "HEAD" and "GET" in methods)
        if not use.writes:
            return use.path is not None and "GET" in methods
        return not self._permits and use.path is not None and not set(methods) <= set(READ_METHODS)
