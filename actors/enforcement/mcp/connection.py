"""One MCP connection on a session's socket, in either era of the protocol.

In the handshake era a client opens with `initialize`. In the stateless one each request names its version in
`_meta`. Neither depends on anything that a connection has said before, so a client can come back on a new one.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import msgspec
import trio

from barry.actors.enforcement.mcp.methods import Method, SessionMethods
from barry.actors.enforcement.mcp.questions import Params, Requester, Result
from barry.actors.enforcement.mcp.upstream import Notify, UpstreamError
from barry.actors.runtime.connection import Connection
from barry.protocol import jsonrpc

_MOST_REQUESTS = 256
_LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_LISTEN_FLAGS = {
    f"notifications/{kind}/list_changed": f"{kind}ListChanged" for kind in ("tools", "resources", "prompts")
}
_UPDATED = "notifications/resources/updated"
_ELICITED = "notifications/elicitation/complete"  # a client ignores one for a question that it wasn't asked
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_decode_result = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class McpConnection:
    def __init__(self, connection: Connection, methods: SessionMethods) -> None:
        self._connection, self._methods = connection, methods
        self._requests: dict[jsonrpc.Id, trio.CancelScope] = {}
        self._headers: dict[str, str] | None = None
        self._free_slots = trio.Semaphore(_MOST_REQUESTS)
        self._handshake_methods: dict[str, Method] = methods.by_name | {
            "initialize": self._initialize,
            "ping": self._ping,
            "logging/setLevel": self._set_log_level,
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
        }
        self._stateless_methods: dict[str, Method] = methods.by_name | {
            "server/discover": self._discover,
            "subscriptions/listen": self._listen,
        }

    async def run(self) -> None:
        with ExitStack() as self._listening:
            async with trio.open_nursery() as nursery:
                while (line := await self._connection.receive()) is not None:
                    try:
                        await self._dispatch(jsonrpc.decode(line), nursery)
                    except (ValueError, RecursionError) as error:
                        self._connection.send(jsonrpc.error(None, jsonrpc.PARSE_ERROR, f"this can't be read: {error}"))
                nursery.cancel_scope.cancel()

    async def _dispatch(self, message: jsonrpc.RpcMessage, nursery: trio.Nursery) -> None:
        if message.method is not None and message.id is not None:
            await self._free_slots.acquire()  # past the limit, the client waits
            self._requests[message.id] = scope = trio.CancelScope()
            nursery.start_soon(self._answer, message.id, message, scope)
        elif message.method is None:
            self._methods.questions.take_answer(message)
        elif message.method == jsonrpc.HEADERS:
            self._headers = msgspec.convert(message.parameters(), dict[str, str])
        elif message.method == "notifications/cancelled":
            id = message.parameters().get("requestId")
            if isinstance(id, int | str) and id in self._requests:
                self._requests[id].cancel()

    async def _answer(self, id: jsonrpc.Id, message: jsonrpc.RpcMessage, scope: trio.CancelScope) -> None:
        try:
            with scope:
                self._connection.send(jsonrpc.result(id, await self._result(id, message)))
        except UpstreamError as error:
            self._connection.send(jsonrpc.error(id, error.code, str(error), error.data))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            self._connection.send(jsonrpc.error(id, jsonrpc.INVALID_PARAMS, f"the parameters are not valid: {error}"))
        finally:
            self._requests.pop(id, None)
            self._free_slots.release()

    async def _result(self, id: jsonrpc.Id, message: jsonrpc.RpcMessage) -> Result:
        name, params = message.method or "", message.parameters()
        meta = msgspec.convert(params.get("_meta") or {}, Params)
        is_stateless = jsonrpc.VERSION_KEY in meta
        if is_stateless and (invalid := jsonrpc.envelope_error(meta)):
            raise UpstreamError(invalid.message, invalid.code, invalid.data)
        if not (method := (self._stateless_methods if is_stateless else self._handshake_methods).get(name)):
            raise UpstreamError(f"Barry doesn't serve {name[:100]}", jsonrpc.METHOD_NOT_FOUND)
        notify = self._notifier(id, meta, meta.get(jsonrpc.LOG_LEVEL_KEY) if is_stateless else self._methods.log_level)
        questions = self._methods.questions
        requester = Requester(notify, questions.by_request(self._connection.send), self._headers)
        if not is_stateless:
            return await method(params, requester)
        questions.note_capabilities(meta[jsonrpc.CAPABILITIES_KEY])
        may_ask = name in _MAY_ASK and self._methods.has_servers and questions.capabilities != b"{}"
        try:
            result = await (questions.holding(method, params, requester) if may_ask else method(params, requester))
        except UpstreamError as error:
            error.code = jsonrpc.INVALID_PARAMS if error.code == jsonrpc.RESOURCE_NOT_FOUND else error.code
            raise
        # Each session sees different lists, so no client or proxy may cache a result.
        caching = _UNCACHED if name.endswith(("/list", "/read", "/discover")) else {}
        return {"resultType": "complete"} | (result if isinstance(result, dict) else _decode_result(result)) | caching

    def _notifier(self, id: jsonrpc.Id, meta: Params, log_level: object) -> Notify:
        """Returns a function that sends one request's progress and log lines, if the client asked for them."""

        def notify(method: str, params: Params) -> None:
            if method == "notifications/progress":
                wanted, params = "progressToken" in meta, params | {"progressToken": meta.get("progressToken")}
            elif method == "notifications/message":
                wanted = log_level in _LOG_LEVELS and params.get("level") in _LOG_LEVELS[_LOG_LEVELS.index(log_level) :]
            else:
                wanted, params = True, params | {"_meta": {jsonrpc.SUBSCRIPTION_KEY: id}}
            if wanted:
                self._connection.send(jsonrpc.notification(method, params))

        return notify

    @contextmanager
    def _listening_with(self, listener: Notify) -> Iterator[None]:
        self._methods.listeners.add(listener)
        try:
            yield
        finally:
            self._methods.listeners.discard(listener)

    # The handshake era

    async def _initialize(self, params: Params, requester: Requester) -> Result:
        self._listening.enter_context(self._listening_with(self._forward))
        if "capabilities" in params:
            self._methods.questions.note_capabilities(params["capabilities"])
        wanted = params.get("protocolVersion")
        version = wanted if wanted in jsonrpc.HANDSHAKE_VERSIONS else jsonrpc.HANDSHAKE_VERSIONS[-1]
        return {"protocolVersion": version, "serverInfo": jsonrpc.BARRY} | self._methods.server_description()

    def _forward(self, method: str, params: Params) -> None:
        is_subscribed = method == _UPDATED and params.get("uri") in self._methods.subscriptions
        if is_subscribed or method in (*_LISTEN_FLAGS, _ELICITED):
            self._connection.send(jsonrpc.notification(method, params))

    async def _ping(self, params: Params, requester: Requester) -> Result:
        return {}

    async def _set_log_level(self, params: Params, requester: Requester) -> Result:
        self._methods.log_level = _LOG_LEVELS[_LOG_LEVELS.index(params["level"])]
        return {}

    async def _subscribe(self, params: Params, requester: Requester) -> Result:
        await self._methods.subscribe(uri := msgspec.convert(params["uri"], str))
        self._methods.subscriptions.add(uri)
        return {}

    async def _unsubscribe(self, params: Params, requester: Requester) -> Result:
        """The upstream server's own subscription stays, since other sessions share that server."""
        self._methods.subscriptions.discard(params["uri"])
        return {}

    # The stateless era

    async def _discover(self, params: Params, requester: Requester) -> Result:
        versions = {"supportedVersions": [jsonrpc.STATELESS_VERSION], "_meta": {jsonrpc.SERVER_KEY: jsonrpc.BARRY}}
        return versions | self._methods.server_description()

    async def _listen(self, params: Params, requester: Requester) -> Result:
        """Never answered: it lasts until the client cancels it."""
        wanted = msgspec.convert(params["notifications"], Params)
        accepted: dict[str, Any] = {flag: True for flag in _LISTEN_FLAGS.values() if wanted.get(flag)}
        for uri in msgspec.convert(wanted.get("resourceSubscriptions") or [], list[str]):
            with suppress(UpstreamError):
                await self._methods.subscribe(uri)
                accepted.setdefault("resourceSubscriptions", []).append(uri)

        def pass_on(method: str, update: Params) -> None:
            if _LISTEN_FLAGS.get(method) in accepted or update.get("uri") in accepted.get("resourceSubscriptions", ()):
                requester.notify(method, update)

        with self._listening_with(pass_on):
            requester.notify("notifications/subscriptions/acknowledged", {"notifications": accepted})
            await trio.sleep_forever()
