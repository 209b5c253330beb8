"""Tells a GraphQL query, which is posted and yet changes nothing, from a request that may write."""

import re
from contextlib import suppress
from typing import Any

import h11
import msgspec
import trio

from barry.actors.enforcement.proxy.peer import Peer

_LONGEST_BODY, _BODY_SECONDS = 256 << 10, 5
_MUTATION = re.compile(r"\bmutation\b")


class _Body(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """Any other field may name a stored operation."""

    query: str
    variables: Any = None
    operation_name: str | None = None


async def is_a_query(request: h11.Request, target: bytes, client: Peer) -> bool:
    """The body is left for `client` to receive."""
    headers = dict(request.headers)
    size = int(headers.get(b"content-length", 0)) if {b"transfer-encoding", b"expect"}.isdisjoint(headers) else 0
    if request.method != b"POST" or not target.endswith(b"/graphql") or not 0 < size <= _LONGEST_BODY:
        return False
    with trio.move_on_after(_BODY_SECONDS), suppress(ValueError, RecursionError):
        return not _MUTATION.search(msgspec.json.decode(await client.peek(size), type=_Body).query)
    return False
