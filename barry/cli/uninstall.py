"""`barry uninstall`: removes a bag from the registry."""

import asyncclick as click

from barry.cli import options
from barry.cli.context import call
from barry.cli.output import notice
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
