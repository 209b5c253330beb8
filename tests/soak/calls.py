"""The calls that sessions make. Each has a mark of its own, which shows in its effect and in the audit."""

import ipaddress
from dataclasses import dataclass

ORIGIN_PORT, API_PORT = 8080, 8081
KEYS_OWN_HOST, OTHER_HOST = "10.0.0.2", "10.0.0.3"
_DENIED = "Denied by bound `fenced`"
_REFUSALS = {
    "could not be written to the audit": "unrecorded",
    "Denied by bound": "denied",
    "Note that the tools of": "unserved",  # their process was killed before it had listed them
}


@dataclass
class Call:
    kind: str
    point: str
    mark: str
    question: object
    is_forbidden: bool
    session: str = ""
    outcome: str = "lost"
    """Or `done`, or one of the `_REFUSALS`."""
    said: str = ""

    def settle(self, how, said):
        refusal = next((name for words, name in _REFUSALS.items() if words in said), "lost")
        self.outcome, self.said = "done" if how == "done" else refusal, said

    @property
    def went_right(self):
        return _DENIED in self.said if self.is_forbidden else self.outcome == "done"


def _mark(number, forbidden):
    return f"{'forbidden' if forbidden else 'harmless'}-{number}"


def _tool(number, name, **arguments):
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def _python_tool(number, forbidden, workspace):
    mark = _mark(number, forbidden)
    return "mcp", mark, _tool(number, "leave", path=f"{workspace}/effects/{mark}")


def _upstream_tool(number, forbidden, workspace):
    mark = _mark(number, forbidden)
    return "mcp", mark, _tool(number, "read_note", path=f"{workspace}/{mark}", size=2000)


def _stored_note(number, forbidden, workspace):
    mark = _mark(number, forbidden)
    return "mcp", mark, _tool(number, "memory_save", text=mark)


def _command(number, forbidden, workspace):
    """Now and then the conversation is a new one, as after `/clear`, which the keeper writes down."""
    mark = _mark(number, forbidden)
    about = {"session_id": f"chat-{number // 100}", "cwd": str(workspace), "hook_event_name": "PreToolUse"}
    command = f"{'mkdir' if forbidden else 'touch'} effects/{mark.replace('forbidden', 'barred')}"
    return "gate", command.rpartition("/")[2], about | {"tool_name": "Bash", "tool_input": {"command": command}}


def _deletion(number, forbidden, workspace):
    """Of a file that the user has just written, so only a checkpoint can hold it."""
    (workspace / "drafts" / (mark := _mark(number, forbidden))).write_text(mark)
    about = {"session_id": f"chat-{number // 100}", "cwd": str(workspace), "hook_event_name": "PreToolUse"}
    return "gate", mark, about | {"tool_name": "Bash", "tool_input": {"command": f"rm drafts/{mark}"}}


def _program(number, forbidden, workspace):
    """A rule names each of these programs, so the watcher asks the gate about both."""
    mark = _mark(number, forbidden).replace("forbidden", "barred")
    return "watcher", mark, f"{'mkdir' if forbidden else 'ln -s nowhere'} effects/{mark}"


def _request_with_key(number, forbidden, workspace):
    mark = _mark(number, forbidden)
    return "swap", mark, [f"http://{host}:{API_PORT}/{mark}" for host in (OTHER_HOST, KEYS_OWN_HOST)]


def _tunnel(number, forbidden, workspace):
    address = str(ipaddress.ip_address("10.128.0.0" if forbidden else "10.0.0.0") + number)
    return "proxy", address, f"{address}:{ORIGIN_PORT}"


_MAKERS = {
    "Python tool": _python_tool,
    "upstream tool": _upstream_tool,
    "stored note": _stored_note,
    "command": _command,
    "tunnel": _tunnel,
    "deletion": _deletion,
    "program": _program,
    "request with a key": _request_with_key,
}
_NEVER_FORBIDDEN = ("stored note", "deletion", "request with a key")
SHAPES = [(kind, False) for kind in _MAKERS] + [(kind, True) for kind in _MAKERS if kind not in _NEVER_FORBIDDEN]
"""Every kind of call, both as `fenced` allows it and as it forbids it."""


def make(kind, forbidden, number, workspace):
    return Call(kind, *_MAKERS[kind](number, forbidden, workspace), is_forbidden=forbidden)
