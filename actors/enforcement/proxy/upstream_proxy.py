"""The proxy that the user's environment names, through which allowed traffic goes on."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from barry.policy.hosts import Host, HostRules, parse_rule
from barry.protocol.policy import Rule


class UpstreamProxy(NamedTuple):
    host: str
    port: int
    headers: tuple[tuple[bytes, bytes], ...]
    """The proxy's credentials, which the session never sees."""


class UpstreamProxies:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        # `no_proxy` is read as curl reads it: a name covers its subdomains, with a leading dot or without.
        names = [entry.removeprefix("*.").lstrip(".") for entry in self._variable("no_proxy").replace(",", " ").split()]
        exempt = [Rule("localhost")]
        for text in (form for name in names for form in (name, f"*.{name}")):
            with suppress(ValueError):
                parse_rule(text)
                exempt.append(Rule(text))
        self._exempt = HostRules(exempt)

    def replaced_by(self, url: str) -> "UpstreamProxies":
        """With the same exempt hosts."""
        return UpstreamProxies({"all_proxy": url, "no_proxy": self._variable("no_proxy")})

    def _variable(self, name: str) -> str:
        return self._environment.get(name) or self._environment.get(name.upper()) or ""

    def choose(self, host: Host, port: int, *, tunnelled: bool) -> UpstreamProxy | None:
        """Returns None to dial directly. Raises `ValueError` for an unusable proxy, so that it is never bypassed."""
        url = self._variable("https_proxy" if tunnelled else "http_proxy") or self._variable("all_proxy")
        if not url or self._exempt.matching(host, port):
            return None
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError("only an http:// proxy is supported")
        login = b"%b:%b" % (unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or ""))
        headers = ((b"Proxy-Authorization", b"Basic " + b64encode(login)),) if parts.username else ()
        return UpstreamProxy(parts.hostname, parts.port or 80, headers)
