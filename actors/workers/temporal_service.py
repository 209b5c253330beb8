"""The hub's connection to Temporal: the user's own service, or else one that it supervises."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import trio
from msgspec.structs import replace

from barry.actors.runtime.change_signal import ChangeSignal
from barry.actors.runtime.process import DIE_WITH_PARENT, describe_exit, log_lines, open_process
from barry.actors.runtime.router import Router
from barry.home import Home
from barry.protocol.messages import Refusal, Unavailable, first_error
from barry.protocol.secrets import GetItem
from barry.protocol.workers import TemporalAddress
from barry.settings import TemporalSettings, read_settings
from barry.workers.extra import load_temporal, require_extra

if TYPE_CHECKING:
    from barry.workers.temporal import Temporal

_CHECK_SECONDS = 2
_START_SECONDS = 60
_STARTING = "Temporal is starting"


def require_temporal(home: Home) -> None:
    require_extra()
    if not (read_settings(home).temporal or shutil.which("temporal")):
        raise Refusal(
            "workers need Temporal. Put its `temporal` program on the PATH (conda-forge has it, as temporalio-cli) "
            f"and restart Barry, or name a service under `temporal` in {home.settings}."
        )


class TemporalService:
    def __init__(self, router: Router, home: Home, queue: str) -> None:
        self.temporal: Temporal | None = None
        """None while Temporal is unreachable, and then `problem` says why."""
        self.problem = _STARTING
        self.address: TemporalAddress | None = None
        self.port: int | None = None
        self.changed = ChangeSignal()
        self._router, self._home, self._queue = router, home, queue

    async def run_forever(self) -> None:
        while True:
            try:
                require_temporal(self._home)
                async with trio.open_nursery() as nursery:
                    settings = read_settings(self._home).temporal
                    self.address = await self._address_from(settings)
                    if not settings:
                        nursery.start_soon(self._supervise)
                    await self._stay_connected(self.address, settings)
            except* (Refusal, OSError, ValueError) as errors:
                self._set_connection(None, str(first_error(errors)))
            await trio.sleep(_CHECK_SECONDS)

    async def _address_from(self, settings: TemporalSettings | None) -> TemporalAddress:
        address = TemporalAddress(queue=self._queue)
        if not settings:
            return address
        files = (settings.ca_file, settings.cert_file, settings.key_file)
        authority, certificate, key = (it and (self._home.root / os.path.expanduser(it)).read_bytes() for it in files)
        item = settings.api_key
        return replace(
            address,
            address=str(settings.address),
            namespace=str(settings.namespace),
            api_key=item and await self._router.call(GetItem(item.vault, item.item, "password")),
            tls=settings.tls or bool(item) or any(files),
            authority=authority or None,
            certificate=certificate or None,
            key=key or None,
        )

    async def _supervise(self) -> None:
        """Temporal listens on loopback only, since it asks for no credential."""
        with socket.create_server(("127.0.0.1", 0)) as trial:
            port = trial.getsockname()[1]
        self._home.workers.mkdir(exist_ok=True)
        command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
        command += [f"--db-filename={self._home.workers / 'temporal.db'}", "--log-level=error"]
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        async with open_process([*DIE_WITH_PARENT, *command], shutdown_seconds=1, **streams) as process:
            assert process.stdout
            self.port = port
            try:
                await log_lines(process.stdout, "temporal")
            finally:
                self.port = None
            raise Unavailable(f"Temporal {describe_exit(await process.wait())}; see `barry service logs workers.hub`")

    async def _stay_connected(self, address: TemporalAddress, settings: TemporalSettings | None) -> None:
        connect, temporal = (await load_temporal()).connect, None
        deadline = trio.current_time() + (0 if settings else _START_SECONDS)
        while not temporal:
            try:
                temporal = await connect(address, address.address or f"127.0.0.1:{self.port}")
                await temporal.check()
            except Unavailable:
                if trio.current_time() > deadline:
                    raise
                temporal = None
                await trio.sleep(0.2)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(temporal.serve_workflows)
            while not await self._has_changed(address):
                try:
                    await temporal.check()
                    self._set_connection(temporal, "")
                except Unavailable as error:
                    self._set_connection(None, str(error))
                await trio.sleep(_CHECK_SECONDS)
            raise Unavailable(_STARTING)

    async def _has_changed(self, address: TemporalAddress) -> bool:
        """Whether the settings, a key or a certificate changed. While they can't be read, the last good ones hold."""
        with suppress(Refusal, OSError, ValueError):
            return await self._address_from(read_settings(self._home).temporal) != address
        return False

    def _set_connection(self, temporal: "Temporal | None", problem: str) -> None:
        has_changed = temporal is not self.temporal
        self.temporal, self.problem = temporal, problem
        if has_changed:
            self.changed.notify_all()
