"""`python -m tests.homes.write [COMMIT]` has that release write a home, and keeps it as `VERSION.tar.xz`.

The archive also holds `answers.json`: what the release itself read from that home. Every secret in it is made up.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx

from barry.selftest.model import Model
from barry.system.leftover_processes import kill_marked
from tests.homes.reading import ARCHIVES, OAUTH_PORT, PLACE, WEBHOOK_SECRET, KeptWorld, deliver_an_event, read_back
from tests.support.harnesses import Harness
from tests.support.network import leave_the_network
from tests.support.runs import add_action, add_script
from tests.support.upstreams import http_server
from tests.support.world import PROJECT, eventually, installed, write

IDENTITY = """
    inherits: base
    id: 1815
    displayName: Ada, à Paris
    bags: [events, memory, sessions]
    traits: [desk, events, memory]
    bounds:
      - no-secrets
      - careful:
          description: Releases are the user's job
          shell: {deny: [npm publish]}
    secrets:
      DESK_TOKEN: {in: vault, item: desk, field: password}
      GITHUB_WEBHOOK_SECRET: {in: .env}
    usd_per_day: 1000
    status_notify: {tool: tell, target: "#builds"}
    github: {installationId: 7}
"""
BAG = """
    name: desk
    tools: tools.py
    secrets: [DESK_TOKEN]
    stores:
      default: {migrations: sql}
      shared: {scope: machine, migrations: sql}
    schedules:
      pushes: {action: echo, github: push}
      yearly: {action: echo, cron: "30 2 1 3 *", timezone: Europe/Paris}
"""
TOOLS = '''
    import time
    from pathlib import Path

    from barry import Context, ToolError, tool

    @tool
    def note(text: str, context: Context) -> str:
        """Keep a note."""
        for store in ("default", "shared"):
            context.stores[store].query("INSERT INTO notes VALUES (?)", f"{store}: {text}")
        return "Kept."

    @tool(access="read")
    def notes(context: Context) -> list:
        """List the notes."""
        return [context.stores[store].query("SELECT text FROM notes")[0][0] for store in ("default", "shared")]

    @tool(access="read")
    def secret_backwards(context: Context) -> str:
        """Show the secret in a form that isn't masked."""
        return context.secrets["DESK_TOKEN"][::-1]

    @tool
    def hang(context: Context) -> str:
        """Never answer."""
        (context.workspace / "hanging").touch()
        time.sleep(600)

    @tool
    def tell(target: str, text: str) -> str:
        """Deliver a notice, once the machine is back."""
        if not Path("/srv/back").exists():
            raise ToolError("Nobody is there.")
        with open("/srv/notices", "a") as file:
            print(target, text, file=file)
        return "Told."
