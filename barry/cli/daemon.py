"""`up`, `down` and `status`."""

import os
from contextlib import suppress
from pathlib import Path

import asyncclick as click
import msgspec
import trio

from barry.cli import options
from barry.cli.output import FAILED, notice, say, show_json, show_table, warn
from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import NotRunning
from barry.lifecycle.daemon import connect_if_running, connect_or_start, daemon_pid, stop_daemon
from barry.protocol.daemon import FindDamage, GetStatus, Status, SteerService
from barry.protocol.messages import Refusal


@click.command()
@click.option("--isolate", is_flag=True, help="Give each service a process of its own.")
@click.option("--install", is_flag=True, help="Start at every login too, with today's PATH.")
@options.as_json
async def up(isolate: bool, install: bool) -> None:
    """Start the daemon and its enabled services. Any command that needs it does so too.

    \b
      barry up --install
    """
    home = Home.from_environment()
    if install:
        await _install(home, isolate)
    current = await _started(home, isolate)
    if isolate and not current.isolated:
        await stop_daemon(home)  # live sessions carry on
        current = await _started(home, isolate)
    notice(f"Barry is up, as process {current.pid}, in {home.root}.")
    if options.given().json:
        show_json(current)


async def _install(home: Home, isolate: bool) -> None:
    from barry.lifecycle import autostart

    await stop_daemon(home)
    job = autostart.daemon_job(home, isolate=isolate)
    complaint = autostart.install(job)
    notice(f"Wrote {autostart.file_of(job)}.")
    if complaint:
        warn([f"the service manager didn't start it ({complaint}), so Barry starts it directly this time."])
        return
    with trio.move_on_after(10):
        while not daemon_pid(home):  # noqa: ASYNC110 (another process starts it)
            await trio.sleep(0.05)


async def _started(home: Home, isolate: bool) -> Status:
    with await connect_or_start(home, isolate=isolate) as client:
        current = await client.call(GetStatus())
        stopped = [it.name for it in current.services if it.enabled and it.state == "stopped"]
        for name in stopped:
            try:
                await client.call(SteerService(name, "start"))
            except Refusal as error:
                warn([str(error)])
        return await client.call(GetStatus()) if stopped else current


@click.command()
@click.option("--uninstall", is_flag=True, help="Stop starting at login too.")
async def down(uninstall: bool) -> None:
    """Stop the daemon. Live sessions are denied every call until it is back.

    \b
      barry down
    """
    from barry.lifecycle import autostart

    home = Home.from_environment()
    notice("Barry is down." if await stop_daemon(home) else "Barry was not running.")
    if uninstall:
        removed = autostart.uninstall(autostart.daemon_job(home))
        notice("It no longer starts at login." if removed else "It was not set to start at login.")


@click.command()
@options.as_json
async def status() -> int:
    """Show each service, and any damaged file. Exits with 1 if the daemon is not running.

    \b
      barry status --json
    """
    home, current = Home.from_environment(), None
    try:
        with await connect_if_running(home) as client:
            current, problems = await client.call(GetStatus()), []
            with suppress(Refusal):  # only the owner is told
                problems = await client.call(FindDamage(os.getcwd()))
    except NotRunning as error:
        from barry.maintenance.damage import find_damage  # slow to import, so a daemon that is up does this

        notice(str(error))
        problems = [] if os.environ.get(SESSION_TOKEN) else find_damage(home, Path.cwd())
    if options.given().json:
        down: dict[str, object] = {"pid": None, "http": None, "isolated": False, "services": [], "notes": []}
        show_json((msgspec.to_builtins(current) or down) | {"problems": problems})
        return 0 if current else FAILED
    if current:
        show_services(current)
        for note in current.notes:
            say(note, label="note")
    for problem in problems:
        say(problem, label="problem")
    return 0 if current else FAILED


def show_services(current: Status) -> None:
    rows = [
        (it.name, it.state if it.enabled else "disabled", it.pid, it.port, it.health, it.restarts, it.last_failure)
        for it in current.services
    ]
    show_table(("service", "state", "pid", "port", "health", "restarts", "last failure"), rows)
