"""`barry store`: lists the SQLite databases."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.output import Cell, show_list, warn
from barry.cli.shared.stores import open_home
from barry.maintenance.inventory import StoreInfo, inspect_stores
from barry.wording import in_bytes


@click.group()
def store() -> None:
    """List the SQLite databases of Barry and its bags.

    \b
      barry store list
    """


@store.command("list")
@options.identity
@options.as_json
async def list_stores() -> None:
    """List the stores. With --name, only the machine's and that identity's.

    \b
      barry store list --json
    """
    name = options.current().name
    stores = inspect_stores(await open_home())
    stores = [it for it in stores if not name or it.scope == "machine" or it.identity == name]
    warn(it.problem for it in stores if it.problem)
    headings = ("store", "of", "size", "log", "version", "file")
    show_list(stores, headings, map(_row, stores), if_empty="No store has been opened yet.")


def _row(info: StoreInfo) -> tuple[Cell, ...]:
    log = in_bytes(info.wal_size) if info.wal else "off"
    return info.name, info.identity or info.scope, in_bytes(info.size), log, info.version, info.path
