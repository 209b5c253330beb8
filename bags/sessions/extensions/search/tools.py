"""Full-text search of transcripts."""

from typing import Annotated, Any

from msgspec import Meta

from barry import Context, tool


@tool(access="read")
def search_sessions(
    query: str, context: Context, limit: Annotated[int, Meta(ge=1, le=100)] = 10
) -> list[dict[str, Any]]:
    """Find where something was asked or answered in this identity's sessions. get_session reads the rest."""
    return list(context.call({"type": "sessions.search", "query": query, "limit": limit}))
