"""How an actor reads a home's identities and bags."""

from collections.abc import Callable
from typing import TypeVar

import trio

from barry.catalog.library import Library
from barry.home import Home
from protocol.messages import Refusal

T = TypeVar("T")


async def with_library(home: Home, work: Callable[[Library], T]) -> T:
    """In a thread, since a large manifest must not hold up a ruling."""
    try:
        return await trio.to_thread.run_sync(lambda: work(Library(home)))
    except OSError as error:
        raise Refusal(f"{error.filename or home.root}: {error.strerror}.") from error
