"""The `session` commands that start nothing."""

import asyncclick as click
import msgspec

from barry.cli import options
from barry.cli.context import call
from barry.cli.output import aligned, notice, say, show_json, show_table
from barry.cli.renderers import show_entry
from barry.protocol.sessions import (
    LONGEST_TITLE,
    FindSession,
    ListSessions,
    ReadTranscript,
    RenameSession,
    Session,
    StopSession,
)


async def _find(which: str) -> Session:
    return await call(FindSession(which, options.given().name))


@click.command("list")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, help="At most this many.")
@options.identity
@options.as_json
async def list_sessions(limit: int) -> None:
    """List sessions, the newest first. With --name, only that identity's.

    \b
      barry session list --limit 10
    """
    every = await call(ListSessions(options.given().name, limit))
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.id, it.started, it.identity, it.harness, it.status, it.title or it.workspace) for it in every]
        none = f"`{name}` has no sessions." if (name := options.given().name) else "No sessions yet."
        show_table(("id", "started", "identity", "harness", "status", "about"), rows, if_empty=none)


@click.command()
@click.argument("which", metavar="SESSION")
@options.identity
@options.as_json
async def show(which: str) -> None:
    """Show a session and its transcript. SESSION is an id, the start of one, or a title.

    \b
      barry session show 'Fix the build'
    """
    session, entries, cursor = await _find(which), [], 0
    while (page := await call(ReadTranscript(session.id, cursor))).entries:
        entries += page.entries
        cursor = page.cursor
    fields = msgspec.structs.asdict(session)
    if options.given().json:
        show_json(fields | {"transcript": [{"time": it.time, **msgspec.to_builtins(it.event)} for it in entries]})
        return
    commits = [f"{bag} at {commit}" for bag, commit in session.commits.items()]
    say(aligned({name.replace("_", " "): value for name, value in (fields | {"commits": commits}).items()}))
    for entry in entries:
        show_entry(entry.event)


@click.command()
@click.argument("which", metavar="SESSION")
@click.argument("title", callback=options.at_most(LONGEST_TITLE))
@options.identity
@options.as_json
async def rename(which: str, title: str) -> None:
    """Give a session a title, by which other commands can find it.

    \b
      barry session rename 3f2a 'Fix the build'
    """
    session = await call(RenameSession((await _find(which)).id, title))
    _report(session, f"The session is now `{session.title}`." if session.title else "The session now has no title.")


@click.command()
@click.argument("which", metavar="SESSION")
@options.identity
@options.as_json
async def stop(which: str) -> None:
    """End a session and its processes. It can be resumed.

    \b
      barry session stop 'Fix the build'
    """
    found = await _find(which)
    _report(await call(StopSession(found.id)), "It had ended already." if found.ended else "The session has stopped.")


def _report(session: Session, text: str) -> None:
    if options.given().json:
        show_json(session)
    else:
        notice(text)


COMMANDS = [list_sessions, show, rename, stop]
