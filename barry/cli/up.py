"""`barry up`: starts the daemon, and can install it as a login service."""

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.output import notice, show_json, warn
from barry.home import Home
from barry.lifecycle import autostart
from barry.lifecycle.daemon import connect_or_start, stop_daemon
from barry.lifecycle.spawn import daemon_pid
from barry.protocol.daemon import ControlService, GetStatus, Status
from barry.protocol.messages import Refusal


@click.command()
@click.option("--isolate", is_flag=True, help="Give each service a process of its own.")
@click.option("--install", is_flag=True, help="Also start it at every login, with the current PATH.")
@options.as_json
async def up(isolate: bool, install: bool) -> None:
    """Start the daemon and its enabled services. Any command that needs the daemon also starts it.

    \b
      barry up --install
    """
    home = Home.from_environment()
    if install:
        await _install(home, isolate)
    status = await _start(home, isolate)
    if isolate and not status.isolated:
        await stop_daemon(home)  # live sessions carry on
        status = await _start(home, isolate)
    notice(f"Barry is up, as process {status.pid}, in {home.root}.")
    if options.current().json:
        show_json(status)


async def _install(home: Home, isolate: bool) -> None:
    await stop_daemon(home)
    job = autostart.daemon_unit(home, isolate=isolate)
    failure = autostart.install(job)
    notice(f"Wrote {autostart.file_of(job)}.")
    if failure:
        warn([f"the service manager didn't start it ({failure}), so Barry starts it directly this time."])
        return
    with trio.move_on_after(10):
        while not daemon_pid(home):  # noqa: ASYNC110 (another process starts it)
            await trio.sleep(0.05)


async def _start(home: Home, isolate: bool) -> Status:
    with await connect_or_start(home, isolate=isolate) as client:
        status = await client.call(GetStatus())
        stopped = [it.name for it in status.services if it.enabled and it.state == "stopped"]
        for name in stopped:
            try:
                await client.call(ControlService(name, "start"))
            except Refusal as error:
                warn([str(error)])
        return await client.call(GetStatus()) if stopped else status
