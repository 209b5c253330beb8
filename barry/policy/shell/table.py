"""The table of programs, loaded from `programs/*.toml`. `docs/policy.md` describes the notation."""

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

COMMAND_ROLES = frozenset({"command", "command-line", "remote-command", "remote-line", "arguments"})
"""An operand with one of these roles takes all the words after it too."""

MARKS = {
    # Whether it is read-only
    "read-only": "changes nothing, unless a role or another mark says that it does",
    "read-only-bare": "is read-only when it has no operands",
    "changes": "changes something, whatever else is marked",
    "dry-run": "only shows what it would do",
    "unsafe": "changes which code runs",
    "unknowable": "makes later commands run something that can't be known",
    "harmless": "needs no entry in an allow-list",
    "no-dry-run": "ignores `--dry-run`, and does the real thing",
    # Other commands
    "wrapper": "is harmless and read-only when it does no more than start a command",
    "assigns": "takes `NAME=value` words before its command",
    "versioned": "takes its command as `name@version`",
    "opens-shell": "starts a shell on its input when it has no command",
    "inert": "doesn't run its command after all",
    # Files
    "recursive": "reaches everything beneath a folder",
    "follows": "follows links on the way",
    "skips-ignored": "leaves alone the files in a folder that git ignores",
    "unfiltered": "may take in files that it was told to exclude",
    "reads-input": "searches its input, if it has any, rather than the working directory",
    "packs": "puts its operands in an archive",
    "slash-copies-contents": "copies what is in `folder/` rather than the folder",
    "discards": "is meant to destroy what the files that it writes hold",
    "overwrites": "replaces what the files that it writes hold",
    "preserves": "overwrites nothing after all: it appends, skips what exists, or keeps a backup",
    "moves": "removes its sources",
    "deletes": "removes what is already at its destination",
    # The network
    "fetches": "connects",
    "sends": "connects and changes something there",
    "posts": "counts as sending wherever it connects, without that making it any less read-only",
    "has-body": "sends, unless the method says otherwise",
    "goes-anywhere": "may connect to places that aren't on its command line",
    "offline": "doesn't connect after all",
    # How its words are read
    "own-options": "doesn't share its options with its subcommands",
    "dashless": "takes a first word of options with no dash",
    "plus-options": "takes `+x` as an option",
    "plus-toolchain": "takes `+name` as neither option nor operand",
    "lists": "acts on each of its last operands, so an exception has to name them all",
    "goals": "runs each of its operands, so a rule's word matches any of them",
    "shorthand": "is no more than the options that it implies",
    "last": "is the last option: its value and the words after it are the operands",
}
"""What an entry, or one of its options, can say about the program."""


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
    """A `ProgramEntry` as the TOML file has it."""

    operands: str = "mention*"
    options: str = ""
    marks: str = ""
    when: dict[str, str] = {}
    """Other operands, by the options that call for them."""
    handler: str | None = None
    host: str | None = None
    style: Literal["getopt", "abbreviated", "single-dash", "words"] | None = None


class ProgramEntry:
    """A program or a subcommand. Its options are compiled on first use, which keeps loading quick."""

    def __init__(self, name: str, spec: Spec, parent: ProgramEntry | None, style: str) -> None:
        self.name = name
        self.spec = spec
        self.parent = parent
        self.style: str = spec.style or (parent.style if parent else style)
        self.host: str | None = spec.host or (parent.host if parent else None)
        self.handler: str | None = spec.handler or (parent.handler if parent else None)
        self.subcommands: dict[str, ProgramEntry] = {}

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
    def has_only_plain_options(self) -> bool:
        """Whether the program stays read-only under any option at all."""
        options = self.options.values()
        return not self.handler and all(not o.marks and set(o.roles) <= {"text", "input"} for o in options)

    @cached_property
    def operands(self) -> Operands:
        return _operands(self.spec.operands)

    @cached_property
    def runs_commands(self) -> bool:
        """Whether an operand can start a command, under any options."""
        layouts = (self.operands, *(operands for _, operands in self.variants))
        return any(COMMAND_ROLES.intersection(layout.first) for layout in layouts)

    @cached_property
    def variants(self) -> list[tuple[list[list[str]], Operands]]:
        """The `when` entries, last first. An entry applies if one option of each of its groups is given."""
        return [
            ([group.split(",") for group in condition.split()], _operands(operands))
            for condition, operands in reversed(self.spec.when.items())
        ]


def _operands(text: str) -> Operands:
    before, star, after = text.partition("*")
    first = before.split()
    middle = first.pop() if star else None
    return Operands(tuple(first), middle, tuple(after.split()))


UNLISTED_PROGRAM = ProgramEntry("", Spec(), None, "getopt")
"""The entry for every program that is not in the table."""


def lookup(name: str) -> ProgramEntry | None:
    """The entry for a program's base name. The name may end in a version, and on macOS `GIT` runs `git`."""
    table = programs()
    return table.get(name) or table.get(_VERSION_SUFFIX.sub("", name.lower()))


@cache
def programs() -> dict[str, ProgramEntry]:
    table: dict[str, ProgramEntry] = {}
    for path in sorted(_FOLDER.glob("*.toml")):
        family = tomllib.loads(path.read_text(encoding="utf-8"))
        style = family.pop("style", "getopt")
        for header, spec in msgspec.convert(family, dict[str, Spec]).items():
            _add(table, None, header.split(), spec, style)
    return table


def _add(level: dict[str, ProgramEntry], parent: ProgramEntry | None, path: list[str], spec: Spec, style: str) -> None:
    """Add `a|b,c d`: the subcommand `d` of `a`, and of `b`, which is also spelled `c`."""
    for names in path[0].split("|"):
        spellings = names.split(",")
        if len(path) == 1 and spellings[0] in level:
            raise ValueError(f"the table of programs has `{spellings[0]}` twice, or after its subcommands")
        if spellings[0] not in level:
            # A group that has no entry of its own, such as `gh pr`, is like its parent.
            own = spec if len(path) == 1 else Spec(marks=parent.spec.marks if parent else "")
            level.update(dict.fromkeys(spellings, ProgramEntry(spellings[0], own, parent, style)))
        if len(path) > 1:
            entry = level[spellings[0]]
            _add(entry.subcommands, entry, path[1:], spec, style)
