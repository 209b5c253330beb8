"""`barry db`: takes, lists and restores snapshots of the stores."""

from pathlib import Path

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import confirm
from barry.cli.shared.output import notice, show_json_or_text, show_list, warn
from barry.cli.shared.stores import exclusive_access, flush_audit, open_home
from barry.home import Home
from barry.maintenance import snapshots
from barry.maintenance.inventory import stores_in
from barry.wording import counted, in_bytes


@click.group()
def db() -> None:
    """Take a snapshot of every store, or restore one.

    \b
      barry db snapshot
    """


@db.command()
@click.option("--note", default="", help="A reminder, for `barry db list`.")
@options.as_json
async def snapshot(note: str) -> None:
    """Copy every store. Live sessions continue.

    \b
      barry db snapshot --note 'before the new bag'
    """
    home = await open_home()
    await flush_audit(home)
    info = snapshots.take_snapshot(home, _store_paths(home), note)
    notice(f"Copied {counted(len(info.stores), 'store')}, {in_bytes(info.size)}, to {home.snapshots / info.id}.")
    show_json_or_text(info, info.id)


@db.command("list")
@options.as_json
async def list_snapshots() -> None:
    """List the snapshots, the oldest first. To remove one, delete its folder.

    \b
      barry db list
    """
    home = await open_home()
    all_snapshots = snapshots.list_snapshots(home)
    warn(f"{folder} is not a whole snapshot, and is left out." for folder in snapshots.unreadable_snapshots(home))
    rows = [(it.id, it.created, len(it.stores), in_bytes(it.size), it.note) for it in all_snapshots]
    show_list(
        all_snapshots, ("id", "taken", "stores", "size", "note"), rows, if_empty="`barry db snapshot` takes the first."
    )


@db.command()
@click.argument("id", shell_complete=options.names("snapshots"))
@options.yes
async def restore(id: str) -> None:
    """Restore a snapshot. The current stores are saved as another snapshot first.

    The daemon restarts, and a live session that the snapshot doesn't know is denied every call from then on.

    \b
      barry db restore 20270314-070000-000
    """
    home = await open_home()
    target = snapshots.find_snapshot(home, id)
    confirm(f"Roll every store back to {target.created}?")
    async with exclusive_access(home):
        current = _store_paths(home)
        # The snapshot may replace a file outside the home that no identity names any more.
        replaced = [path for path in map(home.root.joinpath, target.stores) if path not in current and path.exists()]
        backup = snapshots.take_snapshot(home, current + replaced, f"before restoring {id}", even_if_damaged=True)
        snapshots.restore(home, target, current)
    notice(f"Restored {id}. `barry db restore {backup.id}` undoes that.")


def _store_paths(home: Home) -> list[Path]:
    return [Path(info.path) for info, _ in stores_in(home)]
