"""Actions in a scratch bag, and their runs. Where the command line isn't the point, this asks the bus directly."""

import json
import textwrap

import psutil
import trio

from barry.ipc.client import Client
from barry.protocol.resolver import Selection
from barry.protocol.runs import UNFINISHED, AwaitRun, ListRuns, ReadLog, StartRun
from tests.support.world import write


def add_action(bag, name, manifest, **files):
    """A keyword such as `run_sh` is the file `run.sh`."""
    folder = bag / "actions" / name
    write(folder / "action.yaml", f"name: {name}\ndescription: Does {name}\n{textwrap.dedent(manifest)}")
    for file, text in files.items():
        write(folder / file.replace("_", "."), text)
    return folder


def add_script(bag, name, script, manifest=""):
    return add_action(bag, name, f"run: run.sh\n{textwrap.dedent(manifest)}", run_sh=script)


def ask(world, request):
    async def call():
        with await Client.connect(world.home) as client:
            return await client.call(request)

    return trio.run(call)


def start(world, action, inputs=None, *, bounds=(), **more):
    selection = Selection(identity="me", workspace=str(world.workspace), user_home=str(world.user_home), bounds=bounds)
    return ask(world, StartRun(action, selection, json.dumps(inputs or {}), environment=world.environment, **more))


def ended(world, id):
    while (run := ask(world, AwaitRun(id)).run).status in UNFINISHED:
        pass
    return run


def run_of(world, action, inputs=None, **more):
    return ended(world, start(world, action, inputs, **more).id)


def every_run(world, **which):
    """The oldest first."""
    return ask(world, ListRuns(**which)).runs[::-1]


def log_of(world, id):
    lines, cursor = [], 0
    while (page := ask(world, ReadLog(id, cursor))).lines:
        lines, cursor = lines + page.lines, page.cursor
    return "\n".join(line.text for line in lines)


def lines_in(path):
    return path.read_text().splitlines() if path.exists() else []


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


SLACK = """
secrets: {SLACK_BOT_TOKEN: {in: .env}, SLACK_API_URL: {in: .env}, GITHUB_TOKEN: {in: .env}}
status_notify: {tool: send_slack_message, target: "#builds"}
"""


def identity_with_slack(world, site, text):
    """`site` stands in for Slack."""
    site.pages["/chat.postMessage"] = b'{"ok": true}'
    env = f"SLACK_BOT_TOKEN=xoxb-for-tests\nSLACK_API_URL={site.url}\nGITHUB_TOKEN=ghp-for-tests"
    write(world.identity(f"{text}{SLACK}").with_name(".env"), env)


def messages_on(site):
    return [json.loads(body)["text"] for body in site.bodies]


def write_node_project(folder):
    """Its tests need its one dependency, which is a folder, and its env file."""
    scripts = {"test": "node --env-file=.env -e \"require('check')\""}
    write(folder / "package.json", json.dumps({"scripts": scripts, "dependencies": {"check": "file:check"}}))
    packages = {"check": {"version": "1.0.0"}, "node_modules/check": {"resolved": "check", "link": True}}
    root = {"": {"dependencies": {"check": "file:check"}}}
    write(folder / "package-lock.json", json.dumps({"lockfileVersion": 3, "packages": root | packages}))
    write(folder / "check/package.json", '{"name": "check", "version": "1.0.0"}')
    write(folder / "check/index.js", "console.log('the tests pass on port', process.env.PORT)")
    write(folder / ".npmrc", "audit=false\nupdate-notifier=false\n")
    write(folder / ".gitignore", ".env\nnode_modules\n")
    write(folder / ".env", "PORT=3000\n")
