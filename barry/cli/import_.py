"""`barry import`: makes a bag of the MCP servers that are configured in harnesses."""

import os
from pathlib import Path

import asyncclick as click

from barry.catalog.changes import name_for
from barry.cli.shared import options
from barry.cli.shared.bags import write_and_register
from barry.cli.shared.context import absolute_path, call, confirm, identity_name
from barry.cli.shared.identities import edit_identity
from barry.cli.shared.output import notice, show_json, warn
from barry.home import Home
from barry.importing.configurations import config_files, servers_in
from barry.importing.conversion import ImportedServers
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import AddEntry, DeclareSecrets, ShowIdentity
from barry.protocol.messages import Refusal
from barry.protocol.secrets import SetSecret
from barry.secrets.sources import undeclared
from barry.wording import counted, listed

HARNESSES = ("claude-code", "codex", "cursor", "opencode")


def find_servers(harnesses: tuple[str, ...], taken_secrets: frozenset[str] = frozenset()) -> ImportedServers:
    project = Path(absolute_path(options.current().cwd))
    imported = ImportedServers(os.environ, project, taken_secrets)
    for path in dict.fromkeys(
        path for harness in harnesses for path in config_files(harness, project) if path.is_file()
    ):
        try:
            for name, server in servers_in(path, project):
                if isinstance(server, str):
                    imported.skipped[name] = server
                else:
                    imported.add(name, server)
        except Refusal as error:
            warn([str(error)])
    return imported


@click.command("import")
@click.option("--from", "harnesses", type=click.Choice(HARNESSES), multiple=True, help="Import from this harness only.")
@click.option("--as", "alias", metavar="NAME", default="imported", show_default=True, help="The bag's name.")
@options.identity
@options.as_json
async def import_(harnesses: tuple[str, ...], alias: str) -> None:
    """Bring in the MCP servers that your harnesses already use.

    It makes a bag of your servers and this project's, and packs it.
    Inline tokens move to the identity's .env. The original files are only read.

    \b
      barry import --from claude-code
    """
    refuse_in_a_session("import servers")
    identity, name = await call(ShowIdentity(await identity_name())), name_for(alias)
    imported = find_servers(harnesses or HARNESSES, frozenset(identity.secrets))
    warn(f"`{server}` was left out: {reason}." for server, reason in imported.skipped.items())
    warn(
        f"`{it}` has tools switched off in Codex, which stay off only there. Disable them in identity.yaml."
        for it in imported.narrowed
    )
    if not imported.servers:
        raise Refusal(f"there is no MCP server to import from {listed(harnesses or HARNESSES)}.")
    for server, entry in imported.servers.items():
        notice(f"{server}: {entry.get('url') or ' '.join([entry['command'], *entry.get('args', [])])}")
    confirm(f"Pack {counted(len(imported.servers), 'server')} on `{identity.name}`?")
    manifest = {
        "description": "MCP servers from other harnesses",
        "secrets": sorted(imported.secrets),
        "mcp": imported.servers,
    }
    info = await write_and_register(Home.from_environment(), name, {key: it for key, it in manifest.items() if it})
    values = {secret: value for secret, value in imported.secrets.items() if value is not None}
    await edit_identity(DeclareSecrets(list(values)))
    for secret, value in values.items():
        await call(SetSecret(identity.name, secret, value))
    await edit_identity(AddEntry("bags", name))
    unset = sorted(imported.secrets.keys() - values.keys() - identity.secrets.keys())
    warn(f"{undeclared(identity.name, it)} The original took it from a variable that is not set here." for it in unset)
    notice(f"Wrote {info.path}/bag.yaml, and packed it. `barry --traits {name}` grants its tools.")
    if options.current().json:
        show_json(info)
