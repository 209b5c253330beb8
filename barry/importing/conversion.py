"""Servers as a bag's `mcp` entries, with every inline credential replaced by a reference."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from barry.importing.configurations import Server

_SECRET_NAME = re.compile(r"token|key|secret|passw|pwd|auth|credential|cookie|session|dsn|(^|_)pat($|_)", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^/\s:]*:[^/\s]+@|[?&][\w-]*(token|key|secret)[\w-]*=|(?i:bearer) \S"
    r"|\b(sk-|gh[pousr]_|github_pat_|xox[a-z]-|glpat-|AKIA)"
    r"|^(?=.*\d)(?=.*[A-Za-z])[\w+=-]{24,}$"
)
_VARIABLE = re.compile(r"\$\{(?!workspace\})(\w+)(?::-([^}]*))?\}")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


@dataclass
class Imported:
    environment: Mapping[str, str]
    taken: frozenset[str]
    """The names of the identity's own secrets, which must not be overwritten."""
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    secrets: dict[str, str | None] = field(default_factory=dict)
    """Each one's value, or None where the original named a variable that isn't set."""
    skipped: dict[str, str] = field(default_factory=dict)
    _seen: list[Server] = field(default_factory=list)

    def add(self, given_name: str, server: Server) -> None:
        words = [self._expanded(word) for word in server.words()]
        if any(
            (it.words(), it.url, it.variables(), it.all_headers())
            == (server.words(), server.url, server.variables(), server.all_headers())
            for it in self._seen
        ):
            return
        self._seen.append(server)
        if words[1:3] == ["mcp"] and words[0].rpartition("/")[2] == "barry":
            return
        name = _unused(re.sub(r"[^A-Za-z0-9_.-]+", "-", given_name).strip("-_.")[:60] or "server", self.servers, "-")
        if reason := _obstacle(server, words):
            self.skipped[given_name] = reason
        elif server.url:
            self.servers[name] = self._remote(name, server.url, server)
        else:
            variables = {
                key: self._protected(key, value, _is_secret(key, value)) for key, value in server.variables().items()
            }
            entry = {"command": words[0], "args": words[1:], "env": variables}
            self.servers[name] = {key: value for key, value in entry.items() if value}

    def _remote(self, name: str, url: str, server: Server) -> dict[str, Any]:
        headers = {
            key: self._protected(
                f"{name}_{'TOKEN' if key.lower() == 'authorization' else key}", value, key.lower() not in _PLAIN_HEADERS
            )
            for key, value in server.all_headers().items()
        }
        holds_secret = bool(_SECRET_VALUE.search(url)) or any(map(_SECRET_VALUE.search, url.split("/")[3:]))
        entry = {
            "url": self._protected(f"{name}_URL", url, holds_secret),
            "headers": headers,
            "oauth": bool(server.oauth),
        }
        return {key: value for key, value in entry.items() if value}

    def _protected(self, name: str, value: str, is_secret: bool) -> str:
        if _VARIABLE.search(value):
            return _VARIABLE.sub(
                lambda found: self._reference(found[1], self.environment.get(found[1], found[2])), value
            )
        scheme, token = re.fullmatch(r"((?:Bearer|Basic|Token) )?(.*)", value, re.DOTALL | re.IGNORECASE).groups("")  # type: ignore[union-attr]
        return scheme + self._reference(name, token) if is_secret and token else value

    def _reference(self, wanted: str, value: str | None) -> str:
        name = re.sub(r"^(?![A-Z])", "MCP_", re.sub(r"[^A-Z0-9]+", "_", wanted.upper()))
        if self.secrets.get(name, value) != value or (name in self.taken and value is not None):
            name = _unused(name, {*self.secrets, *self.taken}, "_")
        self.secrets[name] = value
        return f"${{secret:{name}}}"

    def _expanded(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            return found[0] if _SECRET_NAME.search(found[1]) else self.environment.get(found[1], found[2] or found[0])

        return _VARIABLE.sub(value, word)


def _is_secret(name: str, value: str) -> bool:
    is_setting = value.lower() in ("true", "false") or value.startswith(("/", "~", "${workspace}"))
    return bool(_SECRET_VALUE.search(value) or (_SECRET_NAME.search(name) and not is_setting))


def _obstacle(server: Server, words: list[str]) -> str | None:
    if server.url:
        return "it uses the retired SSE transport" if server.type in ("sse", "ws") else None
    if not words:
        return "it has neither a command nor a URL"
    flags = [*pairwise(words), *(word.partition("=")[::2] for word in words)]
    if any(
        _is_secret(flag, value)
        for flag, value in flags
        if value and re.match(r"-|[A-Z_]+\Z", flag) and not value.startswith("-") and not value.isupper()
    ) or any(_SECRET_VALUE.search(word) or _VARIABLE.search(word) for word in words[1:]):
        return "it takes a credential on its command line, where every user can read it. Pass that in `env` instead"
    return None


def _unused(name: str, taken: Mapping[str, object] | set[str], joiner: str) -> str:
    return next(it for it in (name, *(f"{name}{joiner}{n}" for n in range(2, len(taken) + 3))) if it not in taken)
