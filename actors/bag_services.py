"""`bags.services`: keeps one process running for each service of each packed bag."""

import os
import subprocess
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import trio

from barry.actors.base import HomeActor, with_library
from barry.actors.daemon.logs import current_service, keep_out_of_logs
from barry.actors.runtime.actor import hears
from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child, Ignore
from barry.actors.runtime.process import TETHER, ProcessEnded, describe_exit, log_lines, open_process
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import Supervisor
from barry.bags.database import Database
from barry.bags.programs import script_command, variables_of
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.home import Home
from barry.manifests.identity import BASE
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


def new_supervisor() -> Supervisor:
    """It never gives up, so that one bag's failing service can't take another's down."""
    return Supervisor([], intensity=NEVER_GIVE_UP)


def wanted_services(library: Library) -> tuple[dict[str, BagService], set[str]]:
    """Each runs as the first identity that has its bag: `base`, then by name. Also gives the broken identities."""
    wanted: dict[str, BagService] = {}
    broken = set()
    for name in (BASE, *(found.name for found in library.identities)):
        try:
            identity = library.identity(name)
            for bag in (
                packed_bag(library, identity, it) for it in library.packed(identity).values() if it.file.services
            ):
                for service, run in bag.services.items():
                    wanted.setdefault(f"{bag.name.replace('/', '.')}.{service}", BagService(name, bag, run))
        except ManifestError:
            broken.add(name)
    return wanted, broken


class BagServices(HomeActor):
    address = "bags.services"

    def __init__(self, router: Router, home: Home, supervisor: Supervisor, taken: set[str]) -> None:
        super().__init__(router, home)
        self._supervisor, self._taken = supervisor, taken
        self._running: dict[str, BagService] = {}
        self._changed = trio.Event()

    async def start(self) -> None:
        await self.tasks.start(self._supervisor.run)
        self.tasks.start_soon(self._keep_in_step)

    @hears(BagChanged)
    async def bag_changed(self, event: BagChanged) -> None:
        self._changed.set()

    async def _keep_in_step(self) -> None:
        while True:
            self._changed = trio.Event()
            with suppress(Refusal):
                await self._reconcile(*await with_library(self.home, wanted_services))
            with trio.move_on_after(_RESCAN_SECONDS):
                await self._changed.wait()

    async def _reconcile(self, wanted: dict[str, BagService], broken: set[str]) -> None:
        """A file that is saved half-edited stops nothing."""
        for name, service in list(self._running.items()):
            if wanted.get(name) != service and service.identity not in broken:
                await self._supervisor.delete_child(name)
                del self._running[name]
        for name in sorted(wanted.keys() - self._running.keys() - self._taken):
            self._running[name] = wanted[name]
            self._supervisor.start_child(
                Child(name, partial(self._run, name, wanted[name]), backoff=Backoff(first=0.5))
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
        last_words = [""]
        async with (
            open_process(
                [*TETHER, *script_command(bag, service.run)], cwd=bag.folder, env=variables, **streams
            ) as process,
            trio.open_nursery() as nursery,
        ):
            assert process.stdout
            task_status.started(process.pid)
            nursery.start_soon(log_lines, process.stdout, name, partial(last_words.__setitem__, 0))
            status = await process.wait()
            nursery.cancel_scope.relative_deadline = 0.5
        said = Mask(secrets.values).text(last_words[0])[:300]
        raise ProcessEnded(f"its process {describe_exit(status)}" + (f": {said}" if said else ""))
