"""`up`, `down` and `status`."""

import asyncclick as click

from barry.cli import options
from barry.cli.output import FAILED, notice, show_json, show_table
from barry.client import Client, NotRunning
from barry.home import Home
from barry.lifecycle import connect_or_start, stop_daemon
from protocol.daemon import GetStatus, Status


@click.command()
@click.option("--isolate", is_flag=True, help="Give each service a process of its own.")
@options.as_json
async def up(isolate: bool) -> None:
    """Start the daemon. Any command that needs it does so too.

    \b
      barry up --isolate
    """
    home = Home.from_environment()
    current = await _started(home, isolate)
    if isolate and not current.isolated:
        await stop_daemon(home)  # live sessions carry on
        current = await _started(home, isolate)
    notice(f"Barry is up, as process {current.pid}, in {home.root}.")
    if options.given().json:
        show_json(current)


async def _started(home: Home, isolate: bool) -> Status:
    with await connect_or_start(home, isolate=isolate) as client:
        return await client.call(GetStatus())


@click.command()
async def down() -> None:
    """Stop the daemon. Live sessions are denied every call until it is back.

    \b
      barry down
    """
    notice("Barry is down." if await stop_daemon(Home.from_environment()) else "Barry was not running.")


@click.command()
@options.as_json
async def status() -> int:
    """Show each service. Exits with 1 if the daemon is not running.

    \b
      barry status --json
    """
    try:
        with await Client.connect(Home.from_environment()) as client:
            current = await client.call(GetStatus())
    except NotRunning as error:
        notice(str(error))
        if options.given().json:
            show_json({"pid": None, "http": None, "isolated": False, "services": []})
        return FAILED
    if options.given().json:
        show_json(current)
    else:
        show_services(current)
    return 0


def show_services(current: Status) -> None:
    rows = [(it.name, it.state, it.pid, it.restarts, it.last_failure) for it in current.services]
    show_table(("service", "state", "pid", "restarts", "last failure"), rows)
