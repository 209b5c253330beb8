"""`schedule`."""

from typing import BinaryIO

import asyncclick as click
import msgspec

from barry.cli import options, runs
from barry.cli.context import call, identity_name
from barry.cli.output import aligned, notice, say, show_json, show_table, warn
from barry.home import Home
from barry.lifecycle import autostart
from barry.protocol.actions import LONGEST_INPUTS
from barry.protocol.runs import ReadLog
from barry.protocol.schedules import (
    AssignSchedule,
    ListSchedules,
    NextSlots,
    PastSlot,
    PauseSchedule,
    RunSchedule,
    Schedule,
    ShowSchedule,
)

_SLOTS_SHOWN = 20
_which = click.argument("which", metavar="ID", shell_complete=options.names("schedules"))


@click.group()
def schedule() -> None:
    """See and steer what runs without you. A schedule's ID is `bag/name`.

    \b
      barry schedule show sessions/reaper
    """


@schedule.command("list")
@options.as_json
async def list_schedules() -> None:
    """List the schedules of every packed bag.

    \b
      barry schedule list
    """
    every = await call(ListSchedules())
    warn(dict.fromkeys(it.problem for it in every if it.problem))
    if not autostart.file_of(autostart.daemon_job(Home.from_environment())).exists():
        warn(["Barry doesn't start at login, so schedules stop at a reboot. `barry up --install` mends that."])
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.id, it.trigger, it.action, it.identity, it.state, it.next, it.last_status) for it in every]
        show_table(("id", "trigger", "action", "identity", "state", "next", "last"), rows)


@schedule.command()
@_which
@options.as_json
async def show(which: str) -> None:
    """Show a schedule, and how its latest slots went.

    \b
      barry schedule show sessions/reaper
    """
    detail = await call(ShowSchedule(which))
    fields = msgspec.structs.asdict(detail)
    fields = msgspec.structs.asdict(fields.pop("schedule")) | fields
    if options.given().json:
        show_json(fields)
        return
    say(aligned({name: value for name, value in fields.items() if name != "slots"}) + "\n")
    rows = [(it.time, it.status, it.run or _extent_of(it)) for it in detail.slots[:_SLOTS_SHOWN]]
    show_table(("slot", "status", "run"), rows, if_empty="It has had no slot yet.")


def _extent_of(slot: PastSlot) -> str:
    return "" if slot.count == 1 else f"{slot.count or 'many'} slots, from {slot.since}"


@schedule.command("next")
@_which
@click.option("--from", "after", metavar="TIME", help="ISO-8601, in the schedule's zone unless it has an offset.")
@click.option("--count", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many times.")
@options.as_json
async def next_slots(which: str, after: str | None, count: int) -> None:
    """Print when a schedule fires next, in UTC.

    \b
      barry schedule next ops/nightly --from 2027-03-13 --count 3
    """
    times = await call(NextSlots(which, after, count))
    if options.given().json:
        show_json(times)
    else:
        show_table(("time",), [(it,) for it in times], if_empty="It has no further time.")


@schedule.command()
@_which
@click.option("--detach", is_flag=True, help="Print the run's id, and don't wait.")
@click.option("--event", type=click.File("rb"), help="For a `github` schedule: a file with the event's payload.")
@options.as_json
async def run(which: str, detach: bool, event: BinaryIO | None) -> int:
    """Run a schedule now, exactly as its slot would: nothing is taken from this shell.

    \b
      barry schedule run ops/nightly
    """
    id = await call(RunSchedule(which, runs.text_of(event.read(LONGEST_INPUTS + 1)) if event else None))
    return runs.show_started((await call(ReadLog(id))).run) if detach else await runs.watch(id)


@schedule.command()
@_which
@options.as_json
async def pause(which: str) -> None:
    """Stop a schedule from firing. A run that is going goes on.

    \b
      barry schedule pause ops/nightly
    """
    _report(await call(PauseSchedule(which, paused=True)))


@schedule.command()
@_which
@options.as_json
async def resume(which: str) -> None:
    """Let a paused schedule fire again, from now on.

    \b
      barry schedule resume ops/nightly
    """
    _report(await call(PauseSchedule(which, paused=False)))


@schedule.command()
@_which
@click.argument("identity", required=False, shell_complete=options.names("identities"))
@options.identity
@options.as_json
async def assign(which: str, identity: str | None) -> None:
    """Have a schedule run as another identity: the one that is named, or else the current one.

    \b
      barry schedule assign ops/nightly work
    """
    _report(await call(AssignSchedule(which, identity or await identity_name())))


def _report(changed: Schedule) -> None:
    coming = f", and fires next at {changed.next}" if changed.next else ""
    notice(f"{changed.id} is {changed.state}, runs as `{changed.identity}`{coming}.")
    if options.given().json:
        show_json(changed)
