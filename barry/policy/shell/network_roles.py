"""The roles of words that name a host, a URL or another destination on the network. `roles.py` lists them."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.hosts import local_path, url_destination
from barry.policy.shell.invocation import Invocation
from barry.policy.shell.unknown import UNKNOWN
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


def destination_of(address: str) -> NetworkUse:
    """Where a URL leads, even if its path is unknown."""
    match = _AUTHORITY.match(address)
    authority = match[0] if match else address
    # curl expands `{a,b}` by itself.
    if UNKNOWN in authority or "{" in authority:
        return NetworkUse(None, None, False, address)
    return url_destination(address.replace(UNKNOWN, "…"))


def remote_location(word: str) -> NetworkUse | None:
    """Read `host:path` or a URL, as `scp`, `rsync` and `git` do. None means a local path."""
    if "://" in word:
        return destination_of(word)
    match = _USER_AND_HOST.match(word)
    if not match:
        return None
    name = match[1].strip("[]")
    return NetworkUse(None if UNKNOWN in name else name.lower(), _SSH_PORT, False, word)


def on_given_port(invocation: Invocation, use: NetworkUse, others: Sequence[str] = ()) -> NetworkUse:
    ports = [*(value for role, value in invocation.parsed.values if role == "port"), *others]
    port = next((int(port) for port in ports if port.isdecimal() and len(port) < 6), use.port)
    return replace(use, port=port)


def url(invocation: Invocation, word: str) -> None:
    if path := local_path(word):
        invocation.touch(path, "write" if "sends" in invocation.marks else "read")
        invocation.has_destination = True
    else:
        invocation.connect(destination_of(word))
        # The host isn't known, but a rule on all of a domain's subdomains is sure to cover it.
        if match := _UNKNOWN_SUBDOMAIN.match(word):
            invocation.connect(replace(destination_of(f"{match[1] or ''}any{match[2]}"), spelled=word))


def proxy(invocation: Invocation, word: str) -> None:
    """A host that is reached on the way to the destination."""
    for hop in word.split(","):
        if hop:
            invocation.destinations.append(destination_of(hop))


def host(invocation: Invocation, word: str) -> None:
    """`[user@]host`, with the port in an option or in the next operand."""
    name = word.rpartition("@")[2]
    if "://" in word or name.count(":") == 1:
        invocation.connect(destination_of(word.rstrip(":") if "://" in word else name.partition(":/")[0]))
        return
    known_name = None if UNKNOWN in name else name.strip("[]").lower()
    use = NetworkUse(known_name, _USUAL_PORTS.get(invocation.parsed.program), False, word)
    invocation.connect(on_given_port(invocation, use, invocation.operands[1:2]))


def repository(invocation: Invocation, word: str) -> None:
    """A URL, a path, or the name of a remote, which says nothing of where it is."""
    path = local_path(word)
    if not path and (remote := remote_location(word)):
        invocation.connect(remote)
    elif path or word.startswith(("/", ".")) or (invocation.parsed.entry.name == "clone" and UNKNOWN not in word):
        invocation.touch(path or word, "write" if "sends" in invocation.marks else "read")
        invocation.has_destination = True


def package(invocation: Invocation, word: str) -> None:
    """A package may be given as a URL, but its dependencies still come from the registry."""
    if "://" in word and not local_path(word):
        invocation.destinations.append(destination_of(word.rpartition(" ")[2].removeprefix("git+")))
    elif word.startswith(("/", ".")):
        invocation.touch(word, "mention")


def image(invocation: Invocation, word: str) -> None:
    if match := _REGISTRY.match(word):
        invocation.connect(destination_of("https://" + match[1]))


def hosted_repository(invocation: Invocation, word: str) -> None:
    """What `gh` takes: a URL, or `[host/]owner/name`. On github.com it talks to the default host."""
    if "://" in word or (word.count("/") == 2 and "." in word.partition("/")[0]):
        use = destination_of(word if "://" in word else "https://" + word)
        if use.host != "github.com":
            invocation.connect(use)


def method(invocation: Invocation, word: str) -> None:
    invocation.marks.add("safe-method" if word.upper() in _SAFE_METHODS else "sends")


def request_of(invocation: Invocation, destination: NetworkUse, *, writes: bool) -> tuple[str, str] | None:
    """The method and the path, for a client whose words are one request's."""
    parsed, path = invocation.parsed, destination.path
    if parsed.program == "gh" and parsed.subcommands == ["api"] and invocation.operands and not path:
        path = "/" + invocation.operands[0].partition("?")[0].lstrip("/")
    elif parsed.program not in ("curl", "wget", "gh"):
        return None
    usual = "PUT" if "-T" in parsed.options else "HEAD" if "-I" in parsed.options else "POST" if writes else "GET"
    method = next((value for role, value in reversed(parsed.values) if role == "method"), usual)
    is_known = (
        path
        and not re.search(f"[…{{{UNKNOWN}]", method + path)
        and (parsed.program != "gh" or "api" in parsed.subcommands)
    )
    return (method.upper(), path) if path and is_known else None


def address(invocation: Invocation, word: str) -> None:
    """A URL if it has a scheme, and otherwise perhaps a file."""
    if "://" in word:
        url(invocation, word)
    else:
        invocation.touch(word, "mention")


def manifest(invocation: Invocation, word: str) -> None:
    """A file to read, from here or from a URL."""
    if "://" in word:
        proxy(invocation, word)
    else:
        invocation.touch(word, "read")


def server(invocation: Invocation, word: str) -> None:
    """A connection string, which may name a socket on this machine, or only a database."""
    if "://" in word and not word.startswith("unix:") and ":///" not in word:
        invocation.connect(destination_of(word))


def lookup(invocation: Invocation, word: str) -> None:
    """A name to resolve or an `@server` to ask, as against a record type or a `+setting`."""
    if ("." in word or UNKNOWN in word) and not word.startswith("+"):
        host(invocation, word)


def module(invocation: Invocation, word: str) -> None:
    """Go's `host/path@version`. Its dependencies come from elsewhere."""
    if (match := _REGISTRY.match(word)) and not word.startswith("."):
        proxy(invocation, "https://" + match[1])


def forward(invocation: Invocation, word: str) -> None:
    """The far end of an ssh tunnel, `[address:][port:]host:port`. There, `localhost` is the server itself."""
    name, _, port = word.rpartition(":")
    name = name[name.rfind("[") :] if name.endswith("]") else name.rpartition(":")[2]
    if port.isdecimal() and name not in ("", "localhost", "127.0.0.1", "[::1]"):
        proxy(invocation, f"{name}:{port}")


def socket(invocation: Invocation, word: str) -> None:
    """An address of `socat`: `TCP:host:port`, `OPEN:path` and their kin."""
    if match := _SOCKET.match(word):
        invocation.connect(destination_of(match[1]))
    else:
        invocation.touch(word.partition(",")[0].rpartition(":")[2], "mention")
