"""Reads each harness's own list of MCP servers into one shape. Nothing here writes."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from barry.protocol.messages import Refusal
from barry.system.repositories import main_checkout, repository_root

_MAX_FILE_BYTES = 64 << 20
_LIST_KEYS = ("mcpServers", "mcp_servers", "mcp")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')
_BARE_VARIABLE = re.compile(r"(\w+ )?\$([A-Za-z_]\w*)")

Scalar = str | int | float | bool


class ServerConfig(msgspec.Struct):
    """One MCP server, with the keys of every harness. Each harness's way to name a variable becomes `${NAME}`."""

    command: str | list[str] = []
    args: list[Scalar] = []
    env: dict[str, Scalar] = {}
    environment: dict[str, Scalar] = {}
    env_vars: list[str] = []
    cwd: str | None = None
    url: str | None = None
    type: str = ""
    headers: dict[str, str] = {}
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str | None = None
    oauth: Any = None
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    enabled: bool = True
    disabled: bool = False

    @property
    def is_defined(self) -> bool:
        """If not, the entry only adjusts a server that an earlier file defines."""
        return bool(self.command or self.url)

    def words(self) -> list[str]:
        command = [self.command] if isinstance(self.command, str) else self.command
        return [normalised(word) for word in (*command, *self.args)]

    def address(self) -> str:
        return normalised(self.url or "")

    def folder(self) -> str:
        return normalised(self.cwd or "")

    def variables(self) -> dict[str, str]:
        passed_on = {name: f"${{{name}}}" for name in self.env_vars}
        return passed_on | {name: _with_braces(value) for name, value in (self.env | self.environment).items()}

    def all_headers(self) -> dict[str, str]:
        written = (self.headers | self.http_headers).items()
        headers = {name: _with_braces(value) for name, value in written}
        headers |= {name: f"${{{variable}}}" for name, variable in self.env_http_headers.items()}
        if self.bearer_token_env_var:
            headers["Authorization"] = f"Bearer ${{{self.bearer_token_env_var}}}"
        return headers


def normalised(value: Scalar) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    text = text.replace("${workspaceFolder}", "${workspace}").replace("${userHome}", "${HOME}")
    return re.sub(r"\$?\{env:(\w+)\}", r"${\1}", text)


def _with_braces(value: Scalar) -> str:
    """`$name` may be a password, unless it is in capitals or such a variable is set."""
    match = _BARE_VARIABLE.fullmatch(text := normalised(value))
    return match.expand(r"\1${\2}") if match and (match[2].isupper() or match[2] in os.environ) else text


class ConfigFile(NamedTuple):
    path: Path
    in_repository: bool


class ConfiguredServer(NamedTuple):
    name: str
    config: ServerConfig | str
    """For an entry that can't be read, the reason."""
    scope: Literal["user", "local", "repository"]
    """`local`: it is in the user's own file, for this project alone."""


def config_files(harness: str, project: Path) -> list[ConfigFile]:
    """The files that list a harness's MCP servers or switch them off. A later one outranks an earlier one."""
    home, variable = Path.home(), os.environ.get
    opencode = Path(variable("XDG_CONFIG_HOME") or home / ".config", "opencode")
    claude = variable("CLAUDE_CONFIG_DIR")
    users, repositorys = {
        "claude-code": (
            [Path(claude or home, ".claude.json"), Path(claude or home / ".claude", "settings.json")],
            [".mcp.json", ".claude/settings.json", ".claude/settings.local.json"],
        ),
        "codex": ([Path(variable("CODEX_HOME") or home / ".codex", "config.toml")], [".codex/config.toml"]),
        "cursor": (
            [home / ".cursor/mcp.json", home / ".cursor/cli-config.json"],
            [".cursor/mcp.json", ".cursor/cli.json"],
        ),
        "opencode": (
            [opencode / "opencode.json", opencode / "opencode.jsonc"],
            ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
        ),
        "pi": (
            [Path(variable("PI_CODING_AGENT_DIR") or home / ".pi/agent", "mcp.json").expanduser()],
            [".pi/mcp.json"],
        ),
    }.get(harness, ([], []))
    files = [ConfigFile(path, False) for path in users]
    top = repository_root(project) or project
    folders = [it for it in (*reversed(project.parents), project) if it.is_relative_to(top)]
    files += [ConfigFile(it / name, True) for it in folders for name in repositorys if it / name not in users]
    return [file for file in files if file.path.is_file()]


def read_document(path: Path) -> dict[str, Any]:
    load: Callable[[str], Any] = tomllib.loads if path.suffix == ".toml" else json_with_comments
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 64 MiB")
        document = load(path.read_text(encoding="utf-8-sig"))
        if not isinstance(document, dict) or not all(isinstance(document.get(key) or {}, dict) for key in _LIST_KEYS):
            raise ValueError("it is not a table of settings, with the servers by name")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise Refusal(f"{path} can't be read: {error}.") from None
    return document


def table_at(document: Any, *keys: str) -> dict[str, Any]:
    """Empty if there is no table there."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def tables_for(project: Path, document: dict[str, Any]) -> list[dict[str, Any]]:
    """Claude Code keeps a project's settings under the root of its main checkout."""
    folders = dict.fromkeys(filter(None, (main_checkout(project), repository_root(project), project)))
    return [table_at(document, "projects", str(folder)) for folder in folders]


def servers_in(file: ConfigFile, document: dict[str, Any], project: Path) -> Iterator[ConfiguredServer]:
    for holder in (document, *tables_for(project, document)):
        for name, entry in (item for key in _LIST_KEYS for item in table_at(holder, key).items()):
            try:
                config: ServerConfig | str = msgspec.convert(_without_nulls(entry), ServerConfig)
            except msgspec.ValidationError as error:
                config = f"its entry in {file.path} can't be read: {error}"
            yield ConfiguredServer(
                name, config, "repository" if file.in_repository else "user" if holder is document else "local"
            )


def _without_nulls(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {key: _without_nulls(value) for key, value in entry.items() if value is not None}


def json_with_comments(text: str) -> Any:
    with suppress(ValueError):  # each launch reads `~/.claude.json`, which may be large and has none
        return json.loads(text)
    for pattern in (_STRING_OR_COMMENT, _STRING_OR_LAST_COMMA):
        text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return json.loads(text.strip() or "{}")
