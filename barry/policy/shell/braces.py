"""Brace expansion: `a{b,c}` and `{1..3}`."""

import re
from collections.abc import Sequence
from itertools import pairwise

from barry.policy.disk import Disk
from barry.policy.shell.limits import MAX_BRACE_WORDS, CommandTooLarge, deeper
from barry.policy.shell.syntax import Bare, Part
from barry.policy.shell.unknown import UNKNOWN

_MARKS = re.compile(r"([{,}])")
_RANGE = re.compile(r"(?:(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?([0-9]{1,18}))?")
_OPEN, _COMMA, _CLOSE = Bare("{"), Bare(","), Bare("}")
_LONGEST_COUNT = 32


def expand_braces(parts: Sequence[Part], disk: Disk) -> list[list[Part]]:
    tokens: list[Part] = []
    for part in parts:
        if isinstance(part, Bare):
            tokens += [Bare(text) for text in _MARKS.split(part.text) if text]
        else:
            tokens.append(part)
    return _expand(tokens, disk, 0)


def _expand(tokens: list[Part], disk: Disk, depth: int) -> list[list[Part]]:
    disk.spend(1 + len(tokens) // 4)
    words: list[list[Part]] = [[]]
    done = 0
    for marks in _groups(tokens):
        if marks[0] < done:
            continue
        pieces = [tokens[start + 1 : end] for start, end in pairwise(marks)]
        choices: list[list[Part]] = []
        for piece in pieces:
            choices += _expand(piece, disk, deeper(depth)) if len(pieces) > 1 else _range(piece)
            if len(words) * len(choices) > MAX_BRACE_WORDS:
                raise CommandTooLarge(f"its braces expand to more than {MAX_BRACE_WORDS:,} words")
        if choices:
            disk.spend(len(words) * len(choices) * (1 + marks[-1] // 50))
            words = [word + tokens[done : marks[0]] + choice for word in words for choice in choices]
            done = marks[-1] + 1
    disk.spend(len(words) * (len(tokens) // 50))
    return [word + tokens[done:] for word in words]


def _groups(tokens: list[Part]) -> list[list[int]]:
    """The places of each pair of braces that could expand, with those of its own commas between."""
    unclosed: list[list[int]] = []
    groups = []
    for index, token in enumerate(tokens):
        if token == _OPEN:
            unclosed.append([index])
        elif unclosed and token == _COMMA:
            unclosed[-1].append(index)
        elif unclosed and token == _CLOSE:
            marks = unclosed.pop()
            if len(marks) > 1 or index == marks[0] + 2:
                groups.append([*marks, index])
    return sorted(groups)


def _range(piece: list[Part]) -> list[list[Part]]:
    match = _RANGE.fullmatch(piece[0].text) if isinstance(piece[0], Bare) else None
    if not match:
        return []
    first, last = (int(match[1]), int(match[2])) if match[1] else (ord(match[3]), ord(match[4]))
    direction = 1 if first <= last else -1
    values = range(first, last + direction, direction * (int(match[5] or 1) or 1))
    if not match[1]:
        return [[chr(value)] for value in values]
    padded = any(end.startswith("0") and end != "0" for end in match.group(1, 2))
    width = max(len(match[1]), len(match[2])) if padded else 0
    if len(values) > _LONGEST_COUNT:
        # A long count is ordinary, and one number tells as much as the next.
        return [[f"{first:0{width}}"], [UNKNOWN]]
    return [[f"{value:0{width}}"] for value in values]
