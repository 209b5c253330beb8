"""Each page's `sh` blocks, typed in order.

A page has a scene, which lays out what the page takes for granted. After its `yield` it looks at what came of it.
"""

import json
import re
import shutil
import sys

import httpx
import pytest

from tests.support.manual import PAGES, blocks_in, lines_of
from tests.support.network import only_loopback
from tests.support.reader import Reader
from tests.support.tiers import thorough
from tests.support.world import EXAMPLES, eventually, installed, write

SCENES = {}


def scene(page):
    return lambda function: SCENES.setdefault(page, function)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "page", [page if page == "shell.md" else thorough(page) for page in PAGES if blocks_in(page, "sh")]
)
def test_every_line_runs(world, model, page):
    if not only_loopback():
        pytest.skip("needs Linux, with the right to make a network namespace")
    reader = Reader(world, model)
    course = SCENES[page](reader, world)
    next(course)
    for block in blocks_in(page, "sh"):
        for line in lines_of(block):
            reader.type(line)
    next(course, None)


def add_tracker(world):
    folder = world.user_home / "src/tracker"
    write(folder / "bag.yaml", "name: tracker\ntools: tools.py")
    write(folder / "tools.py", *blocks_in("python-api.md", "python"))
    return folder


def latest(world, *listing):
    return lambda: world.json(*listing)[0]["id"]


@scene("README.md")
def readme(reader, world):
    claude, _ = reader.install("claude-code"), reader.install("codex")
    write(world.user_home / "src/app/README.md", "An app.")
    reader.meanings = {"--harness codex": f"--harness codex --endpoint {reader.model.url} -m gpt-5"}
    reader.statuses = {"policy check": 3}

    def report_if_asked():
        is_a_run = "complete_action" in " ".join(reader.model.turns[-1].prompts)
        return claude.barry_tool("complete_action", {"output": "All is well."}) if is_a_run else "Done."

    def with_the_rule():
        world.identity(*blocks_in("README.md", "yaml"), name="personal")
        return "terraform"

    reader.model.script, reader.meanings["terraform"] = [report_if_asked], with_the_rule
    yield
    assert "All is well." in reader.saw("barry new action")
    assert reader.saw("barry doctor").count("held") == 6


@scene("api.md")
def api(reader, world):
    reader.meanings = {
        "$TOKEN": lambda: reader.saw("barry token create").split()[0],
        "$URL": lambda: world.json("status")["http"],
    }
    yield
    assert reader.saw("curl").startswith("[]")


@scene("bag-yaml.md")
def bag_yaml(reader, world):
    claude = reader.install("claude-code")
    add_tracker(world)
    yield
    assert claude.is_offered(claude.barry_tool("count_lines", {}))


@scene("console.md")
def console(reader, world):
    def once_the_phone_has_used_its_code():
        code = re.search(r"code=([\w-]+)", reader.saw("barry device pair"))[1]
        httpx.post(f"{world.json('status')['http']}/api/pair", json={"code": code}, trust_env=False).raise_for_status()
        return "device list"

    reader.meanings = {"device list": once_the_phone_has_used_its_code}
    yield
    assert "phone" in reader.saw("barry device list")
    assert world.json("device", "list") == []


@scene("harnesses.md")
def harnesses(reader, world):
    reader.install("claude-code")
    yield
    assert reader.saw("barry doctor").count("held") == 3


@scene("identities.md")
def identities(reader, world):
    write(world.user_home / "src/cloned-identity/identity.yaml", "inherits: base")
    yield
    assert "team (named on the command line)" in reader.saw("t policy show")
    assert {it["name"] for it in world.json("identity", "list")} == {"base", "personal", "b-goode", "cloned-identity"}


@scene("operations.md")
def operations(reader, world):
    world.run("exec", "--bound", "safe-git", "--", "git", "reset", "--hard", status=3)
    reader.meanings = {"ID": latest(world, "db", "list"), "3fa2": latest(world, "session", "list")}
    yield
    assert "safe-git" in reader.saw("barry audit --denied")
    assert [it["verdict"] for it in json.loads(reader.saw("barry audit --session"))] == ["deny"]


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

    reader.meanings, reader.statuses = {"3fa2c1": a_call_that_waits}, {"cat .env": 3}
    yield
    assert [push.wait(30) for push in pushes] == [0, 0, 3]
    [shown] = blocks_in("policy.md", "console")
    for part in ("deny: Denied by bound `no-secrets` (files.deny: *.env, at ", "Read an example file, or ask the user"):
        assert part in shown
        assert part in reader.saw("barry policy check")


@scene("python-api.md")
def python_api(reader, world):
    world.run("install", add_tracker(world))
    world.identity("bags: [tracker]\nbounds: [no-secrets]")
    reader.statuses = {"policy check": 3}
    yield
    assert "no-secrets" in reader.saw("barry policy check")


@scene("sandbox.md")
def sandbox(reader, world):
    write(world.workspace / ".env", "KEY=hunter2")
    write(world.workspace / "package.json", '{"scripts": {"test": "cat .env || echo it is masked"}}')
    (world.bin / "python").symlink_to(sys.executable)
    world.environment["PATH"] += f":{installed('node/bin')}"
    yield
    assert "\nit is masked" in reader.saw("barry exec --bound no-secrets")
    assert "Serving HTTP" in reader.saw("barry exec --bound no-network")


@scene("schedules.md")
def schedules(reader, world):
    shutil.copytree(EXAMPLES / "nightly", world.workspace / "nightly")
    world.identity(blocks_in("schedules.md", "yaml")[-1])
    reader.meanings = {"&& barry secret set": "&& echo a-second-value | barry secret set"}
    yield
    assert "the schedule nightly/deps" in reader.saw("barry install")


@scene("secrets.md")
def secrets(reader, world):
    world.identity("", name="ops")
    world.identity("", name="work")
    world.identity(*blocks_in("secrets.md", "yaml"), name="personal")
    write(world.workspace / "token.txt", "a-github-token\n")
    yield
    assert reader.saw("barry vault get").strip() == "a-github-token"


@scene("sessions.md")
def sessions(reader, world):
    for harness in ("claude-code", "codex", "pi"):
        reader.install(harness)
    world.run("install", EXAMPLES / "octo")
    world.identity("bags: [octo]", name="work")
    reader.meanings = {
        "--harness codex": f"--harness codex --endpoint {reader.model.url} -m gpt-5",
        "ollama": reader.model.url,
        "3f2a": latest(world, "session", "list"),
    }
    yield
    statuses = [it["status"] for it in world.json("session", "list") if it["mode"] != "tracked"]
    assert statuses == ["succeeded"] * 6


@scene("shell.md")
def shell(reader, world):
    reader.statuses = {"policy check": 3}
    yield
    assert "git push --force" in reader.saw("barry policy check")


@scene("workers.md")
def workers(reader, world):
    (world.bin / "temporal").symlink_to(installed("temporal/bin/temporal"))
    reader.meanings = {"192.168.1.10": "127.0.0.1"}
    yield
    assert "barry worker run" in reader.saw("barry worker link")
    assert "attic" in reader.saw("barry worker list")
