"""Matches commands against the rules of `shell.deny`, `shell.ask`, `shell.except` and `shell.allow`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from posixpath import normpath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.shell.arguments import ParsedArguments, parse_arguments
from barry.policy.shell.limits import MAX_DEPTH
from barry.policy.shell.rule_text import Condition, commands_named, split_rule
from barry.policy.shell.script import CommandRun
from barry.policy.shell.unknown import UNKNOWN, could_be
from barry.protocol.policy import Rule

_HOME = re.compile(r"\A(?:~|\$HOME)(?=/|\Z)")
_FILE_ROLES = frozenset({"read", "write", "edit", "name", "tree", "move", "source"})
_OFF = ("false", "0", "no", "none", "off")

Holds = Callable[[Condition, CommandRun], bool | None]
"""Whether a rule's condition holds for a command. None if that can't be known before the command runs."""


class Match(NamedTuple):
    rule: Rule
    is_certain: bool
    """False if the match rests on a word or a condition that can't be known."""


class _Pattern(Struct):
    rule: Rule
    parsed: ParsedArguments
    values: list[str]
    """The rule's words that follow an unlisted option. They are taken as its values, so they match anywhere."""
    conditions: Sequence[Condition]


class _Branch(Struct):
    """The rules that start with the same words."""

    patterns: list[_Pattern] = []
    branches: dict[str, _Branch] = {}

    def add(self, rule: Rule, argv: Sequence[str], conditions: Sequence[Condition] = ()) -> None:
        parsed = parse_arguments(argv, as_rule=True)
        branch, values = self.branches.setdefault(parsed.program, _Branch()), []
        for index, word in enumerate(parsed.words):
            if index in parsed.maybe_values and index >= len(parsed.subcommands):
                values.append(word)
            else:
                branch = branch.branches.setdefault(_normalise(word), _Branch())
        branch.patterns.append(_Pattern(rule, parsed, values, conditions))

    def first_pattern(self) -> _Pattern:
        branch = self
        while not branch.patterns:
            branch = next(iter(branch.branches.values()))
        return branch.patterns[0]


_Matcher = Callable[[_Branch, ParsedArguments, str, int], Iterator[_Pattern]]


def _cannot_tell(condition: Condition, run: CommandRun) -> None:
    return None


class CommandRules:
    """One list of rules, as a tree of their words, so that a match takes no longer in a long list."""

    def __init__(self, rules: Sequence[Rule], *, is_allow_list: bool = False) -> None:
        self._root = _Branch()
        self._for_any_program: list[list[Condition]] = []
        for rule in rules:
            argv, conditions = split_rule(rule.text)
            if argv:
                for command in [argv] if is_allow_list else commands_named(argv):
                    self._root.add(rule, command, conditions)
            elif conditions:
                self._for_any_program.append(conditions)
        self.programs = self._root.branches.keys()

    def matching(self, run: CommandRun, holds: Holds = _cannot_tell) -> Match | None:
        """For `deny` and `ask`: a rule that matches the command, or else one that may, given its unknown words."""
        parsed, uncertain = run.parsed, None
        if parsed is None or not (branch := self._root.branches.get(parsed.program)):
            return None
        if (
            parsed.subcommands
            and not branch.patterns
            and parsed.subcommands[0] not in branch.branches
            and 0 not in parsed.maybe_values
        ):
            return None  # the usual case, such as `git status`
        for pattern in _known_matches(self._root, parsed, run.home):
            if met := _all_hold(pattern.conditions, run, holds):
                return Match(pattern.rule, is_certain=True)
            uncertain = uncertain or (pattern if met is None else None)
        if not uncertain and UNKNOWN in "".join(parsed.argv):
            possible = _possible_matches(self._root, parsed, run.home)
            hides = parsed.has_unknown_subcommand
            uncertain = next(
                (it for it in possible if hides or _all_hold(it.conditions, run, holds) is not False), None
            )
        return Match(uncertain.rule, is_certain=False) if uncertain else None

    def lifts(self, run: CommandRun, holds: Holds = _cannot_tell) -> bool | None:
        """For `except`: whether the rules name all that the command does. None if they may, once more is known."""
        if run.parsed is None:
            return False
        general = _any(_all_hold(conditions, run, holds) for conditions in self._for_any_program)
        if general or run.parsed.program not in self._root.branches:
            return general
        whole = self._lifts(run.parsed, run, holds)
        if whole or len(parts := _one_for_each_operand(run.parsed)) < 2:
            return whole or _any(iter((general, whole)))
        return _any(iter((general, whole, _all(self._lifts(part, run, holds) for part in parts))))

    def _lifts(self, parsed: ParsedArguments, run: CommandRun, holds: Holds) -> bool | None:
        patterns = _exact_matches(self._root, parsed, run.home)
        lifted = _any(_all_hold(pattern.conditions, run, holds) for pattern in patterns)
        if lifted is False and any(UNKNOWN in word for word in parsed.words):
            # An exception that rests on a condition, such as the caller, isn't what an unknown word is likely to meet.
            possible = _possible_matches(self._root, parsed, run.home, any_file=True)
            return None if any(not pattern.conditions for pattern in possible) else False
        return lifted

    def allows(self, run: CommandRun) -> bool:
        """For `allow`: whether a rule is sure to match the command."""
        if run.unknowable or run.tampered or (run.parsed and run.parsed.hides_subcommand):
            return False
        if run.harmless or (run.parsed and any(_allowing_matches(self._root, run.parsed, run.home))):
            return True
        if run.part_of_wrapper and run.wrapper:
            return self.allows(run.wrapper)
        # `uv run pytest` in the list allows the `pytest` that it runs.
        wrapper = run.wrapper.parsed if run.wrapper else None
        return wrapper is not None and any(p.parsed.rest for p in _allowing_matches(self._root, wrapper, run.home))


