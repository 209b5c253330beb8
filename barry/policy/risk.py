"""What a call puts at risk. That decides whether a checkpoint comes before it, and what the checkpoint has to hold."""

import os
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from barry.policy.clean_ups import path_globs, spares_all_work
from barry.policy.disk import Disk
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.policy.patterns import PathRules, places_of
from barry.policy.shell import CommandRun
from barry.protocol.policy import FileUse, Policy, ProgramStart, Rule

_MOST_NAMED = 10
_FOLDER_OF_PROGRAM = re.compile(r"^\S*/")
_GIT_OR_SCRATCH = tuple(map(Rule, ("${git}", "${tmp}", "/dev", "~/.cache")))


class Risk(NamedTuple):
    changes_files: bool = False
    """The call writes a file, or runs a program that may."""
    has_unseen_effects: bool = False
    """It uses a tool that changes things, and whose arguments don't say which."""
    discards: tuple[FileUse, ...] = ()
    """The paths that it is meant to destroy."""
    irreversible: tuple[str, ...] = ()
    """What it does beyond the workspace, which no checkpoint can take back."""
    overwrites: tuple[str, ...] = ()
    """The files whose content it replaces."""
    path_globs: tuple[str, ...] = ()
    """If there are any, it discards only what matches them all, spelled from `./`."""


class RiskFinder:
    def __init__(self, policy: Policy) -> None:
        self._workspace = policy.workspace.rstrip("/") + "/"
        self._allowed = tuple(folder.rstrip("/") + "/" for folder in policy.places.get("allowed", ()))
        self._usual = PathRules(_GIT_OR_SCRATCH, places_of(policy), Disk(sys.maxsize), permits=True)

    def risk_of(self, effects: Effects) -> Risk:
        if effects.program:
            return self._risk_of_start(effects, effects.program)
        runs = [run for script in effects.scripts for run in script.runs if not run.read_only]
        written = [target for target in effects.files if target.use.access == "write"]
        access = effects.tool.access if effects.tool else "read"
        if not (runs or written or access == "unknown" or any(script.unparsed for script in effects.scripts)):
            return Risk(has_unseen_effects=access == "write")
        disk = Disk(sys.maxsize)
        outside = [
            f"any change to {quote(target.paths[-1])}, which is outside the workspace"
            for target in written[: _MOST_NAMED**2]
            if self._is_beyond_undo(target.paths[-1], disk)
        ]
        discards = tuple(_sendable(use) for script in effects.scripts for use in script.discards)
        replaced = [path for script in effects.scripts for path in script.overwrites]
        if not effects.scripts:  # a harness's file tool
            replaced = [target.paths[-1] for target in written]
        return Risk(True, True, discards, tuple(_sent_by(runs) + outside)[:_MOST_NAMED], tuple(map(_as_text, replaced)))

    def _is_beyond_undo(self, path: str, disk: Disk) -> bool:
        if f"{path}/".startswith(self._workspace):
            return False
        return f"{path}/".startswith(self._allowed) or not self._usual.matching(path, disk)

    def _risk_of_start(self, effects: Effects, program: ProgramStart) -> Risk:
        """The call that led to the program had its checkpoint, and a build runs `rm` too often to take one each time.

        Git gets one when it discards changes, since `safe-git` allows that only for what a checkpoint holds.
        """
        [script] = effects.scripts
        is_git, is_called_by_git = (
            os.path.basename(words[0]) == "git" for words in (program.argv, program.caller or [""])
        )
        if is_git and is_called_by_git:
            return Risk()
        sent = () if is_called_by_git else tuple(_sent_by(script.runs))
        is_saved_first = is_git and any(
            f"{os.path.normpath(use.path)}/".startswith(self._workspace) for use in script.discards
        )
        discards = tuple(_sendable(use) for use in script.discards if not _resets_a_folder(use))
        risk = Risk(is_saved_first or bool(sent), False, discards, sent, tuple(map(_as_text, script.overwrites)))
        match script.runs:
            case [run] if spares_all_work(run):
                return risk._replace(discards=())
            case [run]:
                return risk._replace(path_globs=tuple(path_globs(run)))
        return risk


def _resets_a_folder(use: FileUse) -> bool:
    """A tool that does this, such as pre-commit, has saved what it needs of the folder."""
    return use.contents is not None and use.contents.tracked_only and os.path.isdir(use.path)


def _sent_by(runs: Iterable[CommandRun]) -> list[str]:
    """Without the program's folder, so that the gate and the watcher name one command alike."""
    sending = (
        it for it in runs if it.parsed and not it.read_only and it.parsed.marks & {"sends", "dry-run"} == {"sends"}
    )
    return [quote(_FOLDER_OF_PROGRAM.sub("", run.text)) for run in sending]


def _sendable(use: FileUse) -> FileUse:
    return replace(use, path=_as_text(use.path))


def _as_text(path: str) -> str:
    """A glob may have matched a name that isn't UTF-8, which no message can carry."""
    return path.encode(errors="replace").decode()
