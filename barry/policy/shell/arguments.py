"""Sorts a command's words into subcommands, options and operands, as its entry in the table directs."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from barry.policy.shell.table import COMMAND_ROLES, UNLISTED_PROGRAM, Operands, Option, ProgramEntry, lookup
from barry.policy.shell.unknown import UNKNOWN

_SYSTEM_FOLDERS = frozenset(
    {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/opt/homebrew/bin"}
)


class ParsedArguments(Struct):
    argv: Sequence[str]
    program: str
    """The base name, in the table's first spelling."""
    entry: ProgramEntry
    """The table's entry for the innermost subcommand."""
    subcommands: list[str] = []
    operands: list[str] = []
    maybe_values: set[int] = set()
    """The indexes in `words` of the words that follow an unlisted option, and so may be that option's value."""
    options: dict[str, list[str]] = {}
    """The values of each option given, under its first spelling."""
    values: list[tuple[str, str]] = []
    """The role and text of every option's value, in order."""
    marks: set[str] = set()
    """The marks of the entry and of the options given. `table.MARKS` explains each."""
    rest: Sequence[str] = ()
    """The words of a command that the program goes on to run."""
    rest_role: str = ""
    implied: frozenset[str] = frozenset()
    """The options that it has only because another implies them."""
    set_to_false: frozenset[str] = frozenset()
    """The switches that it has only in the form `--push=false`."""

    @property
    def words(self) -> list[str]:
        return self.subcommands + self.operands

    @property
    def is_system_program(self) -> bool:
        folder, slash, _ = self.argv[0].rpartition("/")
        return not slash or folder in _SYSTEM_FOLDERS

    @property
    def has_unknown_subcommand(self) -> bool:
        return bool(self.entry.subcommands and self.operands) and any(
            name.startswith(self.operands[0].partition(UNKNOWN)[0]) and UNKNOWN in self.operands[0]
            for name in self.entry.subcommands
        )

    @property
    def hides_subcommand(self) -> bool:
        """As in `git $SUB`. After a known subcommand, as in `git stash $X`, the word is more likely an operand."""
        return not self.subcommands and self.has_unknown_subcommand

    def give_option(self, name: str) -> None:
        """For a word that amounts to an option, as the `+main` of a push does to `--force`."""
        self.options.setdefault(name, [])
        self.implied -= {name}
        self.set_to_false -= {name}

    def note_switch(self, name: str, value: str | None) -> None:
        """Before the option is recorded. To a GNU-style program, `false` is a value like any other."""
        if value == "false" and name not in self.options and self.entry.style != "abbreviated":
            self.set_to_false |= {name}
        elif self.set_to_false:
            self.set_to_false -= {name}

    def layout(self) -> Operands:
        for groups, operands in self.entry.variants:
            if all(any(name in self.options for name in group) for group in groups):
                return operands
        return self.entry.operands


def parse_arguments(argv: Sequence[str], *, as_rule: bool = False) -> ParsedArguments:
    """A rule's options are taken as written, while a command also gets the options that its own imply."""
    name = argv[0].rpartition("/")[2]
    entry = lookup(name) or UNLISTED_PROGRAM
    parsed = ParsedArguments(argv, entry.name or name, entry)
    words = iter(_with_dashes(argv[1:], entry) if "dashless" in entry.marks else argv[1:])
    takes_options = entry.style != "words"
    after_unlisted = False
    for word in words:
        if takes_options and word[:1] == "-" and word != "-":
            takes_options = word != "--"
            after_unlisted = takes_options and _read_option(parsed, word, words)
            if "last" in parsed.marks:
                parsed.rest = [*(value for _, value in parsed.values[-1:]), *words]
                parsed.rest_role = "arguments"
            continue
        if word[:1] == "+" and "plus-options" in entry.marks and not parsed.operands:
            _read_option(parsed, "-" + word[1:], words)
            continue
        if word[:1] == "+" and "plus-toolchain" in entry.marks:
            continue
        if after_unlisted:
            parsed.maybe_values.add(len(parsed.subcommands) + len(parsed.operands))
        if word in entry.subcommands and (not parsed.operands or _operand_is_option_value(parsed)):
            entry = parsed.entry = entry.subcommands[word]
            parsed.maybe_values.discard(len(parsed.subcommands) + 1)
            parsed.operands.clear()
            parsed.subcommands.append(entry.name)
        elif _starts_command(parsed):
            parsed.rest = [word, *words]
        else:
            parsed.operands.append(word)
        after_unlisted = False
    parsed.marks |= entry.marks
    if not as_rule:
        for mark in parsed.marks:
            if mark[0] == "-" and mark not in parsed.options:  # a mark that is spelled like an option implies it
                parsed.options[mark] = []
                parsed.implied |= {mark}
    return parsed


