"""Splits SQL into statements, far enough to tell how each one starts."""

import re
from collections.abc import Iterator

from barry.policy.shell.unknown import UNKNOWN

_NOT_CODE = re.compile(r"""'[^']*+(?:'|\Z)|--[^\n]*+|/\*.*?(?:\*/|\Z)|^[ \t]*+\\[^\n]*+""", re.DOTALL | re.MULTILINE)


def statements_in(text: str) -> Iterator[str]:
    """In lower case, with single spaces and no comments or strings. A `DELETE` of every row counts as `truncate`."""
    for statement in _NOT_CODE.sub(" ", text).lower().split(";"):
        words = statement.split()
        if words[:2] == ["delete", "from"] and "where" not in words and UNKNOWN not in "".join(words[3:]):
            words[:2] = ["truncate"]
        if words:
            yield " ".join(words)
