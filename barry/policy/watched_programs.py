"""Which programs the program watcher has to ask about. It lets all others start without a word to the gate."""

from functools import cache

from barry.policy.sends import sending_programs
from barry.policy.shell import programs_named
from barry.policy.shell.table import ProgramEntry, lookup, programs
from barry.protocol.policy import Field, Policy
from barry.protocol.sessions import WatchedPrograms

WATCHED_RULES: tuple[Field, ...] = ("shell.deny", "shell.ask")
_DESTROYING_MARKS = frozenset({"discards", "overwrites"})
_DESTROYING_BY_ARGUMENT = ("find", "git")


def watched_programs(policy: Policy) -> WatchedPrograms:
    bounds = (*policy.bounds, *policy.warning_bounds)
    rules = (rule.text for bound in bounds for field in WATCHED_RULES for rule in bound.rules.get(field, ()))
    names = {name for text in rules for name in programs_named(text)}
    names.update(sending_programs() if policy.run else ())
    names.update(_destroying_programs() if policy.checkpoints else ())
    entries = set(filter(None, map(lookup, names)))
    names.update(spelling for spelling, entry in programs().items() if entry in entries)
    return WatchedPrograms(sorted(names), _launchers())


@cache
def _destroying_programs() -> list[str]:
    marked = (spelling for spelling, entry in programs().items() if not _DESTROYING_MARKS.isdisjoint(entry.marks))
    return [*marked, *_DESTROYING_BY_ARGUMENT]


@cache
def _launchers() -> list[str]:
    return [spelling for spelling, entry in programs().items() if _may_launch(entry)]


def _may_launch(entry: ProgramEntry) -> bool:
    return bool(entry.handler) or entry.runs_commands or any(map(_may_launch, entry.subcommands.values()))
