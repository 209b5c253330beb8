"""The scripted model behind the paths and the framing of Bedrock, Vertex and Foundry, and a token endpoint."""

import base64
import json
import struct
import zlib
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from barry.selftest.model import Model
from barry.selftest.model_apis import MODEL_APIS


def _aws_event(event):
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"))
    )
    payload = json.dumps({"bytes": base64.b64encode(event.partition("data: ")[2].encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        cloud, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        cloud.paths.append(self.path)
        if self.path == "/token":
            token = {"access_token": f"for-{parse_qs(body)['refresh_token'][0]}", "expires_in": 3600}
            return self._send(200, "application/json", json.dumps(token).encode())
        if '"stream":true' not in body and not self.path.endswith("-stream"):
            return self._send(404, "application/json", b"{}")
        cloud.authorizations.append(self.headers["Authorization"])
        cloud.received += body
        api = MODEL_APIS["messages"]
        turn = api.read({"model": "scripted"} | json.loads(body))
        events = api.stream(cloud.step_for(turn), turn.model, len(cloud.received))
        if self.path.startswith("/model/"):
            return self._send(200, "application/vnd.amazon.eventstream", b"".join(map(_aws_event, events)))
        return self._send(200, "text/event-stream", "".join(events).encode())

    do_GET = do_POST  # noqa: N815

    def _send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Cloud(Model):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.paths, self.authorizations = [], []
