"""Which calls a keeper objects to, because they would destroy what no checkpoint holds."""

from contextlib import asynccontextmanager

import pytest

from barry.checkpoints import history
from barry.keeper.checkpoints import Checkpoints
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.risk import RiskFinder
from barry.protocol.keeper import TakeCheckpoint
from barry.protocol.policy import Call, FileUse, NameFilter, Policy

LARGE = "yes | head -n 9999 >"


@asynccontextmanager
async def keeper_of(workspace):
    workspace.home.settings.write_text("checkpoints: {largest_file_mib: 0.001}")
    policy = Policy(workspace=str(workspace.path), user_home=str(workspace.user_home))
    keeper = Checkpoints(workspace.home, "session", policy, lambda _: None)
    async with keeper.around_session(waits_for_a_prompt=True):
        await keeper.take(TakeCheckpoint.at_turn("start"))
        yield keeper


async def objection(keeper, path, **narrowed):
    return await keeper.take(TakeCheckpoint("call", "", (FileUse(str(path), "write", NameFilter(**narrowed)),)))


async def test_a_large_file_that_came_between_turns_is_the_users(repository):
    async with keeper_of(repository) as keeper:
        repository.shell(f"{LARGE} own")
        await keeper.take(TakeCheckpoint.at_turn("end"))
        repository.shell(f"{LARGE} users")
        await keeper.take(TakeCheckpoint.at_turn("start"))

        assert await objection(keeper, repository.path / "own") is None
        assert "too large" in await objection(keeper, repository.path / "users")
        repository.shell("echo small > users")
        assert await objection(keeper, repository.path / "users") is None


async def test_a_call_that_discards_only_tracked_files_spares_the_others(repository):
    repository.shell(f"mkdir data; {LARGE} data/untracked; {LARGE} tracked; git add tracked")
    async with keeper_of(repository) as keeper:
        assert await objection(keeper, repository.path / "data", tracked_only=True) is None
        assert "`tracked`" in await objection(keeper, repository.path, tracked_only=True)


OVERWRITING = """
    echo > big; echo >| big; echo &> big; echo > link; mv a.txt big; cp a.txt big; mv other/big .; install a.txt big
    tee big; dd of=big; ln -sf a.txt big; sort -o big a.txt; curl -o big https://example.com
"""
SPARING = """
    echo >> big; echo &>> big; cat <> big; echo > a.txt; mv big moved; cp big copy; mv a.txt other; cp -n a.txt big
    mv -b a.txt big; tee -a big; dd of=big oflag=append conv=notrunc; touch big; curl -C - -o big https://example.com
"""


async def test_a_command_that_replaces_a_large_file_is_told_from_one_that_keeps_its_content(repository):
    repository.shell(f"{LARGE} big; ln -s big link; mkdir other; touch other/big")
    policy = Policy(workspace=str(repository.path), user_home=str(repository.user_home))
    compiled, risks, stopped = CompiledPolicy(policy), RiskFinder(policy), []
    overwriting, sparing = (it.strip().replace("\n    ", "; ").split("; ") for it in (OVERWRITING, SPARING))

    async with keeper_of(repository) as keeper:
        for command in overwriting + sparing:
            effects = []
            decide_with_full_budget(compiled, Call(commands=(command,)), effects.append)
            if await keeper.take(
                TakeCheckpoint("call", "", overwrites=risks.risk_of(*effects).overwrites, saves=False)
            ):
                stopped.append(command)

    assert stopped == overwriting


@pytest.mark.parametrize(
    ("script", "most_kib", "reason"),
    [
        (":", 1000, None),
        (":", -1, "no remote has its commits"),
        ("git update-ref refs/remotes/origin/main HEAD", -1, None),
        ("git worktree add -q -b other ../other", 1000, "other worktrees"),
    ],
)
async def test_a_git_folder_counts_if_its_commits_would_be_lost(repository, monkeypatch, script, most_kib, reason):
    monkeypatch.setattr(history, "_WHOLE_HISTORY_KIB", most_kib)
    repository.shell(script)
    async with keeper_of(repository) as keeper:
        found = await objection(keeper, repository.path / ".git")
        assert reason in found if reason else found is None
        # As `git branch -D` and `git stash drop` are described
        assert await objection(keeper, repository.path / ".git", skip=(".git",)) is None
