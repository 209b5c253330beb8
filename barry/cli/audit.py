"""`barry audit`: lists the recorded decisions, and verifies their hash chain."""

from collections import deque

import asyncclick as click
import trio
from msgspec.structs import replace

from barry.cli.audit_output import Output, output_for
from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import echo, show_json
from barry.cli.shared.times import PastTime
from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.audit import AuditPage, ReadAudit, Record, VerifyAudit
from barry.protocol.messages import Refusal, Unavailable
from barry.wording import counted

_FOLLOW_SECONDS = 0.25


@click.command()
@click.option("--session", metavar="ID", help="Only this session's decisions. The start of an id will do.")
@click.option("--denied", is_flag=True, help="Only denials.")
@click.option("--since", type=PastTime(), help="Only from then on: `12h`, `yesterday` or `2027-03-14`.")
@click.option(
    "--grep", "text", metavar="TEXT", help="Only those whose tool, call or reason has this text, in any case."
)
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
@click.option("--summary", is_flag=True, help="Count them, by verdict, bound and tool.")
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="For another program, or a spreadsheet.")
@click.option("--follow", is_flag=True, help="Keep printing decisions as they are made. With --json, one on each line.")
@click.option("--verify", is_flag=True, help="Check the hash chain, and print its head.")
@options.identity
@options.as_json
async def audit(
    session: str | None,
    denied: bool,
    since: float | None,
    text: str | None,
    limit: int | None,
    summary: bool,
    form: str | None,
    follow: bool,
    verify: bool,
) -> None:
    """List the decisions that Barry has made, the oldest first. With --name, only that identity's.

    \b
      barry audit --denied --since 7d --format csv
    """
    if verify:
        await _verify()
        return
    if summary and (follow or form):
        raise click.UsageError("--summary goes with neither --follow nor --format.")
    query = ReadAudit(session=session, denied=denied, since=since or 0, identity=options.current().name)
    output, latest = output_for("summary" if summary else form, follows=follow), deque[Record](maxlen=limit)
    page = AuditPage([], 0, more=True)
    while page.more:
        page = await call(replace(query, cursor=page.cursor))
        (latest.extend if limit else output.add)(_matching(page.records, text))
    output.add(list(latest))
    if follow:
        await _follow(replace(query, cursor=page.cursor), text, output)
    output.finish()


def _matching(records: list[Record], text: str | None) -> list[Record]:
    wanted = (text or "").casefold()
    return [it for it in records if wanted in f"{it.tool}\n{it.subject}\n{it.reason}".casefold()] if text else records


async def _verify() -> None:
    chain = await call(VerifyAudit())
    if options.current().json:
        show_json(chain)
    if chain.problem:
        raise Refusal(f"the audit's chain is broken: {chain.problem}")
    if not options.current().json:
        echo(f"{counted(chain.decisions, 'decision')}, unaltered. The head is {chain.head or 'empty'}.", label="ok")


async def _follow(query: ReadAudit, text: str | None, output: Output) -> None:
    """Prints decisions as they come. It waits through a restart of the daemon, and never starts the daemon itself."""
    while True:
        try:
            with await Client.connect(Home.from_environment()) as client:
                while True:
                    page = await client.call(query)
                    output.add(_matching(page.records, text))
                    query = replace(query, cursor=page.cursor)
                    await trio.sleep(0 if page.more else _FOLLOW_SECONDS)
        except Unavailable:
            await trio.sleep(_FOLLOW_SECONDS)
