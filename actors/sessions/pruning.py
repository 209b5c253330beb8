"""Removes the worktrees that nothing uses any more."""

import os

from barry.sandbox.rights import is_within
from barry.sessions import worktrees
from protocol.messages import Refusal
from protocol.runs import Worktrees
from protocol.sessions import Pruned


def prune_worktrees(known: Worktrees, ended_before: float, identity: str | None) -> Pruned:
    """A worktree is listed once for each session and run that has used it."""
    spared = {
        it.top
        for it in known.made
        if not it.ended
        or it.ended > ended_before
        or identity not in (None, it.identity)
        or any(is_within(workspace, it.top) for workspace in known.workspaces)
    }
    pruned = Pruned([], [])
    for top, checkout in {it.top: it.checkout for it in known.made if it.top not in spared}.items():
        if os.path.isdir(top):
            try:
                worktrees.remove(top, checkout, commits=True)
                pruned.removed.append(top)
            except (Refusal, OSError) as error:
                pruned.kept.append(f"{top}: {error}")
    return pruned
