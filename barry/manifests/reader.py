"""The one YAML reader: bytes to a tree in which every value knows its file and line.

It refuses what YAML lets pass in silence. A duplicate key would erase a list of rules, and an unquoted
`*.pem` is an alias. `no`, `12:30` and `010` stay the text that they appear to be.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

import yaml

from barry.protocol.messages import Refusal

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
RESTORE = "Restore it from version control or a backup"

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,30})\Z")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+\Z")
_NO_BREAK_SPACE = "\u00a0"


class ManifestError(Refusal):
    def __init__(self, origin: str, problem: str) -> None:
        if _NO_BREAK_SPACE in problem and "U+00A0" not in problem:  # the quoted text would look correct
            problem += " That text has a no-break space; type its spaces again."
        super().__init__(f"{origin}: {problem}" if origin else problem)


class Located(str):
    """Text that knows its file and line. Every string of a converted manifest is `Located`, for later errors."""

    __slots__ = ("origin",)
    origin: str

    def __new__(cls, text: str, origin: str) -> Self:
        located = super().__new__(cls, text)
        located.origin = origin
        return located


def origin_of(text: str) -> str:
    """`file:line`, or nothing for text that came from elsewhere, such as the command line."""
    return text.origin if isinstance(text, Located) else ""


class Node(NamedTuple):
    value: "dict[Located, Node] | list[Node] | str | int | float | bool | None"
    origin: str
    spelled: str = ""
    """A scalar as it was typed, for when `1.10` or `true` turns out to be meant as text."""


def parse(data: bytes, file: str) -> Node:
    if len(data) > MAX_BYTES:
        raise ManifestError(file, "the file is over the limit of 1 MiB for a manifest.")
    try:
        events = yaml.parse(data, Loader=yaml.CSafeLoader)
        document = Node(None, f"{file}:1")
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                node = _build(event, events, file, depth=1)
                if node.value is not None and document.value is not None:
                    raise ManifestError(node.origin, "a second document starts here; remove the `---` above it.")
                document = document if node.value is None else node
        return document
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, file) from None
    except yaml.reader.ReaderError as error:
        if data.endswith(b"\0\0") or not data.strip(b"\0"):  # UTF-16 text ends in at most one NUL
            raise ManifestError(file, f"the file is damaged: NUL bytes have replaced its text. {RESTORE}.") from None
        line = data.count(b"\n", 0, error.position) + 1
        raise ManifestError(f"{file}:{line}", f"{error.reason}; save the file as UTF-8 text.") from None


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, file: str) -> ManifestError:
    complaint = ", ".join(filter(None, (error.context, error.problem)))
    # An unclosed quote or bracket is noticed late, and is best shown where it opens.
    opens_earlier = any(word in complaint for word in ("quoted", "flow", "simple key"))
    mark = (error.context_mark if opens_earlier else None) or error.problem_mark
    line = mark.line + 1 if mark else 1
    advice = 'Indent with spaces, and put a value with symbols in quotes, as in "*.pem".'
    if (offset := data.find(_NO_BREAK_SPACE.encode())) >= 0:  # YAML takes it for a letter, and an editor hides it
        advice += f" Line {len(data[: offset + 1].splitlines())} has a no-break space; type its spaces again."
    return ManifestError(f"{file}:{line}", f"this is not valid YAML ({complaint}). {advice}")


def _build(event: yaml.Event, events: Iterator[yaml.Event], file: str, depth: int) -> Node:
    origin = f"{file}:{event.start_mark.line + 1 if event.start_mark else 1}"
    if getattr(event, "anchor", None) or getattr(event, "tag", None):
        problem = 'YAML reads a leading `*`, `&` or `!` as syntax; put the value in quotes, as in "*.pem".'
        raise ManifestError(origin, f"{problem} Barry takes no anchors or tags.")
    if isinstance(event, yaml.ScalarEvent):
        return Node(event.value if event.style else _plain_scalar(event.value), origin, event.value)
    if depth > MAX_DEPTH:
        raise ManifestError(origin, f"this is nested deeper than the limit of {MAX_DEPTH} levels.")
    items = []
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        items.append(_build(inner, events, file, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent) and _joins_two_entries(inner, event):
            problem = f"the lines from here are read as one entry, `{items[-1].spelled}`"
            raise ManifestError(items[-1].origin, f"{problem}; add the missing comma, or line up the dashes.")
    return Node(items if isinstance(event, yaml.SequenceStartEvent) else _mapping(items), origin)


def _joins_two_entries(item: yaml.Event, sequence: yaml.SequenceStartEvent) -> bool:
    """YAML joins unquoted lines, which turns two rules into one that matches nothing."""
    if not isinstance(item, yaml.ScalarEvent) or item.style or not (item.start_mark and item.end_mark):
        return False
    return item.end_mark.line > item.start_mark.line and (bool(sequence.flow_style) or " - " in item.value)


def _plain_scalar(text: str) -> str | int | float | bool | None:
    if text in _NULLS:
        return None
    if _INTEGER.match(text):
        return int(text)
    return float(text) if _DECIMAL.match(text) else _BOOLEANS.get(text, text)


def _mapping(items: list[Node]) -> dict[Located, Node]:
    mapping: dict[Located, Node] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key.value, dict | list):
            raise ManifestError(key.origin, "a key must be plain text; put a value with `{` or `[` in quotes.")
        if key.spelled in mapping:
            line = next(earlier for earlier in mapping if earlier == key.spelled).origin.rpartition(":")[2]
            raise ManifestError(key.origin, f"duplicate key `{key.spelled}` (also on line {line}); merge the two.")
        mapping[Located(key.spelled, key.origin)] = value
    return mapping


_KEYS_THAT_RESTRICT = frozenset(("bounds", "bound", "enforce", "hooks", "files", "shell", "network"))


def check_complete(data: bytes, document: Node, file: str, *, advice_if_intended: str) -> None:
    """Refuses an empty or cut-off manifest, which is valid YAML and would only have fewer rules."""
    if document.value is None:
        raise ManifestError(file, f"the file is empty, or holds only comments. {RESTORE}, or {advice_if_intended}.")
    last_key, last = "", document
    while isinstance(last.value, dict | list) and last.value:
        last_key, last = [*last.value.items()][-1] if isinstance(last.value, dict) else ("", last.value[-1])
    ends_at_key = last.value is None and data.rstrip().endswith(f"{last_key}:".encode())
    if ends_at_key and (last_key in _KEYS_THAT_RESTRICT or not data.endswith(b"\n")):
        problem = f"the file ends at `{last_key}:`, as if it was cut off. {RESTORE}, or remove that line."
        raise ManifestError(file, problem)
