"""The `barry session` commands that start nothing: `list`, `show`, `rename`, `stop` and `delete`."""

import asyncclick as click
import msgspec

from barry.cli.shared import options
from barry.cli.shared.context import call, confirm
from barry.cli.shared.output import aligned, echo, notice, show_json, show_list
from barry.cli.shared.renderers import show_entry
from barry.protocol.sessions import (
    LONGEST_TITLE,
    DeleteSession,
    FindSession,
    ListSessions,
    ReadTranscript,
    RenameSession,
    Session,
    StopSession,
)


async def _find(id_or_title: str) -> Session:
    return await call(FindSession(id_or_title, options.current().name))


@click.command("list")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, help="At most this many.")
@options.identity
@options.as_json
async def list_sessions(limit: int) -> None:
    """List sessions, the newest first. With --name, only that identity's.

    \b
      barry session list --limit 10
    """
    sessions = await call(ListSessions(options.current().name, limit))
    rows = [(it.id, it.started, it.identity, it.harness, it.status, it.title or it.workspace) for it in sessions]
    if_empty = f"`{name}` has no sessions." if (name := options.current().name) else "No sessions yet."
    show_list(sessions, ("id", "started", "identity", "harness", "status", "about"), rows, if_empty=if_empty)


@click.command()
@click.argument("id_or_title", metavar="SESSION")
@options.identity
@options.as_json
async def show(id_or_title: str) -> None:
    """Show a session and its transcript. SESSION is an id, the start of one, or a title.

    \b
      barry session show 'Fix the build'
    """
    session, entries, cursor = await _find(id_or_title), [], 0
    while (page := await call(ReadTranscript(session.id, cursor))).entries:
        entries += page.entries
        cursor = page.cursor
    fields = msgspec.structs.asdict(session)
    if options.current().json:
        show_json(fields | {"transcript": [{"time": it.time, **msgspec.to_builtins(it.event)} for it in entries]})
        return
    commits = [f"{bag} at {commit}" for bag, commit in session.commits.items()]
    echo(aligned({name.replace("_", " "): value for name, value in (fields | {"commits": commits}).items()}))
    for entry in entries:
        show_entry(entry.event)


@click.command()
@click.argument("id_or_title", metavar="SESSION")
@click.argument("title", callback=options.at_most(LONGEST_TITLE))
@options.identity
@options.as_json
async def rename(id_or_title: str, title: str) -> None:
    """Give a session a title, by which other commands can find it.

    \b
      barry session rename 3f2a 'Fix the build'
    """
    session = await call(RenameSession((await _find(id_or_title)).id, title))
    _report(session, f"The session is now `{session.title}`." if session.title else "The session now has no title.")


@click.command()
@click.argument("id_or_title", metavar="SESSION")
@options.identity
@options.as_json
async def stop(id_or_title: str) -> None:
    """End a session and its processes. It can be resumed.

    \b
      barry session stop 'Fix the build'
    """
    session = await _find(id_or_title)
    _report(
        await call(StopSession(session.id)), "It had ended already." if session.ended else "The session has stopped."
    )


@click.command()
@click.argument("id_or_title", metavar="SESSION")
@options.identity
@options.as_json
async def delete(id_or_title: str) -> None:
    """Delete an ended session's record and transcript. The audit keeps its decisions.

    \b
      barry session delete 'Fix the build'
    """
    session = await _find(id_or_title)
    confirm(f"Delete the session `{session.title or session.id}` and its transcript?")
    await call(DeleteSession(session.id))
    _report(session, "The session is deleted.")


def _report(session: Session, text: str) -> None:
    if options.current().json:
        show_json(session)
    else:
        notice(text)


COMMANDS = [list_sessions, show, rename, stop, delete]
