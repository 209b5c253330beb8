"""`barry status`: shows the daemon's services, and any damaged file."""

import os
from contextlib import suppress
from pathlib import Path

import asyncclick as click
import msgspec

from barry.cli.shared import options
from barry.cli.shared.output import FAILED, echo, notice, show_json, show_table
from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import NotRunning
from barry.lifecycle.daemon import connect_if_running
from barry.protocol.daemon import FindDamage, GetStatus, Status
from barry.protocol.messages import Refusal


@click.command()
@options.as_json
async def status() -> int:
    """Show the state of each service, and any damaged file. Exits with 1 if the daemon is not running.

    \b
      barry status --json
    """
    home, current = Home.from_environment(), None
    try:
        with await connect_if_running(home) as client:
            current, problems = await client.call(GetStatus()), []
            with suppress(Refusal):  # only the owner may ask for this
                problems = await client.call(FindDamage(os.getcwd()))
    except NotRunning as error:
        from barry.maintenance.damage import find_damage  # slow to import, and unused if the daemon is up

        notice(str(error))
        problems = [] if os.environ.get(SESSION_TOKEN) else find_damage(home, Path.cwd())
    if options.current().json:
        when_down: dict[str, object] = {"pid": None, "http": None, "isolated": False, "services": [], "notes": []}
        show_json((msgspec.to_builtins(current) or when_down) | {"problems": problems})
        return 0 if current else FAILED
    if current:
        show_services(current)
        for note in current.notes:
            echo(note, label="note")
    for problem in problems:
        echo(problem, label="problem")
    return 0 if current else FAILED


def show_services(current: Status) -> None:
    rows = [
        (it.name, it.state if it.enabled else "disabled", it.pid, it.port, it.health, it.restarts, it.last_failure)
        for it in current.services
    ]
    show_table(("service", "state", "pid", "port", "health", "restarts", "last failure"), rows)
