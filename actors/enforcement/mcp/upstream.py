"""One MCP server on stdio, from the daemon's side. Results are relayed raw, never parsed."""

import itertools
import logging
import socket
import subprocess
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import trio

from barry.actors.enforcement.mcp.listed_tools import usable_tools
from barry.actors.runtime.connection import Connection, open_connection
from barry.actors.runtime.process import describe_exit, log_lines, open_process
from barry.protocol import jsonrpc
from barry.protocol.framing import LineReader, ProtocolError
from barry.protocol.messages import Refusal
from barry.secrets.masking import Mask

_START_SECONDS = 60
_MOST_PAGES = 1000
_MOST_ROUNDS = 100
_FOR_EVERY_SESSION = ("notifications/resources/", "notifications/prompts/", "notifications/elicitation/")
QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling"}
"""What a server may ask of a client, with the name of each capability."""

Notify = Callable[[str, dict[str, Any]], None]
Ask = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
"""Puts one of `QUESTIONS` to a client."""


class UpstreamError(Refusal):
    """A server couldn't answer, or answered with an error. That fails the one call."""

    def __init__(self, message: str, code: int = jsonrpc.INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class NoAnswer(UpstreamError):
    """The request was sent, so it may or may not have taken effect."""


class ServerCommand(NamedTuple):
    command: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    client_capabilities: bytes = b"{}"


@dataclass
class PendingRequest:
    """A request that awaits its answer. Meanwhile the server may send notifications and requests about it."""

    session: str | None = None
    notify: Notify | None = None
    serve: Callable[[str, dict[str, Any]], Awaitable[Any]] | None = None
    """Answers `barry/check` and `barry/call`."""
    ask: Ask | None = None
    questions: set[trio.CancelScope] = field(default_factory=set)
    """Those that are open, which end with the request."""
    answered: trio.Event = field(default_factory=trio.Event)
    answer: jsonrpc.RpcMessage | None = None


class _HandshakeResult(msgspec.Struct):
    capabilities: dict[str, Any] = {}


class _Question(msgspec.Struct):
    method: str
    params: dict[str, Any] = {}


class _StatelessResult(msgspec.Struct, rename="camel"):
    result_type: str = "complete"
    input_requests: dict[str, _Question] | None = None
    request_state: str | None = None


class Upstream:
    def __init__(self, name: str, command: ServerCommand, mask: Mask, announce: Notify) -> None:
        """`announce` is called with the notifications that concern every session which uses this server."""
        self.name = name
        self.tools: list[dict[str, Any]] = []
        self.left_out: list[str] = []
        """For each tool that can't be offered, a sentence that says why."""
        self.capabilities: dict[str, Any] = {}
        self.failure: str | None = None
        """Why the server stopped, or None while it runs."""
        self.was_ready = False
        self.ready_or_failed = trio.Event()
        """Set once the server is ready, or has failed."""
        self.last_used = trio.current_time()
        self._command, self._mask, self._announce = command, mask, announce
        self._client_capabilities: dict[str, Any] = msgspec.json.decode(command.client_capabilities)
        self._envelope: dict[str, Any] = {}
        self._ids = itertools.count(1)
        self._pending: dict[jsonrpc.Id, PendingRequest] = {}
        self._last_errors: deque[str] = deque(maxlen=8)
        self._listing = trio.Lock()
        self._scope = trio.CancelScope()

    @property
    def busy(self) -> bool:
        return bool(self._pending) or not self.ready_or_failed.is_set()

    def stop(self, why: str = "were stopped") -> None:
        self.failure = self.failure or self._mask.text(f"the tools of `{self.name}` {why}")
        self._scope.cancel()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        task_status.started()
        try:
            with self._scope:
                await self._serve()
        except OSError as error:
            self.stop(f"could not start: `{error.filename or self._command.command[0]}`: {error.strerror}")
        finally:
            self.stop()
            self.ready_or_failed.set()
            for pending in self._pending.values():
                pending.answered.set()

    async def request(self, method: str, params: dict[str, Any], pending: PendingRequest | None = None) -> msgspec.Raw:
        """A stateless server that has a question answers with it, and is then asked again."""
        pending, answers = pending or PendingRequest(), dict[str, Any]()
        for _ in range(_MOST_ROUNDS):
            result = await self._exchange(method, params | answers, pending)
            if not self._envelope or (step := _step_of(result)).result_type != "input_required":
                return result
            asked = (step.input_requests or {}).items()
            answers = {"inputResponses": {key: await self._ask(pending, it.method, it.params) for key, it in asked}}
            answers |= {} if step.request_state is None else {"requestState": step.request_state}
        raise UpstreamError(f"`{self.name}` asked for more input over {_MOST_ROUNDS} times")

    async def _ask(self, pending: PendingRequest | None, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if not (pending and pending.ask and QUESTIONS.get(method) in self._client_capabilities):
            raise UpstreamError(f"this client takes no {method[:100]}", jsonrpc.METHOD_NOT_FOUND)
        return await pending.ask(method, params)

    async def _exchange(self, method: str, params: dict[str, Any], pending: PendingRequest) -> msgspec.Raw:
        if self.failure:
            raise UpstreamError(self.failure)
        id, pending.answered, pending.answer = next(self._ids), trio.Event(), None
        self._pending[id] = pending
        meta = {**params.get("_meta", {}), **self._envelope, **({"progressToken": id} if pending.notify else {})}
        self._connection.send(jsonrpc.request(id, method, params | {"_meta": meta} if meta else params))
        try:
            await pending.answered.wait()
        except trio.Cancelled:
            self._connection.send(jsonrpc.notification("notifications/cancelled", {"requestId": id}))
            raise
        finally:
            del self._pending[id]
            for question in pending.questions:
                question.cancel()
            self.last_used = trio.current_time()
        if pending.answer is None:
            raise NoAnswer(str(self.failure))
        if error := pending.answer.error:
            raise UpstreamError(self._mask.text(error.message), error.code, self._mask.value(error.data))
        if memoryview(pending.answer.result)[0] != ord("{"):
            raise NoAnswer(f"`{self.name}` answered with something that is not an MCP result")
        return pending.answer.result

    async def list_all(self, method: str, key: str) -> list[dict[str, Any]]:
        """Each entry of every page, once. Some servers give the same cursor again."""
        found: dict[str, dict[str, Any]] = {}
        params: dict[str, Any] = {}
        cursors = []
        for _ in range(_MOST_PAGES):
            try:
                page = msgspec.json.decode(self._mask.json(await self.request(method, params)))
                for entry in msgspec.convert(page.get(key), list[dict[str, Any]]):
                    found.setdefault(repr([entry.get(name) for name in ("name", "uri", "uriTemplate")]), entry)
            except (ValueError, RecursionError) as error:
                raise UpstreamError(f"its answer to {method} makes no sense: {error}") from None
            if not (cursor := page.get("nextCursor")) or cursor in cursors:
                break
            cursors.append(cursor)
            params = {"cursor": cursor}
        return list(found.values())

    async def _serve(self) -> None:
        ours, theirs = socket.socketpair()
        command, folder, environment, _ = self._command
        streams: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
        with ours, theirs:
            async with (
                open_process(command, shutdown_seconds=2, cwd=folder, env=environment, **streams) as process,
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
        # Node follows an error with its stack and its own version.
        errors = [line for line in self._last_errors if "Error" in line] or self._last_errors
        self.stop(f"stopped: their process {describe_exit(code)}" + (f": {errors[-1].strip()}" if errors else ""))

    async def _log_errors(self, process: trio.Process, logged: trio.Event) -> None:
        assert process.stderr
        await log_lines(process.stderr, self.name, lambda line: self._last_errors.append(self._mask.text(line)[:500]))
        logged.set()

    async def _initialise(self) -> None:
        try:
            with trio.fail_after(_START_SECONDS):
                self.capabilities = msgspec.json.decode(await self._handshake(), type=_HandshakeResult).capabilities
                await self._list_tools()
        except (UpstreamError, ValueError, trio.TooSlowError) as error:
            self.stop(f"did not start: {str(error) or f'no answer within {_START_SECONDS} s'}")
        else:
            self.was_ready = True
            self._last_errors.clear()
            self.ready_or_failed.set()

    async def _handshake(self) -> msgspec.Raw:
        """With a handshake if the server has one, since only there does it announce changes unasked."""
        version, capabilities = jsonrpc.HANDSHAKE_VERSIONS[-1], self._client_capabilities
        hello = {"protocolVersion": version, "capabilities": capabilities, "clientInfo": jsonrpc.BARRY}
        try:
            greeting = await self.request("initialize", hello)
        except UpstreamError as refused:
            self._envelope = {jsonrpc.VERSION_KEY: jsonrpc.STATELESS_VERSION, jsonrpc.CAPABILITIES_KEY: capabilities}
            with suppress(UpstreamError):
                return await self.request("server/discover", {})
            raise refused from None
        self._connection.send(jsonrpc.notification("notifications/initialized", {}))
        return greeting

    async def _list_tools(self) -> None:
        async with self._listing:
            try:
                listed = await self.list_all("tools/list", "tools")
                self.tools, self.left_out = await trio.to_thread.run_sync(usable_tools, self.name, listed)
            except UpstreamError:
                if "tools" in self.capabilities:
                    raise

    async def _tools_changed(self) -> None:
        with suppress(UpstreamError), trio.move_on_after(_START_SECONDS):
            before = self.tools
            await self._list_tools()
            if self.tools != before:
                self._announce(jsonrpc.TOOLS_CHANGED, {})

    async def _read(self, connection: Connection, nursery: trio.Nursery) -> None:
        try:
            while (line := await connection.receive()) is not None:
                try:
                    self._dispatch(jsonrpc.decode(line), nursery)
                except (ValueError, TypeError, RecursionError) as error:
                    logging.getLogger("mcp.server").warning("`%s` printed a line that is not MCP: %s", self.name, error)
        except ProtocolError as error:
            self.stop(f"were stopped: {error}")

    def _dispatch(self, message: jsonrpc.RpcMessage, nursery: trio.Nursery) -> None:
        match message.method, message.id:
            case None, id if id is not None and (pending := self._pending.get(id)):
                pending.answer = message
                pending.answered.set()
            case "barry/check" | "barry/call" as method, id if id is not None:
                nursery.start_soon(self._answer, id, method, message.parameters())
            case str(method), id if id is not None and method in QUESTIONS:
                nursery.start_soon(self._pass_question_on, id, method, message.parameters())
            case "ping", id if id is not None:
                self._connection.send(jsonrpc.result(id, {}))
            case str(method), id if id is not None:
                self._connection.send(jsonrpc.error(id, jsonrpc.METHOD_NOT_FOUND, f"Barry doesn't serve {method}"))
            case jsonrpc.TOOLS_CHANGED, _ if not self._listing.statistics().tasks_waiting:
                nursery.start_soon(self._tools_changed)
            case "notifications/progress" as method, _:
                params = message.parameters()
                if (pending := self._pending.get(params.get("progressToken", ""))) and pending.notify:
                    pending.notify(method, params)
            case "notifications/message" as method, _:
                # A log line names no call, so it is passed on only while a single session is calling.
                callers = {pending.session: pending.notify for pending in self._pending.values() if pending.notify}
                for notify in callers.values() if len(callers) == 1 else ():
                    notify(method, message.parameters())
            case str(method), _ if method.startswith(_FOR_EVERY_SESSION):
                self._announce(method, message.parameters())

    async def _answer(self, id: jsonrpc.Id, method: str, params: dict[str, Any]) -> None:
        try:
            pending = self._pending.get(params["call"])
            if not (pending and pending.serve):
                raise Refusal("this needs a session's call, and Barry itself is the caller")
            self._connection.send(jsonrpc.result(id, await pending.serve(method, params)))
        except (Refusal, ValueError, LookupError, TypeError) as error:
            self._connection.send(jsonrpc.error(id, jsonrpc.INVALID_PARAMS, str(error)))

    async def _pass_question_on(self, id: jsonrpc.Id, method: str, params: dict[str, Any]) -> None:
        """A question names no call, so it can be passed on only while a single session is calling."""
        callers = {pending.session: pending for pending in self._pending.values() if pending.ask}
        answer = jsonrpc.error(id, jsonrpc.INTERNAL_ERROR, "the call that this question belongs to has ended")
        try:
            if len(callers) > 1:
                raise UpstreamError("several sessions are calling this server at once. Give it `host: session`")
            for pending in callers.values():
                with trio.CancelScope() as question:
                    pending.questions.add(question)
                    answer = jsonrpc.result(id, await self._ask(pending, method, params))
        except UpstreamError as error:
            answer = jsonrpc.error(id, error.code, str(error), error.data)
        except (ValueError, RecursionError) as error:
            answer = jsonrpc.error(id, jsonrpc.INVALID_PARAMS, str(error))
        self._connection.send(answer)


def _step_of(result: msgspec.Raw) -> _StatelessResult:
    try:
        return msgspec.json.decode(result, type=_StatelessResult)
    except (ValueError, RecursionError) as error:
        raise NoAnswer(f"the server's result makes no sense: {error}") from None
