"""`barry upgrade`: migrates the stores and restarts the daemon, after a new version has been installed."""

import importlib.metadata
from pathlib import Path

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.output import FAILED, notice
from barry.cli.shared.stores import exclusive_access, flush_audit, open_home
from barry.lifecycle.daemon import connect_or_start
from barry.maintenance.inventory import stores_in
from barry.maintenance.upgrading import prepare_upgrade
from barry.protocol.messages import Refusal
from barry.stores.store import open_store


@click.command()
@options.yes
async def upgrade() -> int:
    """Switch to the version of Barry that is now installed.

    It takes a snapshot, migrates every store, and restarts the daemon.

    \b
      git pull && pip install . && barry upgrade
    """
    home, problems = await open_home(), []
    notice(
        f"This is Barry {importlib.metadata.version('barry-agent')}. For a newer one, run `git pull` and "
        "`pip install .` in its clone, and then `barry upgrade` again."
    )
    await flush_audit(home)
    notice(f"Took snapshot {(await prepare_upgrade(home)).id}.")
    async with exclusive_access(home):
        for info, migrations in stores_in(home):
            try:
                if migrations is not None:
                    async with open_store(Path(info.path), migrations):
                        pass
            except Refusal as error:
                problems.append(error)
                notice(f"barry: {error}")
    (await connect_or_start(home)).close()
    notice("Barry has restarted." + ("" if problems else " Every store is at its latest version."))
    return FAILED if problems else 0
