"""`daemon.control`: reports the status of the supervision tree, and starts, stops and kills its services."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import trio

from barry.actors.base import HomeActor
from barry.actors.runtime.actor import handles
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import ChildStatus, Supervisor
from barry.actors.vault.service import NAME as VAULT
from barry.home import Home
from barry.maintenance.damage import find_damage
from barry.protocol import daemon, http
from barry.protocol.daemon import Service
from barry.protocol.messages import Refusal, Sender
from barry.secrets.vault import SystemVault, ask_vault
from barry.wording import suggest

_ESSENTIAL = ("bus", daemon.ADDRESS)


class Control(HomeActor):
    address = daemon.ADDRESS

    def __init__(
        self, router: Router, home: Home, supervisors: Mapping[str, Supervisor], actors: Collection[str], isolated: bool
    ) -> None:
        super().__init__(router, home)
        self._supervisors, self._actors, self._isolated = supervisors, actors, isolated
        self._control_lock = trio.Lock()

    @handles(daemon.GetStatus, concurrently=True)
    async def status(self, request: daemon.GetStatus, sender: Sender) -> daemon.Status:
        parents = self._parents()
        children = [child for supervisor in self._supervisors.values() for child in supervisor.which_children()]
        services: dict[str, Service] = {}
        url = await self._base_url(children)

        async def describe(child: ChildStatus) -> None:
            services[child.id] = await self._describe(child, parents[child.id], urlsplit(url or "").port)

        async with trio.open_nursery() as nursery:
            for child in children:
                nursery.start_soon(describe, child)
        key_is_in_file = self.home.vault_key.exists()
        notes = [f"The vault's key is in the file {self.home.vault_key}, as there was no keychain."] * key_is_in_file
        return daemon.Status(os.getpid(), url, self._isolated, [services[child.id] for child in children], notes)

    @handles(daemon.FindDamage, concurrently=True)
    async def damage(self, request: daemon.FindDamage, sender: Sender) -> list[str]:
        return await trio.to_thread.run_sync(find_damage, self.home, Path(request.workspace))

    async def _base_url(self, children: list[ChildStatus]) -> str | None:
        try:
            is_up = any((child.id, child.state) == (http.ADDRESS, "running") for child in children)
            return await self.router.call(http.GetBaseUrl()) if is_up else None
        except Refusal:
            return None

    async def _describe(self, child: ChildStatus, parent: str, http_port: int | None) -> Service:
        enabled = not self.home.disabled(child.id).exists()
        state, pid = child.state, child.pid or (os.getpid() if child.state == "running" else None)
        problems = [] if state == "running" else [child.last_failure if state == "restarting" else "stopped"]
        try:
            if child.id == VAULT and (state == "running" or SystemVault.of(self.home)):
                problems, pid, state = [], (await ask_vault(self.home, op="ping"))["pid"], "running"
            elif child.id in self._actors and state == "running":
                problems = await self.router.call(daemon.CheckHealth(child.id))
        except Refusal as error:
            problems = [str(error)]
        port = http_port if child.id == http.ADDRESS else None
        health = "; ".join(problems) or "ok"
        return Service(child.id, state, pid, child.restarts, child.last_failure, port, health, enabled, parent)

    @handles(daemon.KillService)
    async def kill(self, request: daemon.KillService, sender: Sender) -> None:
        if not self._supervisor_of(request.name).kill(request.name):
            raise Refusal(f"`{request.name}` is not running.")

    @handles(daemon.ControlService, concurrently=True)
    async def control_service(self, request: daemon.ControlService, sender: Sender) -> None:
        name, command, supervisor = request.name, request.order, self._supervisor_of(request.name)
        if name in _ESSENTIAL:
            raise Refusal(f"`{name}` is how commands reach the daemon; use `barry down` and `barry up`.")
        if name == VAULT and SystemVault.of(self.home):
            raise Refusal("the system runs the vault. `sudo barry setup --system` restarts it.")
        disabled_file = self.home.disabled(name)
        async with self._control_lock:
            if command in ("start", "restart") and disabled_file.exists():
                raise Refusal(f"`{name}` is disabled. `barry service enable {name}` starts it.")
            if command == "enable":
                disabled_file.unlink(missing_ok=True)
            if command == "disable":
                disabled_file.touch()
            if command in ("stop", "restart", "disable"):
                await supervisor.terminate_child(name)
            if command in ("start", "restart", "enable") and (failure := await supervisor.restart_child(name)):
                raise Refusal(f"`{name}` could not start: {failure}")

    def _parents(self) -> dict[str, str]:
        """The name of each service's supervisor."""
        return {child.id: name for name, parent in self._supervisors.items() for child in parent.which_children()}

    def _supervisor_of(self, name: str) -> Supervisor:
        if name not in (parents := self._parents()):
            raise Refusal(f"there is no service `{name}`.{suggest(name, parents)}")
        return self._supervisors[parents[name]]
