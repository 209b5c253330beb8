"""Direct access to the stores' files, so that `store`, `db` and `upgrade` work even if the daemon won't start."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from barry.cli.shared.output import notice
from barry.home import Home
from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start, daemon_stopped, is_isolated, refuse_in_a_session
from barry.lifecycle.spawn import daemon_pid
from barry.maintenance import snapshots
from barry.protocol.audit import ReadAudit
from barry.protocol.messages import Refusal


async def open_home() -> Home:
    refuse_in_a_session("reach Barry's stores")
    home = Home.from_environment()
    home.create()
    if home.restore_journal.exists():
        async with exclusive_access(home):
            notice("Finished a restore that was interrupted.")
    return home


@asynccontextmanager
async def exclusive_access(home: Home) -> AsyncIterator[None]:
    """Keeps the daemon stopped. If it was running, it is started again afterwards, isolated or not as before."""
    was_running = daemon_pid(home)
    isolated = is_isolated(was_running)
    try:
        async with daemon_stopped(home):
            snapshots.finish_restore(home)
            yield
    finally:
        if was_running:
            (await connect_or_start(home, isolate=isolated)).close()


async def flush_audit(home: Home) -> None:
    """Has a running daemon store its pending decisions. None is started, since it would migrate the stores first."""
    with suppress(Refusal), await Client.connect(home) as client:
        await client.call(ReadAudit(cursor=1 << 62))
