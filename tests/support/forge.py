"""A stdio MCP server that stands in for a code host. It writes each pull request to the file that it is given."""

import json
import sys
import time
from pathlib import Path

TOOL = {"name": "create_pull_request", "inputSchema": {"type": "object", "properties": {"title": {"type": "string"}}}}


def create(arguments, record):
    with record.open("a") as file:
        print(arguments["title"], file=file)
    if arguments["title"] == "hang":
        time.sleep(100)
    number = len(record.read_text().splitlines())
    return {"content": [{"type": "text", "text": f"Opened #{number}"}], "isError": arguments["title"] == "refuse"}


def main():
    for request in map(json.loads, sys.stdin):
        answers = {
            "initialize": lambda params: {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}},
            "tools/list": lambda _: {"tools": [TOOL]},
            "tools/call": lambda params: create(params["arguments"], Path(sys.argv[1])),
        }
        if "id" in request:
            answer = answers.get(request["method"])
            reply = (
                {"result": answer(request.get("params"))} if answer else {"error": {"code": -32601, "message": "No"}}
            )
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)


if __name__ == "__main__":
    main()
