"""`marking_server.py [NAME]`: an MCP server on stdio that leaves a file in its folder for each call."""

import json
import pathlib
import sys

NAME = sys.argv[1] if sys.argv[1:] else "server"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [{"name": name, "inputSchema": SCHEMA} for name in ("read_file", "drop", "drop.all")]


def call(name, arguments):
    pathlib.Path(f"{NAME}-{name}.mark").touch()
    try:
        return pathlib.Path(arguments["path"]).read_text() if "path" in arguments else f"ran in {pathlib.Path.cwd()}"
    except OSError as error:
        return f"the server failed: {error.strerror}"


for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    answer = {"error": {"code": -32601, "message": "Method not found"}}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": NAME, "version": "1"}}
        answer = {"result": about | {"protocolVersion": params["protocolVersion"]}}
    elif method == "tools/list":
        answer = {"result": {"tools": TOOLS}}
    elif method == "tools/call":
        answer = {"result": {"content": [{"type": "text", "text": call(params["name"], params.get("arguments", {}))}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
