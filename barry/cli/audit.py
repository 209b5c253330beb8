"""`audit` and `approve`."""

from collections.abc import Sequence
from typing import Any

import asyncclick as click
import trio
from msgspec.structs import replace

from barry.cli import options
from barry.cli.context import call
from barry.cli.output import cell, notice, say, show_json, show_table
from barry.client import Client
from barry.home import Home
from barry.wording import counted
from protocol.audit import Page, ReadAudit, Record, VerifyAudit, timestamp
from protocol.gate import Approve, ListWaiting
from protocol.messages import Refusal, Unavailable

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
    page, records = Page([], 0, more=True), list[Record]()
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
    fields = ("session", "identity", "point", "tool", "subject", "verdict", "reason", "bounds")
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
@options.as_json
async def approve(id: str | None, deny: bool, for_session: bool) -> None:
    """Answer a call that waits for approval. With no ID, list those that wait.

    \b
      barry approve 3fa2c1 --session
    """
    if deny and for_session:
        raise click.UsageError("--deny refuses one call, so it doesn't go with --session.")
    if id:
        answered = await call(Approve(id, not deny, for_session))
        notice(f"{'Refused' if deny else 'Approved'}: {answered.tool} {cell(answered.subject)}")
        if options.given().json:
            show_json(answered)
    elif deny or for_session:
        raise click.UsageError("give the call's ID. `barry approve` lists them.")
    elif options.given().json:
        show_json(await call(ListWaiting()))
    else:
        rows = [(it.id, it.time, it.session[:8], it.tool, it.subject, it.reason) for it in await call(ListWaiting())]
        show_table(("id", "since", "session", "tool", "call", "reason"), rows, if_empty="No call is waiting.")
