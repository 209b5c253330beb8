"""Opens a kept home at the path where it was written, and asks Barry for all that is in it."""

import hashlib
import hmac
import json
import shlex
import subprocess
from pathlib import Path

import httpx

from tests.support.world import BARRY, World, program, write

ARCHIVES = Path(__file__).parent
PLACE = Path("/srv")
"""A home holds absolute paths, some of them under the audit's hashes. So each is written and opened here."""
OAUTH_PORT = 4871  # a login belongs to one URL
WEBHOOK_SECRET = "made-up-webhook-secret"

# The quickest way to each record of a kind is the API, which gives what `--json` does.
_ROUTES = ("sessions", "runs?outputs=true", "schedules", "decisions")
_COMMANDS = (
    "identity list",
    "bag show policy",
    "token list",
    "device list",
    "vault list",
    "worker list",
    "db list",
    "allow",
)
_TOOLS = {"memory_search": {"query": "cafés"}, "list_events": {}, "notes": {}, "secret_backwards": {}}


class KeptWorld(World):
    """Each command runs in a mount namespace of its own, where this world's root is at `PLACE`."""

    def __init__(self, root, barry=BARRY):
        super().__init__(root)
        self.environment = {name: it.replace(str(root), str(PLACE)) for name, it in self.environment.items()}
        unshare = program("unshare", "install util-linux")
        inside = f'mount --bind "$0" {PLACE} && cd "{PLACE}/{self.workspace.name}" && exec "$@"'
        command = shlex.join([unshare, "--map-root-user", "--mount", "sh", "-c", inside, str(root), str(barry)])
        self.barry = write(root / "barry", f'#!/bin/sh\nexec {command} "$@"\n')
        self.barry.chmod(0o755)

    def run(self, *arguments, **options):
        return super().run(*arguments, command=self.barry, **options)

    def unpack(self, release):
        archive = ARCHIVES / f"{release}.tar.xz"
        subprocess.run(["tar", "--extract", "--no-same-owner", "--file", archive], cwd=self.root, check=True)

    def call_tools(self, calls, *options):
        requests = [
            {"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            for name, arguments in calls.items()
        ]
        answers = self.run("mcp", *options, input="".join(f"{json.dumps(it)}\n" for it in requests)).stdout
        return {it["id"]: it["result"]["content"][0]["text"] for it in map(json.loads, answers.splitlines())}

    def api(self, token):
        url = self.json("up")["http"]
        return httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=60)


def deliver_an_event(api):
    body = json.dumps({"installation": {"id": 7}, "title": "Déjà vu"}).encode()
    signature = f"sha256={hmac.new(WEBHOOK_SECRET.encode(), body, hashlib.sha256).hexdigest()}"
    headers = {"x-github-event": "push", "x-github-delivery": "first", "x-hub-signature-256": signature}
    return api.post("/webhooks/github", content=body, headers=headers).json()["outcome"]


def read_back(world, api):
    def get(route):
        answer = api.get(f"/api/{route}").raise_for_status().json()
        return {key: it for key, it in answer.items() if key != "cursor"} if isinstance(answer, dict) else answer

    answers = {route: get(route) for route in _ROUTES}
    details = [
        *(f"sessions/{it['id']}" for it in answers["sessions"]),
        *(f"runs/{it['id']}" for it in answers["runs?outputs=true"]["runs"]),
        *(f"schedules/{it['id']}" for it in answers["schedules"] if it["id"].startswith("desk/")),
    ]
    return (
        answers
        | {route: get(route) for route in details}
        | {command: world.json(*command.split()) for command in _COMMANDS}
        | {"tools": world.call_tools(_TOOLS)}
    )
