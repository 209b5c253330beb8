"""Removes checkpoints that are past their age, and then the oldest until all fit in their share of the disk."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from barry.checkpoints import history
from barry.checkpoints.recorder import REPOSITORY_ROW, SKIPPED_COMMITS_ROW, blobs_in
from barry.checkpoints.repository import RepositoryState, git_in, staged_in
from barry.checkpoints.scan import Listing
from barry.checkpoints.store import SessionRow, Store
from barry.checkpoints.values import REMOTE_REFS, CheckpointFailed, File, Version
from barry.home import Home
from barry.settings import CheckpointSettings

_DAY = 86400


def expire(home: Home, settings: CheckpointSettings) -> None:
    """A session that is running keeps its checkpoints, and for lack of room so does the one that ended last."""
    ends = _expire_before(home, time.time() - settings.retention_days * _DAY)
    while len(ends) > 1 and _disk_use(home.checkpoints) > settings.most_bytes:
        # By halves, since each round rewrites the stores that it takes from.
        later = _expire_before(home, sorted(ends)[len(ends) // 2])
        ends = later if len(later) < len(ends) else []


def _expire_before(home: Home, cutoff: float) -> list[float]:
    """Returns when each remaining session ended."""
    ends = []
    for folder in sorted(home.checkpoints.glob("*/")):
        with closing(Store(folder)) as store:
            try:
                with store.locked():
                    ends += _expire_in(store, cutoff)
            except CheckpointFailed:  # a damaged store can't say how old its sessions are
                with suppress(OSError):
                    if max(path.stat().st_mtime for path in (folder / "lock", *folder.glob("journal.db"))) < cutoff:
                        shutil.rmtree(folder)
    return ends


def _expire_in(store: Store, cutoff: float) -> list[float]:
    def end_of(row: SessionRow) -> float | None:
        return row.ended or (None if store.is_alive(row.id) else row.acted or row.started)

    ends = {row.id: end_of(row) for row in store.sessions()}
    expired = [id for id, end in ends.items() if end and end < cutoff]
    if len(expired) == len(ends):
        shutil.rmtree(store.folder)
    elif expired:
        store.forget(expired)
        store.commit()
        with suppress(CheckpointFailed):  # without the repository, nobody can tell which commits are needed
            store.objects.keep_only(set(_needed_objects(store)))
    return [end for end in ends.values() if end and end >= cutoff]


def _needed_objects(store: Store) -> Iterator[str]:
    sessions = [row.id for row in store.sessions()]
    state = store.latest(REPOSITORY_ROW, RepositoryState) or RepositoryState()
    versions: list[Version] = [state.settings, *staged_in(state.index).values()]
    for checkpoint in store.checkpoints_since(sessions):
        changes = (
            it for it in checkpoint.changes if not (it.key.kind == "ref" and it.key.name.startswith(REMOTE_REFS))
        )
        versions += [version for change in changes for version in (change.before, change.after)]
    yield from blobs_in(store.latest_folders(Listing).values())
    yield from (version.blob for version in versions if isinstance(version, File))
    yield from (blob for version in versions for blob in history.staged_blobs_in(version))
    commits = history.own_commits(state).union(*map(history.commits_in, versions))
    git = store.objects.git
    if state.repository:
        git = history.with_saved_objects(
            git_in(state.repository, store.policy_of(sessions[0]).user_home), store.objects
        )
    yield from history.reachable(git, commits, store.latest(SKIPPED_COMMITS_ROW, set[str]) or ())


def _disk_use(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += path.lstat().st_size
    return size
