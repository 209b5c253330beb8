"""Each page's `sh` blocks, typed in order.

Each page has a scene: a generator that sets up what the page assumes, and after its `yield` checks the results.
"""

import json
import re
import shutil
import socket
import sys

import httpx
import pytest

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.manual import PAGES, blocks_in, lines_of
from tests.support.network import only_loopback
from tests.support.reader import NOT_TYPED, Reader
from tests.support.world import EXAMPLES, eventually, installed, write

SCENES = {}


def scene(page):
    return lambda function: SCENES.setdefault(page, function)


def lines_to_type(page):
    lines = [line for block in blocks_in(page, "sh") for line in lines_of(block)]
    return [line for line in lines if not line.startswith(tuple(NOT_TYPED))]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", list(filter(lines_to_type, PAGES)))
def test_every_line_runs(world, model, page):
    if not only_loopback():
        pytest.skip("needs Linux, with the right to make a network namespace")
    reader = Reader(world, model)
    page_scene = SCENES[page](reader, world)
    next(page_scene)
    for line in lines_to_type(page):
        reader.type(line)
    next(page_scene, None)


def latest(world, *listing):
    return lambda: world.json(*listing)[0]["id"]


@scene("README.md")
def readme(reader, world):
    claude = reader.install("claude-code")
    write(world.user_home / "src/app/.env", "API_KEY=hunter2-in-the-env-file")
    write(world.user_home / "src/app/README.md", "A harmless sentence.")
    reader.model.script = [claude.shell("cat .env"), claude.shell("cat README.md"), claude.shell("git push -f")]
    reader.statuses, reader.substitutions = {"policy check": 3}, {"barry diff": "cd ~/src/app && barry diff"}
    yield
    assert "hunter2" not in reader.model.received
    assert "A harmless sentence." in reader.model.results[1].text
    assert "git push -f" in reader.output_of("barry audit")


@scene("actions.md")
def actions(reader, world):
    claude = reader.install("claude-code")
    reader.model.script = [claude.barry_tool("complete_action", {"output": "All is well."})]
    world.identity("")
    yield
    assert "All is well." in reader.output_of("barry new action")


@scene("bags.md")
def bags(reader, world):
    claude = reader.install("claude-code")
    write(world.user_home / "src/tracker/bag.yaml", "name: tracker\ntools: tools.py")
    write(world.user_home / "src/tracker/tools.py", *blocks_in("bags.md", "python", "The Python API"))
    world.identity("bounds: [no-secrets]")
    reader.statuses = {"policy check": 3}
    yield
    assert claude.is_offered(claude.barry_tool("count_lines", {}))
    assert "no-secrets" in reader.output_of("barry policy check")


@scene("checkpoints.md")
def checkpoints(reader, world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, "git init -q; git commit -q --allow-empty -m first; git branch idea; echo mine > notes.txt")
    yield
    assert "notes.txt" in reader.output_of("barry diff")
    assert shell(world, "cat notes.txt; git branch --list idea") == "mine\n  idea\n"


@scene("console.md")
def console(reader, world):
    def once_the_phone_has_used_its_code():
        code = re.search(r"code=([\w-]+)", reader.output_of("barry device pair"))[1]
        httpx.post(f"{world.json('status')['http']}/api/pair", json={"code": code}, trust_env=False).raise_for_status()
        return "device list"

    reader.substitutions = {
        "device list": once_the_phone_has_used_its_code,
        "$TOKEN": lambda: reader.output_of("barry token create").split()[0],
        "$URL": lambda: world.json("status")["http"],
    }
    yield
    assert "phone" in reader.output_of("barry device list")
    assert world.json("device", "list") == []
    assert reader.output_of("curl").startswith("[]")


@scene("harnesses.md")
def harnesses(reader, world):
    reader.install("claude-code")
    yield
    assert reader.output_of("barry doctor").count("held") == 4


@scene("identities.md")
def identities(reader, world):
    write(world.user_home / "src/cloned-identity/identity.yaml", "inherits: base")
    yield
    assert "team (named on the command line)" in reader.output_of("t policy show")
    assert {it["name"] for it in world.json("identity", "list")} == {"base", "personal", "b-goode", "cloned-identity"}


@scene("operations.md")
def operations(reader, world):
    world.run("exec", "--bound", "safe-git", "--", "git", "reset", "--hard", status=3)
    reader.substitutions = {"ID": latest(world, "db", "list"), "3fa2": latest(world, "session", "list")}
    yield
    assert "safe-git" in reader.output_of("barry audit --denied")
    assert [it["verdict"] for it in json.loads(reader.output_of("barry audit --session"))] == ["deny"]


