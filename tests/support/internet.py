"""A company's proxy on loopback, which answers over TLS for each of `HOSTS` with the company's own certificate."""

import base64
import gzip
import hashlib
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

from barry.policy.hosts import parse_host
from barry.secrets.authority import issue, make_authority

HOSTS = ("github.com", "npm.example.com", "api.stripe.com", "api.example.com", "other.example.com", "127.0.0.1")
COMMIT = "1" * 40


class Seen(NamedTuple):
    host: str
    method: str
    target: str
    login: str
    """`Authorization`, with a Basic one decoded."""
    body: bytes


class Internet(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.authority, self.seen = folder, make_authority("company", HOSTS), []
        self.untrusted = set()
        """The hosts that show another authority's certificate."""
        (certificate := folder / "company.crt").write_bytes(self.authority.certificate)
        self.variables = dict.fromkeys(
            ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"), str(certificate)
        ) | {"https_proxy": f"http://127.0.0.1:{self.server_port}", "no_proxy": "127.0.0.1", "NODE_USE_ENV_PROXY": "1"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def logins_at(self, host):
        return {it.login for it in self.seen if it.host == host and it.login}

    def context_for(self, host):
        authority = make_authority("stranger", HOSTS) if host in self.untrusted else self.authority
        (path := self.folder / f"host-{threading.get_ident()}").write_bytes(issue(authority, parse_host(host)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = True
        context = self.server.context_for(self.path.rpartition(":")[0])
        with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as secured:
            _Handler(secured, self.client_address, self.server)

    def do_GET(self):
        sent, header = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers["Authorization"] or ""
        login = base64.b64decode(header[6:]).decode() if header.lower().startswith("basic ") else header
        self.server.seen.append(Seen(self.headers["Host"], self.command, self.path, login, sent))
        path, echo = self.path.partition("?")[0], json.dumps({"login": login, "target": unquote(self.path)}).encode()
        if path.endswith("/info/refs") and not login:
            self._answer(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        elif path.endswith(("/info/refs", "/HEAD")):
            self._answer(200, f"{COMMIT}\trefs/heads/main\n".encode() if "refs" in path else b"ref: refs/heads/main\n")
        elif path == "/-/whoami":
            self._answer(200, b'{"username": "me"}')
        elif path == "/redirect":
            self._answer(302, b"", {"Location": f"https://other.example.com/landing?key={login.split()[-1]}"})
        elif path == "/gzip":
            self._answer(200, gzip.compress(echo), {"Content-Encoding": "gzip"})
        elif path == "/digest":
            self._answer(200, hashlib.sha256(sent).hexdigest().encode())
        elif path == "/stream":
            self._stream(echo)
        elif path == "/socket":
            self._echo_one_frame(login.encode())
        else:
            self._answer(200, echo)

    do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, body):
        """In chunks that cut any secret in it."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in (*(body[start : start + 7] for start in range(0, len(body), 7)), b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _echo_one_frame(self, more):
        key = self.headers["Sec-WebSocket-Key"].encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = b"Sec-WebSocket-Accept: " + base64.b64encode(hashlib.sha1(key).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n%b\r\n\r\n" % accept)
        size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        text = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(size))) + more
        self.wfile.write(bytes([0x81, len(text)]) + text + b"\x88\x00")
        self.close_connection = True

    def log_message(self, *_):
        pass
