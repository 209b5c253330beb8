"""`barry uninstall`: removes a bag from the registry."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import notice
from barry.protocol.identities import UninstallBag


@click.command()
@click.argument("bag", shell_complete=options.names("installed bags"))
@options.yes
async def uninstall(bag: str) -> None:
    """Unregister a bag that nothing uses. Its files and its stores stay.

    \b
      barry uninstall review-policy
    """
    await call(UninstallBag(bag))
    notice(f"Uninstalled `{bag}`.")
