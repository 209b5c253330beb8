"""An identity's events. The agent delivers one itself, so the delivery is judged like any other call."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from barry import Context, tool

COLUMNS = ("id", "time", "session", "kind", "text")


@tool(access="write")
def record_event(
    text: Annotated[str, Meta(min_length=1, max_length=20_000)],
    context: Context,
    kind: Literal["progress", "done", "failed", "blocked"] = "progress",
) -> str:
    """Record something that the user should know about. The answer says whether to send it on, and how."""
    notifier = context.call({"type": "identities.show", "name": context.identity})["status_notify"]
    insert = "INSERT INTO events (session, kind, text) VALUES (?, ?, ?) RETURNING id"
    [[id]] = context.stores["default"].query(insert, context.session, kind, text)
    if not notifier:
        return f"Recorded as event {id}."
    target = f", with the target `{notifier['target']}`" if "target" in notifier else ""
    return f"Recorded as event {id}. Now deliver it: call `{notifier['tool']}`{target}."


@tool(access="read")
def list_events(context: Context, limit: Annotated[int, Meta(ge=1, le=200)] = 20) -> list[dict[str, Any]]:
    """List this identity's latest events."""
    rows = context.stores["default"].query(f"SELECT {', '.join(COLUMNS)} FROM events ORDER BY id DESC LIMIT ?", limit)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]
