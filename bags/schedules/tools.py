"""Tools that read an identity's schedules. Only the owner can run or change a schedule."""

from typing import Any

from barry import Context, tool

MOST_LISTED = 200
MOST_SLOTS = 20


@tool(access="read")
def list_schedules(context: Context, containing: str = "") -> list[dict[str, Any]]:
    """List this identity's schedules, with the next and last slot of each. `containing` narrows them by id."""
    return [it for it in context.call({"type": "schedules.list"}) if containing in it["id"]][:MOST_LISTED]


@tool(access="read")
def get_schedule(schedule: str, context: Context) -> dict[str, Any]:
    """Show one schedule, by its id, with how its latest slots went and when the next ones are."""
    detail: dict[str, Any] = context.call({"type": "schedules.show", "schedule": schedule})
    coming = [] if detail["schedule"]["problem"] else context.call({"type": "schedules.next", "schedule": schedule})
    return detail | {"slots": detail["slots"][:MOST_SLOTS], "upcoming": coming}
