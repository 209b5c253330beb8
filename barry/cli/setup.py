"""`barry setup`: prepares the home, or moves the vault to an OS account of its own."""

import os
import pwd
from pathlib import Path

import asyncclick as click

from barry.catalog import shims
from barry.cli.shared.context import call
from barry.cli.shared.output import notice, warn
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session, stop_daemon
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.secrets import system_vault


@click.command()
@click.option("--system", is_flag=True, help="Run the vault under an OS account of its own. Needs sudo.")
async def setup(system: bool) -> None:
    """Prepare Barry's home. With --system, move the vault to its own OS account.

    \b
      sudo "$(command -v barry)" setup --system
    """
    if not system:
        await call(GetStatus())
        notice(f"Barry is up, in {Home.from_environment().root}. `barry init` makes a first identity.")
        return
    refuse_in_a_session("set Barry up")
    if os.geteuid():
        raise Refusal(f"this makes an OS account, so it needs root: sudo {shims.barry_command()} setup --system")
    owner = pwd.getpwuid(int(os.environ.get("SUDO_UID", 0)))
    is_default = "SUDO_UID" in os.environ and not os.environ.get("BARRY_HOME")
    home = Home(Path(owner.pw_dir, ".barry")) if is_default else Home.from_environment()
    job = system_vault.prepare(owner)
    with system_vault.acting_as(owner):
        home.create()
        await stop_daemon(home)
    if failure := system_vault.switch_over(job, owner, home):
        warn([f"the service manager didn't start it ({failure}), so run this again after a reboot."])
    notice(f"The vault of {home.root} now runs as `{system_vault.ACCOUNT}`. Run `barry up`, without sudo.")
