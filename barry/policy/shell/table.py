"""The table of programs, loaded from `programs/*.toml`. `docs/shell.md` describes the notation."""

from __future__ import annotations

import re
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

_FOLDER = Path(__file__).with_name("programs")
_VERSION_SUFFIX = re.compile(r"(?<=[a-z])[0-9][0-9.]{0,8}\Z")


class Option(Struct, frozen=True):
    name: str
    """Its first spelling, which stands for all of them."""
    roles: tuple[str, ...]
    """One for each value that it takes."""
    attached_only: bool
    """Its value is optional, and so is never the next word."""
    marks: tuple[str, ...]


class Operands(Struct, frozen=True):
    """The roles of the operands: the first ones, any number in the middle, and the last ones."""

    first: tuple[str, ...]
    middle: str | None
    last: tuple[str, ...]

    def roles(self, count: int) -> list[str]:
        spare = count - len(self.first) - len(self.last)
        return [*self.first, *[self.middle or "text"] * spare, *self.last][:count]


class Spec(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry as it is written."""

    operands: str = "mention*"
    options: str = ""
    marks: str = ""
    when: dict[str, str] = {}
    """Other operands, by the options that call for them."""
    default: str | None = None
    """The operand that is assumed when none is given."""
    handler: str | None = None
    host: str | None = None
    style: Literal["getopt", "abbreviated", "single-dash", "words"] | None = None


class Entry:
    """A program or a subcommand. Its options are compiled on first use, which keeps loading quick."""

    def __init__(self, name: str, spec: Spec, parent: Entry | None, style: str) -> None:
        self.name = name
        self.spec = spec
        self.parent = parent
        self.style: str = spec.style or (parent.style if parent else style)
        self.host: str | None = spec.host or (parent.host if parent else None)
        self.handler: str | None = spec.handler or (parent.handler if parent else None)
        self.subcommands: dict[str, Entry] = {}

    @cached_property
    def marks(self) -> frozenset[str]:
        return frozenset(self.spec.marks.split())

    @cached_property
    def options(self) -> dict[str, Option]:
        inherits = self.parent is not None and "own-options" not in self.parent.marks
        options = dict(self.parent.options) if self.parent and inherits else {}
        for token in self.spec.options.split():
            head, *marks = token.split(":")
            names, *roles = head.split("=")
            spellings = names.split(",")
            attached_only = bool(roles) and roles[0].startswith("?")
            named = tuple(role.lstrip("?") or "text" for role in roles)
            options.update(dict.fromkeys(spellings, Option(spellings[0], named, attached_only, tuple(marks))))
        return options

    @cached_property
    def operands(self) -> Operands:
        return _operands(self.spec.operands)

    @cached_property
    def variants(self) -> list[tuple[list[list[str]], Operands]]:
        """Each holds if one option of every group is given. The last one that holds is used."""
        return [
            ([group.split(",") for group in condition.split()], _operands(operands))
            for condition, operands in reversed(self.spec.when.items())
        ]


def _operands(text: str) -> Operands:
    before, star, after = text.partition("*")
    first = before.split()
    middle = first.pop() if star else None
    return Operands(tuple(first), middle, tuple(after.split()))


UNLISTED = Entry("", Spec(), None, "getopt")


def lookup(name: str) -> Entry | None:
    """The entry for a program's base name, which may end in a version, as `python3.12` does."""
    table = programs()
    return table.get(name) or table.get(_VERSION_SUFFIX.sub("", name))


@cache
def programs() -> dict[str, Entry]:
    table: dict[str, Entry] = {}
    for path in sorted(_FOLDER.glob("*.toml")):
        family = tomllib.loads(path.read_text(encoding="utf-8"))
        style = family.pop("style", "getopt")
        for header, spec in msgspec.convert(family, dict[str, Spec]).items():
            _add(table, None, header.split(), spec, style)
    return table


def _add(level: dict[str, Entry], parent: Entry | None, path: list[str], spec: Spec, style: str) -> None:
    """Add `a|b,c d`: the subcommand `d` of `a`, and of `b`, which is also spelled `c`."""
    for names in path[0].split("|"):
        spellings = names.split(",")
        if len(path) == 1 and spellings[0] in level:
            raise ValueError(f"the table of programs has `{spellings[0]}` twice, or after its subcommands")
        if spellings[0] not in level:
            # A group that has no entry of its own, such as `gh pr`, is like its parent.
            own = spec if len(path) == 1 else Spec(marks=parent.spec.marks if parent else "")
            level.update(dict.fromkeys(spellings, Entry(spellings[0], own, parent, style)))
        if len(path) > 1:
            entry = level[spellings[0]]
            _add(entry.subcommands, entry, path[1:], spec, style)
