"""`policy suggest`: a bound that fits what a session or a run did."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import asyncclick as click
from msgspec.structs import replace

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import echo, notice, show_json
from barry.protocol.audit import ReadAudit, Record
from barry.protocol.messages import Refusal
from barry.protocol.policy import NetworkUse
from barry.protocol.resolver import Resolve
from barry.protocol.runs import ListRuns, ReadLog, Run
from barry.protocol.sessions import FindResumable, FindSession, ListSessions, Session

_NAME = "narrow"


class SuggestedBound(NamedTuple):
    fields: dict[str, Any]
    """As under a bound's name in `identity.yaml`."""
    notes: list[str]
    held_back: list[str]


@click.command()
@click.option("--run", "run_id", metavar="ID", help="A run, or the start of its id.")
@click.option("--session", metavar="ID", help="A session, by its id or title.")
@options.as_json
async def suggest(run_id: str | None, session: str | None) -> None:
    """Print the narrowest bound that would have allowed a run's or a session's work.

    \b
      barry policy suggest --run 3f9c
    """
    if (run_id is None) == (session is None):
        raise click.UsageError("give exactly one of --run and --session.")
    if session is not None:
        sessions = [await call(FindSession(session))]
    elif not (sessions := await sessions_of_run((await call(ReadLog.of_the_run_alone(run_id or ""))).run)):
        raise Refusal("Barry judged no call of this run. `barry schedule run ID --rehearse` records what a run does.")
    suggested = await suggest_for(sessions)
    if options.current().json:
        show_json(suggested.fields)
    show_suggestion(suggested)


async def sessions_of_run(top: Run) -> list[Session]:
    """Its own come first, and then those of the runs that it has started."""
    family, sessions = [top], list[Session]()
    for run in family:
        sessions += await call(ListSessions(run=run.id))
        family += (await call(ListRuns(parent=run.id, outputs=False))).runs
    return sessions


def show_suggestion(suggested: SuggestedBound) -> None:
    from barry.catalog.rewriting import render

    if not options.current().json:
        echo(render({"bounds": [{_NAME: suggested.fields}]}).decode().rstrip())
    for note in suggested.notes:
        notice(note)


async def suggest_for(sessions: list[Session]) -> SuggestedBound:
    # Imported here so that `policy check` doesn't wait for the guards to load.
    from barry.policy.sends import REHEARSAL
    from barry.policy.suggestion import Work, suggest_bound

    records = [record for session in reversed(sessions) for record in await _records_of(session.id)]
    held_back = [it for it in records if it.bounds == [REHEARSAL.name]]
    calls = [it.call for it in records if it.call and (it.verdict != "deny" or it.bounds == [REHEARSAL.name])]
    selection = (await call(FindResumable(sessions[0].id))).selection
    policy = (await call(Resolve(selection))).policy
    checkout = selection.checkouts[-1] if selection.checkouts else selection.workspace
    is_proxied = REHEARSAL.name in sessions[0].bounds or any(it.point == "proxy" and it.call for it in records)
    suggestion = suggest_bound(
        Work(replace(policy, run=sessions[0].run), calls, is_proxied, _git_hosts(checkout), checkout)
    )
    fields: dict[str, Any] = {"description": "Only what this work is known to need. Ask the user for anything else"}
    for field, texts in suggestion.rules.items():
        section, _, key = field.partition(".")
        if key or texts:
            fields[section] = {key: texts} if key else texts
    return SuggestedBound(fields, suggestion.notes, list(dict.fromkeys(it.subject or it.tool for it in held_back)))


async def _records_of(session: str) -> list[Record]:
    records, page = [], None
    while not page or page.more:
        page = await call(ReadAudit(page.cursor if page else 0, session, with_calls=True))
        records += page.records
    return records


def _git_hosts(checkout: str) -> list[NetworkUse]:
    from barry.policy.shell.network_roles import remote_location
    from barry.policy.tracked import run_git

    remotes = os.fsdecode(run_git(Path(checkout), os.environ, "remote", "--verbose") or b"")
    return list(filter(None, (remote_location(line.split()[1]) for line in remotes.splitlines() if "(" in line)))
