"""The processes that serve tools: started on first use, shared where they can be, stopped when idle."""

import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import trio

from barry.actors.daemon.logs import keep_out_of_logs
from barry.actors.enforcement.mcp.sources import ProcessKey, Source
from barry.actors.enforcement.mcp.upstream import Upstream, UpstreamError
from barry.actors.runtime.children import Backoff, Child
from barry.actors.runtime.supervisor import DynamicSupervisor
from barry.bags.functions import describe_file
from barry.protocol import jsonrpc
from barry.protocol.mcp import Login, ToolSpec
from barry.protocol.messages import Refusal
from barry.secrets.masking import Mask

_IDLE_SECONDS = 600
_BACKOFF = Backoff(first=0.5)

Watcher = Callable[[ProcessKey, str, dict[str, Any]], None]


@dataclass
class _Process:
    upstream: Upstream
    started: float
    failed_starts: int
    subscribed: bool = False


@dataclass
class SourceListing:
    """The tools that a source last listed. It is kept after the process stops, so listing tools seldom starts one."""

    tools: list[ToolSpec]
    capabilities: dict[str, Any]
    left_out: Sequence[str] = ()


class ToolProcesses:
    def __init__(self, nursery: trio.Nursery, login_for: Callable[[Source], Awaitable[Login]]) -> None:
        self.watchers: set[Watcher] = set()
        """Each is called with every server's notifications."""
        self.failures: dict[tuple[str, str], str] = {}
        """By identity and source: why it last failed to start."""
        self._children = DynamicSupervisor(nursery)
        self._login_for = login_for
        self._numbers = itertools.count()
        self._processes: dict[ProcessKey, _Process] = {}
        self._listings: dict[ProcessKey, SourceListing] = {}
        nursery.start_soon(self._stop_idle_forever)

    async def listing(self, source: Source) -> SourceListing:
        """Raises `UpstreamError`. The same object comes back for as long as the tools are unchanged.

        Barry's own tools are described here, so that a session starts no process for those that it never calls.
        """
        key = source.listing_key(source.key())
        if key not in self._listings and source.is_shipped:
            tools = await trio.to_thread.run_sync(describe_file, Path(source.bag.folder, source.bag.tools_file or ""))
            self._listings.setdefault(key, SourceListing(source.specs(tools), {"tools": {}}))
        if key not in self._listings:
            self._note_listing(source, key, await self.running(source))
        return self._listings[key]

    async def running(self, source: Source, *, subscribing: bool = False) -> Upstream:
        """Raises `UpstreamError`. A process that has died is started again here, once `_BACKOFF` allows."""
        key = source.key()
        try:
            if key not in self._processes or self._processes[key].upstream.failure:
                self._start(
                    source, key, await self._login_for(source) if source.server and source.server.oauth else None
                )
            process = self._processes[key]
            if not process.upstream.ready_or_failed.is_set():
                await process.upstream.ready_or_failed.wait()
            if process.upstream.failure:
                raise UpstreamError(process.upstream.failure)
        except Refusal as error:
            self._note_failure(key, str(error))
            raise UpstreamError(str(error)) from None
        self.failures.pop((key.identity, key.label), None)  # an older process's failure may have been noted late
        process.subscribed |= subscribing
        return process.upstream

    def _start(self, source: Source, key: ProcessKey, login: Login | None) -> None:
        process = self._processes.get(key)
        if process and not process.upstream.failure:  # another call started it meanwhile
            return
        failed_starts = process.failed_starts + 1 if process and not process.upstream.was_ready else 0
        if process and trio.current_time() < process.started + _BACKOFF.delay(failed_starts):
            return
        secrets = source.caller.secrets.values
        keep_out_of_logs(secrets)

        def announce(method: str, params: dict[str, Any]) -> None:
            if method != jsonrpc.TOOLS_CHANGED or self._note_listing(source, key, upstream):
                for watcher in tuple(self.watchers):
                    watcher(source.listing_key(key), method, params)

        upstream = Upstream(source.label, source.command(login), Mask(secrets), announce)
        self._processes[key] = _Process(upstream, trio.current_time(), failed_starts)
        run = partial(self._run, key, upstream, partial(announce, jsonrpc.TOOLS_CHANGED, {}))
        self._children.start_child(Child(f"{source.label} {next(self._numbers)}", run, "temporary"))

    async def _run(
        self, key: ProcessKey, upstream: Upstream, when_ready: Callable[[], None], *, task_status: trio.TaskStatus[None]
    ) -> None:
        """Calls `when_ready`, so that a session which gave up waiting for a slow server still learns of its tools."""
        task_status.started()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(upstream.run)
            await upstream.ready_or_failed.wait()
            if upstream.was_ready:
                self.failures.pop((key.identity, key.label), None)
                when_ready()
            elif key in self._processes:
                self._note_failure(key, str(upstream.failure))

    def _note_listing(self, source: Source, key: ProcessKey, upstream: Upstream) -> bool:
        """Returns whether the listing has changed."""
        listing = SourceListing(source.specs(upstream.tools), upstream.capabilities, upstream.left_out)
        shared = source.listing_key(key)
        if has_changed := self._listings.get(shared) != listing:
            self._listings[shared] = listing
        return has_changed

    def _note_failure(self, key: ProcessKey, cause: str) -> None:
        if self.failures.get((key.identity, key.label)) != cause:
            self.failures[key.identity, key.label] = cause
            logging.getLogger("mcp.server").warning("%s", cause)

    def end_session(self, session: str) -> None:
        self._listings = {key: it for key, it in self._listings.items() if key.session != session}
        for key in [key for key in self._processes if key.session == session]:
            self._processes.pop(key).upstream.stop()

    def forget_bag(self, namespace: str) -> None:
        """After a bag has changed. Its idle processes stop, and one that failed may be started again at once."""

        def is_of_the_bag(label: str) -> bool:
            return label.partition("/")[0] == namespace

        self.failures = {key: cause for key, cause in self.failures.items() if not is_of_the_bag(key[1])}
        self._listings = {key: it for key, it in self._listings.items() if not is_of_the_bag(key.label)}
        for key in [
            key for key, process in self._processes.items() if is_of_the_bag(key.label) and self._may_stop(key, process)
        ]:
            self._processes.pop(key).upstream.stop()

    def _may_stop(self, key: ProcessKey, process: _Process) -> bool:
        # A session's own process may be the parent of a development server, so it lasts as long as the session.
        return not (process.upstream.busy or key.session or (process.subscribed and self.watchers))

    async def _stop_idle_forever(self) -> None:
        while True:
            await trio.sleep(_IDLE_SECONDS / 10)
            for key, process in list(self._processes.items()):
                if self._may_stop(key, process) and trio.current_time() - process.upstream.last_used > _IDLE_SECONDS:
                    self._processes.pop(key).upstream.stop()
