"""`bags.services`: keeps one process running for each service of each packed bag."""

import os
import subprocess
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import trio

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.logs import current_service, keep_out_of_logs
from barry.actors.runtime.actor import subscribes_to
from barry.actors.runtime.children import Backoff, Child, Ignore
from barry.actors.runtime.process import DIE_WITH_PARENT, ProcessEnded, describe_exit, log_lines, open_process
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import Supervisor
from barry.bags.database import Database
from barry.bags.programs import script_command, variables_of
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.home import Home
from barry.manifests.reader import ManifestError
from barry.protocol.identities import BagChanged
from barry.protocol.messages import Refusal
from barry.protocol.policy import PackedBag
from barry.protocol.secrets import RevealSecrets
from barry.secrets.masking import Mask

_RESCAN_SECONDS = 10  # for manifests that are edited by hand


class BagService(NamedTuple):
    identity: str
    bag: PackedBag
    run: str


def declared_services(library: Library) -> tuple[dict[str, BagService], set[str]]:
    """Returns the services by name, and the identities whose files are broken.

    A service runs as the first identity that packs its bag: `base`, and then the others by name.
    """
    declared: dict[str, BagService] = {}
    broken = set()
    for name in library.identity_names:
        try:
            identity = library.identity(name)
            with_services = (bag for bag in library.packed(identity).values() if bag.file.services)
            for bag in (packed_bag(library, identity, bag) for bag in with_services):
                for service, run in bag.services.items():
                    declared.setdefault(f"{bag.name.replace('/', '.')}.{service}", BagService(name, bag, run))
        except ManifestError:
            broken.add(name)
    return declared, broken


class BagServices(HomeActor):
    address = "bags.services"

    def __init__(self, router: Router, home: Home, supervisor: Supervisor, reserved_names: set[str]) -> None:
        super().__init__(router, home)
        self._supervisor, self._reserved_names = supervisor, reserved_names
        self._running: dict[str, BagService] = {}
        self._changed = trio.Event()

    async def start(self) -> None:
        await self.tasks.start(self._supervisor.run)
        self.tasks.start_soon(self._reconcile_forever)

    @subscribes_to(BagChanged)
    async def bag_changed(self, event: BagChanged) -> None:
        self._changed.set()

    async def _reconcile_forever(self) -> None:
        while True:
            self._changed = trio.Event()
            with suppress(Refusal):
                await self._reconcile(*await with_library(self.home, declared_services))
            with trio.move_on_after(_RESCAN_SECONDS):
                await self._changed.wait()

    async def _reconcile(self, declared: dict[str, BagService], broken: set[str]) -> None:
        """The services of a `broken` identity keep running, since its file may only be half edited."""
        for name, service in list(self._running.items()):
            if declared.get(name) != service and service.identity not in broken:
                await self._supervisor.delete_child(name)
                del self._running[name]
        for name in sorted(declared.keys() - self._running.keys() - self._reserved_names):
            self._running[name] = declared[name]
            self._supervisor.start_child(
                Child(name, partial(self._run, name, declared[name]), backoff=Backoff(first=0.5))
            )

    async def _run(self, name: str, service: BagService, *, task_status: trio.TaskStatus[int]) -> None:
        current_service.set(name)
        if self.home.disabled(name).exists():
            raise Ignore("it is disabled")
        bag = service.bag
        secrets = await self.router.call(RevealSecrets(service.identity, bag.secrets))
        for missing in secrets.problems.keys() - set(bag.optional_secrets):
            raise Refusal(secrets.problems[missing])
        keep_out_of_logs(secrets.values)
        for store in bag.stores:
            await trio.to_thread.run_sync(Database.migrated, store)
        variables = variables_of(bag, {**os.environ, "PYTHONUNBUFFERED": "1"}, secrets.values)
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        last_line = [""]
        async with (
            open_process(
                [*DIE_WITH_PARENT, *script_command(bag, service.run)], cwd=bag.folder, env=variables, **streams
            ) as process,
            trio.open_nursery() as nursery,
        ):
            assert process.stdout
            task_status.started(process.pid)
            nursery.start_soon(log_lines, process.stdout, name, partial(last_line.__setitem__, 0))
            status = await process.wait()
            nursery.cancel_scope.relative_deadline = 0.5
        detail = Mask(secrets.values).text(last_line[0])[:300]
        raise ProcessEnded(f"its process {describe_exit(status)}" + (f": {detail}" if detail else ""))
