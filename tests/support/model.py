"""A model that follows a script, served on loopback in the shape of Anthropic's Messages API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Use(NamedTuple):
    """A step that calls a tool. A string ends the turn, a number is an HTTP error, and a function gives a step."""

    tool: str
    input: dict[str, Any]


def use(tool, **input):
    return Use(tool, input)


class Result(NamedTuple):
    text: str
    failed: bool


def _results(request):
    parts = [part for turn in request["messages"] if isinstance(turn["content"], list) for part in turn["content"]]
    return [
        Result(_text(part.get("content", "")), part.get("is_error", False))
        for part in parts
        if part["type"] == "tool_result"
    ]


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.subagent_script = []
        self.turns = []
        self.subagent_turns = []
        self.heard = ""
        """Every byte of every request."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def offered(self):
        return {tool["name"] for tool in self.turns[0]["tools"]}

    @property
    def results(self):
        return _results(self.turns[-1])

    @property
    def subagent_results(self):
        return _results(self.subagent_turns[-1])

    def step_for(self, request):
        """By the number of results so far, so that a retry gets the same step."""
        if not request.get("tools"):
            return "A side request."
        is_subagent = "SUBAGENT" in json.dumps(request["messages"][0])
        turns, script = (self.subagent_turns, self.subagent_script) if is_subagent else (self.turns, self.script)
        turns.append(request)
        step = [*script[len(_results(request)) :], "Done."][0]
        return step() if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.heard += f"{self.headers}{body}"
        request = json.loads(body)
        step = self.server.step_for(request)
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("Content-Type", "application/json" if isinstance(step, int) else "text/event-stream")
        self.end_headers()
        if isinstance(step, int):
            self.wfile.write(b'{"type": "error", "error": {"type": "invalid_request_error", "message": "Scripted"}}')
            return
        for kind, fields in _events(step, request["model"], len(self.server.heard)):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode())

    def log_message(self, *_):
        pass


def _events(step, model, serial):
    if isinstance(step, Use):
        part = {"type": "tool_use", "id": f"toolu_{serial}", "name": step.tool, "input": {}}
        growth, reason = {"type": "input_json_delta", "partial_json": json.dumps(step.input)}, "tool_use"
    else:
        part, growth, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    spent = {"usage": {"input_tokens": 1, "output_tokens": 1}}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield "message_start", {"message": message | spent}
    yield "content_block_start", {"index": 0, "content_block": part}
    yield "content_block_delta", {"index": 0, "delta": growth}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}} | spent
    yield "message_stop", {}
