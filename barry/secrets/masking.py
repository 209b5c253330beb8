"""Replaces known secret values with `[secret:NAME]`."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import msgspec

T = TypeVar("T")

SHORTEST = 6
"""A shorter value, such as `true` or a port, turns up everywhere by chance, and masking it would ruin the text."""
PLAIN_WORD = "[a-z_-]{0,12}"
"""A regex for a password such as `postgres`, which is also a word in code and data."""
_SHORTEST_LINE = 16
_BASE64_COLUMNS = 76
_ELLIPSIS = "…"


class Mask:
    def __init__(self, *secrets: Mapping[str, str]) -> None:
        self._labels = {
            form: f"[secret:{name}]"
            for values in secrets
            for name, value in values.items()
            if len(value) >= SHORTEST
            for form in _forms(value)
        }
        # The longest first, in case one value holds another.
        self._forms = sorted(self._labels, key=len, reverse=True)
        self._needles = _shortest_of(self._forms)
        self._json_needles = [json.dumps(form, ensure_ascii=False)[1:-1] for form in self._needles]

    def text(self, text: str) -> str:
        if present := [form for form in self._forms if form in text]:
            text = re.sub("|".join(map(re.escape, present)), lambda match: self._labels[match[0]], text)
        return self._mask_around_cuts(text) if _ELLIPSIS in text else text

    def hidden_by_labels(self, text: str) -> dict[str, str]:
        """For each form of a secret whose label is in the text, that label."""
        return {form: label for form, label in self._labels.items() if label in text} if "[secret:" in text else {}

    def value(self, value: T) -> T:
        """Masks every string in a message or in decoded JSON. Returns the same object if it holds no secret."""
        masked: Any = value
        if isinstance(value, str):
            masked = self.text(value)
        elif isinstance(value, dict):
            masked = {self.value(key): self.value(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            masked = type(value)(map(self.value, value))
        elif isinstance(value, msgspec.Struct):
            masked = msgspec.structs.replace(value, **self.value(msgspec.structs.asdict(value)))
        return value if masked == value else masked

    def message(self, message: T) -> T:
        """The same as `value`, but faster for a message that holds no secret."""
        encoded = msgspec.msgpack.encode(message).decode(errors="replace")
        return (
            self.value(message) if _ELLIPSIS in encoded or any(form in encoded for form in self._needles) else message
        )

    def json(self, raw: msgspec.Raw) -> msgspec.Raw:
        """JSON's optional escapes can disguise a secret, so text that has one is decoded and then masked."""
        text = str(raw, errors="replace")
        may_hide_one = bool(self._forms) and "\\" in text and ("\\u" in text or "\\/" in text)
        if not may_hide_one and not any(form in text for form in self._json_needles):
            return raw
        return msgspec.Raw(json.dumps(self.value(json.loads(text))).encode())

    def _mask_around_cuts(self, text: str) -> str:
        """A denial quotes only both ends of a long command, and its cut can fall inside a secret."""
        for form in self._forms:
            if form[:SHORTEST] not in text and form[-SHORTEST:] not in text:
                continue
            for length in range(min(len(form) - 1, 100), SHORTEST - 1, -1):
                text = text.replace(form[:length] + _ELLIPSIS, self._labels[form] + _ELLIPSIS)
                text = text.replace(_ELLIPSIS + form[-length:], _ELLIPSIS + self._labels[form])
        return text


def _shortest_of(forms: list[str]) -> list[str]:
    """Leaves out each form that is another form plus a character or two, since a search for the shorter finds both."""
    known = set(forms)
    return [form for form in forms if not any(form[:-cut] in known for cut in (1, 2))]


def _forms(value: str) -> Iterator[str]:
    """The value itself, and the encodings in which programs commonly print it."""
    yield value
    if len(value.strip()) >= SHORTEST:
        yield value.strip()
    yield from (json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    yield json.dumps(value)[1:-1].replace("/", "\\/")  # as PHP writes it
    yield re.sub("[&<>]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(value, ensure_ascii=False)[1:-1])  # and Go
    yield repr(value)[1:-1]
    data = os.fsencode(value)
    yield from (quote(data), quote(data, safe=""), quote_plus(data))
    yield from _in_base64(data)
    # A key of many lines is logged, or searched, a line at a time.
    yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE)


def _in_base64(data: bytes) -> Iterator[str]:
    """The value encoded alone, and at each of three offsets in a longer text such as `user:password`."""
    whole = base64.b64encode(data).decode().rstrip("=")
    yield whole
    for offset, first in enumerate((0, 2, 3)):
        # The characters at either end also depend on the neighbouring bytes.
        yield base64.b64encode(bytes(offset) + data).decode()[first : (offset + len(data)) * 8 // 6]
    certain = whole[: len(data) * 8 // 6]
    lines = (certain[start : start + _BASE64_COLUMNS] for start in range(0, len(certain), _BASE64_COLUMNS))
    yield from (line for line in lines if len(line) >= _SHORTEST_LINE)
