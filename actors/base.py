"""The base class of Barry's actors, and how an actor reads the home's identities and bags."""

from collections.abc import Callable
from typing import TypeVar

import trio

from barry.actors.runtime.actor import Actor, handles
from barry.actors.runtime.router import Router
from barry.catalog.library import Library
from barry.home import Home
from barry.protocol.daemon import CheckHealth
from barry.protocol.messages import Refusal, Sender


class HomeActor(Actor):
    def __init__(self, router: Router, home: Home) -> None:
        super().__init__(router)
        self.home = home

    def health_problems(self) -> list[str]:
        """The problems that `barry status` should show for this actor."""
        return []

    @handles(CheckHealth)
    async def check_health(self, request: CheckHealth, sender: Sender) -> list[str]:
        return self.health_problems()


T = TypeVar("T")


async def with_library(home: Home, work: Callable[[Library], T]) -> T:
    """Runs `work` in a thread, since a large manifest must not delay a decision."""
    try:
        return await trio.to_thread.run_sync(lambda: work(Library(home)))
    except OSError as error:
        raise Refusal(f"{error.filename or home.root}: {error.strerror}.") from error
