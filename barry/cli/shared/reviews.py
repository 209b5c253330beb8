"""Finds the checkpoints that `diff`, `checkpoints` and `undo` act on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from barry.checkpoints.review import Review, latest_in, open_review
from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.runs import ReadLog
from barry.protocol.sessions import FindSession, ListSessions
from barry.system.repositories import repository_root

_RECENT_SESSIONS, _SHORT_ID = 200, 8


@asynccontextmanager
async def review_of(name: str | None) -> AsyncIterator[Review]:
    """`name` is a session's id or title, or a run's id. Without it, the latest session in this workspace."""
    refuse_in_a_session("use checkpoints")
    home = Home.from_environment()
    workspace, id = await (_latest_here(home) if name is None else _named(home, name))
    with open_review(home, workspace, id) as review:
        yield review


async def _named(home: Home, name: str) -> tuple[str, str]:
    try:
        session = await call(FindSession(name, options.current().name))
    except Unavailable:
        raise
    except Refusal as no_session:
        try:
            run = (await call(ReadLog.of_the_run_alone(name))).run
        except Refusal:
            for workspace in _workspaces_here() if len(name) >= _SHORT_ID else ():  # its record has been deleted
                if session_row := latest_in(home, workspace, name):
                    return workspace, session_row.id
            raise no_session from None
        return run.workspace or "/", run.id
    return session.workspace, session.id


def _workspaces_here() -> list[str]:
    here = Path(absolute_path(options.current().cwd))
    top = repository_root(here) or here
    return [str(folder) for folder in (here, *here.parents) if folder.is_relative_to(top)]


async def _latest_here(home: Home) -> tuple[str, str]:
    """From a subfolder of a repository, the nearest folder above that has had a session."""
    sessions = await call(ListSessions(limit=_RECENT_SESSIONS))
    for workspace in _workspaces_here():
        latest = latest_in(home, workspace)
        recorded = next((it for it in sessions if it.workspace == workspace and it.mode != "tracked"), None)
        # If the latest session has no checkpoints, the user must hear that, and not get an older one's undone.
        if recorded and (not latest or recorded.started > timestamp(latest.started)):
            return workspace, recorded.run or recorded.id
        if latest:
            return workspace, latest.run or latest.id
    raise Refusal("no session has run in this folder. Name one from `barry session list`.")
