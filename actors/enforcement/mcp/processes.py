"""The processes that serve tools: started on first use, shared where they can be, stopped when idle."""

import itertools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import trio

from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.mcp.sources import ProcessKey, Source
from barry.actors.enforcement.mcp.upstream import Upstream, UpstreamError
from barry.actors.runtime.children import Backoff, Child
from barry.actors.runtime.dynamic import DynamicSupervisor
from barry.bags.functions import describe_file
from barry.protocol import jsonrpc
from barry.protocol.mcp import Login, ToolSpec
from barry.protocol.messages import Refusal
from barry.secrets.masking import Mask

_IDLE_SECONDS = 600
_BACKOFF = Backoff(first=0.5)

Watcher = Callable[[ProcessKey, str, dict[str, Any]], None]


@dataclass
class _Host:
    upstream: Upstream
    started: float
    failed_starts: int
    subscribed: bool = False


@dataclass
class SourceListing:
    """What a source last said that it has. It outlasts the process, so listing tools seldom starts one."""

    tools: list[ToolSpec]
    capabilities: dict[str, Any]


class ToolProcesses:
    def __init__(self, nursery: trio.Nursery, login_for: Callable[[Source], Awaitable[Login]]) -> None:
        self.watchers: set[Watcher] = set()
        """Each hears every server's announcements."""
        self.troubles: dict[tuple[str, str], str] = {}
        """By identity and source: why it last failed to start."""
        self._children = DynamicSupervisor(nursery)
        self._login_for = login_for
        self._numbers = itertools.count()
        self._hosts: dict[ProcessKey, _Host] = {}
        self._offerings: dict[ProcessKey, SourceListing] = {}
        nursery.start_soon(self._stop_idle_forever)

    async def offering(self, source: Source) -> SourceListing:
        """Raises `UpstreamError`. The same object comes back for as long as the tools are unchanged.

        Barry's own tools are described here, so that a session starts no process for those that it never calls.
        """
        key = source.key()._replace(session=None)
        if key not in self._offerings and source.is_shipped:
            listing = await trio.to_thread.run_sync(describe_file, Path(source.bag.folder, source.bag.tools_file or ""))
            self._offerings.setdefault(key, SourceListing(source.specs(listing), {"tools": {}}))
        if key not in self._offerings:
            self._note_offering(source, key, await self.running(source))
        return self._offerings[key]

    async def running(self, source: Source, *, subscribing: bool = False) -> Upstream:
        """Raises `UpstreamError`. A process that has died is started again here, sooner or later by `_BACKOFF`."""
        key = source.key()
        try:
            if key not in self._hosts or self._hosts[key].upstream.failure:
                self._start(
                    source, key, await self._login_for(source) if source.server and source.server.oauth else None
                )
            host = self._hosts[key]
            if not host.upstream.settled.is_set():
                await host.upstream.settled.wait()
            if host.upstream.failure:
                raise UpstreamError(host.upstream.failure)
        except Refusal as error:
            self._note_trouble(key, str(error))
            raise UpstreamError(str(error)) from None
        host.subscribed |= subscribing
        return host.upstream

    def _start(self, source: Source, key: ProcessKey, login: Login | None) -> None:
        host = self._hosts.get(key)
        if host and not host.upstream.failure:  # another call started it meanwhile
            return
        failures = host.failed_starts + 1 if host and not host.upstream.was_ready else 0
        if host and trio.current_time() < host.started + _BACKOFF.delay(failures):
            return
        secrets = source.caller.secrets.values
        keep_out_of_logs(secrets)

        def announce(method: str, params: dict[str, Any]) -> None:
            if method != jsonrpc.TOOLS_CHANGED or self._note_offering(source, key, upstream):
                for watcher in tuple(self.watchers):
                    watcher(key._replace(session=None), method, params)

        upstream = Upstream(source.label, source.launch(login), Mask(secrets), announce)
        self._hosts[key] = _Host(upstream, trio.current_time(), failures)
        run = partial(self._run, key, upstream, partial(announce, jsonrpc.TOOLS_CHANGED, {}))
        self._children.start_child(Child(f"{source.label} {next(self._numbers)}", run, "temporary"))

    async def _run(
        self, key: ProcessKey, upstream: Upstream, when_ready: Callable[[], None], *, task_status: trio.TaskStatus[None]
    ) -> None:
        """Whoever started it may have stopped waiting, and is then told when it is ready after all."""
        task_status.started()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(upstream.run)
            await upstream.settled.wait()
            if upstream.was_ready:
                self.troubles.pop((key.identity, key.label), None)
                when_ready()
            elif key in self._hosts:
                self._note_trouble(key, str(upstream.failure))

    def _note_offering(self, source: Source, key: ProcessKey, upstream: Upstream) -> bool:
        """Says whether it is news."""
        offering, shared = (
            SourceListing(source.specs(upstream.tools), upstream.capabilities),
            key._replace(session=None),
        )
        if is_news := self._offerings.get(shared) != offering:
            self._offerings[shared] = offering
        return is_news

    def _note_trouble(self, key: ProcessKey, cause: str) -> None:
        if self.troubles.get((key.identity, key.label)) != cause:
            self.troubles[key.identity, key.label] = cause
            logging.getLogger("mcp.server").warning("%s", cause)

    def end_session(self, session: str) -> None:
        for key in [key for key in self._hosts if key.session == session]:
            self._hosts.pop(key).upstream.stop()

    def forget(self, namespace: str) -> None:
        """What was known of a bag. Its idle processes stop, and one that failed may be tried again at once."""

        def is_its(label: str) -> bool:
            return label.partition("/")[0] == namespace

        self.troubles = {key: cause for key, cause in self.troubles.items() if not is_its(key[1])}
        self._offerings = {key: it for key, it in self._offerings.items() if not is_its(key.label)}
        for key in [key for key, host in self._hosts.items() if is_its(key.label) and self._may_stop(key, host)]:
            self._hosts.pop(key).upstream.stop()

    def _may_stop(self, key: ProcessKey, host: _Host) -> bool:
        # A session's own host may be the parent of a development server, so it lasts as long as the session.
        return not (host.upstream.busy or key.session or (host.subscribed and self.watchers))

    async def _stop_idle_forever(self) -> None:
        while True:
            await trio.sleep(_IDLE_SECONDS / 10)
            for key, host in list(self._hosts.items()):
                if self._may_stop(key, host) and trio.current_time() - host.upstream.last_used > _IDLE_SECONDS:
                    self._hosts.pop(key).upstream.stop()
