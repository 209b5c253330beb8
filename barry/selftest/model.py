"""A model that follows a script, served on loopback in each API that the harnesses speak."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from barry.selftest.model_apis import MODEL_APIS, Answer, ToolResult, Turn

SUBAGENT = "SUBAGENT"
"""A conversation whose prompt has this word follows `subagent_script`."""

Step = Answer | int | Callable[[], Answer | int]
"""A call, a text that ends the turn, an HTTP error's status, or a function that gives one of those."""


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Step] = []
        self.subagent_script: list[Step] = []
        self.turns: list[Turn] = []
        self.subagent_turns: list[Turn] = []
        self.received = ""
        """Every byte of every request."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def offered(self) -> set[str]:
        return self.turns[0].tools

    @property
    def results(self) -> list[ToolResult]:
        return self.turns[-1].results

    @property
    def subagent_results(self) -> list[ToolResult]:
        return self.subagent_turns[-1].results

    def step_for(self, turn: Turn) -> Answer | int:
        """Chooses by the number of tool results so far, so a retry gets the same step and a resume goes on."""
        if not turn.tools:
            return '{"title": "A side request"}'
        is_subagent = any(SUBAGENT in prompt for prompt in turn.prompts)
        turns, script = (self.subagent_turns, self.subagent_script) if is_subagent else (self.turns, self.script)
        turns.append(turn)
        step = next(iter(script[len(turn.results) :]), "Done.")
        return step() if callable(step) else step

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Prints nothing, since a harness that is stopped hangs up in mid-answer."""


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received += f"{self.headers}{body}"
        if not (api := MODEL_APIS.get(self.path.partition("?")[0].rpartition("/")[2])):
            return self._fail(404)
        turn = api.read(json.loads(body))
        if isinstance(step := self.server.step_for(turn), int):
            return self._fail(step)
        events = api.stream(step, turn.model, len(self.server.received))
        return self._send(200, "text/event-stream", "".join(events))

    def do_GET(self) -> None:
        self._fail(404)

    def _fail(self, status: int) -> None:
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": "Scripted"}}
        self._send(status, "application/json", json.dumps(error))

    def _send(self, status: int, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since the server keeps every request."""
