"""JSON-RPC as MCP frames it: one message a line. Payloads stay raw until someone needs to look inside."""

from typing import Any

import msgspec

from barry.protocol.framing import MAX_MESSAGE

Id = int | str
MAX_RESULT = MAX_MESSAGE - 4096  # room for a relay's own id
PARSE_ERROR, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32601, -32602, -32603
RESOURCE_NOT_FOUND, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32002, -32020, -32022

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSION = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
TOOLS_CHANGED = "notifications/tools/list_changed"
HEADERS = "notifications/barry/headers"
"""From `http.api`, before a stateless call: its `Mcp-Param-*` headers."""
BARRY = {"name": "barry", "version": "1"}

_ABSENT = msgspec.Raw(b"null")
_encode = msgspec.json.Encoder().encode
_decode_params = msgspec.json.Decoder[dict[str, Any] | None](dict[str, Any] | None).decode


class Error(msgspec.Struct, omit_defaults=True):
    code: int
    message: str
    data: Any = None


class RpcMessage(msgspec.Struct):
    id: Id | None = None
    method: str | None = None
    params: msgspec.Raw = _ABSENT
    result: msgspec.Raw = _ABSENT
    error: Error | None = None

    def parameters(self) -> dict[str, Any]:
        return _decode_params(self.params) or {}


decode = msgspec.json.Decoder(RpcMessage).decode


def request(id: Id, method: str, params: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + b"\n"


def notification(method: str, params: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n"


def result(id: Id, value: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "result": value}) + b"\n"


def error(id: Id | None, code: int, message: str, data: Any = None) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "error": Error(code, message, data)}) + b"\n"


def envelope_error(meta: dict[str, Any]) -> Error | None:
    """What is wrong with the `_meta` of a request in the stateless era."""
    if meta[VERSION_KEY] != STATELESS_VERSION:
        versions = {"supported": [STATELESS_VERSION], "requested": meta[VERSION_KEY]}
        return Error(UNSUPPORTED_VERSION, "Barry doesn't speak this version of the protocol", versions)
    return None if CAPABILITIES_KEY in meta else Error(INVALID_PARAMS, f"`_meta` lacks {CAPABILITIES_KEY}")
