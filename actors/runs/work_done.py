"""What a run leaves behind, read as it ends: its branch, the files that it changed, and its pull requests."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from barry.checkpoints.review import open_review
from barry.home import Home
from barry.launch import worktrees
from barry.protocol.checkpoints import MOST_FILES_LISTED, FileChange
from barry.protocol.messages import Refusal
from barry.runs.plans import Plan

_PULL_REQUEST = re.compile(r"https://[\w.-]+/[\w./-]+/(?:pull|merge_requests|pull-requests)/\d+")
_MOST_PULL_REQUESTS = 20


class WorkDone(NamedTuple):
    branch: str | None = None
    changes: list[FileChange] | None = None
    pull_requests: tuple[str, ...] = ()


def read_work_done(home: Home, id: str, plan: Plan, output: str | None, written: Iterable[str]) -> WorkDone:
    """`written` has the results of the run's calls to write tools."""
    workspace, changes = plan.selection.workspace, None
    with suppress(Refusal, OSError), open_review(home, workspace, id) as review:
        changes = review.files()[:MOST_FILES_LISTED]
    branch = worktrees.current_branch(workspace) if plan.worktree or changes else None
    links = _PULL_REQUEST.findall(" ".join([output or "", *written]))
    match json.loads(output or "null"):
        case {"pull_request": int(number)} if not links:
            links = [f"#{number}"]
    return WorkDone(branch, changes, tuple(dict.fromkeys(links))[:_MOST_PULL_REQUESTS])
