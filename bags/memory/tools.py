"""An identity's notes, searched by their words."""

import re
from typing import Annotated, Any

from msgspec import Meta

from barry import Context, ToolError, tool

COLUMNS = ("id", "text", "tags", "workspace", "saved")


@tool(access="write")
def memory_save(
    text: Annotated[str, Meta(min_length=1, max_length=20_000)], context: Context, tags: tuple[str, ...] = ()
) -> str:
    """Keep a fact for later sessions. Write it so that it makes sense alone."""
    insert = "INSERT INTO memories (text, tags, workspace) VALUES (?, ?, ?) RETURNING id"
    [[id]] = context.stores["default"].query(insert, text, " ".join(tags), str(context.workspace))
    return f"Saved as memory {id}."


@tool(access="read")
def memory_search(
    context: Context, query: str = "", limit: Annotated[int, Meta(ge=1, le=100)] = 10
) -> list[dict[str, Any]]:
    """Find saved facts by their words, the best match first. With no query, the newest."""
    store, columns = context.stores["default"], ", ".join(f"memories.{name}" for name in COLUMNS)
    if words := " OR ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", query)[:64]):
        rows = store.query(
            f"SELECT {columns} FROM words(?) JOIN memories ON id = words.rowid ORDER BY rank LIMIT ?", words, limit
        )
    else:
        rows = store.query(f"SELECT {columns} FROM memories ORDER BY id DESC LIMIT ?", limit)
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


@tool(access="write")
def memory_delete(id: Annotated[int, Meta(ge=1, le=2**53)], context: Context) -> str:
    """Forget a fact that is wrong or out of date."""
    if not context.stores["default"].query("DELETE FROM memories WHERE id = ? RETURNING id", id):
        raise ToolError(f"There is no memory {id}.")
    return f"Forgot memory {id}."
