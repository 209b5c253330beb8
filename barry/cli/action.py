"""`barry action`: lists and runs actions, and shows their runs."""

import json
import os
import sys
from typing import Any

import asyncclick as click
import msgspec

from barry.cli.shared import options, runs
from barry.cli.shared.context import call, call_retrying, current_selection, has_terminal, identity_name
from barry.cli.shared.output import FAILED, aligned, echo, notice, show_json, show_list, warn
from barry.protocol.actions import LONGEST_INPUTS, Action
from barry.protocol.audit import timestamp
from barry.protocol.policy import Limit
from barry.protocol.runs import UNFINISHED, CancelRun, ListActions, ListRuns, ReadLog, Run, StartRun

_JSON_TEXT_FIELDS = ("input_schema", "output_schema", "message")


@click.group()
def action() -> None:
    """Run the procedures that bags define, and see their results.

    \b
      barry action run disk-report
    """


def _action_json(action: Action) -> dict[str, Any]:
    fields: dict[str, Any] = {"id": action.id} | msgspec.to_builtins(action)
    return fields | {name: json.loads(fields[name] or "null") for name in _JSON_TEXT_FIELDS}


@action.command("list")
@click.argument("query", nargs=-1)
@options.identity
@options.as_json
async def list_actions(query: tuple[str, ...]) -> None:
    """List the actions of the identity's bags, or those that best match some words.

    \b
      barry action list release notes
    """
    actions = await call(ListActions(await identity_name(), " ".join(query)))
    warn(dict.fromkeys(it.problem for it in actions if it.problem))
    rows = [(it.name, it.bag, "problem" if it.problem else it.kind, it.description) for it in actions]
    if_empty = "Nothing matches." if query else "No packed bag has an action. `barry new action NAME` makes one."
    show_list([_action_json(it) for it in actions], ("name", "bag", "kind", "description"), rows, if_empty=if_empty)


@action.command()
@click.argument("action_name", metavar="NAME", shell_complete=options.names("actions"))
@options.identity
@options.as_json
async def show(action_name: str) -> int:
    """Show an action, by `name` or `bag:name`. Exits with 1 if it has a problem.

    \b
      barry action show release-notes
    """
    [info] = await call(ListActions(await identity_name(), name=action_name))
    if options.current().json:
        show_json(_action_json(info))
    else:
        names = ("id", "description", "version", "kind", "context", "folder", "harness", "model", "steps", "secrets")
        fields = {name: getattr(info, name) for name in (*names, "instructions", *_JSON_TEXT_FIELDS, "problem")}
        fields |= {
            "runs": info.program and " ".join(info.program.words),
            "preflight": info.preflight and info.preflight.command,
            "validate": info.validate and [*info.validate.files, *filter(None, [info.validate.command])],
            "timeout": info.timeout and f"{info.timeout:.0f} s",
            "command": info.slash_command and f"/{info.name}",
        }
        echo(aligned(fields) + (f"\n\n{info.prompt.strip()}" if info.prompt else ""))
    return FAILED if info.problem else 0


@action.command()
@click.argument("action_name", metavar="NAME", shell_complete=options.names("actions"))
@click.option("--input", "inputs", metavar="JSON", default="{}", help="An object, or `-` to read one from stdin.")
@click.option("--detach", is_flag=True, help="Print the run's id, and don't wait.")
@click.option(
    "--harness", help="The agent, if not the action's or the identity's.", shell_complete=options.names("harnesses")
)
@options.model
@options.sandbox
@click.option("--worktree", is_flag=True, help="Work in a fresh git worktree, on a new branch.")
@options.budget
@options.selection
@options.as_json
async def run(
    action_name: str,
    inputs: str,
    detach: bool,
    budget_usd: float | None,
    budget_tokens: int | None,
    **launch_options: Any,
) -> int:
    """Run an action or a job, and show its progress. Exits with 0 only if it succeeded.

    \b
      barry action run disk-report --input '{"path": "."}'
      barry action run update-deps --harness codex --bound safe-git --worktree --detach
    """
    text = runs.decode_inputs(sys.stdin.buffer.read(LONGEST_INPUTS + 4) if inputs == "-" else os.fsencode(inputs))
    environment = {name: it for name, it in os.environ.items() if _is_utf8(name + it)}
    watched = has_terminal() and not detach
    launch_options["budget"] = Limit(budget_usd, budget_tokens)
    started = await call(
        StartRun(
            action_name, await current_selection(), text, environment=environment, watched=watched, **launch_options
        )
    )
    return runs.show_started(started) if detach else await runs.watch(started.id)


def _is_utf8(text: str) -> bool:
    return os.fsencode(text).decode(errors="replace") == text


@action.command("runs")
@click.argument("action_name", metavar="[NAME]", required=False, shell_complete=options.names("actions"))
@click.option(
    "--schedule", metavar="ID", help="Only the runs of this schedule.", shell_complete=options.names("schedules")
)
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, help="List at most this many.")
@options.identity
@options.as_json
async def list_runs(action_name: str | None, schedule: str | None, limit: int) -> None:
    """List runs, the newest first. NAME keeps only one action's runs, and --name only one identity's.

    \b
      barry action runs --limit 10
    """
    identity = options.current().name and await identity_name()
    history, cursor = list[Run](), None
    while len(history) < limit:
        page = await call(
            ListRuns(identity, action_name, schedule, limit=min(limit - len(history), 1000), cursor=cursor)
        )
        history += page.runs
        if (cursor := page.cursor) is None:
            break
    rows = [
        (it.id[:8], it.created, it.action, it.schedule, it.status, it.attempts, (it.error or "")[:200])
        for it in history
    ]
    show_list(
        [runs.run_json(it) for it in history],
        ("id", "created", "action", "schedule", "status", "attempts", "error"),
        rows,
        if_empty="No runs.",
    )


@action.command()
@click.argument("run_id", metavar="RUN")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@options.as_json
async def logs(run_id: str, follow: bool) -> None:
    """Show a run's history and output. RUN is an id, or the start of one.

    \b
      barry action logs 3f9c --follow
    """
    page, rows = await call(ReadLog(run_id)), []
    while page.lines or (follow and page.run.status in UNFINISHED):
        for line in page.lines:
            row = {"time": timestamp(line.time), "source": line.source, "text": line.text}
            if not options.current().json:
                runs.show_line(line)
            elif follow:
                show_json(row, one_line=True)
            else:
                rows.append(row)
        page = await (call_retrying if follow else call)(ReadLog(page.run.id, page.cursor, wait=follow))
    if options.current().json and not follow:
        show_json(rows)


@action.command()
@click.argument("run_id", metavar="RUN")
@options.as_json
async def cancel(run_id: str) -> None:
    """Stop a run, its processes, and any runs that it started.

    \b
      barry action cancel 3f9c
    """
    cancelled_run = await call(CancelRun(run_id))
    notice(f"The run of `{cancelled_run.action}` is {cancelled_run.status}.")
    if options.current().json:
        show_json(runs.run_json(cancelled_run))
