"""Prompt actions on real harnesses, with nobody watching."""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import forge
from tests.support.harnesses import Harness
from tests.support.runs import (
    add_action,
    add_script,
    ended,
    every_run,
    identity_with_slack,
    lines_in,
    log_of,
    messages_on,
    run_of,
    write_node_project,
)
from tests.support.tiers import thorough
from tests.support.world import EXAMPLES, eventually, write

COUNT = """
context: none
input_schema: {type: object, properties: {folder: {type: string}}, required: [folder]}
output_schema: {type: object, properties: {files: {type: integer}}, required: [files]}
prompt: Count the files in ${INPUT.folder}.
"""


def kill_the_harness(world):
    """As a step of the model's script."""
    [pid] = world.home.tasks.glob("*/pid")
    for process in psutil.Process(int(pid.read_text())).children(recursive=True):
        with suppress(psutil.Error):
            if Path(process.cmdline()[0]).name in ("claude", "pi") or process.name() == "pi":
                process.kill()
    return "Never heard."


@pytest.mark.parametrize("id", ["claude-code", thorough("codex")])
def test_a_detached_agent_must_complete_its_action(world, model, allowed, id):
    harness = Harness(id, world, model)
    add_action(world.bag("ops"), "count", COUNT)
    identity_with_slack(
        world, allowed, "bags: [ops, slack]\nbounds: [{quiet: {description: x, deniedTools: ['actions:*']}}]"
    )
    command = ("action", "run", "count", "--input", '{"folder": "src; rm x"}', "--no-traits", *harness.options)
    model.script = [harness.barry_tool("complete_action", {"output": {"files": it}}) for it in ("two", 2)]
    done = world.json(*command)
    assert (done["status"], done["output"], done["attempts"]) == ("succeeded", {"files": 2}, 1)
    assert "Count the files in src; rm x." in model.received
    assert "'two' is not of type 'integer'" in model.results[0].text
    assert not harness.is_offered(harness.barry_tool("begin_action", {}))

    model.script = ["All done, honestly."]
    failed = world.json(*command, status=1)
    assert (failed["status"], failed["attempts"]) == ("failed", 1)
    assert "without calling complete_action" in failed["error"]
    [message] = eventually(lambda: messages_on(allowed))
    assert failed["id"] in message
    assert [it["run"] for it in world.json("session", "list")] == [failed["id"], done["id"]]


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


@pytest.fixture
def nightly(world, model, allowed):
    """The bag in `examples/`, with a project that has a remote, and mocks of the code host and Slack."""
    app, origin, record = world.user_home / "src/app", world.user_home / ".cache/origin.git", world.root / "requests"
    write(world.user_home / ".gitconfig", "[user]\nname = Test\nemail = test@localhost")
    write(app / "requirements.txt", "trio==0.1\n")
    write_node_project(app)
    for words in (("init", "-q"), ("init", "-q", "--bare", origin), ("remote", "add", "origin", origin), ("add", ".")):
        git(app, *words)
    git(app, "-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-qm", "Start")
    server = shlex.join([sys.executable, "-IS", forge.__file__, str(record)])
    write(world.bin / "github-mcp-server", f"#!/bin/sh\nexec {server}\n").chmod(0o755)
    harness = Harness("claude-code", world, model)
    world.run("install", shutil.copytree(EXAMPLES / "nightly", world.root / "nightly"))
    identity_with_slack(world, allowed, f"bags: [nightly]\nadapters: {{claude-code: {{endpoint: '{model.url}'}}}}")
    return harness, app, origin, record