def is_switched_off(option: str, parsed: ParsedArguments) -> bool:
    """As `--dry-run` is by `--dry-run=false`, `--dry-run false` or `--no-dry-run`."""
    negation = f"--no-{option.lstrip('-')}"
    for word, following in pairwise([*parsed.argv[1:], ""]):
        name, equals, value = word.partition("=")
        listed = parsed.entry.options.get(name)
        if name == option or (listed and listed.name == option):
            if (value.lower() in _OFF or UNKNOWN in value) if equals else following == "false":
                return True
        elif len(name) > len("--no-") and not listed and negation.startswith(name):
            return True
    return False


def _any(answers: Iterator[bool | None]) -> bool | None:
    result: bool | None = False
    for answer in answers:
        if answer:
            return True
        result = None if answer is None else result
    return result


def _all(answers: Iterator[bool | None]) -> bool | None:
    fails = _any(None if answer is None else not answer for answer in answers)
    return None if fails is None else not fails


def _all_hold(conditions: Sequence[Condition], run: CommandRun, holds: Holds) -> bool | None:
    return _all(holds(condition, run) for condition in conditions) if conditions else True


def _normalise(word: str, home: str = "") -> str:
    """One spelling for a word that may be a path: `~/`, `$HOME` and the home folder itself are all `~`."""
    if "/" in word and UNKNOWN not in word:
        word = normpath(word).replace("//", "/")
    if home and (word == home or word.startswith(home + "/")):
        return "~" + word[len(home) :]
    return _HOME.sub("~", word) if word.startswith("$") else word


