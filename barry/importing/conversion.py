"""Turns servers into a bag's `mcp` entries, with every inline credential replaced by a reference to a secret."""

import itertools
import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from barry.importing.configurations import ConfiguredServer, ServerConfig, normalised
from barry.policy.secrets.names import has_secret_name, is_a_setting, names_a_credential, names_something_public
from barry.policy.secrets.recognition import secrets_in_value
from barry.wording import snake_case

_EXAMPLE_PASSWORD = re.compile(r"(?i)postgres|password|secret|example|default|development|testing|minioadmin")
"""Such a word is all through a project's code, which masking it would garble."""
_PLAIN_WORD = re.compile(r"[a-z]{1,12}\d?|[A-Z][a-z]{1,11}|[A-Z]{1,12}")
_SHORT_NAME = re.compile(r"(?i)(?:project|space|issue|team|board|org\w*|workspace|repo\w*)[_-]?key\Z|password-store")
_SWITCHES = ("", "true", "false", "yes", "no", "on", "off", "0", "1")
_SECRET_VALUE = re.compile(
    r"://[^/\s:]*:[^/\s]+@"  # a URL with a password
    r"|(?i:[?&][\w-]*(token|key|secret)[\w-]*=|bearer \S)"
    r"|(?<![\w-])(sk-|gh[pousr]_|github_pat_|xox[a-z]-|glpat-|AKIA)"
    r"|\A[\w-]{16,}+\.[\w-]{6,}+\.(?=.*[A-Z])[\w-]{20,}+\Z"  # signed, as a JWT is
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{24,}")
_WORDS = re.compile(r"-*([a-z]{1,12}\d{0,4}[a-z]?[-_=])+[a-z]{0,12}\d{0,8}")  # as long and mixed, in `mcp-server-k8s`

_ASSIGNMENT = re.compile(r"""(?<![\w./-])(?P<name>[\w-]++)(?:=|: |"\s*+:\s*+(?="))["']?(?P<value>[^\s;&"']++)""")

_VARIABLE = re.compile(r"\$\{(?!workspace\})(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")
_OTHER_PLACEHOLDER = re.compile(r"\$\{(?!\w+(:-[^}]*)?\})[^}]*\}|\{file:[^}]*\}")
_SYSTEM_FOLDER = re.compile(r"\A(/usr|/usr/local|/opt/homebrew)?/bin/")
_SCHEME = re.compile(r"(Bearer|Basic|Token) ", re.IGNORECASE)
# A harness reads its own keys by these names, so they stay free for the user to declare.
_RESERVED = re.compile(r"(BARRY|ANTHROPIC|CLAUDE|OPENAI|CODEX|CURSOR)_")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_PLAIN_VALUE = re.compile(r"[A-Za-z_,./ -]*|[\d.-]{1,10}")  # words, a version or a date


@dataclass
class ImportedServers:
    environment: Mapping[str, str]
    project: Path
    taken: frozenset[str] = frozenset()
    """The names of the identity's own secrets, which must not be overwritten."""
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    secrets: dict[str, str | None] = field(default_factory=dict)
    """Each secret's value, or None where the original named a variable that isn't set."""
    skipped: dict[str, str] = field(default_factory=dict)
    _seen: list[tuple[object, str | None]] = field(default_factory=list)
    """Each server's settings, and its name here."""

    def add_all(self, configured: Iterable[ConfiguredServer]) -> None:
        """The servers that are off go first, so that the same server in another harness stays off too."""
        for name, config, scope in sorted(configured, key=lambda it: getattr(it.config, "enabled", True)):
            if isinstance(config, str):
                self.skipped[name] = config
            else:
                self.add(name, config, is_the_projects=scope != "user")

    def add(self, original_name: str, server: ServerConfig, *, is_the_projects: bool = False) -> None:
        """The same server in several harnesses is imported once, and Barry itself never."""
        words = [self._expanded(word) for word in server.words()]
        command = [*(_SYSTEM_FOLDER.sub("", it) for it in words[:1]), *words[1:]]
        settings = (command, server.url, server.variables(), server.all_headers(), server.cwd)
        if words[1:2] == ["mcp"] and os.path.basename(words[0]) == "barry":
            return
        if earlier := [name for seen, name in self._seen if seen == settings]:
            if earlier[0]:
                self._add_alias(earlier[0], original_name)
                self._narrow(earlier[0], server)
            return
        if reason := _reason_to_skip(server, words):
            self._seen.append((settings, None))
            self.skipped[original_name] = reason
            return
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", original_name).strip("-_.")[:60] or "server"
        name = unused(name, self.servers, "-")
        self._seen.append((settings, name))
        entry = self._remote(name, server) if server.url else self._local(words, server, is_the_projects)
        self.servers[name] = {key: value for key, value in entry.items() if value}
        self._add_alias(name, original_name)
        self._narrow(name, server)

    def _narrow(self, name: str, server: ServerConfig) -> None:
        """A tool that is off in any harness is off here."""
        entry = self.servers[name]
        if server.disabled_tools:
            entry["disabled_tools"] = sorted({*entry.get("disabled_tools", ()), *server.disabled_tools})
        if (enabled := server.enabled_tools) is not None:
            entry["enabled_tools"] = [tool for tool in entry.get("enabled_tools", enabled) if tool in enabled]

    def _add_alias(self, name: str, original_name: str) -> None:
        if original_name not in (name, *self.servers[name].get("aliases", ())):
            self.servers[name].setdefault("aliases", []).append(original_name)

    def _local(self, words: list[str], server: ServerConfig, is_the_projects: bool) -> dict[str, Any]:
        """A harness starts a server in the project, which for one of the user's own is whichever is open."""
        variables = {}
        for name, raw_value in server.variables().items():
            value = self._expanded(raw_value)
            variables[name] = self._with_references(name, value, is_secret=_is_secret_variable(name, value))
        start = str(self.project) if is_the_projects else "${workspace}"
        folder = os.path.expanduser(self._expanded(server.folder())).replace("${workspace}", start)
        folder = folder if folder.startswith(start) else os.path.normpath(os.path.join(start, folder))
        arguments = ["${workspace}" if word == "." and not server.cwd else word for word in words[1:]]
        return {"command": words[0], "args": arguments, "env": variables, "cwd": folder}

    def _remote(self, name: str, server: ServerConfig) -> dict[str, Any]:
        url, headers = self._expanded(server.address()), {}
        for header, value in server.all_headers().items():
            secret = f"{name}_{'TOKEN' if header.lower() == 'authorization' else header}"
            headers[header] = self._with_references(secret, value, is_secret=_is_secret_header(header, value))
        return {
            "url": self._with_references(f"{name}_URL", url, is_secret=_url_has_secret(url)),
            "headers": headers,
            "oauth": self._oauth_client(name, server.oauth) or server.oauth not in (None, False),
        }

    def _oauth_client(self, name: str, settings: object) -> dict[str, Any] | None:
        """Claude Code and opencode write these keys in camel case, and Codex in snake case."""
        given = {snake_case(str(key)): value for key, value in settings.items()} if isinstance(settings, dict) else {}
        if not given.get("client_id"):
            return None
        scopes, port = given.get("scopes") or given.get("scope"), given.get("callback_port")
        redirect_uri = given.get("redirect_uri") or (port and f"http://localhost:{port}/callback")
        client = {
            key: self._with_references(f"{name}_{key}", normalised(given[key]), is_secret=key == "client_secret")
            for key in ("client_id", "client_secret")
            if given.get(key)
        }
        client_settings = {
            "scopes": scopes.split() if isinstance(scopes, str) else scopes,
            "redirect_uri": redirect_uri,
        }
        return client | {key: value for key, value in client_settings.items() if value}

    def _expanded(self, text: str) -> str:
        """Fills in the variables that hold a path, such as `${HOME}`, or fall back on a plain default."""

        def setting(match: re.Match[str]) -> str:
            value = self._value_of(match)
            is_plain = value is not None and (value.startswith("/") or value == match["default"])
            return str(value) if is_plain and not _is_secret(match["name"], str(value)) else match[0]

        return _VARIABLE.sub(setting, text)

    def _with_references(self, name: str, text: str, *, is_secret: bool) -> str:
        if _VARIABLE.search(text):
            return _VARIABLE.sub(lambda match: self._reference(match["name"], self._value_of(match)), text)
        scheme = match[0] if (match := _SCHEME.match(text)) else ""
        token = text.removeprefix(scheme)
        return scheme + self._reference(name, token) if is_secret and token else text

    def _value_of(self, variable: re.Match[str]) -> str | None:
        return self.environment.get(variable["name"], variable["default"])

    def _reference(self, preferred_name: str, value: str | None) -> str:
        name = re.sub(r"[^A-Z0-9]+", "_", preferred_name.upper())
        name = name if name[:1].isalpha() and not _RESERVED.match(name) else f"MCP_{name}"
        is_in_use = self.secrets.get(name, value) != value or (name in self.taken and value is not None)
        if is_in_use:
            name = unused(name, {*self.secrets, *self.taken}, "_")
        self.secrets[name] = value
        return f"${{secret:{name}}}"


def _reason_to_skip(server: ServerConfig, words: list[str]) -> str | None:
    if not server.enabled:
        return "it is switched off"
    for text in (
        *words,
        server.address(),
        server.folder(),
        *server.variables().values(),
        *server.all_headers().values(),
    ):
        if match := _OTHER_PLACEHOLDER.search(text):
            return f"only its harness can fill in `{match[0]}`"
    if server.url:
        if server.type == "ws":
            return "it uses a WebSocket"
        return None if server.address().startswith(("http://", "https://", "${")) else "its URL is not http or https"
    if not (words and words[0]):
        return "it has neither a command nor a URL"
    variables = [match["name"] for word in words for match in _VARIABLE.finditer(word)]
    if _command_line_has_secret(words[1:]) or any(map(_is_secret_name, variables)):
        return "it takes a credential on its command line, where every user can read it. Pass that in `env` instead"
    if variables:
        return (
            f"its command line needs `${variables[0]}`, which is not set to a path here. Write the value in its place"
        )
    return None


def unused(name: str, taken: Container[str], joiner: str) -> str:
    numbered = (f"{name}{joiner}{number}" for number in itertools.count(2))
    return next(it for it in itertools.chain([name], numbered) if it not in taken)


def _is_secret_name(name: str) -> bool:
    return has_secret_name(name) or bool(re.search(r"(?i)session(?:_?id)?\Z", name))


def _is_secret_value(text: str) -> bool:
    return bool(_SECRET_VALUE.search(text) or (_RANDOM.fullmatch(text) and not _WORDS.fullmatch(text)))


def _is_secret(name: str, value: str) -> bool:
    """Tells a credential from a setting, by its name and its shape."""
    is_setting = value.lower() in _SWITCHES or value.startswith(("/", "./", "~", ".env", "${workspace}"))
    if _is_secret_name(name):
        return _is_secret_value(value) or not (is_setting or is_a_setting(name, value) or _is_a_word(name, value))
    return bool(_SECRET_VALUE.search(value)) or (_is_secret_value(value) and not names_something_public(name))


def _is_a_word(name: str, value: str) -> bool:
    """As in `JIRA_PROJECT_KEY=SERVER`."""
    may_be_a_word = not names_a_credential(name) or _SHORT_NAME.search(name)
    return bool(_EXAMPLE_PASSWORD.fullmatch(value) or (may_be_a_word and _PLAIN_WORD.fullmatch(value)))


def _is_secret_variable(name: str, value: str) -> bool:
    """Also what a session gets a stand-in for, unless only because the whole value looks random, as an id does."""
    found = [] if "${" in value or _is_a_word(name, value) else secrets_in_value(name, value)
    is_a_part = any(it.end - it.start < len(value) for it in found)
    return _is_secret(name, value) or is_a_part or bool(found and names_a_credential(name))


def _is_secret_header(name: str, value: str) -> bool:
    """A secret's value is masked wherever it turns up, so a plain word, such as a project's name, must not be one."""
    return name.lower() not in _PLAIN_HEADERS and (_is_secret(name, value) or not _PLAIN_VALUE.fullmatch(value))


def _url_has_secret(url: str) -> bool:
    in_query = parse_qsl(url.partition("?")[2])
    return any(map(_is_secret_value, (url, *url.split("/")[3:]))) or any(_is_secret(*it) for it in in_query)


def _command_line_has_secret(arguments: Sequence[str]) -> bool:
    """Finds a credential written as `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, or by its shape alone.

    An argument may itself be a header, JSON, a connection string or a script.
    """
    options = [(flag, value) for flag, value in pairwise(arguments) if re.fullmatch(r"-[\w-]+", flag)]
    assignments = [(it["name"], it["value"]) for word in arguments for it in _ASSIGNMENT.finditer(word)]
    for name, value in (*options, *assignments):
        is_name = value.startswith(("-", "$")) or _is_a_variable(value)  # of another option, or a variable
        if not (is_name or name.endswith(("-env", "-var"))) and _is_secret(name, value):
            return True
    return any(_url_has_secret(word) for word in arguments if "://" in word) or any(
        _is_secret_value(word) for word in arguments if not _is_a_variable(word)
    )


def _is_a_variable(word: str) -> bool:
    return bool(re.fullmatch(r"[A-Z0-9]+(_[A-Z0-9]+)+|TOKEN|PASSWORD|SECRET", word))
