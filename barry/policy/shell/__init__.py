"""The shell classifier: what a command would run, read, write and connect to, without running it.

`parser` turns text into a tree. `walker` follows the tree as bash would, expanding words as far as they can
be known. `effects` looks each command up in the `table` of programs, and applies the `roles` of its words. The
result is a `Script`, whose commands `rules` matches against a bound's lists.
"""

from barry.policy.shell.rule_text import check_allowed, check_exception, check_rule, programs_named
from barry.policy.shell.rules import CommandRules
from barry.policy.shell.script import CommandRun, Script
from barry.policy.shell.walker import analyse, analyse_program

__all__ = [
    "CommandRules",
    "CommandRun",
    "Script",
    "analyse",
    "analyse_program",
    "check_allowed",
    "check_exception",
    "check_rule",
    "programs_named",
]
