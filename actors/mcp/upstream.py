"""One MCP server on stdio, from the daemon's side. Results are relayed raw, never parsed."""

import itertools
import socket
import subprocess
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import trio

from actors.runtime.connection import Connection, open_connection
from actors.runtime.process import describe_exit, log_lines, open_process
from barry.secrets.masking import Mask
from protocol import jsonrpc
from protocol.framing import LineReader, ProtocolError
from protocol.messages import Refusal
from protocol.resolver import Probe

_PROTOCOL = "2025-11-25"
_START_SECONDS = 30


class UpstreamError(Refusal):
    """A server couldn't answer. That fails the one call."""


class _Check(msgspec.Struct):
    call: int
    probes: list[Probe]


@dataclass
class Pending:
    """A request in flight, and what the server may do on its behalf meanwhile."""

    progress: Callable[[dict[str, Any]], None] | None = None
    check: Callable[[list[Probe]], Awaitable[list[tuple[bool, str]]]] | None = None
    answered: trio.Event = field(default_factory=trio.Event)
    answer: jsonrpc.Envelope | None = None


class Upstream:
    def __init__(self, name: str, command: Sequence[str], cwd: str, environment: Mapping[str, str], mask: Mask) -> None:
        self.name = name
        self.tools: list[dict[str, Any]] = []
        self.failure: str | None = None
        """Why it ended, once it has."""
        self.settled = trio.Event()
        """Set once it is ready, or has failed."""
        self.last_used = trio.current_time()
        self._command, self._cwd, self._environment = command, cwd, environment
        self._mask = mask
        self._ids = itertools.count()
        self._pending: dict[jsonrpc.Id, Pending] = {}
        self._last_words: deque[str] = deque(maxlen=1)
        self._scope = trio.CancelScope()

    @property
    def busy(self) -> bool:
        return bool(self._pending) or not self.settled.is_set()

    def stop(self, why: str = "was stopped") -> None:
        self.failure = self.failure or self._mask.text(f"the tools of `{self.name}` {why}")
        self._scope.cancel()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        task_status.started()
        try:
            with self._scope:
                await self._serve()
        except OSError as error:
            self.stop(f"could not start: {error}")
        finally:
            self.stop()
            self.settled.set()
            for pending in self._pending.values():
                pending.answered.set()

    async def request(self, method: str, params: dict[str, Any], pending: Pending | None = None) -> msgspec.Raw:
        if self.failure:
            raise UpstreamError(self.failure)
        id, pending = next(self._ids), pending or Pending()
        self._pending[id] = pending
        self._connection.send(jsonrpc.request(id, method, params))
        try:
            await pending.answered.wait()
        except trio.Cancelled:
            self._connection.send(jsonrpc.notification("notifications/cancelled", {"requestId": id}))
            raise
        finally:
            del self._pending[id]
            self.last_used = trio.current_time()
        if pending.answer is None:
            raise UpstreamError(self.failure)
        if pending.answer.error:
            raise UpstreamError(pending.answer.error.message)
        return pending.answer.result

    async def _serve(self) -> None:
        ours, theirs = socket.socketpair()
        streams: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
        with ours, theirs:
            async with (
                open_process(self._command, cwd=self._cwd, env=self._environment, **streams) as process,
                open_connection(ours, LineReader()) as self._connection,
                trio.open_nursery() as nursery,
            ):
                theirs.close()
                logged = trio.Event()
                nursery.start_soon(self._log_errors, process, logged)
                nursery.start_soon(self._initialise)
                nursery.start_soon(self._notice_exit, process, logged)
                await self._read(self._connection, nursery)
                await trio.sleep(2)  # for `_notice_exit`, which has the better explanation
                self.stop("closed their output")

    async def _notice_exit(self, process: trio.Process, logged: trio.Event) -> None:
        code = await process.wait()
        with trio.move_on_after(0.5):
            await logged.wait()
        self.stop(f"stopped: their process {describe_exit(code)}" + "".join(f": {line}" for line in self._last_words))

    async def _log_errors(self, process: trio.Process, logged: trio.Event) -> None:
        assert process.stderr
        await log_lines(process.stderr, self.name, lambda line: self._last_words.append(self._mask.text(line)[:500]))
        logged.set()

    async def _initialise(self) -> None:
        hello = {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": {"name": "barry", "version": "1"}}
        try:
            with trio.fail_after(_START_SECONDS):
                await self.request("initialize", hello)
                self._connection.send(jsonrpc.notification("notifications/initialized", {}))
                self.tools = msgspec.json.decode(await self.request("tools/list", {}))["tools"]
        except (UpstreamError, trio.TooSlowError) as error:
            self.stop(f"did not start: {str(error) or f'no answer within {_START_SECONDS} s'}")
        else:
            self.settled.set()

    async def _read(self, connection: Connection, nursery: trio.Nursery) -> None:
        try:
            while (line := await connection.receive()) is not None:
                with suppress(ValueError, RecursionError):  # junk on its output is the server's own business
                    self._take(jsonrpc.decode(line), nursery)
        except ProtocolError as error:
            self.stop(f"were stopped: {error}")

    def _take(self, message: jsonrpc.Envelope, nursery: trio.Nursery) -> None:
        match message.method, message.id:
            case None, id if id is not None and (pending := self._pending.get(id)):
                pending.answer = message
                pending.answered.set()
            case "notifications/progress", _:
                params = message.parameters()
                if (pending := self._pending.get(params.get("progressToken", ""))) and pending.progress:
                    pending.progress(params)
            case "barry/check", id if id is not None:
                nursery.start_soon(self._answer_check, id, message.params)
            case str(method), id if id is not None:
                self._connection.send(jsonrpc.error(id, jsonrpc.METHOD_NOT_FOUND, f"Barry doesn't serve {method}"))

    async def _answer_check(self, id: jsonrpc.Id, params: msgspec.Raw) -> None:
        try:
            check = msgspec.json.decode(params, type=_Check)
            pending = self._pending.get(check.call)
            if not (pending and pending.check):
                raise ValueError("there is no session's call to check this for")
            self._connection.send(jsonrpc.result(id, await pending.check(check.probes)))
        except ValueError as error:
            self._connection.send(jsonrpc.error(id, jsonrpc.INVALID_PARAMS, str(error)))
