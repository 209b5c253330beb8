"""SOCKS5 (RFC 1928): its CONNECT command, with no authentication. A refusal is only a code; the audit has why."""

import socket
from enum import IntEnum
from http import HTTPStatus
from ipaddress import ip_address

import trio

from barry.actors.enforcement.proxy.egress import HEAD_SECONDS, Destination, Egress, ProxyError
from barry.actors.enforcement.proxy.opened import carry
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
    destination: Destination | Reply | None = None
    with trio.move_on_after(HEAD_SECONDS):
        if await _negotiate_method(client):
            destination = await _read_request(client)
    if isinstance(destination, Reply):
        await _reply(client, destination)
    elif destination:
        try:
            server = await egress.admit(b"").open_tunnel("SOCKS5", destination)
        except ProxyError as error:
            await _reply(client, Reply.NOT_ALLOWED if error.status == HTTPStatus.FORBIDDEN else Reply.UNREACHABLE)
            return
        with server:
            await _reply(client, Reply.SUCCEEDED)
            await carry(client, b"", server, destination, egress)


async def _negotiate_method(client: socket.socket) -> bool:
    _, count = await _read_exactly(client, 2)
    agreed = _NO_AUTHENTICATION in await _read_exactly(client, count)
    await sockets.send_all(client, bytes([VERSION, _NO_AUTHENTICATION if agreed else _NO_ACCEPTABLE_METHOD]))
    return agreed


async def _read_request(client: socket.socket) -> Destination | Reply:
    version, command, _, address_type = await _read_exactly(client, 4)
    if version != VERSION:
        return Reply.FAILED
    if command != _CONNECT:
        return Reply.COMMAND_NOT_SUPPORTED
    if address_type == _NAME:
        [length] = await _read_exactly(client, 1)
        host = (await _read_exactly(client, length)).decode(errors="replace")
    elif address_type in _ADDRESS_BYTES:
        host = str(ip_address(await _read_exactly(client, _ADDRESS_BYTES[address_type])))
    else:
        return Reply.ADDRESS_NOT_SUPPORTED
    port = int.from_bytes(await _read_exactly(client, 2))
    return Destination(host, port) if port else Reply.FAILED


async def _read_exactly(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := await sockets.receive(client, size - len(data))):
            raise ConnectionError("the client hung up")
        data += chunk
    return data


async def _reply(client: socket.socket, reply: Reply) -> None:
    await sockets.send_all(client, bytes([VERSION, reply, 0, _IPV4]) + bytes(6))  # the bound address is of no use