def _operand_is_option_value(parsed: ParsedArguments) -> bool:
    """Whether the one operand before a subcommand is better read as the value of an unlisted option."""
    return len(parsed.operands) == 1 and len(parsed.subcommands) in parsed.maybe_values


def _starts_command(parsed: ParsedArguments) -> bool:
    if not parsed.entry.runs_commands:
        return False
    first = parsed.layout().first
    if first and first[-1] in COMMAND_ROLES and len(parsed.operands) >= len(first) - 1:
        parsed.rest_role = first[-1]
        return True
    return False


def _read_option(parsed: ParsedArguments, word: str, words: Iterator[str]) -> bool:
    """Record one word of options. Returns whether it is unlisted, so the next word may be its value."""
    entry = parsed.entry
    name, equals, value = word.partition("=")
    if entry.style == "single-dash" and name.startswith("--"):
        name = name[1:]
    if not (name.startswith("--") or entry.style == "single-dash" or (len(name) > 2 and name in entry.options)):
        return _read_bundle(parsed, word, words)
    option = entry.options.get(name) or _abbreviated(entry, name)
    if option:
        _record(parsed, option, value if equals else None, words)
        return False
    if UNKNOWN in name:
        parsed.marks.add("unknown-option")
    elif name.startswith("--no-d"):  # `--no-dry-run`, however it is abbreviated
        parsed.marks.discard("dry-run")
    parsed.note_switch(name, value)
    parsed.options.setdefault(name, [])
    if equals:
        parsed.options[name].append(value)
        parsed.values.append(("unlisted", value))
    return not equals


def _read_bundle(parsed: ParsedArguments, word: str, words: Iterator[str]) -> bool:
    """`_read_option`, for short options in one word, as in `-rf`."""
    options = parsed.entry.options
    option = None
    for index in range(1, len(word)):
        name = "-" + word[index]
        if name == "-=":
            parsed.values.append(("unlisted", word[index + 1 :]))
            return False
        if word[index] == UNKNOWN:
            parsed.marks.add("unknown-option")
        option = options.get(name)
        if option is None:
            parsed.options.setdefault(name, [])
        elif option.roles:
            _record(parsed, option, word[index + 1 :] or None, words)
            return False
        else:
            _record(parsed, option, None, words)
    if parsed.entry is UNLISTED_PROGRAM and len(word) > 2:
        parsed.values.append(("unlisted", word[2:]))
    return option is None


def _abbreviated(entry: ProgramEntry, name: str) -> Option | None:
    """The program refuses an ambiguous abbreviation, so it does no harm to pick one of its meanings."""
    if entry.style != "abbreviated":
        return None
    spelling = min((known for known in entry.options if known.startswith(name)), key=len, default=None)
    return entry.options[spelling] if spelling else None


def _record(parsed: ParsedArguments, option: Option, attached: str | None, words: Iterator[str]) -> None:
    if "shorthand" in option.marks:
        parsed.options.update({mark: [] for mark in option.marks if mark[0] == "-"})
        parsed.marks.update(option.marks)
        return
    parsed.note_switch(option.name, None if option.roles else attached)
    values = parsed.options.setdefault(option.name, [])
    if attached in ("false", "none") and "dry-run" in option.marks:
        parsed.marks.discard("dry-run")
    else:
        parsed.marks.update(option.marks)
    for role in option.roles:
        value = attached if attached is not None or option.attached_only else next(words, None)
        attached = None
        if value is not None:
            values.append(value)
            parsed.values.append((role, value))


def _with_dashes(words: Sequence[str], entry: ProgramEntry) -> list[str]:
    """Respell `tar cfz a.tgz src` as `tar -c -f a.tgz -z src`."""
    if not words or not words[0].isalpha():
        return list(words)
    rest = iter(words[1:])
    respelled = []
    for letter in words[0]:
        respelled.append("-" + letter)
        option = entry.options.get("-" + letter)
        if option and option.roles:
            respelled.append(next(rest, ""))
    return [*respelled, *rest]
