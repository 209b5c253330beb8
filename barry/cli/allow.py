"""`barry allow`: the owner's way to open more than the workspace to sessions."""

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call
from barry.cli.shared.output import notice, show_json, show_list
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import ChangeAllowances, ListAllowances


@click.command()
@click.option("--write", "folders", metavar="DIR", multiple=True, help="A folder that sessions may write in.")
@click.option("--everywhere", is_flag=True, help="For every repository, and not only this one.")
@click.option("--remove", is_flag=True, help="Take back what the other options name.")
@options.folder
@options.yes
@options.as_json
async def allow(folders: tuple[str, ...], everywhere: bool, remove: bool) -> None:
    """Let sessions in this repository write in another folder, or list what you have allowed.

    The folder is as writable as the workspace from the next session on, and every deny rule still holds in it. A
    missing folder is created. With no --write, it lists what applies here, or with --everywhere all that is allowed.

    \b
      barry allow --write ../shared-library
      barry allow --remove --write ../shared-library
    """
    refuse_in_a_session("change or list what is allowed")
    workspace = absolute_path(options.current().cwd)
    if "" in folders or (remove and not folders):
        raise click.UsageError("name a folder, as in `--write ../shared-library`.")
    if not folders:
        given = await call(ListAllowances(None if everywhere else workspace))
        rows = [(it.kind, it.value, it.repository or "everywhere") for it in given]
        hint = "Nothing is allowed beyond the policy. `barry allow --write DIR` adds a folder."
        show_list(given, ("kind", "what", "repository"), rows, if_empty=hint)
        return
    changed = await call(ChangeAllowances(workspace, [*map(absolute_path, folders)], everywhere, remove))
    if options.current().json:
        show_json(changed)
    for it in changed:
        if remove:
            notice(f"New sessions {it.where} may no longer write in {it.value}.")
        else:
            notice(f"New sessions {it.where} may write in {it.value}. `barry undo` doesn't cover that folder.")
