"""`store`, `db` and `upgrade`. These work on the files themselves, so they can mend a home whose daemon won't start."""

import importlib.metadata
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncclick as click

from barry.cli import options
from barry.cli.context import confirm
from barry.cli.output import FAILED, notice, say, show_json, show_table, warn
from barry.home import Home
from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start, daemon_pid, daemon_stopped, is_isolated, refuse_in_a_session
from barry.maintenance import snapshots
from barry.maintenance.inventory import inspect_stores, stores_in
from barry.maintenance.upgrading import prepare_upgrade
from barry.protocol.audit import ReadAudit
from barry.protocol.messages import Refusal
from barry.stores.store import open_store
from barry.wording import counted, in_bytes


async def _home() -> Home:
    refuse_in_a_session("reach Barry's stores")
    home = Home.from_environment()
    home.create()
    if home.restore_journal.exists():
        async with _exclusively(home):
            notice("Finished a restore that was interrupted.")
    return home


@asynccontextmanager
async def _exclusively(home: Home) -> AsyncIterator[None]:
    """With the daemon stopped. If it was running, it comes back in the same layout."""
    was_running = daemon_pid(home)
    isolated = is_isolated(was_running)
    try:
        async with daemon_stopped(home):
            snapshots.finish_restore(home)
            yield
    finally:
        if was_running:
            (await connect_or_start(home, isolate=isolated)).close()


async def _bring_audit_up_to_date(home: Home) -> None:
    """By whichever daemon runs: a new one would migrate the stores before they were copied."""
    with suppress(Refusal), await Client.connect(home) as client:
        await client.call(ReadAudit(cursor=1 << 62))


def _paths(home: Home) -> list[Path]:
    return [Path(info.path) for info, _ in stores_in(home)]


@click.group()
def store() -> None:
    """The SQLite databases of Barry and its bags.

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
    name = options.given().name
    every = [it for it in inspect_stores(await _home()) if not name or it.scope == "machine" or it.identity == name]
    warn(it.problem for it in every if it.problem)
    if options.given().json:
        show_json(every)
        return
    rows = [
        (
            it.name,
            it.identity or it.scope,
            in_bytes(it.size),
            in_bytes(it.wal_size) if it.wal else "off",
            it.version,
            it.path,
        )
        for it in every
    ]
    show_table(("store", "of", "size", "log", "version", "file"), rows, if_empty="No store has been opened yet.")


@click.group()
def db() -> None:
    """Snapshot and roll back the whole set of stores.

    \b
      barry db snapshot
    """


@db.command()
@click.option("--note", default="", help="A reminder, for `barry db list`.")
@options.as_json
async def snapshot(note: str) -> None:
    """Copy every store, while sessions go on.

    \b
      barry db snapshot --note 'before the new bag'
    """
    home = await _home()
    await _bring_audit_up_to_date(home)
    taken = snapshots.take_snapshot(home, _paths(home), note)
    notice(f"Copied {counted(len(taken.stores), 'store')}, {in_bytes(taken.size)}, to {home.snapshots / taken.id}.")
    if options.given().json:
        show_json(taken)
    else:
        say(taken.id)


@db.command("list")
@options.as_json
async def list_snapshots() -> None:
    """List the snapshots, the oldest first. To remove one, delete its folder.

    \b
      barry db list
    """
    home = await _home()
    every = snapshots.list_snapshots(home)
    warn(f"{folder} is not a whole snapshot, and is left out." for folder in snapshots.unreadable_snapshots(home))
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.id, it.created, len(it.stores), in_bytes(it.size), it.note) for it in every]
        show_table(("id", "taken", "stores", "size", "note"), rows, if_empty="`barry db snapshot` takes the first.")


@db.command()
@click.argument("id", shell_complete=options.names("snapshots"))
@options.yes
async def restore(id: str) -> None:
    """Put a snapshot back. The present set is kept as a snapshot first.

    The daemon restarts, and a live session that the snapshot doesn't know is denied every call from then on.

    \b
      barry db restore 20270314-070000-000
    """
    home = await _home()
    wanted = snapshots.find_snapshot(home, id)
    confirm(f"Roll every store back to {wanted.created}?")
    async with _exclusively(home):
        current = _paths(home)
        # The snapshot may replace a file outside the home that no identity names any more.
        replaced = [path for path in map(home.root.joinpath, wanted.stores) if path not in current and path.exists()]
        kept = snapshots.take_snapshot(home, current + replaced, f"before restoring {id}", even_if_damaged=True)
        snapshots.restore(home, wanted, current)
    notice(f"Restored {id}. `barry db restore {kept.id}` undoes that.")


@click.command()
@options.yes
async def upgrade() -> int:
    """Snapshot, migrate every store, and restart on the build that is installed.

    \b
      git pull && pip install . && barry upgrade
    """
    home, problems = await _home(), []
    notice(
        f"This is Barry {importlib.metadata.version('barry-agent')}. For a newer one, run `git pull` and "
        "`pip install .` in its clone, and then `barry upgrade` again."
    )
    await _bring_audit_up_to_date(home)
    notice(f"Took snapshot {(await prepare_upgrade(home)).id}.")
    async with _exclusively(home):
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