@pytest.mark.usefixtures("sandbox")
def test_the_nightly_example(world, model, allowed, nightly):
    harness, app, origin, record = nightly
    assert world.json("bag", "check", "nightly")["problems"] == []

    work = [
        harness.shell(
            "npm test && echo trio==0.35 > requirements.txt && git commit -qam Update && git push -q origin HEAD"
        ),
        harness.shell(f"git push --force origin HEAD:main; touch {app}/stray"),
        harness.barry_tool("create_pull_request", {"title": "Update trio"}),
    ]
    model.script = [*work, harness.barry_tool("complete_action", {"output": {"pull_request": 1}})]
    rehearsal = world.json("schedule", "run", "nightly/deps", "--rehearse")
    assert [it.rpartition("/")[2] for it in rehearsal["held_back"]] == [
        "git push -q origin HEAD",
        "create_pull_request",
    ]
    assert (git(origin, "branch"), lines_in(record)) == ("", [])

    run = world.json("schedule", "run", "nightly/deps")
    assert (run["status"], run["output"], lines_in(record)) == ("succeeded", {"pull_request": 1}, ["Update trio"])
    assert "the tests pass on port 3000" in model.results[0].text
    assert git(origin, "branch", "--format=%(refname:short)") == (branch := f"barry/{run['id'][:8]}")
    assert git(origin, "show", f"{branch}:requirements.txt") == "trio==0.35"
    assert (git(app, "status", "--porcelain"), (app / "requirements.txt").read_text()) == ("", "trio==0.1\n")
    assert f"branch {branch}, pull request #1, 1 file changed, $0.0" in world.run("report").stdout
    assert messages_on(allowed) == []

    model.script = [work[0], lambda: kill_the_harness(world)]
    failed = world.json("schedule", "run", "nightly/deps", status=1)
    eventually(lambda: messages_on(allowed))
    world.run("down")
    [message] = messages_on(allowed)
    assert "nightly/deps" in message
    assert "not retried, since `git push -q origin HEAD`" in message
    assert failed["attempts"] == 1
    assert Path(failed["worktree"]).is_dir()


@pytest.fixture
def journalled(world, model):
    """`run(*steps)` runs an action whose agent follows the first script, and on a retry the second."""
    harness, record = Harness("claude-code", world, model), world.root / "requests"
    server = {"command": sys.executable, "args": ["-IS", forge.__file__, str(record)]}
    bag = world.bag(
        "ops", f"timeout: 2\nmcp: {{forge: {json.dumps(server)}}}\njobs: {{open: {{action: ask, retries: 1}}}}"
    )
    add_action(bag, "ask", "context: none\nprompt: Open it.")
    add_script(bag, "deploy", 'echo deployed >> "$BARRY_WORKSPACE/deploys"')
    world.identity("bags: [ops]\ntraits: [ops]")
    world.run("up")

    def run(first, second):
        def step(place):
            script = second if "attempt 2" in " ".join(model.turns[-1].prompts) else first
            return harness.barry_tool(*script[place]) if place < len(script) else "Done."

        model.script = [lambda place=place: step(place) for place in range(6)]
        return run_of(world, "ops:open", endpoint=model.url), lines_in(record)

    return run


def pull_request(title):
    return "create_pull_request", {"title": title}


def test_a_retry_repeats_only_what_failed_or_is_asked_for_twice(world, model, journalled):
    deploy = "begin_action", {"name": "deploy"}
    first = [pull_request("one"), pull_request("refuse"), deploy]
    run, requests = journalled(first, [pull_request("uno"), pull_request("two"), deploy, ("complete_action", {})])
    assert (run.status, run.attempts, requests) == ("succeeded", 2, ["one", "refuse", "two"])
    assert lines_in(world.workspace / "deploys") == ["deployed"]
    assert "Barry started nothing" in model.results[2].text
    assert "was not called again" in log_of(world, run.id)


def test_a_call_whose_outcome_is_unknown_fails_the_run_and_is_named(journalled):
    run, requests = journalled([pull_request("hang"), pull_request("again"), ("complete_action", {})], [])
    assert (run.status, run.attempts, requests) == ("failed", 1, ["hang"])
    assert '`ops:create_pull_request` with `{"title":"hang"}` may or may not' in run.error


def test_an_agent_that_has_reported_is_not_run_again_and_its_ask_never_waits(world, model):
    harness = Harness("claude-code", world, model)
    add_action(world.bag("ops"), "push", "context: none\nprompt: Push.")
    world.identity("bags: [ops]")
    report = harness.barry_tool("complete_action", {"output": "tried"})
    model.script = [harness.shell("git push"), report, lambda: kill_the_harness(world)]
    started = world.json(
        "action", "run", "push", "--detach", "--bound", "ask-push", "--sandbox", "off", *harness.options
    )
    run = ended(world, started["id"])
    assert (run.status, run.attempts, run.output, len(every_run(world))) == ("succeeded", 1, '"tried"', 1)
    assert "Nobody attends this run" in model.results[0].text
