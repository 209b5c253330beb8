"""Applies what a harness's settings switch off or deny to that harness's MCP servers."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from barry.importing.configurations import (
    ConfiguredServer,
    ServerConfig,
    config_files,
    read_document,
    servers_in,
    table_at,
    tables_for,
)
from barry.protocol.messages import Refusal
from barry.wording import first_few

_RULE = re.compile(r"mcp__(.+?)(?:__(.+))?|Mcp\((.+?):(.+)\)")


class _Switch(NamedTuple):
    tool: str
    """A glob. `*` is the whole server."""
    is_on: bool = False


def configured_servers(harness: str, project: Path, on_problem: Callable[[str], None]) -> list[ConfiguredServer]:
    """Each server with `enabled`, `disabled_tools` and `enabled_tools` as all of the harness's files leave them.

    If one file can't be read, what it switches off is unknown, so no server is returned.
    """
    files = config_files(harness, project)
    try:
        documents = [read_document(file.path) for file in files]
    except Refusal as error:
        on_problem(str(error))
        return []
    servers: list[ConfiguredServer] = []
    for server in (it for pair in zip(files, documents, strict=True) for it in servers_in(*pair, project)):
        if isinstance(server.config, str) or server.config.is_defined or all(it.name != server.name for it in servers):
            servers.append(server)
        else:
            servers = [_adjusted(it, server.config) if it.name == server.name else it for it in servers]
    servers = [
        _switched(it, [switch for document in documents for switch in _switches(it, document, project)])
        for it in servers
    ]
    for server in servers:
        if getattr(server.config, "enabled", False) and (others := [*_projects_without(server, documents)]):
            on_problem(f"`{server.name}` is off in {first_few(others, 3)}, but an imported server is in every project.")
    return servers


def _adjusted(server: ConfiguredServer, later: ServerConfig) -> ConfiguredServer:
    if isinstance(config := server.config, str):
        return server
    return server._replace(
        config=replace(
            config,
            enabled=config.enabled and later.enabled and not later.disabled,
            disabled_tools=[*config.disabled_tools, *later.disabled_tools],
            enabled_tools=config.enabled_tools if later.enabled_tools is None else later.enabled_tools,
        )
    )


def _switched(server: ConfiguredServer, switches: list[_Switch]) -> ConfiguredServer:
    """The last switch that matches a tool decides."""
    if isinstance(config := server.config, str):
        return server
    disabled, enabled = list(config.disabled_tools), config.enabled_tools
    for tool, is_on in switches:
        if tool == "*":
            disabled, enabled = list(config.disabled_tools), config.enabled_tools if is_on else []
        elif is_on:
            disabled = [it for it in disabled if not fnmatchcase(it, tool)]
            enabled = None if enabled is None else [*enabled, tool]
        else:
            disabled.append(tool)
    is_enabled = config.enabled and not config.disabled and enabled != []
    return server._replace(config=replace(config, enabled=is_enabled, disabled_tools=disabled, enabled_tools=enabled))


def _switches(server: ConfiguredServer, document: dict[str, Any], project: Path) -> Iterator[_Switch]:
    lists = ("disabledMcpServers", *["disabledMcpjsonServers"] * (server.scope == "repository"))
    for holder in (document, *tables_for(project, document)):
        yield from (_Switch("*") for key in lists if server.name in _texts(holder.get(key)))
    name = _plain(server.name)
    for rule in filter(None, map(_RULE.fullmatch, _texts(table_at(document, "permissions").get("deny")))):
        if fnmatchcase(name, _plain(rule[1] or rule[3])):
            yield _Switch(rule[2] or rule[4] or "*")
    for holder in (document, table_at(document, "agent", str(document.get("default_agent", "build")))):
        for pattern, setting in (table_at(holder, "tools") | table_at(holder, "permission")).items():
            value = setting.get("*") if isinstance(setting, dict) else setting
            if value in (True, False, "allow", "ask", "deny") and (tool := _tool_in(_plain(pattern), name)):
                yield _Switch(tool, value not in (False, "deny"))


def _projects_without(server: ConfiguredServer, documents: list[dict[str, Any]]) -> Iterator[str]:
    for document in documents if server.scope == "user" else ():
        for project in table_at(document, "projects"):
            if server.name in _texts(table_at(document, "projects", project).get("disabledMcpServers")):
                yield project


def _tool_in(pattern: str, server: str) -> str | None:
    """The part of one of opencode's patterns, which match `SERVER_TOOL`, that is left for this server's tools."""
    if pattern.startswith(f"{server}_"):
        return pattern.removeprefix(f"{server}_")
    start, star, rest = pattern.partition("*")
    return f"*{rest.removeprefix('_')}" if star and server.startswith(start) else None


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9*]", "_", name)


def _texts(value: Any) -> list[str]:
    return [it for it in value if isinstance(it, str)] if isinstance(value, list) else []
