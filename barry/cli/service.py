"""`barry service`: lists the daemon's services, starts and stops them, and prints their logs."""

import os
from collections import deque

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import echo, notice, show_json
from barry.cli.status import show_services
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.daemon import ControlService, GetStatus, ServiceCommand
from barry.protocol.messages import Refusal
from barry.wording import suggest

_COMMANDS: dict[ServiceCommand, tuple[str, str]] = {
    "start": ("Start a stopped service.", "Started"),
    "stop": ("Stop a service, until `barry service start` or `barry up`.", "Stopped"),
    "restart": ("Stop a service and start it again. Live sessions carry on.", "Restarted"),
    "enable": ("Start a service, now and whenever the daemon starts.", "Enabled"),
    "disable": ("Stop a service, and keep it stopped when the daemon restarts.", "Disabled"),
}


@click.group(invoke_without_command=True)
@options.as_json
@click.pass_context
async def service(context: click.Context) -> None:
    """List, start and stop the daemon's services.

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
    if options.current().json:
        show_json(status.services)
    else:
        show_services(status)


def _add_command(verb: ServiceCommand, purpose: str, done: str) -> None:
    @service.command(verb, help=f"{purpose}\n\n\b\n  barry service {verb} http.api")
    @click.argument("service_name", metavar="NAME", shell_complete=options.names("services"))
    async def command(service_name: str) -> None:
        await call(ControlService(service_name, verb))
        notice(f"{done} {service_name}.")


for _verb, _texts in _COMMANDS.items():
    _add_command(_verb, *_texts)


@service.command()
@click.argument("service_name", metavar="[NAME]", default="daemon", shell_complete=options.names("services"))
@click.option("-n", "--lines", type=click.IntRange(0, 10**9), default=200, show_default=True, help="How many lines.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
async def logs(service_name: str, lines: int, follow: bool) -> None:
    """Print a service's log, or with no name the daemon's own. The daemon need not be running.

    \b
      barry service logs mcp.server --follow
    """
    refuse_in_a_session("read Barry's logs")
    home = Home.from_environment()
    names = [path.stem for path in home.logs.glob("*.log")]
    if service_name not in names:
        raise Refusal(f"no service named `{service_name}` has a log.{suggest(service_name, names)}")
    path, last_lines = home.log(service_name), deque[str](maxlen=lines)
    for older in sorted(home.logs.glob(f"{path.name}.*"), reverse=True):
        last_lines += older.read_text(errors="replace").splitlines()
    while True:
        with path.open(errors="replace") as file:
            last_lines += file.read().splitlines()
            while last_lines:
                echo(last_lines.popleft())
            if not follow:
                return
            last_lines = deque()
            while not path.exists() or os.path.samestat(path.stat(), os.fstat(file.fileno())):
                await trio.sleep(0.25)
                for line in file.read().splitlines():
                    echo(line)
