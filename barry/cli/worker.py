"""`barry worker`: links other machines as workers, and runs a worker on this one."""

import os
import re
import shlex
from contextlib import suppress
from urllib.parse import urlsplit

import asyncclick as click
import msgspec

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import notice, show_json_or_text, show_list, warn
from barry.home import Home, write_atomically
from barry.lifecycle import PYTHON
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.workers import MOST_PLACES, HubLink, LinkWorker, ListWorkers, UnlinkWorker


@click.group()
def worker() -> None:
    """Run jobs on other machines when this one is busy.

    \b
      barry worker link attic --listen 192.168.1.10
    """


@worker.command()
@click.argument("name", metavar="NAME")
@click.option("--listen", metavar="HOST[:PORT]", help="The address of this machine to listen on, if not loopback.")
@click.option("--address", metavar="HOST[:PORT]", help="The address that the worker dials, if not that of --listen.")
@options.as_json
async def link(name: str, listen: str | None, address: str | None) -> None:
    """Issue a worker's credential, and print the command to run on its machine. It is printed only once.

    \b
      barry worker link attic --listen 0.0.0.0:4871 --address desk.example.com
    """
    hub_link = await call(LinkWorker(name, listen, address))
    command = shlex.join(["barry", "worker", "run", hub_link.url, f"--pin={hub_link.pin}", f"--token={hub_link.token}"])
    notice(f"Linked `{name}`. On its machine, with Barry's `workers` extra installed, run:")
    show_json_or_text({"name": name, "command": command} | msgspec.structs.asdict(hub_link), command)
    if not listen:
        notice("Barry listens on loopback. For another machine, link with `--listen`, or forward the port over ssh.")


@worker.command()
@click.argument("url", required=False)
@click.option("--pin", help="The SHA-256 of the hub's certificate.")
@click.option("--token", help="The worker's credential.")
@click.option("--slots", type=click.IntRange(1, MOST_PLACES), help="Jobs at once. By default, one for each core.")
async def run(url: str | None, pin: str | None, token: str | None, slots: int | None) -> None:
    """Run a worker on this machine, until stopped. The link is saved, so the next run needs no arguments.

    \b
      barry worker run --slots 4
    """
    from barry.workers.extra import require_extra

    refuse_in_a_session("be a worker")
    require_extra()
    home, slots = Home.from_environment(), slots or min(os.cpu_count() or 1, MOST_PLACES)
    home.create()
    if url or pin or token:
        await _save(home, _link_of(url or "", pin or "", token or ""))
        # Restarts without the token in its arguments, since every user of the machine can read a command line.
        os.execv(PYTHON[0], [*PYTHON, "-m", "barry", "worker", "run", f"--slots={slots}"])
    try:
        saved = msgspec.json.decode(home.own_link.read_bytes(), type=HubLink)
    except (FileNotFoundError, msgspec.DecodeError):
        raise Refusal("this machine has no link. `barry worker link NAME`, on the other, prints the command.") from None
    from barry.workers.worker import work

    await work(home, saved, slots, notice)


def _link_of(url: str, pin: str, token: str) -> HubLink:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme == "https" and parts.hostname and parts.port
    except ValueError:
        is_valid = False
    if not (is_valid and re.fullmatch("[0-9a-f]{64}", pin) and re.fullmatch("[!-~]+", token)):
        raise click.UsageError("give the URL, --pin and --token as `barry worker link` printed them.")
    return HubLink(url, pin, token)


async def _save(home: Home, hub_link: HubLink) -> None:
    """Tries the link before saving it, so that a link which the hub rejects doesn't replace a good one."""
    from barry.workers.route import connect

    with suppress(Unavailable):
        (await connect(hub_link)).close()
    write_atomically(home.own_link, msgspec.json.encode(hub_link))


@worker.command("list")
@options.as_json
async def list_workers() -> None:
    """List the linked workers, with their health and load.

    \b
      barry worker list
    """
    reply = await call(ListWorkers())
    warn(reply.troubles)
    rows = [(it.name, it.health, f"{it.running}/{it.slots}", it.seen, it.listen) for it in reply.workers]
    if_empty = "No worker is linked. `barry worker link NAME` links one."
    show_list(reply.workers, ("name", "health", "load", "last seen", "listening on"), rows, if_empty=if_empty)


@worker.command()
@click.argument("name", metavar="NAME")
async def unlink(name: str) -> None:
    """Revoke a worker's credential, at once. Its jobs run again elsewhere.

    \b
      barry worker unlink attic
    """
    await call(UnlinkWorker(name))
    notice(f"Unlinked `{name}`. It has seen the secrets of the jobs that it ran; change them if you distrust it.")
