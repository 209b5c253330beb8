"""`action`."""

import json
import os
import sys
from typing import Any

import asyncclick as click
import msgspec

from barry.cli import options, runs
from barry.cli.context import call, call_patiently, current_selection, has_terminal, identity_name
from barry.cli.output import FAILED, aligned, notice, say, show_json, show_table, warn
from barry.protocol.actions import LONGEST_INPUTS, Action
from barry.protocol.audit import timestamp
from barry.protocol.runs import UNFINISHED, CancelRun, ListActions, ListRuns, ReadLog, Run, StartRun

_AS_JSON = ("input_schema", "output_schema", "message")


@click.group()
def action() -> None:
    """Run recorded procedures, and see how they went.

    \b
      barry action run disk-report
    """


def _fields_of(action: Action) -> dict[str, Any]:
    fields: dict[str, Any] = {"id": action.id} | msgspec.to_builtins(action)
    return fields | {name: json.loads(fields[name] or "null") for name in _AS_JSON}


@action.command("list")
@click.argument("query", nargs=-1)
@options.identity
@options.as_json
async def list_actions(query: tuple[str, ...]) -> None:
    """List the actions of the identity's bags, or those that best match some words.

    \b
      barry action list release notes
    """
    every = await call(ListActions(await identity_name(), " ".join(query)))
    warn(dict.fromkeys(it.problem for it in every if it.problem))
    if options.given().json:
        show_json([_fields_of(it) for it in every])
    else:
        rows = [(it.name, it.bag, "problem" if it.problem else it.kind, it.description) for it in every]
        none = "Nothing matches." if query else "No packed bag has an action. `barry new action NAME` makes one."
        show_table(("name", "bag", "kind", "description"), rows, if_empty=none)


@action.command()
@click.argument("which", metavar="NAME", shell_complete=options.names("actions"))
@options.identity
@options.as_json
async def show(which: str) -> int:
    """Show an action, by `name` or `bag:name`. Exits with 1 if it has a problem.

    \b
      barry action show release-notes
    """
    [found] = await call(ListActions(await identity_name(), name=which))
    if options.given().json:
        show_json(_fields_of(found))
    else:
        plain = ("id", "description", "version", "kind", "context", "folder", "harness", "model", "steps", "secrets")
        fields = {name: getattr(found, name) for name in (*plain, "instructions", *_AS_JSON, "problem")}
        fields |= {
            "runs": found.program and " ".join(found.program.words),
            "preflight": found.preflight and found.preflight.command,
            "validate": found.validate and [*found.validate.files, *filter(None, [found.validate.command])],
            "timeout": found.timeout and f"{found.timeout:.0f} s",
            "command": found.slash_command and f"/{found.name}",
        }
        say(aligned(fields) + (f"\n\n{found.prompt.strip()}" if found.prompt else ""))
    return FAILED if found.problem else 0


@action.command()
@click.argument("which", metavar="NAME", shell_complete=options.names("actions"))
@click.option("--input", "inputs", metavar="JSON", default="{}", help="An object, or `-` to read one from stdin.")
@click.option("--detach", is_flag=True, help="Print the run's id, and don't wait.")
@click.option(
    "--harness", help="The agent, if not the action's or the identity's.", shell_complete=options.names("harnesses")
)
@options.model
@options.sandbox
@click.option("--worktree", is_flag=True, help="Work in a fresh git worktree, on a new branch.")
@options.selection
@options.as_json
async def run(which: str, inputs: str, detach: bool, **asked: Any) -> int:
    """Run an action or a job, and show it as it goes. Exits with 0 only if it succeeded.

    \b
      barry action run disk-report --input '{"path": "."}'
      barry action run update-deps --harness codex --bound safe-git --worktree --detach
    """
    text = runs.text_of(sys.stdin.buffer.read(LONGEST_INPUTS + 4) if inputs == "-" else os.fsencode(inputs))
    environment = {name: it for name, it in os.environ.items() if _is_text(name + it)}
    watched = has_terminal() and not detach
    started = await call(
        StartRun(which, await current_selection(), text, environment=environment, watched=watched, **asked)
    )
    return runs.show_started(started) if detach else await runs.watch(started.id)


def _is_text(text: str) -> bool:
    return os.fsencode(text).decode(errors="replace") == text


@action.command("runs")
@click.argument("which", metavar="[NAME]", required=False, shell_complete=options.names("actions"))
@click.option("--schedule", metavar="ID", help="Only this schedule's.", shell_complete=options.names("schedules"))
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, help="At most this many.")
@options.identity
@options.as_json
async def list_runs(which: str | None, schedule: str | None, limit: int) -> None:
    """List runs, the newest first: all, or one action's. With --name, only that identity's.

    \b
      barry action runs --limit 10
    """
    identity = options.given().name and await identity_name()
    every, cursor = list[Run](), None
    while len(every) < limit:
        page = await call(ListRuns(identity, which, schedule, limit=min(limit - len(every), 1000), cursor=cursor))
        every += page.runs
        if (cursor := page.cursor) is None:
            break
    if options.given().json:
        show_json([runs.as_row(it) for it in every])
    else:
        rows = [
            (it.id[:8], it.created, it.action, it.schedule, it.status, it.attempts, (it.error or "")[:200])
            for it in every
        ]
        show_table(("id", "created", "action", "schedule", "status", "attempts", "error"), rows, if_empty="No runs.")


@action.command()
@click.argument("which", metavar="RUN")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@options.as_json
async def logs(which: str, follow: bool) -> None:
    """Show a run's history and output. RUN is an id, or the start of one.

    \b
      barry action logs 3f9c --follow
    """
    page, rows = await call(ReadLog(which)), []
    while page.lines or (follow and page.run.status in UNFINISHED):
        for line in page.lines:
            row = {"time": timestamp(line.time), "source": line.source, "text": line.text}
            if not options.given().json:
                runs.show_line(line)
            elif follow:
                show_json(row, one_line=True)
            else:
                rows.append(row)
        page = await (call_patiently if follow else call)(ReadLog(page.run.id, page.cursor, wait=follow))
    if options.given().json and not follow:
        show_json(rows)


@action.command()
@click.argument("which", metavar="RUN")
@options.as_json
async def cancel(which: str) -> None:
    """Stop a run, its processes, and any runs that it started.

    \b
      barry action cancel 3f9c
    """
    ended = await call(CancelRun(which))
    notice(f"The run of `{ended.action}` is {ended.status}.")
    if options.given().json:
        show_json(runs.as_row(ended))
