"""What every one of Barry's actors is given."""

from actors.runtime.actor import Actor, handles
from actors.runtime.router import Router
from barry.home import Home
from protocol.daemon import CheckHealth
from protocol.messages import Sender


class HomeActor(Actor):
    def __init__(self, router: Router, home: Home) -> None:
        super().__init__(router)
        self.home = home

    def troubles(self) -> list[str]:
        """What `barry status` should say about this actor."""
        return []

    @handles(CheckHealth)
    async def check_health(self, request: CheckHealth, sender: Sender) -> list[str]:
        return self.troubles()
