"""What a call puts at risk. That decides whether a checkpoint comes before it, and what the checkpoint has to hold."""

import sys
from typing import NamedTuple

from msgspec.structs import replace

from barry.policy.disk import Disk
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.policy.patterns import PathRules, places_of
from barry.protocol.policy import FileUse, Policy, Rule

_MOST_NAMED = 10
_WORKSPACE_OR_SCRATCH = tuple(map(Rule, ("${workspace}", "${git}", "${tmp}", "/dev", "~/.cache")))


class Risk(NamedTuple):
    changes_files: bool = False
    """The call writes a file, or runs a program that may."""
    has_unseen_effects: bool = False
    """It uses a tool that changes things, and whose arguments don't say which."""
    discards: tuple[FileUse, ...] = ()
    """The paths that it is meant to destroy."""
    irreversible: tuple[str, ...] = ()
    """What it does beyond the workspace, which no checkpoint can take back."""


class RiskFinder:
    def __init__(self, policy: Policy) -> None:
        self._usual = PathRules(_WORKSPACE_OR_SCRATCH, places_of(policy), Disk(sys.maxsize), permits=True)

    def risk_of(self, effects: Effects) -> Risk:
        runs = [run for script in effects.scripts for run in script.runs if not run.read_only]
        written = [target for target in effects.files if target.use.access == "write"]
        access = effects.tool.access if effects.tool else "read"
        if not (runs or written or access == "unknown" or any(script.unparsed for script in effects.scripts)):
            return Risk(has_unseen_effects=access == "write")
        disk = Disk(sys.maxsize)
        sent = [
            quote(run.text)
            for run in runs
            if run.parsed and "sends" in run.parsed.marks and "dry-run" not in run.parsed.marks
        ]
        outside = [
            f"any change to {quote(target.paths[-1])}, which is outside the workspace"
            for target in written[: _MOST_NAMED**2]
            if not self._usual.matching(target.paths[-1], disk)
        ]
        discards = tuple(_sendable(use) for script in effects.scripts for use in script.discards)
        return Risk(True, True, discards, tuple(sent + outside)[:_MOST_NAMED])


def _sendable(use: FileUse) -> FileUse:
    """A glob may have matched a name that isn't UTF-8, which no message can carry."""
    return replace(use, path=use.path.encode(errors="replace").decode())
