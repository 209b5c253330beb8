"""`audit` and `approve`."""

import sys
from collections.abc import Sequence
from typing import Any

import asyncclick as click
import trio
from msgspec.structs import replace

from barry.approvals.text import visible_line
from barry.cli import options
from barry.cli.context import call, has_terminal
from barry.cli.output import cell, notice, say, show_json, show_table
from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.audit import AuditPage, ReadAudit, Record, VerifyAudit, timestamp
from barry.protocol.gate import Approve, ListWaiting, Waiting
from barry.protocol.messages import Refusal, Unavailable
from barry.wording import counted

_FOLLOW_SECONDS = 0.25


@click.command()
@click.option("--session", metavar="ID", help="Only this session's. The start of an id will do.")
@click.option("--denied", is_flag=True, help="Only denials.")
@click.option("--follow", is_flag=True, help="Go on printing decisions as they are made; in JSON, one a line.")
@click.option("--verify", is_flag=True, help="Check the hash chain, and print its head.")
@options.identity
@options.as_json
async def audit(session: str | None, denied: bool, follow: bool, verify: bool) -> None:
    """List the decisions that Barry has made, the oldest first. With --name, only that identity's.

    \b
      barry audit --denied
    """
    if verify:
        await _verify()
        return
    query = ReadAudit(session=session, denied=denied, identity=options.given().name)
    page, records = AuditPage([], 0, more=True), list[Record]()
    while page.more:
        page = await call(replace(query, cursor=page.cursor))
        records += page.records
    if follow:
        await _follow(records, page.cursor, query)
    elif options.given().json:
        show_json([_row(record) for record in records])
    else:
        _show_decisions(records)


async def _verify() -> None:
    verified = await call(VerifyAudit())
    if options.given().json:
        show_json(verified)
    if verified.problem:
        raise Refusal(f"the audit's chain is broken: {verified.problem}")
    if not options.given().json:
        say(
            f"{counted(verified.decisions, 'decision')}, unaltered. The head is {verified.head or 'empty'}.", label="ok"
        )


def _show_decisions(records: Sequence[Record]) -> None:
    rows = [(timestamp(it.time), it.session[:8], it.point, it.verdict, it.tool, it.subject, _why(it)) for it in records]
    show_table(("time", "session", "point", "verdict", "tool", "call", "reason"), rows, if_empty="No decisions match.")


def _why(record: Record) -> str:
    return "" if record.verdict == "allow" else record.reason


def _row(record: Record) -> dict[str, Any]:
    about = ("session", "identity", "workspace", "cwd", "point", "tool", "subject", "arguments")
    fields = (*about, "verdict", "reason", "bounds")
    return {"time": timestamp(record.time)} | {name: getattr(record, name) for name in fields}


async def _follow(records: list[Record], cursor: int, query: ReadAudit) -> None:
    """Waits out a restart of the daemon, and never starts one that the user has stopped."""
    _print_lines(records)
    while True:
        try:
            with await Client.connect(Home.from_environment()) as client:
                while True:
                    page = await client.call(replace(query, cursor=cursor))
                    _print_lines(page.records)
                    cursor = page.cursor
                    await trio.sleep(0 if page.more else _FOLLOW_SECONDS)
        except Unavailable:
            await trio.sleep(_FOLLOW_SECONDS)


def _print_lines(records: Sequence[Record]) -> None:
    for it in records:
        if options.given().json:
            show_json(_row(it), one_line=True)
        else:
            parts = (timestamp(it.time), it.session[:8], it.point, it.tool, it.subject, _why(it))
            say("  ".join(map(cell, parts)).rstrip(), label=it.verdict)


@click.command()
@click.argument("id", required=False)
@click.option("--deny", is_flag=True, help="Refuse the call.")
@click.option("--session", "for_session", is_flag=True, help="Allow what this rule asks about, for the whole session.")
@options.yes
@options.as_json
async def approve(id: str | None, deny: bool, for_session: bool) -> None:
    """Show a call that waits for approval, and answer it. With no ID, show all that wait.

    \b
      barry approve 3fa2c1 --session
    """
    if deny and for_session:
        raise click.UsageError("--deny refuses one call, so it doesn't go with --session.")
    if id:
        await _answer(Approve(id, not deny, for_session))
    elif deny or for_session:
        raise click.UsageError("give the call's ID. `barry approve` lists them.")
    elif options.given().json:
        show_json(await call(ListWaiting()))
    elif (every := await call(ListWaiting())) and sys.stdout.isatty():
        say("\n\n".join(map(_in_full, every)))
    else:
        rows = [
            (it.id, it.time, it.session[:8], visible_line(it.tool), visible_line(it.subject), it.reason, it.text)
            for it in every
        ]
        show_table((), rows, if_empty="No call is waiting.")


async def _answer(answer: Approve) -> None:
    """An id may come from a notice that doesn't show the call, so a person at a terminal sees the call first."""
    asks = answer.allow and has_terminal() and not options.given().yes
    if asks:
        if not (waiting := next((it for it in await call(ListWaiting()) if it.id == answer.id), None)):
            raise Refusal(f"no call `{answer.id}` is waiting. `barry approve` lists those that are.")
        notice(_in_full(waiting))
        lines = counted(waiting.text.count("\n") + 1, "line")
        further = ", and all that these rules ask about in its session" * answer.for_session
        if not click.confirm(f"Allow the call above ({lines}){further}?", err=True):
            raise Refusal(f"the call still waits. `barry approve {answer.id} --deny` refuses it.")
    answered = await call(answer)
    notice("Approved." if asks else f"{'Approved' if answer.allow else 'Refused'}: {_in_full(answered)}")
    if options.given().json:
        show_json(answered)


def _in_full(waiting: Waiting) -> str:
    heading = f"Call {waiting.id}, of session {waiting.session[:8]}, since {waiting.time}"
    return "\n".join([heading, waiting.text, *(f"Rule: {rule}" for rule in waiting.rules), waiting.reason])
