"""`barry alias`: extra commands that run Barry as an identity."""

import asyncclick as click

from barry.catalog import shims
from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.identities import edit_identity
from barry.cli.shared.output import notice, show_list
from barry.protocol import identities as messages
from barry.protocol.identities import AddEntry, RemoveEntry


@click.group()
def alias() -> None:
    """Make extra commands that run Barry as an identity.

    \b
      barry --name work alias add wk
    """


@alias.command("add")
@click.argument("command")
@options.identity
async def add_alias(command: str) -> None:
    """Make a command that runs Barry as the identity.

    \b
      barry --name work alias add wk
    """
    shims.check_free(command)
    info = await edit_identity(AddEntry("aliases", command))
    shims.write(command, info.name)
    notice(f"{shims.folder() / command} runs Barry as `{info.name}`.")


@alias.command("remove")
@click.argument("command")
@options.identity
async def remove_alias(command: str) -> None:
    """Remove an alias, and its command.

    \b
      barry --name work alias remove wk
    """
    await edit_identity(RemoveEntry("aliases", command))
    shims.remove(command)
    notice(f"Removed `{command}`.")


@alias.command("list")
@options.identity
@options.as_json
async def list_aliases() -> None:
    """List every identity's aliases, or with --name one identity's.

    \b
      barry alias list
    """
    name = options.current().name
    identities = [await call(messages.ShowIdentity(name))] if name else await call(messages.ListIdentities())
    rows = [(command, info.name) for info in identities for command in info.aliases]
    show_list(
        [{"name": command, "identity": owner} for command, owner in rows],
        ("alias", "identity"),
        rows,
        if_empty="No aliases. `barry alias add NAME` makes one.",
    )
