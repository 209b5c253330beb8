"""`barry approve`: shows the calls that wait for approval, and answers them."""

import sys

import asyncclick as click

from barry.approvals.text import visible_line
from barry.cli.shared import options
from barry.cli.shared.context import call, has_terminal
from barry.cli.shared.output import echo, notice, show_json, show_table
from barry.protocol.gate import Approve, ListWaiting, Waiting
from barry.protocol.messages import Refusal
from barry.wording import counted


@click.command()
@click.argument("id", required=False)
@click.option("--deny", is_flag=True, help="Refuse the call.")
@click.option("--session", "for_session", is_flag=True, help="Allow all that these rules ask about, for the session.")
@options.yes
@options.as_json
async def approve(id: str | None, deny: bool, for_session: bool) -> None:
    """Approve or refuse a call that is waiting. With no ID, show all the calls that are waiting.

    \b
      barry approve 3fa2c1 --session
    """
    if deny and for_session:
        raise click.UsageError("--deny refuses one call, so it doesn't go with --session.")
    if id:
        await _answer(Approve(id, not deny, for_session))
    elif deny or for_session:
        raise click.UsageError("give the call's ID. `barry approve` lists them.")
    elif options.current().json:
        show_json(await call(ListWaiting()))
    elif (waiting_calls := await call(ListWaiting())) and sys.stdout.isatty():
        echo("\n\n".join(map(_describe, waiting_calls)))
    else:
        rows = [
            (it.id, it.time, it.session[:8], visible_line(it.tool), visible_line(it.subject), it.reason, it.text)
            for it in waiting_calls
        ]
        show_table((), rows, if_empty="No call is waiting.")


async def _answer(answer: Approve) -> None:
    """An id may come from a notice that doesn't show the call, so a person at a terminal sees the call first."""
    asks = answer.allow and has_terminal() and not options.current().yes
    if asks:
        if not (waiting := next((it for it in await call(ListWaiting()) if it.id == answer.id), None)):
            raise Refusal(f"no call `{answer.id}` is waiting. `barry approve` lists those that are.")
        notice(_describe(waiting))
        lines = counted(waiting.text.count("\n") + 1, "line")
        extent = ", and all that these rules ask about in its session" * answer.for_session
        if not click.confirm(f"Allow the call above ({lines}){extent}?", err=True):
            raise Refusal(f"the call still waits. `barry approve {answer.id} --deny` refuses it.")
    answered = await call(answer)
    notice("Approved." if asks else f"{'Approved' if answer.allow else 'Refused'}: {_describe(answered)}")
    if options.current().json:
        show_json(answered)


def _describe(waiting: Waiting) -> str:
    heading = f"Call {waiting.id}, of session {waiting.session[:8]}, since {waiting.time}"
    return "\n".join([heading, waiting.text, *(f"Rule: {rule}" for rule in waiting.rules), waiting.reason])
