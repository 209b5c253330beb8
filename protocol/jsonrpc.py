"""JSON-RPC as MCP frames it: one message a line. Payloads stay raw until someone needs to look inside."""

from typing import Any

import msgspec

from protocol.framing import MAX_MESSAGE

Id = int | str
MAX_RESULT = MAX_MESSAGE - 4096  # room for a relay's own id
PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602

_ABSENT = msgspec.Raw(b"null")
_encode = msgspec.json.Encoder().encode


class Error(msgspec.Struct):
    code: int
    message: str


class Envelope(msgspec.Struct):
    id: Id | None = None
    method: str | None = None
    params: msgspec.Raw = _ABSENT
    result: msgspec.Raw = _ABSENT
    error: Error | None = None

    def parameters(self) -> dict[str, Any]:
        return msgspec.json.decode(self.params, type=dict[str, Any] | None) or {}


decode = msgspec.json.Decoder(Envelope).decode


def request(id: Id, method: str, params: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + b"\n"


def notification(method: str, params: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n"


def result(id: Id, value: object) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "result": value}) + b"\n"


def error(id: Id | None, code: int, message: str) -> bytes:
    return _encode({"jsonrpc": "2.0", "id": id, "error": Error(code, message)}) + b"\n"
