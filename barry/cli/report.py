"""`report`: what the runs of a period did."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import echo, show_json
from barry.cli.shared.times import PastTime
from barry.protocol.report import ReadReport
from barry.runs.report import report_as_text


@click.command()
@click.option("--since", type=PastTime(), default="24h", show_default=True, help="Such as `12h`, `7d` or `2027-03-14`.")
@options.as_json
async def report(since: float) -> None:
    """Show what failed, what waits, and what the runs did and cost.

    \b
      barry report --since 3d
    """
    gathered = await call(ReadReport(since))
    if options.current().json:
        show_json(gathered)
    else:
        echo(report_as_text(gathered))
