"""`barry unpack`: takes bags off an identity."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.identities import edit_identity
from barry.cli.shared.output import notice
from barry.protocol.identities import RemoveEntry


@click.command()
@click.argument("bags", nargs=-1, required=True, shell_complete=options.names("packed bags"))
@options.identity
async def unpack(bags: tuple[str, ...]) -> None:
    """Take bags off an identity.

    \b
      barry --name work unpack review-policy
    """
    for name in bags:
        notice(f"Unpacked `{name}` from `{(await edit_identity(RemoveEntry('bags', name))).name}`.")