def _known_matches(root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    """The rules that match on some reading of the known words."""
    return _possible_matches(root, parsed, home, depth, guesses=False)


def _possible_matches(
    root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0, *, guesses: bool = True, any_file: bool = False
) -> Iterator[_Pattern]:
    words, inner = parsed.words, _possible_matches if guesses else _known_matches
    # An unknown file isn't taken for the file that a rule names, or `rm -r /` would deny `rm -r "$tmp"`.
    matches_unknown = guesses and (any_file or parsed.entry.operands.middle not in _FILE_ROLES)
    pending = [(root.branches[parsed.program], 0)] if parsed.program in root.branches else []
    seen = set()
    while pending:
        branch, index = pending.pop()
        if (id(branch), index) in seen:
            continue
        seen.add((id(branch), index))
        for pattern in branch.patterns:
            if _has_options(pattern, parsed, strict=not guesses) and _rest_matches(pattern, parsed, home, depth, inner):
                yield pattern
        if index == len(words) or not branch.branches:
            continue
        word = words[index]
        if guesses and index == len(parsed.subcommands) and parsed.has_unknown_subcommand:
            yield branch.first_pattern()
        if index in parsed.maybe_values or "goals" in parsed.marks:
            pending.append((branch, index + 1))
        if UNKNOWN not in word:
            pending += [(child, index + 1) for child in _next_branches(branch, word, home)]
        elif matches_unknown:
            pending += [(child, index + 1) for text, child in branch.branches.items() if could_be(word, text)]


def _sure_matches(root: _Branch, parsed: ParsedArguments, home: str) -> Iterator[_Pattern]:
    """The rules whose words and options the command has on every reading, whatever command it goes on to run."""
    words = parsed.words
    pending = [(root.branches[parsed.program], 0)] if parsed.program in root.branches else []
    while pending:
        branch, index = pending.pop()
        yield from (pattern for pattern in branch.patterns if _has_options(pattern, parsed, strict=True))
        if index < len(words) and index not in parsed.maybe_values:
            pending += [(child, index + 1) for child in _next_branches(branch, words[index], home)]


def _allowing_matches(root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    for pattern in _sure_matches(root, parsed, home):
        same_program = parsed.is_system_program or parsed.argv[0] == pattern.parsed.argv[0]
        if same_program and _rest_matches(pattern, parsed, home, depth, _allowing_matches):
            yield pattern


def _exact_matches(root: _Branch, parsed: ParsedArguments, home: str, depth: int = 0) -> Iterator[_Pattern]:
    """As in a deny rule, a program goes by its base name. The program watcher sees only whole paths."""
    for pattern in _sure_matches(root, parsed, home):
        names_all = not _adds_operands(pattern.parsed, parsed) and not _changes_options(pattern.parsed, parsed)
        if names_all and _rest_matches(pattern, parsed, home, depth, _exact_matches):
            yield pattern


def _listed_from(parsed: ParsedArguments) -> int | None:
    """Where the operands start that the program acts on one by one, as `rm` does on its files."""
    layout = parsed.layout()
    return len(layout.first) if "lists" in parsed.marks or layout.middle in _FILE_ROLES else None


def _one_for_each_operand(parsed: ParsedArguments) -> list[ParsedArguments]:
    if (start := _listed_from(parsed)) is None or parsed.layout().last or parsed.maybe_values:
        return []
    return [replace(parsed, operands=[*parsed.operands[:start], word]) for word in parsed.operands[start:]]


def _adds_operands(named: ParsedArguments, parsed: ParsedArguments) -> bool:
    """As `rm -r build src` does to `rm -r build`."""
    start = _listed_from(parsed)
    return start is not None and start < len(named.operands) < len(parsed.operands)


def _changes_options(named: ParsedArguments, parsed: ParsedArguments) -> bool:
    """Whether the command takes back, repeats with another value, or goes beyond an option that an exception names."""
    for name, values in named.options.items():
        if not set(parsed.options[name]) <= set(values) if values else is_switched_off(name, parsed):
            return True
    for option, value in pairwise(named.argv[1:]):
        if option in named.options and option not in named.entry.options and value in named.operands:
            given = [following for word, following in pairwise([*parsed.argv, ""]) if word == option]
            if {*given, *parsed.options[option]} != {value}:
                return True
    # `--force-with-lease` implies `--force`, but doesn't name it.
    implied = (mark for mark in named.marks if mark[0] == "-" and mark not in named.options)
    return any(name not in parsed.implied for name in implied)


def _next_branches(branch: _Branch, word: str, home: str) -> list[_Branch]:
    spellings = {_normalise(word), _normalise(word, home)}
    return [branch.branches[spelling] for spelling in spellings if spelling in branch.branches]


def _has_options(pattern: _Pattern, parsed: ParsedArguments, *, strict: bool) -> bool:
    if not strict and "unknown-option" in parsed.marks:
        return True
    for name, required in pattern.parsed.options.items():
        actual = parsed.options.get(name)
        if actual is None or (name in parsed.set_to_false and not required and name not in parsed.marks):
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


def command_rules(rules: Sequence[Rule], *, is_allow_list: bool = False) -> CommandRules:
    """Most sessions have the same few lists, so one of any usual length is shared."""
    return (_shared if len(rules) <= _LONGEST_SHARED else CommandRules)(tuple(rules), is_allow_list=is_allow_list)


_LONGEST_SHARED = 1000
_shared = lru_cache(maxsize=64)(CommandRules)
