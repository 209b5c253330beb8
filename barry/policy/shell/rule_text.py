"""Reads and checks the text of a shell rule: a command's words, and conditions such as `${folder}`."""

import re
import shlex
from typing import NamedTuple

from barry.policy.shell.arguments import parse_arguments
from barry.policy.shell.launchers import published_names, script_of

CONDITIONS = ("folder", "unsaved", "git", "without-lease", "scratch", "dry-run", "word:", "text:", "sql:", "caller:")
"""`policy/conditions.py` tests each. Those with a colon take choices, with `|` between them."""

_QUOTES = re.compile(r"""['"\\]""")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""")
_QUOTED_OR_CONDITION = re.compile(_QUOTED.pattern + r"|(?<!\S)\$\{([a-z-]++:?)([^{}]*+)\}(?!\S)")
_OPERATOR = re.compile(r"&&|\|\||[|;&<>()`\n]|\$(?!HOME\b)")
_ASSIGNMENT = re.compile(r"\w+=")


class Condition(NamedTuple):
    name: str
    choices: tuple[str, ...]


def split_rule(text: str) -> tuple[list[str], list[Condition]]:
    command, conditions = _without_conditions(text)
    return shlex.split(command) if _QUOTES.search(command) else command.split(), conditions


def _without_conditions(text: str) -> tuple[str, list[Condition]]:
    conditions: list[Condition] = []

    def take(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        conditions.append(Condition(match[1], tuple(filter(None, map(str.strip, match[2].split("|"))))))
        return ""

    return _QUOTED_OR_CONDITION.sub(take, text) if "${" in text else text, conditions


def commands_named(argv: list[str]) -> list[list[str]]:
    """A rule on an interpreter's script, such as `python manage.py flush`, is a rule on that script too."""
    if len(argv) < 2 or argv[1].startswith("-") or not script_of(parse_arguments(argv, as_rule=True)):
        return [argv]
    return [argv, argv[1:]]


def programs_named(text: str) -> set[str]:
    """The base names of the programs that a deny or ask rule is about."""
    argv = split_rule(text)[0]
    names = {command[0].rpartition("/")[2] for command in commands_named(argv) if command}
    return names.union(*map(published_names, names))


def check_rule(text: str) -> None:
    """Raise `ValueError`, with the cause and the fix, for a rule that could never match."""
    command, conditions = _without_conditions(text)
    _check_conditions(conditions)
    if conditions and text.lstrip().startswith("${"):
        raise ValueError(f"`{text}` doesn't start with a program; put the program's name first")
    _check_command(command)


def check_exception(text: str) -> None:
    """An exception may be conditions alone, and then it covers any program."""
    command, conditions = _without_conditions(text)
    _check_conditions(conditions)
    if command.strip() or not conditions:
        _check_command(command)


def check_allowed(text: str) -> None:
    if _without_conditions(text)[1]:
        raise ValueError("only `deny`, `ask` and `except` take conditions such as `${folder}`; remove it")
    _check_command(text)


def _check_conditions(conditions: list[Condition]) -> None:
    for name, choices in conditions:
        if name not in CONDITIONS or bool(choices) != name.endswith(":"):
            known = ", ".join(f"${{{it}…}}" if it.endswith(":") else f"${{{it}}}" for it in CONDITIONS)
            raise ValueError(f"`${{{name}{'|'.join(choices)}}}` is not a condition; use one of {known}")
        for choice in choices if name == "caller:" else ():
            _check_command(choice)


def _check_command(text: str) -> None:
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError(f"`{text}` has an unclosed quote or ends in a backslash; close or remove it") from None
    if not words or not words[0]:
        raise ValueError("the rule is empty; name a program, as in `git push`")
    if operator := _OPERATOR.search(_QUOTED.sub("", text.strip())):
        raise ValueError(
            f"`{text}` holds `{operator[0].strip() or 'a line break'}`, but a rule matches one command; "
            "write a rule for each command, and quote any such text"
        )
    if _ASSIGNMENT.match(words[0]) or words[0].startswith("-") or words[0].endswith("/"):
        raise ValueError(f"`{text}` doesn't start with a program; put the program's name first")
    if "*" in _QUOTED.sub("", text):
        raise ValueError(f"`{text}` holds `*`, but rules have no wildcards and match whatever follows; remove it")
