"""The shell guard: one bound's `shell` rules against the commands that a script would run."""

from collections.abc import Iterator

from barry.policy.findings import finding, quote
from barry.policy.shell import CommandRules, CommandRun, Script
from barry.protocol.policy import Bound, Field, Finding

_FIELDS: tuple[Field, ...] = ("shell.deny", "shell.ask", "shell.allow")


class ShellGuard:
    def __init__(self, bound: Bound) -> None:
        self._bound = bound
        self._lists = {field: CommandRules(bound.rules[field]) for field in _FIELDS if field in bound.rules}

    def judge(self, script: Script) -> Iterator[Finding]:
        bound = self._bound
        for run in script.runs:
            for field, rules in self._lists.items():
                if run.unknowable:
                    yield finding(bound, field, None, _unknowable(run))
                elif field == "shell.allow":
                    if not rules.admits(run):
                        yield finding(bound, field, None, f"{quote(run.text)} is not among the allowed commands")
                elif rule := rules.matching(run):
                    if _hides_subcommand(run):  # nobody could tell what they were approving
                        yield finding(bound, field, rule, _unknowable(run))
                    else:
                        matched = f"the call runs {quote(run.text)}"
                        yield finding(bound, field, rule, matched, "ask" if field == "shell.ask" else "deny")


def _hides_subcommand(run: CommandRun) -> bool:
    return run.reading is not None and run.reading.hides_subcommand


def _unknowable(run: CommandRun) -> str:
    subject = quote(run.text) if run.text.strip("… ") else "it"
    return f"what {subject} runs can't be known beforehand; write the command out"
