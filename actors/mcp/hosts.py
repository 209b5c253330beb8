"""The processes that run bags' tools: started on first use, shared where they can be, stopped when idle."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from actors.logs import keep_out_of_logs
from actors.mcp.upstream import Upstream, UpstreamError
from actors.runtime.children import Backoff, Child
from actors.runtime.dynamic import DynamicSupervisor
from barry.bags.functions import ROLES_KEY
from barry.home import SHIPPED_BAGS
from barry.lifecycle import PYTHON
from barry.secrets.masking import Mask
from barry.secrets.sources import undeclared
from protocol.mcp import ToolSpec
from protocol.policy import BagStore, PackedBag
from protocol.secrets import Revealed

_IDLE_SECONDS = 600
_BACKOFF = Backoff(first=0.5)


class Caller(NamedTuple):
    """Whom a host is for. Only a bag with `host: session` gets one for each session, with its environment."""

    identity: str
    secrets: Revealed
    session: str | None = None
    workspace: str | None = None
    environment: Mapping[str, str] | None = None

    def secrets_for(self, bag: PackedBag) -> dict[str, str]:
        return {name: value for name, value in self.secrets.values.items() if name in bag.secrets}

    def environment_for(self, bag: PackedBag) -> dict[str, str]:
        """Barry's own shell and file tools are part of the session. Any other bag gets only the secrets it declares."""
        if bag.host != "session" or self.environment is None:
            return {**os.environ, **self.secrets_for(bag)}
        hidden = () if Path(bag.folder).is_relative_to(SHIPPED_BAGS) else self.secrets.values
        return {name: value for name, value in self.environment.items() if name not in hidden} | self.secrets_for(bag)

    def check_secrets(self, bag: PackedBag) -> None:
        for name in (name for name in bag.secrets if name not in self.secrets.values):
            problem = self.secrets.problems.get(name) or undeclared(self.identity, name)
            raise UpstreamError(f"`{bag.name}` needs a secret: {str(problem).rstrip('.')}")


class _Code(NamedTuple):
    """One version of a bag's tools file. An edit makes a new one, so the next call runs the new code."""

    namespace: str
    path: str
    stamp: tuple[int, ...]

    @classmethod
    def of(cls, bag: PackedBag) -> "_Code":
        path = os.path.join(bag.folder, bag.tools_file or "")
        try:
            status = os.stat(path)
            migrations = [os.stat(store.migrations).st_mtime_ns for store in bag.stores if store.migrations]
        except OSError as error:
            raise UpstreamError(f"the tools of `{bag.name}` can't be read: {error}") from None
        return cls(str(bag.namespace), path, (status.st_mtime_ns, status.st_size, *migrations))


class _Key(NamedTuple):
    """Calls share a process only if all this is equal."""

    code: _Code
    identity: str
    session: str | None
    secrets: frozenset[tuple[str, str]]
    stores: tuple[BagStore, ...]


@dataclass
class _Host:
    upstream: Upstream
    started: float
    failed_starts: int
    was_ready: bool = False


class Hosts:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._children = DynamicSupervisor(nursery)
        self._numbers = itertools.count()
        self._hosts: dict[_Key, _Host] = {}
        self._specs: dict[str, tuple[_Code, list[ToolSpec]]] = {}
        nursery.start_soon(self._stop_idle_forever)

    async def describe(self, bag: PackedBag, caller: Caller) -> list[ToolSpec]:
        """Raises `UpstreamError`. The same list comes back for as long as the code is unchanged."""
        code = _Code.of(bag)
        if self._specs.get(code.path, (None,))[0] != code:
            described = (await self.running(bag, caller)).tools
            self._specs[code.path] = (
                code,
                [
                    ToolSpec(
                        code.namespace,
                        tool["name"],
                        tool["description"],
                        "read" if tool["annotations"]["readOnlyHint"] else "write",
                        tool["inputSchema"],
                        tool["_meta"][ROLES_KEY],
                    )
                    for tool in described
                ],
            )
        return self._specs[code.path][1]

    async def running(self, bag: PackedBag, caller: Caller) -> Upstream:
        """Raises `UpstreamError`. A host that has died is started again here, sooner or later by `_BACKOFF`."""
        code = _Code.of(bag)
        session = caller.session if bag.host == "session" else None
        key = _Key(code, caller.identity, session, frozenset(caller.secrets_for(bag).items()), bag.stores)
        host = self._hosts.get(key)
        if host is None or host.upstream.failure:
            failures = host.failed_starts + 1 if host and not host.was_ready else 0
            if host and trio.current_time() < host.started + _BACKOFF.delay(failures):
                raise UpstreamError(host.upstream.failure)
            command = [*PYTHON, "-m", "barry.bags.host", msgspec.json.encode(bag, enc_hook=str).decode()]
            folder = (session and caller.workspace) or bag.folder
            keep_out_of_logs(caller.secrets.values)
            upstream = Upstream(bag.name, command, folder, caller.environment_for(bag), Mask(caller.secrets.values))
            self._hosts[key] = host = _Host(upstream, trio.current_time(), failures)
            self._children.start_child(Child(f"{bag.name} host {next(self._numbers)}", upstream.run, "temporary"))
        await host.upstream.settled.wait()
        if host.upstream.failure:
            raise UpstreamError(host.upstream.failure)
        host.was_ready = True
        return host.upstream

    def end_session(self, session: str) -> None:
        for key in [key for key in self._hosts if key.session == session]:
            self._hosts.pop(key).upstream.stop()

    async def _stop_idle_forever(self) -> None:
        while True:
            await trio.sleep(_IDLE_SECONDS / 10)
            for key, host in list(self._hosts.items()):
                # A session's own host may be the parent of a development server, so it lasts as long as the session.
                idle = not host.upstream.busy and trio.current_time() - host.upstream.last_used > _IDLE_SECONDS
                if idle and not key.session:
                    self._hosts.pop(key).upstream.stop()