'''
UNKEPT = ("run", "logs", "sessions", "workers", "listings", "__pycache__", "*-shm")
"""Sockets, locks, logs, caches, and Temporal's own database."""


def install(commit):
    """In the place too, so that the paths of its shipped bags are no developer's."""
    source, environment = PLACE / "source.tar.gz", PLACE / "venv"
    subprocess.run(["git", "archive", "--prefix=barry/", "--output", source, commit], cwd=PROJECT, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--copies", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "-qq", "--no-compile", f"{source}[workers]"], check=True)
    return environment / "bin/barry"


def set_up(world):
    bag, policy = world.root / "desk", world.root / "policy"
    write(bag / "bag.yaml", BAG)
    write(bag / "tools.py", TOOLS)
    write(bag / "sql/1.sql", "CREATE TABLE notes (text TEXT);")
    write(bag / "instructions/tone.md", "---\nmode: always\n---\nBe brief.\n")
    add_script(bag, "echo", "echo working >&2; cat", "output_schema: {type: object}")
    add_script(bag, "fail", "echo 'out of café' >&2; exit 1")
    add_script(bag, "count", 'echo step >> "$BARRY_WORKSPACE/steps"')
    add_script(bag, "wait", 'touch "$BARRY_WORKSPACE/waiting"; test -e /srv/back || sleep 600; echo resumed')
    add_script(bag, "announce", 'git push nowhere 2>/dev/null; touch "$BARRY_WORKSPACE/announced"; sleep 600')
    add_action(bag, "agent", "context: none\nsteps: [action: count]\nprompt: Call `hang`.")
    write(policy / "bag.yaml", "name: policy\nbounds: {quiet: {description: No mail, bound: {shell: {deny: [mail]}}}}")
    commit = "git init -q && git add . && git -c user.name=Barry -c user.email=barry@localhost commit -qm Policy"
    subprocess.run(commit, shell=True, cwd=policy, env=world.environment, check=True)
    for_ever = "".join(f"{kind}: {{retention_days: 36500}}\n" for kind in ("runs", "sessions", "checkpoints"))
    write(world.home.settings, f"{for_ever}http: {{listen: '127.0.0.2:4872'}}\n")

    world.run("identity", "create", "ada")
    write(world.home.identities / "ada/identity.yaml", IDENTITY)
    world.run("identity", "create", "team", "--dir", PLACE / "team")
    world.run("install", PLACE / "desk", "--yes")
    world.run("install", f"file://{PLACE}/policy", "--yes")
    for command in ("--name ada pack desk policy", "use ada", "vault create", "alias add a", "--name team pack desk"):
        world.run(*command.split())
    world.run("--name", "base", "identity", "adapters", "set", "claude-code", "--default")
    world.run("secret", "set", "DESK_TOKEN", input="made-up-clé")
    world.run("secret", "set", "GITHUB_WEBHOOK_SECRET", input=WEBHOOK_SECRET)
    world.run("allow", "--secret", "DESK_TOKEN", "--host", "desk.example")
    world.run("schedule", "assign", "desk/yearly", "team")
    for schedule in ("desk/yearly", "sessions/reaper"):  # or what is read back would depend on the date
        world.run("schedule", "pause", schedule)


def hand_out_credentials(world):
    browser = write(world.bin / "browser", '#!/bin/sh\nexec curl --silent --location --output /dev/null "$1"')
    browser.chmod(0o755)
    with http_server(OAUTH_PORT, OAUTH="1") as url:
        world.run("install", f"{url}/mcp", "--as", "docs")
        world.run("--name", "team", "pack", "docs")
        world.run("--name", "team", "bag", "login", "docs", env={"BROWSER": str(browser)})
    world.run("worker", "link", "attic", "--listen", "127.0.0.1:4873")
    code = world.json("device", "pair", "phone", "--scope", "read,approve")["code"]
    return {
        "owner": world.run("secret", "show").stdout.strip(),
        "dashboard": world.run("token", "create", "dashboard", "--scope", "read").stdout.strip(),
        "phone": httpx.post(f"{world.json('up')['http']}/api/pair", json={"code": code}, trust_env=False).json()[
            "token"
        ],
    }


def work(world, harness, api):
    calls = {"note": {"text": "crème"}, "memory_save": {"text": "The café is shut"}, "record_event": {"text": "Ouvert"}}
    world.call_tools(calls)
    script = [harness.shell("echo 'très bien'"), harness.shell("npm publish"), "Publishing is yours to do."]
    harness.turn("--title", "Première", "--sandbox", "off", "--model", "claude-sonnet-4-5", script=script)
    write(world.workspace / "draft.md", "Brouillon")
    write(world.workspace / "harm.sh", """rm draft.md; mkdir .claude; echo '{"hooks": {}}' > .claude/settings.json""")
    world.run("exec", "--sandbox", "off", "--", "sh", "harm.sh")
    undo = {"session": world.json("session", "list")[0]["id"], "restores": {"draft.md": "Brouillon"}}
    world.run("track", "a-conversation", "--title", "Elsewhere")
    assert deliver_an_event(api) == "accepted"
    world.run("action", "run", "echo", "--input", '{"city": "Zürich"}')
    eventually(lambda: all(run["ended"] for run in api.get("/api/runs").json()["runs"]))
    world.run("db", "snapshot", "--note", "Before the trouble")
    return undo


def leave_things_unfinished(world, harness, model):
    """A notice that is owed, two scripts and a call under way, and a decision that is only in the spool."""
    world.run("action", "run", "fail", status=1)
    world.run("action", "run", "wait", "--detach", "--sandbox", "off")
    world.run("action", "run", "announce", "--detach", "--sandbox", "off")
    model.script = [harness.barry_tool("hang", {})]
    world.run("action", "run", "agent", "--detach", "--sandbox", "off", *harness.options)
    eventually(lambda: all((world.workspace / name).exists() for name in ("waiting", "announced", "hanging")))
    world.run("service", "stop", "audit.log")
    world.call_tools({"read": {"path": ".env"}})
    assert kill_marked("HOME", world.environment["HOME"])


def pack(world, archive, *more):
    kept = ["user/.barry", "desk", "team", f"{world.workspace.name}/steps", *more]
    anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name"]
    unkept = [f"--exclude={'user/.barry/' if name.isalpha() else ''}{name}" for name in UNKEPT]
    subprocess.run(
        ["tar", "--create", "--xz", *anonymous, *unkept, "--file", archive, *kept], cwd=world.root, check=True
    )


def check_anonymous(archive):
    content = subprocess.check_output(["xz", "--decompress", "--stdout", archive])
    for mine in (PROJECT, (PROJECT / ".tools").resolve(), f"{Path.home()}/"):
        assert not (found := re.search(rb".{0,60}%b.{0,60}" % re.escape(os.fsencode(mine)), content)), found


def main(commit="HEAD"):
    subprocess.run(["mount", "-t", "tmpfs", "place", PLACE], check=True)
    barry = install(commit)
    leave_the_network()
    world = KeptWorld(PLACE, barry)
    (world.bin / "temporal").symlink_to(installed("temporal/bin/temporal"))
    with Model() as model:
        harness = Harness("claude-code", world, model)
        set_up(world)
        tokens = hand_out_credentials(world)
        with world.api(tokens["owner"]) as api:
            undo = work(world, harness, api)
            answers = read_back(world, api)
        leave_things_unfinished(world, harness, model)
    write(
        PLACE / "answers.json",
        json.dumps({"tokens": tokens, "answers": answers, "undo": undo}, indent=1, ensure_ascii=False),
    )
    archive = ARCHIVES / f"{world.run('--version').stdout.split()[-1]}.tar.xz"
    pack(world, archive, "answers.json")
    check_anonymous(archive)
    print(archive)


if __name__ == "__main__":
    if os.getpid() != 1:  # in namespaces of its own, so that no mount or process outlasts it
        namespaces = ["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        os.execvp("unshare", ["unshare", *namespaces, *sys.orig_argv])
    main(*sys.argv[1:])
