"""An MCP server on stdio that costs next to nothing. Its one tool answers with `size` characters of source code."""

import functools
import json
import sys

LINE = '    total = sum(row["amount"] for row in rows if row["kind"] == "sale")\n'
ARGUMENTS = {"path": {"type": "string"}, "size": {"type": "integer"}}
TOOL = {
    "name": "read_note",
    "description": "Reads a note",
    "inputSchema": {"type": "object", "properties": ARGUMENTS, "required": list(ARGUMENTS)},
    "annotations": {"readOnlyHint": True},
}


def note(size: int) -> str:
    return (LINE * (size // len(LINE) + 1))[:size]


@functools.cache
def result_of(size: int) -> str:
    return json.dumps({"content": [{"type": "text", "text": note(size)}], "isError": False})


def main() -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        match request.get("method") if "id" in request else None:
            case None:
                continue
            case "tools/call":
                answer = f'"result":{result_of(request["params"]["arguments"]["size"])}'
            case "tools/list":
                answer = f'"result":{json.dumps({"tools": [TOOL]})}'
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
                answer = f'"result":{json.dumps(about | {"protocolVersion": "2025-06-18"})}'
            case _:
                answer = '"error":{"code":-32601,"message":"no such method"}'
        sys.stdout.buffer.write(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},{answer}}}\n'.encode())
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
