"""`undo`: puts back what a session changed."""

import os
from collections.abc import Iterable

import asyncclick as click

from barry.checkpoints.plan import UndoPlan, lines_of, name_of
from barry.checkpoints.review import Review
from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, confirm
from barry.cli.shared.output import FAILED, cell, echo, notice
from barry.cli.shared.reviews import review_of
from barry.protocol.messages import Refusal
from barry.wording import first_few

_PATHS_NAMED = 8


@click.command()
@click.argument("name", metavar="[SESSION]", required=False)
@click.option("--to", "number", metavar="N", type=int, default=1, help="Go back to this checkpoint, not the start.")
@click.option("--path", "paths", metavar="PATH", multiple=True, help="Put back only this file or folder. Repeatable.")
@click.option("--force", is_flag=True, help="Also put back what someone else has changed since.")
@options.folder
@options.yes
async def undo(name: str | None, number: int, paths: tuple[str, ...], force: bool) -> int:
    """Put back the files, branches and stashes that a session changed.

    It shows what it will do, and takes a checkpoint first, so an undo can be undone. SESSION is a session's id or
    title, or a run's id. By default it is the latest session in this folder.

    \b
      barry undo
      barry undo --to 3 --path src/app.py
    """
    async with review_of(name) as review:
        selected = [_from_workspace(path, review) for path in paths]
        plan = review.plan(number, selected, force=force)
        _show_plan(plan, [] if paths else review.beyond_reach(plan, number))
        is_partial = bool(plan.lost or (not paths and review.irreversible(plan, number)))
        if not plan.steps:
            notice("Nothing was changed." if plan.left or is_partial else "There is nothing to undo.")
            return 0
        confirm(f"Do this in {review.workspace}?")
        result, redo_number = review.undo(plan, number, selected, force=force)
    for note in result.notes:
        notice(note)
    for key, cause in result.failures.items():
        notice(f"barry: {cell(name_of(key))} was not put back: {cause}.")
    outcome = "The rest is done" if result.failures or is_partial else "Done"
    notice(f"{outcome}. `barry undo {review.id[:8]} --to {redo_number}` takes this undo back.")
    return FAILED if result.failures else 0


def _from_workspace(path: str, review: Review) -> bytes:
    """A relative path starts from the current folder, or from the workspace if the current folder is elsewhere."""
    here, workspace = absolute_path(options.current().cwd), review.workspace
    start = here if os.path.commonpath([here, workspace]) == workspace else workspace
    folder, name = os.path.split(os.path.normpath(os.path.join(start, os.path.expanduser(path))))
    whole = os.path.join(os.path.realpath(folder), name)
    if os.path.commonpath([whole, workspace]) != workspace:
        raise Refusal(f"{path} is outside the session's workspace, {workspace}.")
    return os.fsencode(os.path.relpath(whole, workspace))


def _show_plan(plan: UndoPlan, warnings: Iterable[str]) -> None:
    for line in lines_of(plan):
        echo(cell(line))
    if plan.left:
        notice("`--force` would also put back what is left.")
    for session, keys in plan.shared.items():
        named = cell(first_few([name_of(key) for key in keys], _PATHS_NAMED))
        notice(f"warning: another session, {session[:8]}, was at work here too, and may have changed {named}.")
    for warning in warnings:
        notice(warning)
