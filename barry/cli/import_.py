"""`barry import`: makes a bag of the MCP servers that are configured in harnesses."""

import os
from collections.abc import Sequence
from pathlib import Path

import asyncclick as click

from barry.catalog.changes import name_for
from barry.cli.shared import options
from barry.cli.shared.bags import write_and_register
from barry.cli.shared.context import absolute_path, call, confirm, identity_name
from barry.cli.shared.output import notice, show_json, warn
from barry.home import Home
from barry.importing.conversion import ImportedServers, unused
from barry.importing.switches import configured_servers
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import (
    AddEntry,
    BagInfo,
    DeclareSecrets,
    EditIdentity,
    IdentityInfo,
    ListBags,
    ShowIdentity,
)
from barry.protocol.messages import Refusal
from barry.protocol.secrets import SetSecret
from barry.secrets.sources import undeclared
from barry.wording import counted, listed

HARNESSES = ("claude-code", "codex", "cursor", "opencode", "pi")
DEFAULT_BAG = "imported"
_DESCRIPTION = "MCP servers from other harnesses"


@click.command("import")
@click.option("--from", "harnesses", type=click.Choice(HARNESSES), multiple=True, help="Import from this harness only.")
@click.option("--as", "alias", metavar="NAME", help="The bag's name, if not `imported`.")
@options.identity
@options.as_json
async def import_(harnesses: tuple[str, ...], alias: str | None) -> None:
    """Bring in the MCP servers that your harnesses already use.

    It makes a bag of your servers and this project's, and packs it.
    Inline tokens move to the identity's .env. The original files are only read.

    \b
      barry import --from claude-code
    """
    refuse_in_a_session("import servers")
    identity, bags = await call(ShowIdentity(await identity_name())), await call(ListBags())
    name = name_for(alias) if alias else unused(DEFAULT_BAG, {bag.name for bag in bags}, "-")
    earlier = [] if alias else [bag for bag in bags if bag.name in identity.bags and bag.description == _DESCRIPTION]
    imported = find_servers(harnesses or HARNESSES, identity, with_repository=True, earlier=earlier)
    if not imported.servers:
        raise Refusal(
            f"there is no {'further ' * bool(earlier)}MCP server to import from {listed(harnesses or HARNESSES)}."
        )
    confirm(f"Pack {counted(len(imported.servers), 'server')} on `{identity.name}`?")
    info = await pack_servers(imported, identity, name)
    notice(f"Wrote {info.path}/bag.yaml, and packed it. `barry --traits {name}` grants its tools.")
    if options.current().json:
        show_json(info)


def find_servers(
    harnesses: tuple[str, ...], identity: IdentityInfo, *, with_repository: bool, earlier: Sequence[BagInfo] = ()
) -> ImportedServers:
    """Lists them too, with what is left out. `earlier` are the identity's bags that an import has made."""
    project = Path(absolute_path(options.current().cwd))
    imported = ImportedServers(os.environ, project, frozenset(identity.secrets))
    configured = [it for harness in harnesses for it in configured_servers(harness, project, lambda it: warn([it]))]
    if earlier:
        (everything := ImportedServers(os.environ, project)).add_all(configured)  # for each server's other names
        had = {
            name: f"the bag `{bag.name}` has it already"
            for bag in earlier
            for server in bag.servers
            for name in (server, *everything.servers.get(server, {}).get("aliases", ()))
        }
        configured = [it._replace(config=had.get(it.name, it.config)) for it in configured]
    imported.add_all(it for it in configured if with_repository or it.scope == "user")
    warn(f"`{server}` was left out: {reason}." for server, reason in imported.skipped.items())
    for server, entry in imported.servers.items():
        narrowing = [
            f" ({word} {listed(entry[key]) or 'no tool'})"
            for key, word in (("enabled_tools", "only"), ("disabled_tools", "without"))
            if key in entry
        ]
        notice(
            f"{server}: {entry.get('url') or ' '.join([entry['command'], *entry.get('args', [])])}{''.join(narrowing)}"
        )
    return imported


async def pack_servers(imported: ImportedServers, identity: IdentityInfo, name: str) -> BagInfo:
    manifest = {
        "description": _DESCRIPTION,
        "secrets": sorted(imported.secrets),
        "mcp": imported.servers,
    }
    info = await write_and_register(Home.from_environment(), name, {key: it for key, it in manifest.items() if it})
    values = {secret: value for secret, value in imported.secrets.items() if value is not None}
    # In the agent's environment, a server's `GITHUB_TOKEN` would replace the user's own.
    await call(EditIdentity(identity.name, DeclareSecrets(list(values), bags_only=True)))
    for secret, value in values.items():
        await call(SetSecret(identity.name, secret, value))
    warn((await call(EditIdentity(identity.name, AddEntry("bags", name)))).warnings)
    unset = sorted(imported.secrets.keys() - values.keys() - identity.secrets.keys())
    warn(f"{undeclared(identity.name, it)} The original took it from a variable that is not set here." for it in unset)
    return info
