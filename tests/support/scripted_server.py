"""A remote MCP server that is written by hand, so that it can do what the SDK's wouldn't."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FORM = {"message": "Which city?", "requestedSchema": {"type": "object", "properties": {"city": {"type": "string"}}}}


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self, *, is_stateless=False, **schemas):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.is_stateless = f"http://127.0.0.1:{self.server_port}/mcp", is_stateless
        self.tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
        self.sessions, self.status_if_forgotten, self.says_why = set(), 404, True
        self.call_fails_with = None
        """A status, and then an error of JSON-RPC or else the body's text."""
        self.served = []
        """Each request that it read, as its method, its parameters and its headers."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def count(self, method):
        return sum(it[0] == method for it in self.served)

    def result_of(self, method, params):
        if method in ("initialize", "server/discover"):
            return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
        if method == "tools/list":
            return {"tools": self.tools, "nextCursor": "again"}
        if method == "ping":
            return {}
        if params["name"] == "travel" and "inputResponses" not in params:
            question = {"where": {"method": "elicitation/create", "params": FORM}}
            return {"resultType": "input_required", "inputRequests": question, "requestState": "asked"}
        said = [params.get("requestState"), params.get("inputResponses")] if params["name"] == "travel" else "done"
        return {"content": [{"type": "text", "text": json.dumps(said)}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, session = message["method"], self.headers["mcp-session-id"]
        if method == "initialize" and server.is_stateless:
            return self._answer(400, message, error={"code": -32022, "message": "Unsupported protocol version"})
        if method == "initialize":
            server.sessions.add(session := f"session-{len(server.served)}")
        elif not server.is_stateless and session not in server.sessions:
            if not server.says_why:
                return self._send(server.status_if_forgotten, b"Bad Request")
            return self._answer(server.status_if_forgotten, {}, error={"code": -32000, "message": "No valid session"})
        server.served.append((method, message.get("params"), self.headers))
        if method == "tools/call" and server.call_fails_with:
            status, cause = server.call_fails_with
            return (
                self._send(status, cause.encode())
                if isinstance(cause, str)
                else self._answer(status, message, error=cause)
            )
        if "id" not in message:
            return self._answer(202, message)
        return self._answer(200, message, session, result=server.result_of(method, message.get("params")))

    def _answer(self, status, message, session=None, **fields):
        body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **fields}).encode() if fields else b""
        self._send(status, body, session)

    def _send(self, status, body, session=None):
        self.send_response(status)
        headers = {"content-type": "application/json", "content-length": len(body), "mcp-session-id": session}
        for name in (name for name in headers if headers[name] is not None):
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self._answer(405, {})

    do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
