"""The hop from trio to asyncio and back."""

import asyncio
import threading

import pytest
import trio

from barry.stores.bridge import in_asyncio


async def test_all_work_runs_in_one_loop_and_its_result_comes_back():
    async def where():
        await asyncio.sleep(0)
        return asyncio.get_running_loop(), threading.current_thread()

    loop, thread = await in_asyncio(where)
    assert await in_asyncio(where) == (loop, thread)
    assert thread is not threading.current_thread()


async def test_an_exception_comes_back():
    async def fail():
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        await in_asyncio(fail)


async def test_work_is_not_begun_for_a_caller_that_is_cancelled_already():
    with trio.CancelScope() as scope:
        scope.cancel()
        await in_asyncio(lambda: pytest.fail("it was begun"))
    assert scope.cancelled_caught


async def test_a_caller_cancelled_midway_still_learns_how_the_work_ended():
    token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()

    async def work():
        await asyncio.to_thread(trio.from_thread.run_sync, scope.cancel, trio_token=token)
        return "finished"

    with scope:
        result = await in_asyncio(work)
        await trio.lowlevel.checkpoint()
    assert (result, scope.cancelled_caught) == ("finished", True)
