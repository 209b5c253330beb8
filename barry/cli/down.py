"""`barry down`: stops the daemon."""

import asyncclick as click

from barry.cli.shared.output import notice
from barry.home import Home
from barry.lifecycle import autostart
from barry.lifecycle.daemon import stop_daemon


@click.command()
@click.option("--uninstall", is_flag=True, help="Also stop the daemon from starting at login.")
async def down(uninstall: bool) -> None:
    """Stop the daemon. Live sessions are denied every call until it starts again.

    \b
      barry down
    """
    home = Home.from_environment()
    notice("Barry is down." if await stop_daemon(home) else "Barry was not running.")
    if uninstall:
        removed = autostart.uninstall(autostart.daemon_unit(home))
        notice("It no longer starts at login." if removed else "It was not set to start at login.")
