"""`daemon.control`: the supervision tree's own address."""

import os

from actors.runtime.actor import Actor, handles
from actors.runtime.router import Router
from actors.runtime.supervisor import Supervisor
from barry.wording import suggest
from protocol import daemon
from protocol.messages import Refusal, Sender


class Control(Actor):
    address = daemon.ADDRESS

    def __init__(self, router: Router, root: Supervisor, *, isolated: bool) -> None:
        super().__init__(router)
        self._root, self._isolated = root, isolated

    @handles(daemon.GetStatus)
    async def status(self, request: daemon.GetStatus, sender: Sender) -> daemon.Status:
        services = [
            daemon.Service(id, state, pid or (os.getpid() if state == "running" else None), restarts, failure)
            for id, state, pid, restarts, failure in self._root.which_children()
        ]
        return daemon.Status(os.getpid(), None, self._isolated, services)

    @handles(daemon.KillService)
    async def kill(self, request: daemon.KillService, sender: Sender) -> None:
        if not self._root.kill(request.name):
            names = (child.id for child in self._root.which_children())
            raise Refusal(f"no service named `{request.name}` is running.{suggest(request.name, names)}")
