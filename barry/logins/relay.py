"""`python -m barry.logins.relay LISTENER`: adds the user's login to each request for the model, and passes it on.

Its first line of input says how to log in. It ends when its input closes.
"""

import hmac
import json
import os
import re
import socket
import ssl
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from barry.logins import CHECK
from barry.logins.providers import PROVIDERS, Provider
from barry.system.tls import trusted_context

_NOT_PASSED = "host connection keep-alive content-length transfer-encoding proxy-authorization proxy-connection".split()
_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_TIMEOUT = httpx.Timeout(3600, connect=30)


class Relay(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, secret: str, provider: Provider, http: httpx.Client) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.secret, self.provider, self.http = listener, secret, provider, http
        self.one_login = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        provider, (secret, slash, rest) = self.server.provider, self.path.removeprefix("/").partition("/")
        body, target = self.rfile.read(int(self.headers.get("Content-Length", 0))), slash + rest
        path = target.partition("?")[0]
        is_own = hmac.compare_digest(secret.encode(), self.server.secret.encode())
        if not is_own or not (path == CHECK or re.fullmatch(provider.paths, path)) or "%2e" in path.lower():
            return self._fail(404, "Barry's login relay takes only requests for the model.")
        try:
            with self.server.one_login:
                url = "https://localhost" if path == CHECK else provider.url_of(target)
                login = provider.authorize(self.command, url, body)
        except Exception as error:
            return self._fail(403, f"Barry could not log in for this session: {error}. {provider.advice}")
        if path == CHECK:
            return self._pass_on(httpx.Response(204, stream=httpx.ByteStream(b"")))
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _NOT_PASSED}
        headers = {name: value for name, value in headers.items() if name.lower() not in _CREDENTIALS} | dict(login)
        try:
            response = self.server.http.send(
                httpx.Request(self.command, url, headers=headers, content=body), stream=True
            )
        except httpx.HTTPError as error:
            return self._fail(502, f"Barry's login relay can't reach the model: {error}")
        if response.status_code in (401, 403):
            provider.forget()
        return self._pass_on(response)

    do_GET = do_HEAD = do_POST  # noqa: N815 (the base class looks for these names)

    def _pass_on(self, response: httpx.Response) -> None:
        """The answer ends with its connection, so a stream needs no framing."""
        self.send_response_only(response.status_code)
        for name, value in response.headers.multi_items():
            if name == "content-length" or name not in _NOT_PASSED:
                self.send_header(name, value)
        self.end_headers()
        try:
            with suppress(httpx.HTTPError, OSError):
                for chunk in response.iter_raw():
                    self.wfile.write(chunk)
        finally:
            response.close()

    def _fail(self, status: int, message: str) -> None:
        error = {"type": "error", "message": message, "error": {"type": "api_error", "message": message}}
        self._pass_on(httpx.Response(status, stream=httpx.ByteStream(json.dumps(error).encode())))

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since a path holds the relay's secret."""


def _trusting_what_the_harness_does() -> ssl.SSLContext:
    context = trusted_context()
    if extra := os.environ.get("NODE_EXTRA_CA_CERTS"):
        with suppress(OSError):  # as Node ignores a file that it can't read
            context.load_verify_locations(extra)
    if certificate := os.environ.get("CLAUDE_CODE_CLIENT_CERT"):
        key, passphrase = (os.environ.get(f"CLAUDE_CODE_CLIENT_{name}") for name in ("KEY", "KEY_PASSPHRASE"))
        context.load_cert_chain(certificate, key, passphrase)
    return context


def main() -> None:
    secret, kind, base_url, command = json.loads(sys.stdin.readline())
    http = httpx.Client(verify=_trusting_what_the_harness_does(), timeout=_TIMEOUT)
    relay = Relay(socket.socket(fileno=int(sys.argv[1])), secret, PROVIDERS[kind](base_url, command, http), http)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    main()
