"""Parses hosts, URLs and rules on hosts, so that they are compared by meaning and not by spelling."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import idna

from barry.protocol.policy import NetworkUse, Rule

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

LONGEST_UNICODE_HOST = 1024
"""Normalising takes quadratic time, and a name has at most 253 characters after it."""

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\Z")
_NUMBER = re.compile(r"0x[0-9a-f]*\Z|0[0-7]*\Z|[1-9][0-9]{0,9}\Z")
_RULE = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::(?P<port>[0-9]{1,5}))?\Z")
_LOOPBACK_ADDRESSES = (IPv4Address("127.0.0.1"), IPv6Address("::1"))
_LOOPBACK_NETWORKS = (IPv4Network("127.0.0.0/8"), IPv6Network("::1/128"))


class Host(NamedTuple):
    name: str | None
    addresses: tuple[Address, ...] = ()


def parse_host(text: str) -> Host | None:
    """A host in its one canonical form, or None if it isn't one."""
    if len(text) > LONGEST_UNICODE_HOST and not text.isascii():
        return None
    if ":" in text:
        with contextlib.suppress(ValueError):
            address = IPv6Address(text.strip("[]").partition("%")[0])
            return _host_at(address.ipv4_mapped or address)
        return None
    try:
        name = (text.lower() if text.isascii() else idna.encode(text, uts46=True).decode()).removesuffix(".")
    except UnicodeError:
        return None
    if len(name) > 253 or not _NAME.match(name):
        return None
    if (ipv4 := _ipv4(name)) is not None:
        return _host_at(ipv4)
    return Host(name, _LOOPBACK_ADDRESSES if name.rpartition(".")[2] == "localhost" else ())


def _host_at(address: Address) -> Host:
    # Dialling "any address" reaches this machine.
    return Host(None, _LOOPBACK_ADDRESSES if address.is_unspecified else (address,))


def _ipv4(name: str) -> IPv4Address | None:
    """Every spelling that `inet_aton` takes: `127.1`, `0x7f.0.0.1`, `017700000001`, `2130706433`."""
    parts = name.split(".")
    if len(parts) > 4 or not all(map(_NUMBER.match, parts)):
        return None
    *leading, last = (int(p[2:] or "0", 16) if p[:2] == "0x" else int(p, 8 if p[0] == "0" else 10) for p in parts)
    if any(part > 255 for part in leading) or last >> 8 * (4 - len(leading)):
        return None
    return IPv4Address(sum(part << 24 - 8 * index for index, part in enumerate(leading)) + last)


def parse_rule(text: str) -> tuple[Sequence[str | Network], int | None]:
    """What a rule covers (`name`, `*.name`, `*` or networks) and its port. Raises `ValueError`."""
    if "://" in text:
        raise ValueError("write a host, such as `api.github.com`, without a scheme")
    parts = _RULE.match(text)
    host = (parts["bracketed"] or parts["plain"]) if parts else text  # a bare IPv6 address has no port
    port = int(parts["port"]) if parts and parts["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("a port is a number from 1 to 65535")
    if host == "*":
        return ["*"], port
    if "/" in host:
        with contextlib.suppress(ValueError):
            return [_unmapped(ip_network(host, strict=False))], port
        raise ValueError("a range looks like `10.0.0.0/8`")
    wildcard = "*." if host.startswith("*.") else ""
    parsed = parse_host(host.removeprefix(wildcard))
    if parsed is None or (wildcard and parsed.name is None):
        raise ValueError("write `host`, `*.host`, `*`, an IP address or a range, with an optional `:port`")
    if parsed.name is None:
        return [ip_network(address) for address in parsed.addresses], port
    return (_LOOPBACK_NETWORKS if wildcard + parsed.name == "localhost" else [wildcard + parsed.name]), port


def check_secret_host(text: str) -> None:
    """Raises `ValueError`. With `http://` before it, the host gets the secret without TLS too."""
    host = text.removeprefix("http://")
    if "/" in host or parse_rule(host)[0] == ["*"]:
        raise ValueError("write one host, such as `api.example.com`, or `*.example.com`, with an optional `:port`")


def _unmapped(network: Network) -> Network:
    """`::ffff:10.0.0.0/104` is `10.0.0.0/8`, as the hosts in it are read as IPv4."""
    if isinstance(network, IPv6Network) and (first := network.network_address.ipv4_mapped):
        return IPv4Network((first, network.prefixlen - 96))
    return network


class HostRules:
    """One list of rules, indexed so that a look-up costs the same however many there are."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._index: defaultdict[str | Network, dict[int | None, Rule]] = defaultdict(dict)
        for rule in rules:
            keys, port = parse_rule(rule.text)
            for key in keys:
                self._index[key].setdefault(port, rule)
        self._ranges = sorted({(key.version, key.prefixlen) for key in self._index if not isinstance(key, str)})

    def matching(self, host: Host, port: int | None, *, any_port_if_unknown: bool = False) -> Rule | None:
        for key in self._keys(host):
            if by_port := self._index.get(key):
                if rule := by_port.get(port) or by_port.get(None):
                    return rule
                if port is None and any_port_if_unknown:
                    return next(iter(by_port.values()))
        return None

    def _keys(self, host: Host) -> Iterator[str | Network]:
        if name := host.name:
            yield name
            while name := name.partition(".")[2]:
                yield f"*.{name}"
        for address in host.addresses:
            for version, length in self._ranges:
                if version == address.version:
                    yield ip_network((address, length), strict=False)
        yield "*"


_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ftp": 21, "ssh": 22, "sftp": 22, "git": 9418}
_HAS_AUTHORITY = re.compile(r"(?:[^/?#]*:)?//")
_DELIMITER = re.compile(r"[/?#]")


def url_destination(url: str, *, writes: bool = False) -> NetworkUse:
    """Where `url` leads. A missing scheme means http; a malformed or ambiguous URL has an empty host."""
    unclear = NetworkUse("", None, writes, url)
    whole = url if _HAS_AUTHORITY.match(url) else f"http://{url}"
    authority = _DELIMITER.split(whole, maxsplit=3)[2]
    if len(authority) > LONGEST_UNICODE_HOST and not authority.isascii():
        return unclear
    try:
        parts = urlsplit(whole)
        port = parts.port
    except ValueError:
        return unclear
    # Browsers and Node end the host at a backslash, and curl doesn't.
    if not parts.hostname or "\\" in parts.netloc:
        return unclear
    port = port or _DEFAULT_PORTS.get(parts.scheme.removeprefix("git+"))
    return NetworkUse(unquote(parts.hostname), port, writes, url, path=parts.path or "/")


def local_path(url: str) -> str | None:
    """The path that a `file:` URL names, or None for any other text."""
    if url[:6].lower() != "file:/":
        return None
    rest = url[5:].partition("#")[0].partition("?")[0]
    if rest.startswith("//"):
        rest = "/" + rest[2:].partition("/")[2]
    return unquote(rest, errors="surrogateescape")
