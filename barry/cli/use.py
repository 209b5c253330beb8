"""`barry use`: selects the usual identity."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, has_terminal
from barry.cli.shared.identities import warn_about
from barry.cli.shared.output import notice
from barry.protocol import identities as messages


@click.command()
@click.argument("name", required=False, shell_complete=options.names("identities"))
async def use(name: str | None) -> None:
    """Select the identity that commands use by default. With no name, choose from a list.

    \b
      barry use work
    """
    if not (name := name or options.current().name):
        identities = await call(messages.ListIdentities())
        names = [info.name for info in identities]
        if not has_terminal():
            raise click.UsageError(f"name an identity: {', '.join(names)}.")
        usual = next((info.name for info in identities if info.selected), None)
        name = await click.prompt("Identity", type=click.Choice(names), default=usual, err=True)
    info = await call(messages.UseIdentity(name))
    warn_about(info)
    notice(f"Your usual identity is `{info.name}`.")
