"""The other commands that a command may amount to, as `pnpm prisma migrate` may to `prisma migrate`.

They are guesses, from `launchers.toml` and from a program's path, and only deny and ask rules see them.
"""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.table import ProgramEntry
from barry.policy.shell.unknown import UNKNOWN

Command = Sequence[str] | str
"""A program and its arguments, or shell code."""

INTERPRETERS = frozenset("python pypy node tsx ts-node ruby jruby perl php lua Rscript julia bash sh dash zsh".split())
_MOST_GUESSES = 4
_VERSION = re.compile(r"(?<=[a-z])[0-9][0-9.]{0,8}\Z")
_PACKAGE = re.compile(r"(?:npm:|jsr:|[^#]*#)?(@?[^@=<>~\[]+?)(?:/v[0-9]+)?(?::[^/]*)?(?:[@=<>~\[].*)?", re.DOTALL)
_PACKED_PROGRAM = re.compile(r"(yarn|pnpm|npm-cli|npx-cli)(?:-[0-9.]+)?\.[cm]?js|(.+)\.phar")
_SCRIPT_ENDING = re.compile(r"\.[cm]?js\Z")
_LONGEST_NAME = 512


class _Table(NamedTuple):
    launchers: dict[str, list[tuple[list[str], str]]]
    """By program: leading words, and what follows them."""
    names: dict[str, str]


@cache
def _table() -> _Table:
    file = tomllib.loads(Path(__file__).with_name("launchers.toml").read_text(encoding="utf-8"))
    table = _Table({}, file["names"])
    for key, kind in file["launchers"].items():
        for program, *words in product(*(choices.split("|") for choices in key.split())):
            table.launchers.setdefault(program, []).append((words, kind))
    return table


def published_names(program: str) -> list[str]:
    return [name for name, usual in _table().names.items() if usual == program]


def is_interpreter(parsed: ParsedArguments) -> bool:
    return parsed.program in INTERPRETERS


def script_of(parsed: ParsedArguments) -> Sequence[str]:
    """An interpreter's script or module, with its arguments. Empty if it runs code from its command line."""
    if not is_interpreter(parsed):
        return ()
    if parsed.entry.runs_commands:
        return parsed.rest if parsed.options.keys().isdisjoint(("-c", "-e", "-p")) else ()
    if not parsed.operands or not parsed.options.keys().isdisjoint(
        ("-e", "-r") if parsed.program == "php" else ("-e",)
    ):
        return ()
    return parsed.argv[parsed.argv.index(parsed.operands[0], 1) :]


def other_names(path: str) -> list[str]:
    """The programs that the file at a path may be, apart from its own name."""
    folder, _, name = path.rpartition("/")
    names = []
    if name.startswith("__") and folder:  # `twine/__main__.py`
        names.append(folder.rpartition("/")[2])
    elif "." in name and (packed := _PACKED_PROGRAM.fullmatch(name)):
        names.append(packed[1] or packed[2])
    elif "node_modules/" in path and not folder.endswith("/.bin"):
        parts = path.rpartition("node_modules/")[2].split("/")
        package = parts[1] if parts[0].startswith("@") and len(parts) > 1 else parts[0]
        names += [package.removesuffix("-cli"), package, _SCRIPT_ENDING.sub("", name)]
    known = _table().names
    if not names:
        return [known[name]] if name in known else []
    return [it for it in dict.fromkeys(known.get(it, it) for it in (*names, name)) if it and it != name]


def guessed_commands(parsed: ParsedArguments) -> list[Command]:
    argv, program = parsed.argv, parsed.program
    launchers, names = _table()
    is_plain = program.isalpha() and argv[0] == program  # as most are, which must stay quick
    if is_plain and program not in launchers and program not in names:
        return []
    commands: list[Command] = [[name, *argv[1:]] for name in other_names(argv[0])]
    if program.startswith(("git-", "cargo-", "dotnet-")) and not parsed.entry.handler:
        parent, _, own = program.partition("-")
        commands.append([parent, own, *argv[2 if own in argv[1:2] else 1 :]])
    for leading, kind in launchers.get(program) or launchers.get(_VERSION.sub("", program)) or []:
        if (start := _after(leading, parsed)) is not None:
            commands += _KINDS[kind](parsed, start) if kind in _KINDS else _after_option(kind, argv[start:])
    if not commands:
        return commands
    # What the table of programs follows has been judged already.
    followed = parsed.rest if parsed.rest_role != "arguments" or "-m" in parsed.options else ()
    return [it for it in commands if it and it != followed and UNKNOWN not in it[0].rpartition("/")[2]]


