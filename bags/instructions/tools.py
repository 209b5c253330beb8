"""The instructions that the calling session started with."""

import re
import sqlite3
from contextlib import closing
from typing import Any

from barry import Context, ToolError, tool

MOST_RESULTS = 20


@tool(access="read")
def search_instructions(context: Context, query: str = "") -> list[dict[str, str]]:
    """Find standing guidance for a task, the best match first. With no query, list it all."""
    instructions = _instructions(context)
    names = list(instructions)
    if words := re.findall(r"[^\W_]+", query)[:64]:
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE texts USING fts5(name, description, body, tokenize=porter)")
            index.executemany("INSERT INTO texts VALUES (:name, :description, :body)", instructions.values())
            best = "SELECT name FROM texts(?) ORDER BY bm25(texts, 5, 3, 1) LIMIT ?"
            names = [name for (name,) in index.execute(best, (" OR ".join(f'"{it}"' for it in words), MOST_RESULTS))]
    return [{"name": name, "description": instructions[name]["description"]} for name in names]


@tool(access="read")
def get_instructions(name: str, context: Context) -> str:
    """Read one instruction in full."""
    if not (instruction := _instructions(context).get(name)):
        raise ToolError(f"There is no instruction `{name}`. search_instructions lists them.")
    return str(instruction["body"])


def _instructions(context: Context) -> dict[str, dict[str, Any]]:
    return {instruction["name"]: instruction for instruction in context.call({"type": "sessions.instructions"})}
