"""The MCP servers in a harness's own settings, beside those that Barry serves to the same session."""

import os
from pathlib import Path

from barry.bags.offer import granted_bags
from barry.importing.configurations import ServerConfig
from barry.importing.switches import configured_servers
from barry.policy.decide import CompiledPolicy
from barry.protocol.policy import UpstreamServer


def imported_by_name(compiled: CompiledPolicy, harness: str) -> dict[str, bool]:
    """Each server that is switched on, and whether the session has it from Barry already, after `barry import`."""
    served = [server for bag in granted_bags(compiled, native_tools=True) for server in bag.servers]
    return {
        name: any(name in (server.name, *server.aliases) and _is_same(config, server) for server in served)
        for name, config, _ in configured_servers(harness, Path(compiled.policy.workspace), lambda _: None)
        if isinstance(config, ServerConfig) and config.enabled
    }


def duplicate_servers(compiled: CompiledPolicy, harness: str) -> list[str]:
    return [name for name, is_imported in imported_by_name(compiled, harness).items() if is_imported]


def _is_same(config: ServerConfig, server: UpstreamServer) -> bool:
    """A server that takes a login is never a duplicate, since Barry may lack the login that the harness has."""
    if config.url:
        return not server.oauth and (server.url == config.address() or "${secret:" in (server.url or ""))
    written = [os.path.basename(word) for word in config.words()]
    imported = [os.path.basename(word) for word in server.command]
    return len(written) == len(imported) and all(
        first == second or "${" in first + second for first, second in zip(written, imported, strict=True)
    )
