"""`diff`: what a session changed."""

import re
import sys

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.output import notice, show_json, wants_colour
from barry.cli.shared.reviews import review_of
from barry.wording import printable

# What could drive a terminal at the far end of a pipe. All else is left as it is, so that the patch applies.
_CONTROLS = re.compile(rb"[\0-\x08\x0b\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]")
_LINE_COLOURS = (("diff ", "yellow"), ("+++ ", None), ("--- ", None), ("+", "green"), ("-", "red"), ("@@", "cyan"))


@click.command()
@click.argument("name", metavar="[SESSION]", required=False)
@click.option("--stat", is_flag=True, help="Count the changed lines of each file, and show no patch.")
@click.option("--from", "since", metavar="N", type=int, default=1, help="Start from this checkpoint.")
@options.folder
@options.as_json
async def diff(name: str | None, stat: bool, since: int) -> None:
    """Show what a session changed in its workspace.

    SESSION is a session's id or title, or a run's id. By default it is the latest session in this folder.

    \b
      barry diff --stat
      barry diff 'Fix the build' --from 3
    """
    async with review_of(name) as review:
        files = review.files(since)
        if options.current().json:
            show_json(files)
        else:
            _show_patch(review.patch(since, *["--stat"] * stat))
            if not files:
                notice("The session changed no file." if since == 1 else "The session has changed no file since then.")
        for note in review.notes(since):
            notice(note)


def _show_patch(patch: bytes) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(_CONTROLS.sub(lambda match: printable(match[0].decode()).encode(), patch))
        sys.stdout.flush()
        return
    for line in patch.decode(errors="replace").replace("\r\n", "\n").split("\n")[:-1]:
        colour = next((colour for start, colour in _LINE_COLOURS if line.startswith(start)), None)
        print(click.style(printable(line), fg=colour) if colour and wants_colour() else printable(line))
