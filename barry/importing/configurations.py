"""Reads each harness's own list of MCP servers into one shape. Nothing here writes."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from barry.protocol.messages import Refusal

_MAX_FILE_BYTES = 64 << 20
_LIST_KEYS = ("mcpServers", "mcp_servers", "mcp")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')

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

    def words(self) -> list[str]:
        command = [self.command] if isinstance(self.command, str) else self.command
        return [_normalised(word) for word in (*command, *self.args)]

    def address(self) -> str:
        return _normalised(self.url or "")

    def variables(self) -> dict[str, str]:
        passed_on = {name: f"${{{name}}}" for name in self.env_vars}
        return passed_on | {name: _normalised(value) for name, value in (self.env | self.environment).items()}

    def all_headers(self) -> dict[str, str]:
        headers = {name: _normalised(value) for name, value in (self.headers | self.http_headers).items()}
        headers |= {name: f"${{{variable}}}" for name, variable in self.env_http_headers.items()}
        if self.bearer_token_env_var:
            headers["Authorization"] = f"Bearer ${{{self.bearer_token_env_var}}}"
        return headers


def _normalised(value: Scalar) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    text = text.replace("${workspaceFolder}", "${workspace}").replace("${userHome}", "${HOME}")
    return re.sub(r"\$?\{env:(\w+)\}", r"${\1}", text)


def config_files(harness: str, project: Path) -> list[Path]:
    """The files that list a harness's MCP servers: the user's, and then the project's."""
    home, variable = Path.home(), os.environ.get
    opencode = Path(variable("XDG_CONFIG_HOME") or home / ".config", "opencode")
    return {
        "claude-code": [Path(variable("CLAUDE_CONFIG_DIR") or home, ".claude.json"), project / ".mcp.json"],
        "codex": [Path(variable("CODEX_HOME") or home / ".codex", "config.toml"), project / ".codex/config.toml"],
        "cursor": [home / ".cursor/mcp.json", project / ".cursor/mcp.json"],
        "opencode": [
            folder / f"opencode.{extension}" for folder in (opencode, project) for extension in ("json", "jsonc")
        ],
    }[harness]


def servers_in(path: Path, project: Path) -> Iterator[tuple[str, ServerConfig | str]]:
    """The servers that are switched on. For an entry that can't be read, the reason takes the server's place."""
    load: Callable[[str], Any] = tomllib.loads if path.suffix == ".toml" else json_with_comments
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 64 MiB")
        document = load(path.read_text(encoding="utf-8-sig"))
        for_project = document.get("projects", {}).get(str(project), {})
        switched_off = set(for_project.get("disabledMcpServers") or ())
        lists = (holder.get(key) or {} for holder in (document, for_project) for key in _LIST_KEYS)
        entries = [(name, entry) for servers in lists for name, entry in servers.items() if name not in switched_off]
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
    except (OSError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise Refusal(f"{path} can't be read: {error}.") from None
    for name, entry in entries:
        try:
            server = msgspec.convert(_without_nulls(entry), ServerConfig)
        except msgspec.ValidationError as error:
            yield name, f"its entry in {path} can't be read: {error}"
        else:
            if server.enabled and not server.disabled:
                yield name, server


def _without_nulls(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {key: _without_nulls(value) for key, value in entry.items() if value is not None}


def json_with_comments(text: str) -> Any:
    for pattern in (_STRING_OR_COMMENT, _STRING_OR_LAST_COMMA):
        text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return json.loads(text.strip() or "{}")
