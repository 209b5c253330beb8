"""The bus's client, for processes outside the daemon. It has one connection, and makes one call at a time."""

import os
from typing import Any, Self

import msgspec
import trio

from barry.home import SANDBOXED, SESSION_TOKEN, Home
from barry.ipc.wire import FrameStream, dial
from barry.protocol import bus
from barry.protocol.framing import ProtocolError, encode
from barry.protocol.messages import NotDelivered, Refusal, Reply, Request, Unavailable

_GREETING_SECONDS = 30  # a daemon that is still starting has bound its socket, but accepts nobody yet
_REDELIVERY_SECONDS = 5
_STOPPED = "Barry's daemon stopped before it answered. `barry up` starts it."


class NotRunning(Unavailable):
    def __init__(self) -> None:
        super().__init__("Barry's daemon is not running. `barry up` starts it.")


class Client:
    def __init__(self, stream: FrameStream, disconnect_message: str = _STOPPED) -> None:
        self._stream, self._disconnect_message = stream, disconnect_message
        self._last_id = 0

    @classmethod
    async def connect(cls, home: Home) -> Self:
        """Connects with the session's authority inside a session, and the owner's elsewhere."""
        try:
            client = cls(await dial(home.bus))
        except (FileNotFoundError, NotADirectoryError, ConnectionError):
            if os.environ.get(SANDBOXED):
                raise Refusal("a session's sandbox hides Barry's daemon; run this outside the session.") from None
            raise NotRunning from None
        try:
            await client._greet(os.environ.get(SESSION_TOKEN) or os.environ.get("BARRY_SECRET") or home.secret())
        except BaseException:
            client.close()
            raise
        return client

    def close(self) -> None:
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def call(self, request: Request[Reply]) -> Reply:
        """Raises `Refusal`. An actor that is between restarts is waited for."""
        deadline = trio.current_time() + _REDELIVERY_SECONDS
        while True:
            try:
                return await self._attempt(request)
            except NotDelivered as error:
                if trio.current_time() > deadline:
                    raise Unavailable(f"{error}. `barry status` says why.") from None
            await trio.sleep(0.05)

    async def _greet(self, credential: str) -> None:
        with trio.move_on_after(_GREETING_SECONDS):
            await self._stream.send(bus.Hello(bus.VERSION, credential))
            if await self._receive() is None:
                raise NotRunning
            return
        raise Unavailable("Barry's daemon doesn't answer. Restart it: `barry down`, then `barry up`.")

    async def _attempt(self, request: Request[Reply]) -> Reply:
        self._last_id += 1
        with trio.move_on_after(request.timeout):
            await self._stream.send(bus.Ask(self._last_id, msgspec.Raw(encode(request))))
            while (message := await self._receive()) is not None:
                if isinstance(message, bus.Answer) and message.id == self._last_id:
                    return bus.decode_reply(message, request)
                if isinstance(message, bus.Failure) and message.id == self._last_id:
                    raise message.error()
            raise Unavailable(self._disconnect_message)
        raise Unavailable(f"{request.to} did not answer within {request.timeout:g} s.")

    async def _receive(self) -> Any:
        try:
            body = await self._stream.receive()
            message = None if body is None else bus.decode_frame(body)
        except ProtocolError as error:
            raise Unavailable(f"the daemon sent {error}. Restart it: `barry down`, then `barry up`.") from None
        if isinstance(message, bus.Rejected):
            raise Refusal(f"the daemon refused this connection: {message.reason}.")
        return message
