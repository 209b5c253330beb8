"""The process's one asyncio loop, for libraries that trio can't await."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

T = TypeVar("T")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # Threads that a daemon thread starts, such as aiosqlite's, are daemon threads too, and don't delay the exit.
    threading.Thread(target=loop.run_forever, name="asyncio-bridge", daemon=True).start()
    return loop


async def in_asyncio(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Runs `work` to its end in the asyncio loop. Cancellation waits, so the caller always learns the outcome."""
    await trio.lowlevel.checkpoint_if_cancelled()
    future, done = _submit(work)
    with trio.CancelScope(shield=True):
        await done.wait()
    return future.result()


async def in_asyncio_until_cancelled(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """For work that waits on a network. Cancelling the caller cancels `work`, and doesn't wait for it to end."""
    future, done = _submit(work)
    try:
        await done.wait()
    finally:
        future.cancel()
    return future.result()


def _submit(work: Callable[[], Coroutine[Any, Any, T]]) -> tuple[Future[T], trio.Event]:
    token, done = trio.lowlevel.current_trio_token(), trio.Event()
    future = asyncio.run_coroutine_threadsafe(work(), _loop())
    future.add_done_callback(lambda _: token.run_sync_soon(done.set))
    return future, done
