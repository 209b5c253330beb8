"""SOCKS5 (RFC 1928): its CONNECT command, with no authentication. A refusal has only a code; the audit has why."""

import socket
from enum import IntEnum
from http import HTTPStatus
from ipaddress import ip_address

import trio

from barry.actors.enforcement.proxy.egress import HEAD_SECONDS, Destination, Egress, Refused, tunnel
from barry.ipc import sockets

VERSION = 5

_NO_AUTHENTICATION, _NO_ACCEPTABLE_METHOD = 0, 0xFF
_CONNECT = 1
_IPV4, _NAME, _IPV6 = 1, 3, 4
_ADDRESS_BYTES = {_IPV4: 4, _IPV6: 16}


class Reply(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    NOT_ALLOWED = 2
    UNREACHABLE = 4
    COMMAND_NOT_SUPPORTED = 7
    ADDRESS_NOT_SUPPORTED = 8


async def serve(client: socket.socket, egress: Egress) -> None:
    wanted: Destination | Reply | None = None
    with trio.move_on_after(HEAD_SECONDS):
        if await _greet(client):
            wanted = await _read_request(client)
    if isinstance(wanted, Reply):
        await _reply(client, wanted)
    elif wanted:
        try:
            server = await egress.open_tunnel("SOCKS5", wanted)
        except Refused as refused:
            await _reply(client, Reply.NOT_ALLOWED if refused.status == HTTPStatus.FORBIDDEN else Reply.UNREACHABLE)
            return
        with server:
            await _reply(client, Reply.SUCCEEDED)
            await tunnel(client, server)


async def _greet(client: socket.socket) -> bool:
    _, count = await _read(client, 2)
    agreed = _NO_AUTHENTICATION in await _read(client, count)
    await sockets.send_all(client, bytes([VERSION, _NO_AUTHENTICATION if agreed else _NO_ACCEPTABLE_METHOD]))
    return agreed


async def _read_request(client: socket.socket) -> Destination | Reply:
    version, command, _, form = await _read(client, 4)
    if version != VERSION:
        return Reply.FAILED
    if command != _CONNECT:
        return Reply.COMMAND_NOT_SUPPORTED
    if form == _NAME:
        [length] = await _read(client, 1)
        host = (await _read(client, length)).decode(errors="replace")
    elif form in _ADDRESS_BYTES:
        host = str(ip_address(await _read(client, _ADDRESS_BYTES[form])))
    else:
        return Reply.ADDRESS_NOT_SUPPORTED
    port = int.from_bytes(await _read(client, 2))
    return Destination(host, port) if port else Reply.FAILED


async def _read(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := await sockets.receive(client, size - len(data))):
            raise ConnectionError("the client hung up")
        data += more
    return data


async def _reply(client: socket.socket, reply: Reply) -> None:
    await sockets.send_all(client, bytes([VERSION, reply, 0, _IPV4]) + bytes(6))  # the bound address is of no use
