"""`tls_origin.py ADDRESS KEY_FILE`: prints its port. `GET /N` gets N megabytes, if it comes with the real `$KEY`."""

import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEGABYTE = os.urandom(1_000_000)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        megabytes = int(self.path[1:])
        self.send_response_only(200 if self.headers["Authorization"] == f"Bearer {os.environ['KEY']}" else 401)
        self.send_header("Content-Length", str(megabytes * len(MEGABYTE)))
        self.end_headers()
        for _ in range(megabytes):
            self.wfile.write(MEGABYTE)


if __name__ == "__main__":
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ThreadingHTTPServer((sys.argv[1], 0), Handler)
    context.load_cert_chain(sys.argv[2])
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
