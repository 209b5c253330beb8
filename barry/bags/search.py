"""Ranks short texts against a plain description, with SQLite's full-text index."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing

_MOST_WORDS = 64


def _any_word(description: str) -> str:
    """A full-text query in which nothing that was typed counts as syntax."""
    return " OR ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", _spaced(description))[:_MOST_WORDS]) or '""'


def rank(texts: Mapping[str, str], description: str, limit: int) -> list[str]:
    """The names of the best matches. A word in a name counts thrice, and an exact name comes first."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(name UNINDEXED, words, text, tokenize=porter)")
        index.executemany("INSERT INTO texts VALUES (?, ?, ?)", ((n, _spaced(n), text) for n, text in texts.items()))
        best = "SELECT name FROM texts WHERE texts MATCH ? ORDER BY name != ?, bm25(texts, 0, 3, 1), name LIMIT ?"
        return [name for (name,) in index.execute(best, (_any_word(description), description.strip(), limit))]


def _spaced(text: str) -> str:
    return f"{text} {spaced}" if (spaced := re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)) != text else text
