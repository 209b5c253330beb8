"""One MCP connection on a session's socket. `tools/call` is relayed here; the rest goes to the SDK."""

import importlib
from typing import Any

import msgspec
import trio

from actors.mcp.toolbox import Toolbox
from actors.runtime.connection import Connection
from protocol import jsonrpc

_MODERN_ENVELOPE = "io.modelcontextprotocol/protocolVersion"
_MOST_CALLS = 256


class _CallParams(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | None = None
    meta: dict[str, Any] = msgspec.field(default_factory=dict, name="_meta")


_decode_call = msgspec.json.Decoder(_CallParams).decode
_decode_result = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Conversation:
    def __init__(self, connection: Connection, toolbox: Toolbox) -> None:
        self._connection, self._toolbox = connection, toolbox
        self._calls: dict[jsonrpc.Id, trio.CancelScope] = {}
        self._room = trio.Semaphore(_MOST_CALLS)

    async def run(self) -> None:
        to_sdk, for_sdk = trio.open_memory_channel[bytes](32)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._run_sdk, for_sdk)
            while (line := await self._connection.receive()) is not None:
                try:
                    taken = await self._take(jsonrpc.decode(line), nursery)
                except (ValueError, RecursionError) as error:
                    self._connection.send(jsonrpc.error(None, jsonrpc.PARSE_ERROR, f"this can't be read: {error}"))
                else:
                    if not taken:
                        await to_sdk.send(line)
            nursery.cancel_scope.cancel()

    async def _run_sdk(self, lines: trio.MemoryReceiveChannel[bytes]) -> None:
        sdk = await trio.to_thread.run_sync(importlib.import_module, "actors.mcp.sdk", abandon_on_cancel=True)
        await sdk.serve(self._toolbox, lines, self._connection.send)

    async def _take(self, message: jsonrpc.Envelope, nursery: trio.Nursery) -> bool:
        if message.method == "tools/call" and message.id is not None:
            await self._room.acquire()  # past the limit, the client waits
            self._calls[message.id] = scope = trio.CancelScope()
            nursery.start_soon(self._answer, message.id, message.params, scope)
            return True
        if message.method == "notifications/cancelled":
            id = message.parameters().get("requestId")
            if isinstance(id, int | str) and id in self._calls:
                self._calls[id].cancel()
                return True
        return False

    async def _answer(self, id: jsonrpc.Id, raw: msgspec.Raw, scope: trio.CancelScope) -> None:
        try:
            with scope:
                self._connection.send(await self._result(id, raw))
        finally:
            self._calls.pop(id, None)
            self._room.release()

    async def _result(self, id: jsonrpc.Id, raw: msgspec.Raw) -> bytes:
        try:
            params = _decode_call(raw)
        except (ValueError, RecursionError) as error:
            return jsonrpc.error(id, jsonrpc.INVALID_PARAMS, str(error))

        def progress(update: dict[str, Any]) -> None:
            if (token := params.meta.get("progressToken")) is not None:
                self._connection.send(jsonrpc.notification("notifications/progress", update | {"progressToken": token}))

        result: Any = await self._toolbox.call(params.name, params.arguments or {}, progress)
        if _MODERN_ENVELOPE in params.meta:
            result = (result if isinstance(result, dict) else _decode_result(result)) | {"resultType": "complete"}
        return jsonrpc.result(id, result)
