"""A transcript's events, in brief."""

import json

from protocol.transcript import Happening, Noticed, Said, ToolCalled, ToolFinished

_GLIMPSE = 160


def glimpse_of(event: Happening) -> str | None:
    """Of what the agent says and does."""
    match event:
        case Said(text) | Noticed(text):
            return text
        case ToolCalled(_, tool, arguments):
            return f"  {tool} {_one_line(json.dumps(arguments, ensure_ascii=False))}"
        case ToolFinished(_, output, True):
            return output.strip()[: 4 * _GLIMPSE]
        case ToolFinished(_, output):
            return f"    {_one_line(output)}"
    return None


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _GLIMPSE else f"{line[:_GLIMPSE]}…"
