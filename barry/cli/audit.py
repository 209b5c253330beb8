"""`barry audit`: lists the recorded decisions, and verifies their hash chain."""

from collections.abc import Sequence
from typing import Any

import asyncclick as click
import trio
from msgspec.structs import replace

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import cell, echo, show_json, show_table
from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.audit import AuditPage, ReadAudit, Record, VerifyAudit, timestamp
from barry.protocol.messages import Refusal, Unavailable
from barry.wording import counted

_FOLLOW_SECONDS = 0.25


@click.command()
@click.option("--session", metavar="ID", help="Only this session's decisions. The start of an id will do.")
@click.option("--denied", is_flag=True, help="Only denials.")
@click.option("--follow", is_flag=True, help="Keep printing decisions as they are made. With --json, one on each line.")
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
    query = ReadAudit(session=session, denied=denied, identity=options.current().name)
    page, records = AuditPage([], 0, more=True), list[Record]()
    while page.more:
        page = await call(replace(query, cursor=page.cursor))
        records += page.records
    if follow:
        await _follow(records, page.cursor, query)
    elif options.current().json:
        show_json([_record_json(record) for record in records])
    else:
        headings = ("time", "session", "point", "verdict", "tool", "call", "reason")
        rows = [(timestamp(r.time), r.session[:8], r.point, r.verdict, r.tool, r.subject, _reason(r)) for r in records]
        show_table(headings, rows, if_empty="No decisions match.")


async def _verify() -> None:
    chain = await call(VerifyAudit())
    if options.current().json:
        show_json(chain)
    if chain.problem:
        raise Refusal(f"the audit's chain is broken: {chain.problem}")
    if not options.current().json:
        echo(f"{counted(chain.decisions, 'decision')}, unaltered. The head is {chain.head or 'empty'}.", label="ok")


def _reason(record: Record) -> str:
    return "" if record.verdict == "allow" else record.reason


def _record_json(record: Record) -> dict[str, Any]:
    fields = "session identity workspace cwd point tool subject arguments verdict reason bounds".split()
    return {"time": timestamp(record.time)} | {name: getattr(record, name) for name in fields}


async def _follow(records: list[Record], cursor: int, query: ReadAudit) -> None:
    """Prints decisions as they come. It waits through a restart of the daemon, and never starts the daemon itself."""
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
        if options.current().json:
            show_json(_record_json(it), one_line=True)
        else:
            parts = (timestamp(it.time), it.session[:8], it.point, it.tool, it.subject, _reason(it))
            echo("  ".join(map(cell, parts)).rstrip(), label=it.verdict)
