"""The supervision tree. Children start in this order, and stop in reverse."""

import pkgutil
import socket
from functools import partial

import trio

from actors.authority import Authority
from actors.control import Control
from actors.runtime.bus import serve_bus
from actors.runtime.children import Backoff, Child, Intensity
from actors.runtime.link import Vocabulary
from actors.runtime.process import run_isolated
from actors.runtime.router import Router
from actors.runtime.supervisor import Supervisor
from barry.home import Home
from barry.lifecycle import PYTHON
from protocol import vocabulary

# By name, so that an isolated process imports only its own actor.
SERVICES = {
    "audit.log": "actors.audit:Audit",
    "identities.identities": "actors.identities:Identities",
    "policy.resolver": "actors.resolver:Resolver",
    "sessions.api": "actors.sessions:Sessions",
    "mcp.server": "actors.mcp.server:McpServer",
    "policy.gate": "actors.gate:Gate",
}
WORDS = Vocabulary(vocabulary.REQUESTS, vocabulary.EVENTS)


def build(home: Home, listener: socket.socket, *, isolate: bool) -> Supervisor:
    """Each actor rebuilds itself from its store and finds the others by address, so each restarts alone."""
    router = Router()

    def service(address: str) -> Child:
        if isolate:
            command = [*PYTHON, "-m", "actors", "--actor", address]
            return Child(address, partial(run_isolated, address, command, router, WORDS), backoff=Backoff())
        return Child(address, partial(run_service, address, router, home), backoff=Backoff())

    async def control(*, task_status: trio.TaskStatus[None]) -> None:
        await Control(router, root, isolated=isolate).serve(task_status=task_status)

    root = Supervisor(
        [
            Child("bus", partial(serve_bus, listener, router, WORDS, Authority(router, home).authenticate)),
            *map(service, SERVICES),
            Child(Control.address, control),
        ],
        strategy="one_for_one",
        intensity=Intensity(max_restarts=30, period=10),
    )
    return root


async def run_service(address: str, router: Router, home: Home, *, task_status: trio.TaskStatus[None]) -> None:
    await pkgutil.resolve_name(SERVICES[address])(router, home).serve(task_status=task_status)
