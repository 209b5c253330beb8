"""Whether a harness's own prompt can show a whole call. Any other call waits for `barry approve`."""

import re
import textwrap

from rich.cells import cell_len

from barry.approvals.text import WholeCall, visible

_SHOWN_BY_HARNESS = {
    ("claude-code", "Bash"): ("command",),
    ("claude-code", "Write"): ("content",),
    ("claude-code", "Edit"): ("old_string", "new_string"),
}
"""The arguments that a prompt shows by itself, in a box that scrolls."""
# How much of a reason Claude Code and pi show on a terminal of 80 by 24. Both cut the rest.
_ROWS, _COLUMNS = 9, 72
# The largest argument that the tests see a prompt show. Claude Code leaves out an argument that has a much longer line.
_MAX_LINES, _MAX_LINE_LENGTH, _MAX_CHARACTERS = 400, 1000, 12_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def text_for_prompt(harness: str, whole: WholeCall) -> str | None:
    """What the prompt must add to show the whole call, or None if it has no room for that."""
    texts = {name: value for name, value in whole.arguments.items() if isinstance(value, str)}
    if any(map(_CONTROL.search, texts.values())):  # the harness prints its own copy, which could drive the terminal
        return None
    shown_by_harness = _SHOWN_BY_HARNESS.get((harness, whole.tool), ())
    shown = {name for name in shown_by_harness if name in texts and _is_shown_whole(texts[name])}
    text = whole._replace(arguments={name: it for name, it in whole.arguments.items() if name not in shown}).text
    return text if len(text) <= _ROWS * _COLUMNS and _rows(text) <= _ROWS else None


def _is_shown_whole(value: str) -> bool:
    if len(value) > _MAX_CHARACTERS or visible(value) != value:
        return False
    lines = value.split("\n")
    return len(lines) <= _MAX_LINES and max(map(len, lines)) <= _MAX_LINE_LENGTH


def _rows(text: str) -> int:
    """A row that has wide characters may take two."""
    rows = (row for line in text.split("\n") for row in textwrap.wrap(line, _COLUMNS))
    return sum(1 + (cell_len(row) > _COLUMNS) for row in rows)
