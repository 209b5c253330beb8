"""What the soak's user has set up: an identity with one bound, bags with every kind of child process, and schedules."""

import json
import os

from barry.home import Home
from bench.rig import program
from tests.soak.calls import API_PORT, KEYS_OWN_HOST
from tests.support.runs import add_script
from tests.support.world import World

KEY = "made-up-5f4dcc3b5aa765d61d8327deb882cf99"
SCHEDULES = {
    "tick": {"every": 2, "overlap": "queue"},
    "tock": {"every": 5, "missed": "skip", "bounds": ["fenced"]},  # so each of its runs has a session and a sandbox
}
_BOUNDS = {
    "fenced": {
        "files": {"deny": ["**/forbidden-*"]},
        "shell": {"deny": ["mkdir", "ln --force"]},
        "secrets": {"standIn": True},
        "network": {"allow": ["10.0.0.0/9"]},
    },
    "lax": {"network": {"allow": ["10.0.0.0/8"]}},
}
_TOOLS = '''
    from barry import WritePath, tool

    @tool(access="write")
    def leave(path: WritePath) -> str:
        """Leave a file. This runs outside the sandbox, so only the guard can stop it."""
        path.touch()
        return "left"
'''
_STEP = """
    note() { echo "$1 $BARRY_RUN_ID" >> "$BARRY_WORKSPACE/steps"; echo "$1"; }
    note began; sleep 0.4; note finished
"""


def set_up(root):
    """This process becomes that user's too, since it keeps the sessions and starts the daemon."""
    world = World(root)
    world.home = Home(root / "disk")
    world.environment["BARRY_HOME"] = str(world.home.root)
    os.environ.clear()
    os.environ.update(world.environment)
    for folder in ("effects", "drafts"):
        (world.workspace / folder).mkdir()
    command, *arguments = program("notes_server.py")
    common = {"action": "step", "workspace": str(world.workspace), "retries": 20}
    parts = {
        "mcp": {"notes": {"command": command, "args": arguments}},
        "services": {"idler": {"run": "sleep 1000000"}},
        "schedules": {name: entry | common for name, entry in SCHEDULES.items()},
    }
    bag = world.bag("errands", "\n".join(f"{key}: {json.dumps(it)}" for key, it in parts.items()), _TOOLS)
    add_script(bag, "step", _STEP)
    bounds = [{name: {"description": name, "optional": True} | rules} for name, rules in _BOUNDS.items()]
    secrets = {"API_KEY": {"in": ".env", "hosts": [f"http://{KEYS_OWN_HOST}:{API_PORT}"]}}
    world.identity(f"bags: [errands, memory]\nbounds: {json.dumps(bounds)}\nsecrets: {json.dumps(secrets)}")
    (world.home.identities / "me/.env").write_text(f"API_KEY={KEY}\n")
    return world
