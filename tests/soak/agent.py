"""`agent.py HOOK RELAY`: stands in for a harness, inside a session's sandbox. Both arguments are commands, as JSON.

Each line of input names a point and what to ask there. It is answered with `["done" or "refused", what Barry said]`.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import urllib.request

HOOK, RELAY = map(json.loads, sys.argv[1:])
PROXY = ("127.0.0.1", int(os.environ["https_proxy"].rstrip("/").rpartition(":")[2]))
relay = subprocess.Popen(RELAY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def mcp(request):
    print(json.dumps(request), file=relay.stdin, flush=True)
    answer = next(it for it in map(json.loads, relay.stdout) if it.get("id") == request["id"])
    return "result" in answer and not answer["result"].get("isError"), json.dumps(answer)


def gate(payload):
    """As Claude Code does, it runs the command unless the hook objects."""
    hook = subprocess.run(HOOK, input=json.dumps(payload), capture_output=True, text=True)
    if hook.returncode or '"deny"' in hook.stdout:
        return False, hook.stdout + hook.stderr
    return not subprocess.run(payload["tool_input"]["command"].split()).returncode, ""


def watcher(command):
    """From a script, which the gate never sees."""
    done = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    return not done.returncode, done.stderr


def with_key(urls):
    """The session's key goes to each, and each repeats it."""
    login = {"Authorization": os.environ["API_KEY"]}
    try:
        answers = [urllib.request.urlopen(urllib.request.Request(it, headers=login), timeout=10).read() for it in urls]
    except (OSError, http.client.HTTPException) as error:
        return False, str(error)
    return True, b" ".join(answers).decode()


def proxy(destination):
    try:
        with socket.create_connection(PROXY, timeout=10) as tunnel, tunnel.makefile() as answer:
            tunnel.sendall(f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n".encode())
            if " 200 " not in answer.readline():
                tunnel.shutdown(socket.SHUT_WR)
            said = answer.read()
    except OSError as error:
        return False, str(error)
    return said.endswith("welcome"), said


for point, question in map(json.loads, sys.stdin):
    is_done, said = {"mcp": mcp, "gate": gate, "proxy": proxy, "watcher": watcher, "swap": with_key}[point](question)
    print(json.dumps(["done" if is_done else "refused", said]), flush=True)
