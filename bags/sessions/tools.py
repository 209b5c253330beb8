"""Tools that read past sessions. Barry hides any session that lacked one of the caller's bounds."""

from typing import Annotated, Any

from msgspec import Meta

from barry import Context, tool

SHOWN = ("id", "title", "harness", "workspace", "status", "started", "ended")
SPEAKERS = {"prompted": "user", "said": "agent"}
PAGE_CHARACTERS = 40_000


@tool(access="read")
def list_sessions(context: Context, limit: Annotated[int, Meta(ge=1, le=100)] = 20) -> list[dict[str, Any]]:
    """List this identity's sessions, the newest first."""
    return [_summary(session, context) for session in context.call({"type": "sessions.list", "limit": limit})]


@tool(access="read")
def get_session(session: str, context: Context, start: Annotated[int, Meta(ge=0)] = 0) -> dict[str, Any]:
    """Read what was asked and answered in a session, by its id or title. A long one comes in parts, from `start`."""
    lines, cursor = [], 0
    while (page := context.call({"type": "sessions.read_transcript", "session": session, "cursor": cursor}))["entries"]:
        events = (entry["event"] for entry in page["entries"])
        lines += [f"{SPEAKERS[event['type']]}: {event['text']}" for event in events if event["type"] in SPEAKERS]
        cursor = page["cursor"]
    text, end = "\n\n".join(lines), start + PAGE_CHARACTERS
    return _summary(page["session"], context) | {
        "text": text[start:end],
        "next_start": end if end < len(text) else None,
    }


@tool(access="write")
def rename_session(title: Annotated[str, Meta(min_length=1, max_length=500)], context: Context) -> str:
    """Give this session a title, by which the user can find it again."""
    renamed = context.call({"type": "sessions.rename", "session": context.session, "title": title})
    return f"This session is now `{renamed['title']}`."


def _summary(session: dict[str, Any], context: Context) -> dict[str, Any]:
    return {name: session[name] for name in SHOWN} | {"is_this_one": session["id"] == context.session}
