"""Removes what the home no longer needs: old sessions, checkpoints, bags' folders and worktrees."""

import time
from contextlib import suppress
from functools import partial

import trio

from barry.actors.runtime.router import Router
from barry.actors.sessions import bag_folders, pruning
from barry.actors.sessions.records import SessionRecords
from barry.checkpoints.retention import expire as expire_checkpoints
from barry.home import Home
from barry.launch.worktrees import is_pruned
from barry.protocol.messages import Refusal
from barry.protocol.runs import FindFoldersInUse, ListWorktrees, NotePrunedWorktree, WorktreeRecord, Worktrees
from barry.protocol.sessions import Pruned
from barry.settings import read_settings

_SESSION_DAYS = 90
_DAY = 86400
_in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)


class Retention:
    def __init__(self, home: Home, router: Router, records: SessionRecords) -> None:
        self._home, self._router, self._records = home, router, records
        self._pruning = trio.Lock()

    async def remove_expired(self) -> None:
        settings = read_settings(self._home)
        await self._records.forget_processes(time.time() - settings.runs.retention_days * _DAY)
        await _in_thread(expire_checkpoints, self._home, settings.checkpoints)
        days = settings.sessions.retention_days
        await self._records.expire(time.time() - (days or _SESSION_DAYS) * _DAY, even_the_oldest=days is not None)
        if old := await _in_thread(bag_folders.not_installed, self._home):
            in_use = await self._records.bag_folders_in_use(old) + await self._router.call(FindFoldersInUse(old))
            for folder in set(old).difference(in_use):
                await _in_thread(bag_folders.remove, folder)

    async def prune_worktrees(self, older_than_days: float, identity: str | None, *, deletes_output: bool) -> Pruned:
        async with self._pruning:
            known, _ = await self._known_worktrees()
            chosen = pruning.unused(known, time.time() - older_than_days * _DAY, identity)
            attempts = await self._prune(chosen, deletes_output=deletes_output)
        kept = [f"{it.top}: {it.report}" for it in attempts if not it.is_gone]
        return Pruned([it.top for it in attempts if it.is_gone], kept)

    async def make_room_for_worktree(self) -> None:
        try:
            settings = read_settings(self._home).runs
        except Refusal:  # `status` names the mistake. It stops no run, and nothing is pruned by a guessed limit.
            return
        async with self._pruning:
            known, of_runs = await self._known_worktrees()
            old = pruning.of_old_runs(pruning.unused(known, time.time()), of_runs, settings)
            await self._prune([it for it in old if not is_pruned(it.top)])
            await trio.to_thread.run_sync(pruning.check_disk_use, old, settings)

    async def _known_worktrees(self) -> tuple[Worktrees, Worktrees]:
        """Returns the worktrees of sessions and runs together, and then those of runs alone."""
        own, of_runs = await self._records.worktrees(), await self._router.call(ListWorktrees())
        return Worktrees(own.made + of_runs.made, own.workspaces + of_runs.workspaces), of_runs

    async def _prune(self, chosen: list[WorktreeRecord], *, deletes_output: bool = False) -> list[pruning.PruneResult]:
        attempts = []
        for worktree in chosen:
            attempt = await trio.to_thread.run_sync(partial(pruning.prune, worktree, deletes_output=deletes_output))
            attempts.append(attempt)
            if attempt.has_changed:
                with suppress(Refusal):  # on a full disk, pruning the rest matters more than the note
                    await self._router.call(NotePrunedWorktree(attempt.top, attempt.report, attempt.is_gone))
        return attempts
