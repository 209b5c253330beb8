"""Servers as a bag's `mcp` entries, with every inline credential replaced by a reference."""

import itertools
import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from barry.importing import credentials
from barry.importing.configurations import ServerConfig

_VARIABLE = re.compile(r"\$\{(?!workspace\})(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_OTHER_PLACEHOLDER = re.compile(r"\$\{(?!\w+(:-[^}]*)?\})[^}]*\}|\{file:[^}]*\}")
_SCHEME = re.compile(r"(Bearer|Basic|Token) ", re.IGNORECASE)
# A harness gets the identity's secrets too, and would sign in, and be billed, with a server's key of such a name.
_RESERVED = re.compile(r"(BARRY|ANTHROPIC|CLAUDE|OPENAI|CODEX|CURSOR)_")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


@dataclass
class Imported:
    environment: Mapping[str, str]
    project: Path
    taken: frozenset[str] = frozenset()
    """The names of the identity's own secrets, which must not be overwritten."""
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    secrets: dict[str, str | None] = field(default_factory=dict)
    """Each one's value, or None where the original named a variable that isn't set."""
    skipped: dict[str, str] = field(default_factory=dict)
    narrowed: list[str] = field(default_factory=list)
    """The servers that had some of their tools switched off, which a bag can't say."""
    _seen: list[tuple[object, str | None]] = field(default_factory=list)
    """Each server's settings, and its name here."""

    def add(self, given_name: str, server: ServerConfig) -> None:
        """The same server in several harnesses is imported once, and Barry itself never."""
        words = [self._expanded(word) for word in server.words()]
        settings = (words, server.url, server.variables(), server.all_headers())
        if words[1:2] == ["mcp"] and os.path.basename(words[0]) == "barry":
            return
        if earlier := [name for seen, name in self._seen if seen == settings]:
            self._add_alias(earlier[0], given_name)
            return
        if reason := _obstacle(server, words):
            self._seen.append((settings, None))
            self.skipped[given_name] = reason
            return
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", given_name).strip("-_.")[:60] or "server"
        name = _unused(name, self.servers, "-")
        self._seen.append((settings, name))
        entry = self._remote(name, server) if server.url else self._local(words, server)
        self.servers[name] = {key: value for key, value in entry.items() if value}
        if server.disabled_tools or server.enabled_tools is not None:
            self.narrowed.append(name)
        self._add_alias(name, given_name)

    def _add_alias(self, name: str | None, given_name: str) -> None:
        if name and given_name not in (name, *self.servers[name].get("aliases", ())):
            self.servers[name].setdefault("aliases", []).append(given_name)

    def _local(self, words: list[str], server: ServerConfig) -> dict[str, Any]:
        command, *arguments = (self._anchored(word, server) for word in words)
        variables = {}
        for name, given in server.variables().items():
            value = self._expanded(given)
            variables[name] = self._protected(name, value, is_secret=credentials.is_secret(name, value))
        return {"command": command, "args": arguments, "env": variables}

    def _remote(self, name: str, server: ServerConfig) -> dict[str, Any]:
        url, headers = self._expanded(server.address()), {}
        for header, value in server.all_headers().items():
            secret = f"{name}_{'TOKEN' if header.lower() == 'authorization' else header}"
            headers[header] = self._protected(secret, value, is_secret=header.lower() not in _PLAIN_HEADERS)
        return {
            "url": self._protected(f"{name}_URL", url, is_secret=credentials.is_in_url(url)),
            "headers": headers,
            "oauth": server.oauth not in (None, False),
        }

    def _anchored(self, word: str, server: ServerConfig) -> str:
        """A harness starts a server in the project, and Barry starts it in the bag."""
        if word == "." and not server.cwd:
            return "${workspace}"
        path = self.project / os.path.expanduser(server.cwd or "") / word
        is_relative_path = not os.path.isabs(word) and ("/" in word or "." in word)
        return os.path.normpath(path) if is_relative_path and os.path.exists(path) else word

    def _expanded(self, text: str) -> str:
        """With the variables filled in that hold a path, such as `${HOME}`, or fall back on a plain default."""

        def setting(found: re.Match[str]) -> str:
            value = self._value_of(found)
            is_plain = value is not None and (value.startswith("/") or value == found["default"])
            return str(value) if is_plain and not credentials.is_secret(found["name"], str(value)) else found[0]

        return _VARIABLE.sub(setting, text)

    def _protected(self, name: str, text: str, *, is_secret: bool) -> str:
        if _VARIABLE.search(text):
            return _VARIABLE.sub(lambda found: self._reference(found["name"], self._value_of(found)), text)
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        token = text.removeprefix(scheme)
        return scheme + self._reference(name, token) if is_secret and token else text

    def _value_of(self, variable: re.Match[str]) -> str | None:
        return self.environment.get(variable["name"], variable["default"])

    def _reference(self, wanted: str, value: str | None) -> str:
        name = re.sub(r"[^A-Z0-9]+", "_", wanted.upper())
        name = name if name[:1].isalpha() and not _RESERVED.match(name) else f"MCP_{name}"
        means_another = self.secrets.get(name, value) != value or (name in self.taken and value is not None)
        if means_another:
            name = _unused(name, {*self.secrets, *self.taken}, "_")
        self.secrets[name] = value
        return f"${{secret:{name}}}"


def _obstacle(server: ServerConfig, words: list[str]) -> str | None:
    for text in (*words, server.address(), *server.variables().values(), *server.all_headers().values()):
        if found := _OTHER_PLACEHOLDER.search(text):
            return f"only its harness can fill in `{found[0]}`"
    if server.url:
        if server.type in ("sse", "ws"):
            return "it uses the retired SSE transport" if server.type == "sse" else "it uses a WebSocket"
        return None if server.address().startswith(("http://", "https://", "${")) else "its URL is not http or https"
    if not (words and words[0]):
        return "it has neither a command nor a URL"
    variables = [found["name"] for word in words for found in _VARIABLE.finditer(word)]
    if credentials.is_on_command_line(words[1:]) or any(map(credentials.is_secret_name, variables)):
        return "it takes a credential on its command line, where every user can read it. Pass that in `env` instead"
    if variables:
        return (
            f"its command line needs `${variables[0]}`, which is not set to a path here. Write the value in its place"
        )
    return None


def _unused(name: str, taken: Container[str], joiner: str) -> str:
    numbered = (f"{name}{joiner}{number}" for number in itertools.count(2))
    return next(it for it in itertools.chain([name], numbered) if it not in taken)
