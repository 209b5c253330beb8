"""`service`: the daemon's services, one at a time."""

import os
from collections import deque

import asyncclick as click
import trio

from barry.cli import options
from barry.cli.context import call
from barry.cli.daemon import show_services
from barry.cli.output import notice, say, show_json
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.daemon import GetStatus, ServiceCommand, SteerService
from barry.protocol.messages import Refusal
from barry.wording import suggest

_ORDERS: dict[ServiceCommand, tuple[str, str]] = {
    "start": ("Start a stopped service.", "Started"),
    "stop": ("Stop a service, until `barry service start` or `barry up`.", "Stopped"),
    "restart": ("Stop a service and start it again. Live sessions carry on.", "Restarted"),
    "enable": ("Start a service, now and with every daemon.", "Enabled"),
    "disable": ("Stop a service, and keep it stopped when the daemon restarts.", "Disabled"),
}


@click.group(invoke_without_command=True)
@options.as_json
@click.pass_context
async def service(context: click.Context) -> None:
    """List the services, or control one.

    \b
      barry service restart mcp.server
    """
    if not context.invoked_subcommand:
        await context.invoke(list_services)


@service.command("list")
@options.as_json
async def list_services() -> None:
    """List the services, with their state, port and health.

    \b
      barry service list --json
    """
    status = await call(GetStatus())
    if options.given().json:
        show_json(status.services)
    else:
        show_services(status)


def _add_order(order: ServiceCommand, purpose: str, done: str) -> None:
    @service.command(order, help=f"{purpose}\n\n\b\n  barry service {order} http.api")
    @click.argument("which", metavar="NAME", shell_complete=options.names("services"))
    async def command(which: str) -> None:
        await call(SteerService(which, order))
        notice(f"{done} {which}.")


for _order, _words in _ORDERS.items():
    _add_order(_order, *_words)


@service.command()
@click.argument("which", metavar="[NAME]", default="daemon", shell_complete=options.names("services"))
@click.option("-n", "--lines", type=click.IntRange(0), default=200, show_default=True, help="The last so many.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing.")
async def logs(which: str, lines: int, follow: bool) -> None:
    """Print a service's log, or with no name the daemon's own. The daemon need not be running.

    \b
      barry service logs mcp.server --follow
    """
    refuse_in_a_session("read Barry's logs")
    home = Home.from_environment()
    names = [path.stem for path in home.logs.glob("*.log")]
    if which not in names:
        raise Refusal(f"no service named `{which}` has a log.{suggest(which, names)}")
    path, kept = home.log(which), deque[str](maxlen=lines)
    for older in sorted(home.logs.glob(f"{path.name}.*"), reverse=True):
        kept += older.read_text(errors="replace").splitlines()
    while True:
        with path.open(errors="replace") as file:
            kept += file.read().splitlines()
            while kept:
                say(kept.popleft())
            if not follow:
                return
            kept = deque()
            while not path.exists() or os.path.samestat(path.stat(), os.fstat(file.fileno())):
                await trio.sleep(0.25)
                for line in file.read().splitlines():
                    say(line)
