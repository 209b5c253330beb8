"""Children that come and go at run time."""

import pytest
import trio

from barry.actors.runtime.children import Backoff, Child, Intensity, Shutdown
from barry.actors.runtime.supervisor import DynamicSupervisor
from tests.actors.runtime.toys import Stage


async def start(nursery, stage, *children, max_restarts=10):
    pool = DynamicSupervisor(nursery, Intensity(max_restarts))
    for child in children:
        pool.start_child(child)
    await stage.changes()
    return pool


@pytest.mark.parametrize(
    ("restart", "error", "restarted"),
    [
        ("permanent", None, True),
        ("permanent", RuntimeError(), True),
        ("transient", None, False),
        ("transient", Shutdown(), False),
        ("transient", RuntimeError(), True),
        ("temporary", RuntimeError(), False),
    ],
)
async def test_a_child_restarts_alone_or_is_forgotten(nursery, restart, error, restarted, autojump_clock):
    stage = Stage()
    pool = await start(nursery, stage, stage.child("a", restart), stage.child("b"))
    assert await stage.end("a", error) == (["start a"] if restarted else [])
    assert ("a" in pool, "b" in pool) == (restarted, True)


async def test_an_id_is_taken_until_its_child_has_ended(nursery, autojump_clock):
    stage = Stage()
    pool = await start(nursery, stage, stage.child("a", "temporary"))
    with pytest.raises(ValueError, match="a child named a is running"):
        pool.start_child(stage.child("a"))
    await stage.end("a")
    pool.start_child(stage.child("a"))
    assert await stage.changes() == ["start a"]


async def test_too_many_restarts_among_all_children_fail_the_owner(autojump_clock):
    stage = Stage()

    async def owner():
        async with trio.open_nursery() as nursery:
            await start(nursery, stage, stage.child("a"), stage.child("b"), max_restarts=1)
            await stage.crash("a")
            stage.cue("b", RuntimeError("b broke"))

    with pytest.RaisesGroup(pytest.RaisesExc(Shutdown, match="^b keeps failing: b broke$")):
        await owner()
    assert await stage.changes() == ["stop a"]


async def test_children_stop_all_at_once(autojump_clock):
    stage = Stage()
    async with trio.open_nursery() as nursery:
        await start(nursery, stage, stage.child("a", takes=3), stage.child("b", takes=2))
        await trio.sleep_until(10)
        await stage.changes()
        nursery.cancel_scope.cancel()
    assert (await stage.changes(), trio.current_time()) == (["stop b", "stop a"], 13)


async def test_a_child_that_fails_while_being_stopped_does_not_fail_the_owner(caplog, autojump_clock):
    async def mess():
        try:
            await trio.sleep_forever()
        finally:
            raise RuntimeError("left a mess")

    async def messy(*, task_status):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(mess)
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        await start(nursery, Stage(), Child("messy", messy), max_restarts=0)
        nursery.cancel_scope.cancel()
    assert caplog.messages == ["messy crashed: left a mess"]


async def test_restarts_back_off(nursery, autojump_clock):
    stage = Stage()
    stage.next_starts["a"] = [RuntimeError()] * 4
    await start(nursery, stage, stage.child("a", backoff=Backoff(first=1)))
    await trio.sleep(100)
    assert stage.start_times == [0, 0, 1, 3, 7]
