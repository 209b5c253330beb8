"""Matches commands against the rules of `shell.deny`, `shell.ask` and `shell.allow`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from posixpath import normpath

from msgspec import Struct

from barry.policy.shell.arguments import ParsedArguments, parse_arguments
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
    parsed: ParsedArguments
    values: list[str]
    """The rule's words that follow an unlisted option. They are taken as its values, so they match anywhere."""


class _Branch(Struct):
    """The rules that start with the same words."""

    patterns: list[_Pattern] = []
    branches: dict[str, _Branch] = {}

    def add(self, rule: Rule, argv: Sequence[str]) -> None:
        parsed = parse_arguments(argv, as_rule=True)
        branch, values = self.branches.setdefault(parsed.program, _Branch()), []
        for index, word in enumerate(parsed.words):
            if index in parsed.maybe_values and index >= len(parsed.subcommands):
                values.append(word)
            else:
                branch = branch.branches.setdefault(_normalise(word), _Branch())
        branch.patterns.append(_Pattern(rule, parsed, values))

    def first_pattern(self) -> _Pattern:
        branch = self
        while not branch.patterns:
            branch = next(iter(branch.branches.values()))
        return branch.patterns[0]


_Matcher = Callable[[_Branch, ParsedArguments, str, int], Iterator[_Pattern]]


class CommandRules:
    """One list of rules, as a tree of their words, so that a match takes no longer in a long list."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._root = _Branch()
        for rule in rules:
            if argv := _split(rule.text):
                self._root.add(rule, argv)

    def matching(self, run: CommandRun) -> Rule | None:
        """For `deny` and `ask`: a rule that may match the command, whatever its unknown words turn out to be."""
        if run.parsed is None or run.parsed.program not in self._root.branches:
            return None
        pattern = next(_possible_matches(self._root, run.parsed, run.home), None)
        return pattern.rule if pattern else None

    def allows(self, run: CommandRun) -> bool:
        """For `allow`: whether a rule is sure to match the command."""
        if run.unknowable or run.tampered or (run.parsed and run.parsed.hides_subcommand):
            return False
        if run.harmless or (run.parsed and any(_sure_matches(self._root, run.parsed, run.home))):
            return True
        if run.part_of_wrapper and run.wrapper:
            return self.allows(run.wrapper)
        # `uv run pytest` in the list allows the `pytest` that it runs.
        wrapper = run.wrapper.parsed if run.wrapper else None
        return wrapper is not None and any(p.parsed.rest for p in _sure_matches(self._root, wrapper, run.home))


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


def _normalise(word: str, home: str = "") -> str:
    """One spelling for a word that may be a path: `~/`, `$HOME` and the home folder itself are all `~`."""
    if "/" in word and UNKNOWN not in word:
        word = normpath(word).replace("//", "/")
    if home and (word == home or word.startswith(home + "/")):
        return "~" + word[len(home) :]
    return _HOME.sub("~", word) if word.startswith("$") else word


def _possible_matches(root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    words = parsed.words
    # An unknown file isn't taken for the file that a rule names, or `rm -r /` would deny `rm -r "$tmp"`.
    matches_unknown = parsed.entry.operands.middle not in _FILE_ROLES
    pending = [(root.branches[parsed.program], 0)] if parsed.program in root.branches else []
    seen = set()
    while pending:
        branch, index = pending.pop()
        if (id(branch), index) in seen:
            continue
        seen.add((id(branch), index))
        for pattern in branch.patterns:
            has_options = _has_options(pattern, parsed, strict=False)
            if has_options and _rest_matches(pattern, parsed, home, depth, _possible_matches):
                yield pattern
        if index == len(words) or not branch.branches:
            continue
        word = words[index]
        if index == len(parsed.subcommands) and parsed.has_unknown_subcommand:
            yield branch.first_pattern()
        if index in parsed.maybe_values:
            pending.append((branch, index + 1))
        if UNKNOWN not in word:
            pending += [(child, index + 1) for child in _next_branches(branch, word, home)]
        elif matches_unknown:
            pending += [(child, index + 1) for text, child in branch.branches.items() if could_be(word, text)]


def _sure_matches(root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    words = parsed.words
    pending = [(root.branches[parsed.program], 0)] if parsed.program in root.branches else []
    while pending:
        branch, index = pending.pop()
        for pattern in branch.patterns:
            same_program = parsed.is_system_program or parsed.argv[0] == pattern.parsed.argv[0]
            same_command = same_program and _has_options(pattern, parsed, strict=True)
            if same_command and _rest_matches(pattern, parsed, home, depth, _sure_matches):
                yield pattern
        if index < len(words) and index not in parsed.maybe_values:
            pending += [(child, index + 1) for child in _next_branches(branch, words[index], home)]


def _next_branches(branch: _Branch, word: str, home: str) -> list[_Branch]:
    spellings = {_normalise(word), _normalise(word, home)}
    return [branch.branches[spelling] for spelling in spellings if spelling in branch.branches]


def _has_options(pattern: _Pattern, parsed: ParsedArguments, *, strict: bool) -> bool:
    if not strict and "unknown-option" in parsed.marks:
        return True
    for name, required in pattern.parsed.options.items():
        actual = parsed.options.get(name)
        if actual is None:
            return False
        if name not in parsed.entry.options:
            actual = actual + parsed.operands
        if not all(_is_among(value, actual, strict=strict) for value in required):
            return False
    if not pattern.values:
        return True
    anywhere = [*parsed.words, *(value for _, value in parsed.values)]
    return all(_is_among(value, anywhere, strict=strict) for value in pattern.values)


def _is_among(text: str, words: list[str], *, strict: bool) -> bool:
    return text in words if strict else any(could_be(word, text) for word in words)


def _rest_matches(pattern: _Pattern, parsed: ParsedArguments, home: str, depth: int, match: _Matcher) -> bool:
    """Match the `rm -rf` of `sudo rm -rf` as a rule of its own."""
    if not pattern.parsed.rest:
        return True
    if not parsed.rest or depth > MAX_DEPTH:
        return False
    inner = _Branch()
    inner.add(pattern.rule, pattern.parsed.rest)
    return any(match(inner, parse_arguments(parsed.rest), home, depth + 1))
