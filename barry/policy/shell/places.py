"""The roles of words that name a place on the network."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.shell.invocation import Invocation
from barry.policy.shell.unknown import UNKNOWN
from barry.policy.urls import destination, local_path
from barry.protocol.policy import NetworkUse

_AUTHORITY = re.compile(r"(?:[\w+.-]+://)?[^/?#]*")
_USER_AND_HOST = re.compile(r"(?:[^/:]*@)?(\[[0-9A-Fa-f:.]+\]|[^/:@]+):")
_REGISTRY = re.compile(r"([^/.:]*+[.:][^/]*+|localhost)/")
_UNKNOWN_SUBDOMAIN = re.compile(r"(\w+://)?[^/]{0,253}[\0}][\w-]*((?:\.[\w-]+){2,}(?::[0-9]+)?)(?:/|\Z)")
_SOCKET = re.compile(r"(?i:tcp[46]?|udp[46]?|openssl|ssl)(?i:-connect|-sendto)?:([^,]+)")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SSH_PORT = 22
_USUAL_PORTS = {
    **dict.fromkeys(("ssh", "sftp", "ssh-copy-id", "ssh-keyscan"), _SSH_PORT),
    **dict.fromkeys(("psql", "pg_dump", "pg_restore", "pg_isready"), 5432),
    **dict.fromkeys(("mysql", "mysqldump"), 3306),
    "mongosh": 27017,
    "redis-cli": 6379,
}


def located(address: str) -> NetworkUse:
    """Where a URL leads, even if its path is unknown."""
    match = _AUTHORITY.match(address)
    authority = match[0] if match else address
    # curl expands `{a,b}` by itself.
    if UNKNOWN in authority or "{" in authority:
        return NetworkUse(None, None, False, address)
    return destination(address.replace(UNKNOWN, "…"))


def remote_location(word: str) -> NetworkUse | None:
    """Read `host:path` or a URL, as `scp`, `rsync` and `git` do. None means a local path."""
    if "://" in word:
        return located(word)
    match = _USER_AND_HOST.match(word)
    if not match:
        return None
    name = match[1].strip("[]")
    return NetworkUse(None if UNKNOWN in name else name.lower(), _SSH_PORT, False, word)


def on_given_port(call: Invocation, place: NetworkUse, others: Sequence[str] = ()) -> NetworkUse:
    ports = [*(value for role, value in call.reading.values if role == "port"), *others]
    port = next((int(port) for port in ports if port.isdecimal() and len(port) < 6), place.port)
    return replace(place, port=port)


def url(call: Invocation, word: str) -> None:
    if path := local_path(word):
        call.touch(path, "write" if "sends" in call.marks else "read")
        call.is_located = True
    else:
        call.connect(located(word))
        # The host isn't known, but a rule on all of a domain's subdomains surely means it.
        if match := _UNKNOWN_SUBDOMAIN.match(word):
            call.connect(replace(located(f"{match[1] or ''}any{match[2]}"), spelled=word))


def proxy(call: Invocation, word: str) -> None:
    """A place that is reached on the way to the destination."""
    for hop in word.split(","):
        if hop:
            call.destinations.append(located(hop))


def host(call: Invocation, word: str) -> None:
    """`[user@]host`, with the port in an option or in the next operand."""
    name = word.rpartition("@")[2]
    if "://" in word or name.count(":") == 1:
        call.connect(located(word.rstrip(":") if "://" in word else name.partition(":/")[0]))
        return
    known = None if UNKNOWN in name else name.strip("[]").lower()
    place = NetworkUse(known, _USUAL_PORTS.get(call.reading.program), False, word)
    call.connect(on_given_port(call, place, call.reading.operands[1:2]))


def repository(call: Invocation, word: str) -> None:
    """A URL, a path, or the name of a remote, which says nothing of where it is."""
    path = local_path(word)
    if not path and (remote := remote_location(word)):
        call.connect(remote)
    elif path or word.startswith(("/", ".")) or (call.reading.entry.name == "clone" and UNKNOWN not in word):
        call.touch(path or word, "write" if "sends" in call.marks else "read")
        call.is_located = True


def package(call: Invocation, word: str) -> None:
    """A package may be given as a URL, but its dependencies still come from the registry."""
    if "://" in word and not local_path(word):
        call.destinations.append(located(word.rpartition(" ")[2].removeprefix("git+")))
    elif word.startswith(("/", ".")):
        call.touch(word, "mention")


def image(call: Invocation, word: str) -> None:
    if match := _REGISTRY.match(word):
        call.connect(located("https://" + match[1]))


def hosted_repository(call: Invocation, word: str) -> None:
    """What `gh` takes: a URL, or `[host/]owner/name`. On github.com it talks to the default host."""
    if "://" in word or (word.count("/") == 2 and "." in word.partition("/")[0]):
        place = located(word if "://" in word else "https://" + word)
        if place.host != "github.com":
            call.connect(place)


def method(call: Invocation, word: str) -> None:
    call.marks.add("safe-method" if word.upper() in _SAFE_METHODS else "sends")


def address(call: Invocation, word: str) -> None:
    """A URL if it has a scheme, and otherwise perhaps a file."""
    if "://" in word:
        url(call, word)
    else:
        call.touch(word, "mention")


def manifest(call: Invocation, word: str) -> None:
    """A file to read, from here or from a URL."""
    if "://" in word:
        proxy(call, word)
    else:
        call.touch(word, "read")


def server(call: Invocation, word: str) -> None:
    """A connection string, which may name a socket on this machine, or only a database."""
    if "://" in word and not word.startswith("unix:") and ":///" not in word:
        call.connect(located(word))


def lookup(call: Invocation, word: str) -> None:
    """A name to resolve or an `@server` to ask, as against a record type or a `+setting`."""
    if ("." in word or UNKNOWN in word) and not word.startswith("+"):
        host(call, word)


def module(call: Invocation, word: str) -> None:
    """Go's `host/path@version`. Its dependencies come from elsewhere."""
    if (match := _REGISTRY.match(word)) and not word.startswith("."):
        proxy(call, "https://" + match[1])


def forward(call: Invocation, word: str) -> None:
    """The far end of an ssh tunnel, `[address:][port:]host:port`. There, `localhost` is the server itself."""
    name, _, port = word.rpartition(":")
    name = name[name.rfind("[") :] if name.endswith("]") else name.rpartition(":")[2]
    if port.isdecimal() and name not in ("", "localhost", "127.0.0.1", "[::1]"):
        proxy(call, f"{name}:{port}")


def socket(call: Invocation, word: str) -> None:
    """An address of `socat`: `TCP:host:port`, `OPEN:path` and their kin."""
    if match := _SOCKET.match(word):
        call.connect(located(match[1]))
    else:
        call.touch(word.partition(",")[0].rpartition(":")[2], "mention")