@scene("policy.md")
def policy(reader, world):
    reader.install("claude-code")
    world.run("install", EXAMPLES / "octo")
    world.identity("bags: [octo]")
    write(world.bin / "git", '#!/bin/sh\n[ "$1" = push ] || exec /usr/bin/git "$@"').chmod(0o755)
    pushes = []

    def a_call_that_waits():
        pushes.append(world.start("exec", "--bound", "ask-push", "--sandbox", "off", "--", "git", "push"))
        return eventually(lambda: world.json("approve"))[0]["id"]

    reader.substitutions, reader.statuses = {"3fa2c1": a_call_that_waits}, {"policy check": 3}
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := str(world.root / "server"))
        reader.substitutions |= {"/run/postgresql/.s.PGSQL.5432": path, "--socket docker": "--socket docker --yes"}
        world.environment["DOCKER_HOST"] = f"unix://{path}"
        yield
    assert [push.wait(30) for push in pushes] == [0, 0, 3]
    [shown] = blocks_in("policy.md", "console")
    for part in ("deny: Denied by bound `no-secrets` (files.deny: *.env, at ", "Real credentials are off limits"):
        assert part in shown
        assert part in reader.output_of("barry policy check --bound no-secrets")
    assert "git push --force" in reader.output_of("barry policy check --bound safe-git")


@scene("sandbox.md")
def sandbox(reader, world):
    write(world.workspace / ".env", "KEY=hunter2")
    write(world.workspace / "package.json", '{"scripts": {"test": "grep hunter2 .env || echo it is masked"}}')
    (world.bin / "python").symlink_to(sys.executable)
    world.environment["PATH"] += f":{installed('node/bin')}"
    yield
    assert "\nit is masked" in reader.output_of("barry exec --bound no-secrets")
    assert "Serving HTTP" in reader.output_of("barry exec --bound no-network")


@scene("editors.md")
def editors(reader, world):
    reader.install("claude-code")
    yield
    assert "Done." in reader.output_of("barry wrap")


@scene("teams.md")
def teams(reader, world):
    yield
    assert "No decisions match." in reader.output_of("barry audit")


@scene("night-runs.md")
def night_runs(reader, world):
    yield
    assert reader.output_of("barry report").startswith("No runs since")


@scene("stand-ins.md")
def stand_ins(reader, world):
    yield
    assert [(it["value"], it.get("hosts")) for it in world.json("allow")] == [
        ("PAYMENTS_KEY", ["api.payments.example"]),
        ("SIGNING_KEY", None),
    ]


@scene("trust.md")
def trust(reader, world):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, "git init -q; git commit -q --allow-empty -m first")
    world.run("init")
    yield
    assert "ok: git status" in reader.output_of("barry doctor")


@scene("schedules.md")
def schedules(reader, world):
    shutil.copytree(EXAMPLES / "nightly", world.workspace / "nightly")
    world.identity(blocks_in("schedules.md", "yaml")[-1])
    reader.substitutions = {"&& barry secret set": "&& echo a-second-value | barry secret set"}
    yield
    assert "the schedule nightly/deps" in reader.output_of("barry install")


@scene("secrets.md")
def secrets(reader, world):
    world.identity("", name="ops")
    world.identity("", name="work")
    world.identity(*blocks_in("secrets.md", "yaml"), name="personal")
    write(world.workspace / "token.txt", "a-github-token\n")
    yield
    assert reader.output_of("barry vault get").strip() == "a-github-token"


@scene("sessions.md")
def sessions(reader, world):
    for harness in ("claude-code", "codex", "pi"):
        reader.install(harness)
    world.run("install", EXAMPLES / "octo")
    world.identity("bags: [octo]", name="work")
    reader.substitutions = {
        "--harness codex": f"--harness codex --endpoint {reader.model.url} -m gpt-5",
        "ollama": reader.model.url,
        "3f2a": latest(world, "session", "list"),
    }
    yield
    statuses = [it["status"] for it in world.json("session", "list") if it["mode"] != "tracked"]
    assert statuses == ["succeeded"] * 6


@scene("watcher.md")
def watcher(reader, world):
    reader.statuses = {"barry exec": 126}
    yield
    assert "safe-git" in reader.output_of("barry exec")


@scene("workers.md")
def workers(reader, world):
    (world.bin / "temporal").symlink_to(installed("temporal/bin/temporal"))
    reader.substitutions = {"192.168.1.10": "127.0.0.1"}
    yield
    assert "barry worker run" in reader.output_of("barry worker link")
    assert "attic" in reader.output_of("barry worker list")
