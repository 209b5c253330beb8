"""The `http.api` actor: the listening sockets, and hypercorn."""

import hashlib
import logging
import os
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from barry.actors.base import HomeActor
from barry.actors.daemon.listening import format_endpoint, listen_on, load_certificate, parse_endpoint
from barry.actors.runtime.actor import handles
from barry.protocol import http
from barry.protocol.messages import Refusal, Sender
from barry.settings import read_settings

_LOOPBACK = "127.0.0.1"
_EXTERNAL_PORT = 4872


class HttpApi(HomeActor):
    address = http.ADDRESS

    async def start(self) -> None:
        self._settings = read_settings(self.home).http
        self._hosts = {name.lower() for name in self._settings.hosts}
        self._external: http.ExternalListener | None = None
        self._problem: str | None = None
        listener = self.resources.enter_context(self._listen())
        self._url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        self.tasks.start_soon(self._serve, listener)
        if self._settings.listen:
            try:
                self._listen_externally(self._settings.listen)
            except Refusal as error:  # for example, on a laptop that has left the address's network
                self._problem = str(error)

    def health_problems(self) -> list[str]:
        return [self._problem] if self._problem else []

    def _listen_externally(self, listen: str) -> None:
        settings, (host, port) = self._settings, parse_endpoint(listen)
        configured = (
            self.home.root / os.path.expanduser(name) for name in (settings.cert_file, settings.key_file) if name
        )
        files = [*configured] or [self.home.http_certificate]
        try:
            for path in files if settings.cert_file else ():
                path.stat()
            fingerprint = hashlib.sha256(load_certificate(files[0])).hexdigest()
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(files[0], files[-1], password="")
        except (OSError, ValueError) as error:
            raise Refusal(f"the certificate in {files[0]} can't be used: {error}.") from None
        listener = self.resources.enter_context(listen_on((host, port or _EXTERNAL_PORT)))
        self._hosts.add(host)
        address = format_endpoint((next(iter(settings.hosts), host), listener.getsockname()[1]))
        self._external = http.ExternalListener(f"https://{address}", fingerprint)
        self.tasks.start_soon(self._serve, listener, files)

    async def _serve(self, listener: socket.socket, tls_files: Sequence[Path] = ()) -> None:
        """Imports the web stack only at the first connection, since it is slow to load and often never needed."""
        await trio.lowlevel.wait_readable(listener)
        import hypercorn.trio

        from barry.actors.http.routes import application

        config = hypercorn.Config()
        config.bind, config.errorlog = [f"fd://{listener.detach()}"], logging.getLogger(self.address)
        config.include_server_header, config.graceful_timeout = False, 0
        # Longer than clients keep an idle connection, or one may be closed just as a request is sent on it.
        config.keep_alive_timeout = 30
        if tls_files:
            config.certfile, config.keyfile, config.alpn_protocols = str(tls_files[0]), str(tls_files[-1]), ["http/1.1"]
        app: Any = application(self.router, self.home, self._hosts, is_external=bool(tls_files))
        await hypercorn.trio.serve(app, config, shutdown_trigger=trio.sleep_forever)

    def _listen(self) -> socket.socket:
        """Uses the configured port, or else the last port if that is free, so that clients find Barry again."""
        if port := self._settings.port:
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

    @handles(http.GetExternalListener)
    async def external_listener(
        self, request: http.GetExternalListener, sender: Sender
    ) -> http.ExternalListener | None:
        if read_settings(self.home).http != self._settings:
            raise Refusal(f"`http` has changed in {self.home.settings}. First `barry service restart http.api`.")
        if self._problem:
            raise Refusal(self._problem)
        return self._external
