"""Renders a whole call as text that reads the same on any terminal or page."""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from barry.policy.calls import parts_of
from barry.protocol.policy import Call, Policy
from barry.secrets.masking import Mask

LARGEST_CALL = 1 << 20
"""In bytes. A larger call can't be approved."""

# Python calls these printable, but they are drawn as nothing or as a blank: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_CODE_OPENS, _CODE_CLOSES = "\u27e8", "\u27e9"
_MAX_STACKED_MARKS = 3
_MAX_DEPTH = 100


class WholeCall(NamedTuple):
    """All that a person must see to approve a call, with its secrets masked."""

    identity: str
    workspace: str
    cwd: str
    tool: str
    subject: str
    arguments: dict[str, Any]

    @property
    def text(self) -> str:
        """No argument can pass for a heading or for another argument, as each of its lines is indented and marked."""
        folder = {"Folder": self.cwd} if self.cwd != self.workspace else {}
        headings = {"Identity": self.identity, "Project": self.workspace, **folder, "Tool": self.tool}
        lines = [f"{name}: {visible_line(value)}" for name, value in headings.items()]
        return "\n".join([*lines, *(line for it in self.arguments.items() for line in _argument_lines(*it))])


def describe_call(tool: str, call: Call, arguments: Mapping[str, Any], policy: Policy, mask: Mask) -> WholeCall | None:
    """None if the call is too large, or too deeply nested, to show."""
    if _is_too_deep(dict(arguments)) or len(encoded := msgspec.json.encode(arguments)) > LARGEST_CALL:
        return None
    masked = mask.value(json.loads(encoded, parse_int=lambda digits: _number(digits, mask)))
    subject = " ".join(mask.value(parts_of(call))) or (json.dumps(masked, ensure_ascii=False) if masked else "")
    name = f"{call.tool.namespace}:{tool}" if call.tool and call.tool.namespace and ":" not in tool else tool
    cwd = mask.text(call.cwd or policy.workspace)
    whole = WholeCall(policy.identity, policy.workspace, cwd, mask.text(name), subject, masked)
    return whole if max(len(whole.text), len(subject)) <= 2 * LARGEST_CALL else None


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    """Every reader of the audit and of the waiting calls must be able to decode the arguments."""
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth > _MAX_DEPTH or any(_is_too_deep(item, depth + 1) for item in items)


def _number(digits: str, mask: Mask) -> int | str:
    """A secret may be sent as a number. A number that the bus's format can't hold stays as its digits."""
    masked = mask.text(digits)
    return int(digits) if masked == digits and len(digits) < len(str(2**63)) else masked


def _argument_lines(name: str, value: Any) -> Iterator[str]:
    """Text follows a colon, and any other value follows an equals sign, as JSON."""
    sign, text = (":", value) if isinstance(value, str) else (" =", json.dumps(value, ensure_ascii=False, indent=2))
    label = f"  {visible_line(name)}{sign}"
    if "\n" not in text and text == text.strip():
        yield f"{label} {visible(text)}"
    else:
        yield label
        yield from (f"    | {line}" for line in visible(text).split("\n"))


def visible(text: str) -> str:
    """Each character that could hide, move or overwrite text becomes its code. Newlines and tabs stay.

    The bracket that opens a code is itself replaced, so that no text can imitate a code.
    """
    present = set(text) - {"\n", "\t"}
    hidden = {char for char in present if not char.isprintable() or _BLANK.match(char) or char == _CODE_OPENS}
    text = text.translate({ord(char): _code(char) for char in hidden})
    marks = {char for char in present - hidden if unicodedata.category(char) in ("Mn", "Me")}
    if not marks:
        return text
    # A tall stack of accents is drawn over the lines above and below it.
    runs = (("".join(run), is_mark) for is_mark, run in itertools.groupby(text, marks.__contains__))
    return "".join(
        "".join(map(_code, run)) if is_mark and len(run) > _MAX_STACKED_MARKS else run for run, is_mark in runs
    )


def visible_line(text: str) -> str:
    return visible(text).replace("\n", _code("\n"))


def _code(char: str) -> str:
    return f"{_CODE_OPENS}U+{ord(char):04X}{_CODE_CLOSES}"
