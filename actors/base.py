"""What every one of Barry's actors is given."""

from actors.runtime.actor import Actor
from actors.runtime.router import Router
from barry.home import Home


class HomeActor(Actor):
    def __init__(self, router: Router, home: Home) -> None:
        super().__init__(router)
        self.home = home
