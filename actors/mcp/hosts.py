"""The processes that run bags' tools: started on first use, shared where they can be, stopped when idle."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import trio

from actors.mcp.upstream import Upstream, UpstreamError
from actors.runtime.children import Backoff, Child
from actors.runtime.dynamic import DynamicSupervisor
from barry.bags.functions import ROLES_KEY
from barry.lifecycle import PYTHON
from protocol.mcp import ToolSpec
from protocol.policy import PackedBag

_IDLE_SECONDS = 600
_BACKOFF = Backoff(first=0.5)


class Caller(NamedTuple):
    """Whom a host is for. Only a bag with `host: session` is given more than the identity."""

    identity_id: int
    session: str | None = None
    workspace: str | None = None
    environment: Mapping[str, str] | None = None


class _Code(NamedTuple):
    """One version of a bag's tools file. An edit makes a new one, so the next call runs the new code."""

    namespace: str
    path: str
    stamp: tuple[int, int]

    @classmethod
    def of(cls, bag: PackedBag) -> "_Code":
        path = os.path.join(bag.folder, bag.tools_file or "")
        try:
            status = os.stat(path)
        except OSError as error:
            raise UpstreamError(f"the tools of `{bag.name}` can't be read: {error}") from None
        return cls(str(bag.namespace), path, (status.st_mtime_ns, status.st_size))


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
        self._hosts: dict[tuple[_Code, int | str], _Host] = {}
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
        if bag.host != "session":
            caller = Caller(caller.identity_id)
        key = (code, caller.session or caller.identity_id)
        host = self._hosts.get(key)
        if host is None or host.upstream.failure:
            failures = host.failed_starts + 1 if host and not host.was_ready else 0
            if host and trio.current_time() < host.started + _BACKOFF.delay(failures):
                raise UpstreamError(host.upstream.failure)
            command = [*PYTHON, "-m", "barry.bags.host", code.path]
            upstream = Upstream(bag.name, command, caller.workspace or bag.folder, caller.environment)
            self._hosts[key] = host = _Host(upstream, trio.current_time(), failures)
            self._children.start_child(Child(f"{bag.name} host {next(self._numbers)}", upstream.run, "temporary"))
        await host.upstream.settled.wait()
        if host.upstream.failure:
            raise UpstreamError(host.upstream.failure)
        host.was_ready = True
        return host.upstream

    def end_session(self, session: str) -> None:
        for key in [key for key in self._hosts if key[1] == session]:
            self._hosts.pop(key).upstream.stop()

    async def _stop_idle_forever(self) -> None:
        while True:
            await trio.sleep(_IDLE_SECONDS / 10)
            for key, host in list(self._hosts.items()):
                # A session's own host may be the parent of a development server, so it lasts as long as the session.
                idle = not host.upstream.busy and trio.current_time() - host.upstream.last_used > _IDLE_SECONDS
                if idle and isinstance(key[1], int):
                    self._hosts.pop(key).upstream.stop()
