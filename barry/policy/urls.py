"""Reads the destination out of a URL."""

import re
from urllib.parse import unquote, urlsplit

from barry.policy.hosts import LONGEST_UNICODE_HOST
from barry.protocol.policy import NetworkUse

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443, "ftp": 21, "ssh": 22, "sftp": 22, "git": 9418}
_HAS_AUTHORITY = re.compile(r"(?:[^/?#]*:)?//")
_DELIMITER = re.compile(r"[/?#]")


def destination(url: str, *, writes: bool = False) -> NetworkUse:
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
    return NetworkUse(unquote(parts.hostname), port, writes, url)


def local_path(url: str) -> str | None:
    """The path that a `file:` URL names, or None for any other text."""
    if url[:6].lower() != "file:/":
        return None
    rest = url[5:].partition("#")[0].partition("?")[0]
    if rest.startswith("//"):
        rest = "/" + rest[2:].partition("/")[2]
    return unquote(rest, errors="surrogateescape")
