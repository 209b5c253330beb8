"""`checkpoints`: the points to which a session can be undone."""

import asyncclick as click

from barry.checkpoints.values import REASONS
from barry.cli.shared import options
from barry.cli.shared.output import cell, notice, show_list
from barry.cli.shared.reviews import review_of
from barry.protocol.audit import timestamp
from barry.wording import first_few

_PATHS_NAMED = 8


@click.command()
@click.argument("name", metavar="[SESSION]", required=False)
@options.folder
@options.as_json
async def checkpoints(name: str | None) -> None:
    """List a session's checkpoints, each with its cause, and what they leave out.

    FILES counts the files that the session changed since the checkpoint before. `barry diff --from N` and
    `barry undo --to N` take a checkpoint's number.

    \b
      barry checkpoints
    """
    async with review_of(name) as review:
        listed, left_out = review.timeline.checkpoints, review.left_out()
        counts = review.timeline.files_changed_by_checkpoint()
    values = [
        {"number": number, "time": timestamp(it.time), "kind": it.kind, "cause": it.cause, "files": files}
        for number, (it, files) in enumerate(zip(listed, counts, strict=True), 1)
    ]
    columns = ("number", "time", "files", "cause")
    show_list(values, columns, [[str(row[column]) for column in columns] for row in values])
    for reason, paths in left_out.items():
        notice(f"Left out, as {REASONS[reason]}: {cell(first_few(paths, _PATHS_NAMED))}.")