def _after(leading: list[str], parsed: ParsedArguments) -> int | None:
    """The index in `argv` that follows a launcher's leading words, if the command has them."""
    if not leading:
        return None if parsed.subcommands else 1
    words = [word for index, word in enumerate(parsed.words) if index not in parsed.maybe_values or word in leading]
    if [*words, *parsed.rest[:1]][: len(leading)] != leading:
        return None
    index, entry = 0, parsed.entry
    while entry.parent:
        entry = entry.parent
    for name in leading:
        inner = entry.subcommands.get(name)
        places = range(index + 1, len(parsed.argv))
        index = next((i for i in places if name == parsed.argv[i] or _spells(entry, parsed.argv[i], name)), index)
        entry = inner or entry
    return index + 1


def _spells(entry: ProgramEntry, word: str, subcommand: str) -> bool:
    return word in entry.subcommands and entry.subcommands[word].name == subcommand


def _operand_starts(parsed: ParsedArguments, start: int) -> Iterator[int]:
    """Where the first operand from `start` on may be. There are several places if an option may take a value."""
    argv, options, index, found = parsed.argv, parsed.entry.options, start, 0
    may_be_value = False
    while index < len(argv) and found < _MOST_GUESSES:
        word = argv[index]
        if word.startswith(("-", "+")):
            option = options.get(word)
            if option and "last" in option.marks:
                return
            index += len(option.roles) if option and not option.attached_only else 0
            is_bare = word[0] == "-" and word != "--" and "=" not in word
            may_be_value = is_bare and (option is None or option.attached_only)
        else:
            yield index
            if not may_be_value:
                return
            may_be_value, found = False, found + 1
        index += 1


def _without_dashes(words: Sequence[str]) -> list[str]:
    """A runner takes the first `--` for itself."""
    place = words.index("--") if "--" in words else len(words)
    return [*words[:place], *words[place + 1 :]]


def _command(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    program, argv, script = parsed.program, parsed.argv, script_of(parsed)
    if is_interpreter(parsed) and not script:
        return
    if program in ("python", "pypy") and "-m" in parsed.options:
        yield [f"{script[0].rpartition('.')[2]}.py", *script[1:]]
        yield [script[0].partition(".")[0], *script[1:]]
        return
    for index in _operand_starts(parsed, start):
        words = list(argv[index:])
        if program == "hatch":  # `environment:command`
            words[0] = words[0].rpartition(":")[2]
        yield words
        if program in ("pnpm", "yarn", "bun") and "--" in words:
            yield _without_dashes(words)


def _name(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    for index in _operand_starts(parsed, start):
        yield from _command(parsed, index + 1)


def _workspace(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    for index in _operand_starts(parsed, start):
        if index + 1 < len(parsed.argv):
            yield [parsed.program, *parsed.argv[start:index], *parsed.argv[index + 1 :]]


def _dashes(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    words = parsed.argv[start:]
    yield words[words.index("--") + 1 :] if "--" in words else ()


def _code(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    return (word for word in parsed.argv[start:] if not word.startswith("-"))


def _package(parsed: ParsedArguments, start: int) -> Iterator[Command]:
    for index in _operand_starts(parsed, start):
        word, arguments = parsed.argv[index], _without_dashes(parsed.argv[index + 1 :])
        # A script's name, such as `terraform:plan`, has no tag to take off.
        is_script = parsed.subcommands == ["run"] and parsed.program in ("npm", "pnpm", "yarn", "bun")
        match = None if is_script or len(word) > _LONGEST_NAME else _PACKAGE.fullmatch(word.rstrip("/"))
        yield [match[1] if match else word, *arguments]


def _after_option(spellings: str, words: Sequence[str]) -> Iterator[Command]:
    names = spellings.split(",")
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if name not in names or not (rest := [value, *words[index + 1 :]] if equals else words[index + 1 :]):
            continue
        if " " in rest[0]:
            yield rest[0]
        elif name == "--entrypoint":  # its arguments follow the image, whose place isn't known
            yield from ([rest[0], *rest[skipped:]] for skipped in range(2, min(len(rest), 2 * _MOST_GUESSES)))
        else:
            yield [rest[0], *rest[rest.index("--") + 1 :]] if "--" in rest and name != "-c" else rest
        return


_KINDS: dict[str, Callable[[ParsedArguments, int], Iterator[Command]]] = {
    "command": _command,
    "name": _name,
    "workspace": _workspace,
    "dashes": _dashes,
    "code": _code,
    "package": _package,
}
