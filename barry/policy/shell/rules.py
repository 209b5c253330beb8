"""Matches runs against the rules of `shell.deny`, `shell.ask` and `shell.allow`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from posixpath import normpath

from msgspec import Struct

from barry.policy.shell.arguments import ParsedArguments, read_arguments
from barry.policy.shell.limits import MAX_DEPTH
from barry.policy.shell.script import CommandRun
from barry.policy.shell.unknown import UNKNOWN, could_be
from barry.protocol.policy import Rule

_QUOTES = re.compile(r"""['"\\]""")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""")
_OPERATOR = re.compile(r"&&|\|\||[|;&<>()`\n]|\$(?!HOME\b)")
_ASSIGNMENT = re.compile(r"\w+=")
_HOME = re.compile(r"\A(?:~|\$HOME)(?=/|\Z)")
_FILE_ROLES = frozenset({"read", "write", "edit", "name", "tree", "move", "source"})


class _Pattern(Struct):
    rule: Rule
    reading: ParsedArguments
    values: list[str]
    """Its words that follow an unlisted option. They go with the option, so they match anywhere."""


class _Branch(Struct):
    """The rules that start with the same words."""

    patterns: list[_Pattern] = []
    branches: dict[str, _Branch] = {}

    def add(self, rule: Rule, argv: Sequence[str]) -> None:
        reading = read_arguments(argv, as_rule=True)
        branch, values = self.branches.setdefault(reading.program, _Branch()), []
        for index, word in enumerate(reading.words):
            if index in reading.doubtful and index >= len(reading.subcommands):
                values.append(word)
            else:
                branch = branch.branches.setdefault(_plain(word), _Branch())
        branch.patterns.append(_Pattern(rule, reading, values))

    def first_pattern(self) -> _Pattern:
        branch = self
        while not branch.patterns:
            branch = next(iter(branch.branches.values()))
        return branch.patterns[0]


_Match = Callable[[_Branch, ParsedArguments, str, int], Iterator[_Pattern]]


class CommandRules:
    """One list of rules, as a tree of their words, so that its length costs a match nothing."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._root = _Branch()
        for rule in rules:
            if argv := _split(rule.text):
                self._root.add(rule, argv)

    def matching(self, run: CommandRun) -> Rule | None:
        """A rule that matches on any possible reading of the run, for `deny` and `ask`."""
        if run.reading is None or run.reading.program not in self._root.branches:
            return None
        pattern = next(_possible(self._root, run.reading, run.home), None)
        return pattern.rule if pattern else None

    def admits(self, run: CommandRun) -> bool:
        """Whether a rule matches on the strict reading, for `allow`."""
        if run.unknowable or run.tampered or (run.reading and run.reading.hides_subcommand):
            return False
        if run.harmless or (run.reading and any(_certain(self._root, run.reading, run.home))):
            return True
        if run.part_of_wrapper and run.wrapper:
            return self.admits(run.wrapper)
        # `uv run pytest` in the list allows the `pytest` that it runs.
        wrapper = run.wrapper.reading if run.wrapper else None
        return wrapper is not None and any(p.reading.rest for p in _certain(self._root, wrapper, run.home))


def check_rule(text: str) -> None:
    """Raise `ValueError`, with the cause and the fix, for a rule that could never match."""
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


def _split(text: str) -> list[str]:
    return shlex.split(text) if _QUOTES.search(text) else text.split()


def _plain(word: str, home: str = "") -> str:
    """One spelling for a word that may be a path: `~/`, `$HOME` and the home folder itself are all `~`."""
    if "/" in word and UNKNOWN not in word:
        word = normpath(word).replace("//", "/")
    if home and (word == home or word.startswith(home + "/")):
        return "~" + word[len(home) :]
    return _HOME.sub("~", word) if word.startswith("$") else word


def _possible(root: _Branch, reading: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    words = reading.words
    # An unknown file isn't taken for the one that a rule names, or `rm -r /` would deny `rm -r "$tmp"`.
    guesses = reading.entry.operands.middle not in _FILE_ROLES
    pending = [(root.branches[reading.program], 0)] if reading.program in root.branches else []
    seen = set()
    while pending:
        branch, index = pending.pop()
        if (id(branch), index) in seen:
            continue
        seen.add((id(branch), index))
        for pattern in branch.patterns:
            if _has_options(pattern, reading, strict=False) and _wraps(pattern, reading, home, depth, _possible):
                yield pattern
        if index == len(words) or not branch.branches:
            continue
        word = words[index]
        if index == len(reading.subcommands) and reading.has_unknown_subcommand:
            yield branch.first_pattern()
        if index in reading.doubtful:
            pending.append((branch, index + 1))
        if UNKNOWN not in word:
            pending += [(following, index + 1) for following in _following(branch, word, home)]
        elif guesses:
            pending += [(after, index + 1) for text, after in branch.branches.items() if could_be(word, text)]


def _certain(root: _Branch, reading: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    words = reading.words
    pending = [(root.branches[reading.program], 0)] if reading.program in root.branches else []
    while pending:
        branch, index = pending.pop()
        for pattern in branch.patterns:
            is_named = reading.is_system_program or reading.argv[0] == pattern.reading.argv[0]
            if (
                is_named
                and _has_options(pattern, reading, strict=True)
                and _wraps(pattern, reading, home, depth, _certain)
            ):
                yield pattern
        if index < len(words) and index not in reading.doubtful:
            pending += [(following, index + 1) for following in _following(branch, words[index], home)]


def _following(branch: _Branch, word: str, home: str) -> list[_Branch]:
    spellings = {_plain(word), _plain(word, home)}
    return [branch.branches[spelling] for spelling in spellings if spelling in branch.branches]


def _has_options(pattern: _Pattern, reading: ParsedArguments, *, strict: bool) -> bool:
    if not strict and "unknown-option" in reading.marks:
        return True
    for name, wanted in pattern.reading.options.items():
        given = reading.options.get(name)
        if given is None:
            return False
        if name not in reading.entry.options:
            given = given + reading.operands
        if not all(_is_among(value, given, strict=strict) for value in wanted):
            return False
    if not pattern.values:
        return True
    anywhere = [*reading.words, *(value for _, value in reading.values)]
    return all(_is_among(value, anywhere, strict=strict) for value in pattern.values)


def _is_among(text: str, words: list[str], *, strict: bool) -> bool:
    return text in words if strict else any(could_be(word, text) for word in words)


def _wraps(pattern: _Pattern, reading: ParsedArguments, home: str, depth: int, match: _Match) -> bool:
    """Match the `rm -rf` of `sudo rm -rf` as a rule of its own."""
    if not pattern.reading.rest:
        return True
    if not reading.rest or depth > MAX_DEPTH:
        return False
    inner = _Branch()
    inner.add(pattern.rule, pattern.reading.rest)
    return any(match(inner, read_arguments(reading.rest), home, depth + 1))
