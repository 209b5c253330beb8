"""Finding the authorization server of a remote MCP server that has a registered client."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from barry.bags import oauth


class NamesItOnlyInARefusal(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(401)
        self.send_header("www-authenticate", f'Bearer resource_metadata="http://{self.headers["host"]}/about"')
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"authorization_servers": ["https://login.example"]} if self.path == "/about" else {}).encode()
        )


async def test_the_servers_refusal_may_say_where_its_metadata_is():
    with HTTPServer(("127.0.0.1", 0), NamesItOnlyInARefusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            assert await oauth._issuer_of(f"http://127.0.0.1:{server.server_port}/mcp") == "https://login.example"
        finally:
            server.shutdown()
