"""The supervision tree. Children start in this order, and stop in reverse."""

import itertools
import pkgutil
import socket
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from barry.actors.daemon.logs import current_service
from barry.actors.daemon.memory import free_dead_actors
from barry.actors.runtime.bus import Vocabulary, serve_bus
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child, Ignore, Intensity, log
from barry.actors.runtime.prefork import PreforkedProcess
from barry.actors.runtime.process import run_isolated
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import Supervisor
from barry.home import Home
from barry.lifecycle import DAEMON_MODULE, PYTHON
from barry.protocol import vocabulary
from barry.protocol.secrets import Revoked

# The classes are named and not imported, so that a restarted process imports only its own actor.
ACTORS = {
    "audit.log": "barry.actors.audit:Audit",
    "identities.identities": "barry.actors.identities:Identities",
    "policy.resolver": "barry.actors.resolver:Resolver",
    "secrets.broker": "barry.actors.secrets.broker:Broker",
    "sessions.api": "barry.actors.sessions.api:Sessions",
    "mcp.server": "barry.actors.enforcement.mcp.server:McpServer",
    "policy.gate": "barry.actors.enforcement.gate:Gate",
    "egress.proxy": "barry.actors.enforcement.proxy.actor:EgressProxy",
    "workflows.runtime": "barry.actors.runs.runtime:Runtime",
    "schedules.scheduler": "barry.actors.schedules.scheduler:Scheduler",
    "workers.hub": "barry.actors.workers.hub:Hub",
    "http.api": "barry.actors.http.server:HttpApi",
}
NICENESS = {"egress.proxy": 10}
"""These actors always have their own process, at a lower priority, so that bulk traffic can't delay a decision."""
VOCABULARY = Vocabulary(vocabulary.REQUESTS, vocabulary.EVENTS)


def isolated_actors(*, isolate: bool) -> list[str]:
    """The actors that get a process each."""
    return [address for address in ACTORS if isolate or address in NICENESS]


def build(home: Home, listener: socket.socket, preforked: dict[str, PreforkedProcess], *, isolate: bool) -> Supervisor:
    """Each actor rebuilds itself from its store and finds the others by address, so each restarts alone."""
    # Imported here, so that an isolated process doesn't spend time on these modules.
    from barry.actors.bag_services import BagServices
    from barry.actors.daemon.authentication import Authenticator
    from barry.actors.daemon.control import Control
    from barry.actors.vault.service import run_vault

    router = Router()
    bag_supervisor = Supervisor([], intensity=NEVER_GIVE_UP)  # one bag's failing service must not stop another's
    service = partial(as_service, home)

    def actor(address: str) -> Child:
        command = [*PYTHON, "-m", DAEMON_MODULE, "--actor", address]
        in_process = partial(run_actor, address, router, home)
        isolated = partial(run_isolated, address, command, router, VOCABULARY, preforked)
        return service(address, isolated if address in isolated_actors(isolate=isolate) else in_process)

    async def bus(*, task_status: trio.TaskStatus[None]) -> None:
        authenticator = Authenticator(router, home)
        with router.subscribed(Revoked.topic, authenticator):
            await serve_bus(
                listener,
                router,
                VOCABULARY,
                authenticator.authenticate,
                authenticator.is_still_valid,
                task_status=task_status,
            )

    async def bag_services(*, task_status: trio.TaskStatus[None]) -> None:
        reserved_names = {child.id for child in root.which_children()}
        await BagServices(router, home, bag_supervisor, reserved_names).serve(task_status=task_status)

    async def control(*, task_status: trio.TaskStatus[None]) -> None:
        await Control(router, home, {"root": root, BagServices.address: bag_supervisor}, ACTORS, isolate).serve(
            task_status=task_status
        )

    root = Supervisor(
        [
            service("bus", bus),
            service("vault", partial(run_vault, home)),
            *map(actor, ACTORS),
            service(BagServices.address, bag_services),
            service(Control.address, control),
        ],
        intensity=Intensity(max_restarts=30, period=10),
    )
    return root


def as_service(home: Home, name: str, start: Callable[..., Awaitable[None]]) -> Child:
    earlier_starts = itertools.count()

    async def run(*, task_status: trio.TaskStatus[None]) -> None:
        current_service.set(name)
        if home.disabled(name).exists():
            raise Ignore("it is disabled")
        log.info("starting %s", name)
        if next(earlier_starts):
            free_dead_actors()
        await start(task_status=task_status)

    return Child(name, run, backoff=Backoff())


async def run_actor(address: str, router: Router, home: Home, *, task_status: trio.TaskStatus[None]) -> None:
    await pkgutil.resolve_name(ACTORS[address])(router, home).serve(task_status=task_status)
