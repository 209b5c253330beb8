"""Chooses the worktrees to prune, and holds those of old runs to their limit of disk space."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from barry.launch import worktrees
from barry.launch.worktree_files import disk_use
from barry.protocol.messages import Refusal
from barry.protocol.runs import WorktreeRecord, Worktrees
from barry.settings import RunSettings
from barry.system.paths import is_within
from barry.wording import in_bytes


class PruneResult(NamedTuple):
    """How the pruning of one worktree went."""

    top: str
    report: str
    """What was done, or why nothing was."""
    has_changed: bool
    is_gone: bool


def unused(known: Worktrees, ended_before: float, identity: str | None = None) -> list[WorktreeRecord]:
    """Each worktree once, though `known` lists it for every session and run that has used it."""
    spared = {
        it.top
        for it in known.made
        if not it.ended
        or it.ended > ended_before
        or identity not in (None, it.identity)
        or any(is_within(workspace, it.top) for workspace in known.workspaces)
    }
    return [*{it.top: it for it in known.made if it.top not in spared and os.path.isdir(it.top)}.values()]


def of_old_runs(unused: Iterable[WorktreeRecord], of_runs: Worktrees, settings: RunSettings) -> list[WorktreeRecord]:
    """The worktrees of all but the latest few runs. A session's own is spared, since the session can be resumed."""
    ended = {it.top: it.ended or 0 for it in of_runs.made}
    latest_first = sorted((it for it in unused if it.top in ended), key=lambda it: -ended[it.top])
    latest = [it for it in latest_first if not worktrees.is_pruned(it.top)][: settings.kept_worktrees]
    return [it for it in latest_first if it not in latest]


def prune(worktree: WorktreeRecord, *, deletes_output: bool = False) -> PruneResult:
    top = worktree.top
    try:
        report = worktrees.prune(top, worktree.checkout, deletes_output=deletes_output)
    except (Refusal, OSError) as error:
        return PruneResult(top, str(error), has_changed=False, is_gone=False)
    return PruneResult(top, report, has_changed=True, is_gone=not os.path.isdir(top))


def check_disk_use(old: list[WorktreeRecord], settings: RunSettings) -> None:
    """Raises `Refusal`, since only the user may decide to delete what a run has made."""
    if (size := sum(disk_use(it.top) for it in old)) > settings.old_worktrees_gib * 2**30:
        raise Refusal(
            f"old runs have left {in_bytes(size)} in {os.path.dirname(old[0].top)}, which is over the limit of "
            f"{settings.old_worktrees_gib:g} GiB (`runs.old_worktrees_gib` in settings.yaml). Move out what you need, "
            """then run: barry action run sessions:disk-retention --input '{"delete_ignored": true}'"""
        )
