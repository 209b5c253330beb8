"""`barry schedule`: lists schedules, and runs, pauses or reassigns them."""

from typing import Any, BinaryIO

import asyncclick as click
import msgspec

from barry.cli.policy_suggest import sessions_of_run, show_suggestion, suggest_for
from barry.cli.shared import options, runs
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.output import aligned, echo, notice, show_json, show_list, show_table, warn
from barry.home import Home
from barry.lifecycle import autostart
from barry.protocol.actions import LONGEST_EVENT
from barry.protocol.runs import ReadLog, Run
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
_id_argument = click.argument("schedule_id", metavar="ID", shell_complete=options.names("schedules"))


@click.group()
def schedule() -> None:
    """List and control the actions that run on a schedule. A schedule's ID is `bag/name`.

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
    schedules = await call(ListSchedules())
    warn(dict.fromkeys(it.problem for it in schedules if it.problem))
    if not autostart.file_of(autostart.daemon_unit(Home.from_environment())).exists():
        warn(["Barry doesn't start at login, so schedules stop at a reboot. `barry up --install` mends that."])
    rows = [(it.id, it.trigger, it.action, it.identity, it.state, it.next, it.last_status) for it in schedules]
    show_list(schedules, ("id", "trigger", "action", "identity", "state", "next", "last"), rows)


@schedule.command()
@_id_argument
@options.as_json
async def show(schedule_id: str) -> None:
    """Show a schedule, and how its latest slots went.

    \b
      barry schedule show sessions/reaper
    """
    detail = await call(ShowSchedule(schedule_id))
    fields = msgspec.structs.asdict(detail)
    fields = msgspec.structs.asdict(fields.pop("schedule")) | fields
    if options.current().json:
        show_json(fields)
        return
    echo(aligned({name: value for name, value in fields.items() if name != "slots"}) + "\n")
    rows = [(it.time, it.status, it.run or _slot_range(it)) for it in detail.slots[:_SLOTS_SHOWN]]
    show_table(("slot", "status", "run"), rows, if_empty="It has had no slot yet.")


def _slot_range(slot: PastSlot) -> str:
    return "" if slot.count == 1 else f"{slot.count or 'many'} slots, from {slot.since}"


@schedule.command("next")
@_id_argument
@click.option("--from", "after", metavar="TIME", help="ISO-8601, in the schedule's zone unless it has an offset.")
@click.option("--count", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many times to print.")
@options.as_json
async def next_slots(schedule_id: str, after: str | None, count: int) -> None:
    """Print when a schedule fires next, in UTC.

    \b
      barry schedule next ops/nightly --from 2027-03-13 --count 3
    """
    times = await call(NextSlots(schedule_id, after, count))
    show_list(times, ("time",), [(it,) for it in times], if_empty="It has no further time.")


@schedule.command()
@_id_argument
@click.option("--detach", is_flag=True, help="Print the run's id, and don't wait.")
@click.option("--event", type=click.File("rb"), help="For a `github` schedule: a file with the event's payload.")
@click.option("--rehearse", is_flag=True, help="In a throwaway worktree, holding back what would leave the machine.")
@options.as_json
async def run(schedule_id: str, detach: bool, event: BinaryIO | None, rehearse: bool) -> int:
    """Run a schedule now, exactly as it would run on time: nothing is taken from this shell.

    \b
      barry schedule run ops/nightly --rehearse
    """
    payload = runs.decode_inputs(event.read(LONGEST_EVENT + 1), LONGEST_EVENT) if event else None
    run_id = await call(RunSchedule(schedule_id, payload, rehearse))
    if detach:
        return runs.show_started((await call(ReadLog(run_id))).run)
    return await runs.watch(run_id, _review_rehearsal if rehearse else None)


async def _review_rehearsal(run: Run) -> dict[str, Any]:
    if not (sessions := await sessions_of_run(run)):
        return {}
    suggested = await suggest_for(sessions)
    notice("\n  ".join(["\nHeld back:", *suggested.held_back]) if suggested.held_back else "\nNothing was held back.")
    work = "this work" if run.status == "succeeded" else "what was done before the run failed"
    notice(f"\nThe narrowest bound that allows {work}, for `identity.yaml`:")
    show_suggestion(suggested)
    return {"held_back": suggested.held_back, "suggestion": suggested.fields}


@schedule.command()
@_id_argument
@options.as_json
async def pause(schedule_id: str) -> None:
    """Stop a schedule from firing. A run that has started continues.

    \b
      barry schedule pause ops/nightly
    """
    _report(await call(PauseSchedule(schedule_id, paused=True)))


@schedule.command()
@_id_argument
@options.as_json
async def resume(schedule_id: str) -> None:
    """Let a paused schedule fire again, from now on.

    \b
      barry schedule resume ops/nightly
    """
    _report(await call(PauseSchedule(schedule_id, paused=False)))


@schedule.command()
@_id_argument
@click.argument("identity", required=False, shell_complete=options.names("identities"))
@options.identity
@options.as_json
async def assign(schedule_id: str, identity: str | None) -> None:
    """Make a schedule run as IDENTITY, or by default as the current identity.

    \b
      barry schedule assign ops/nightly work
    """
    _report(await call(AssignSchedule(schedule_id, identity or await identity_name())))


def _report(info: Schedule) -> None:
    next_time = f", and fires next at {info.next}" if info.next else ""
    notice(f"{info.id} is {info.state}, runs as `{info.identity}`{next_time}.")
    if options.current().json:
        show_json(info)
