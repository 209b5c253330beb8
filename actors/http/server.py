"""The `http.api` actor: the listening socket, and hypercorn."""

import logging
import socket
from contextlib import suppress
from typing import Any

import trio

from actors.base import HomeActor
from actors.runtime.actor import handles
from barry.settings import read_settings
from protocol import http
from protocol.messages import Refusal, Sender

_LOOPBACK = "127.0.0.1"


class HttpApi(HomeActor):
    address = http.ADDRESS

    async def start(self) -> None:
        listener = self.resources.enter_context(self._listen())
        self._url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        self.tasks.start_soon(self._serve, listener)

    async def _serve(self, listener: socket.socket) -> None:
        """The web stack is slow to load, and many a daemon never needs it."""
        await trio.lowlevel.wait_readable(listener)
        import hypercorn.trio

        from actors.http.routes import application

        config = hypercorn.Config()
        config.bind, config.errorlog = [f"fd://{listener.detach()}"], logging.getLogger(self.address)
        config.include_server_header, config.graceful_timeout = False, 0
        app: Any = application(self.router, self.home)
        await hypercorn.trio.serve(app, config, shutdown_trigger=trio.sleep_forever)

    def _listen(self) -> socket.socket:
        """On the user's port, or else the one from last time if it is free, so that clients find it again."""
        if port := read_settings(self.home).http.port:
            try:
                return socket.create_server((_LOOPBACK, port))
            except OSError:
                raise Refusal(
                    f"port {port} is taken or reserved. Change `http.port` in {self.home.settings}."
                ) from None
        with suppress(OSError, ValueError, OverflowError):
            return socket.create_server((_LOOPBACK, int(self.home.last_port.read_text())))
        listener = socket.create_server((_LOOPBACK, 0))
        with suppress(OSError):
            self.home.last_port.write_text(str(listener.getsockname()[1]))
        return listener

    @handles(http.GetBaseUrl)
    async def base_url(self, request: http.GetBaseUrl, sender: Sender) -> str:
        return self._url
