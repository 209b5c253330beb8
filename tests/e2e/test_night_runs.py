"""Worktrees that are ready to work in, retries that repeat no push, the report, notices, and rehearsals."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import Harness
from tests.support.internet import Internet
from tests.support.runs import add_action, add_script, lines_in, log_of, messages_on
from tests.support.world import eventually, write

KEY = "sk_test_St1canary2St3canary4"
DEFAULT = "bounds: [no-secrets, safe-git, workspace-only]\n"
IN_WORKSPACE = 'cd "$BARRY_WORKSPACE"\n'
PUSH = "git commit -q --allow-empty -m more; git push -q origin HEAD"
ASK_GRAPHQL = """
import json, sys, urllib.request
urllib.request.urlopen("https://api.example.com/graphql", json.dumps({"query": sys.argv[1] + " { a }"}).encode())
"""


@pytest.fixture(autouse=True)
def origin(world, sandbox):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    write(world.workspace / ".env", f"PORT=3000\nKEY={KEY}\n")
    origin = world.user_home / ".cache/origin.git"
    shell(world, f"git init -q --bare {origin}; git init -q; git remote add origin {origin}")
    shell(world, "printf '.env\\nnode_modules\\n' > .gitignore; git add -A; git commit -qm first")
    return origin


def scheduled(world, script, *, action="", identity=DEFAULT, **entry):
    entry = {"action": "work", "cron": "0 0 1 1 *", "workspace": str(world.workspace)} | entry
    add_script(world.bag("ops", f"schedules: {{night: {json.dumps(entry)}}}"), "work", IN_WORKSPACE + script, action)
    return world.identity(identity if "bags:" in identity else f"bags: [ops]\n{identity}")


def test_a_worktree_gets_its_files_and_its_setup_under_the_policy(world):
    write(world.workspace / "node_modules/x/.env", "A=1")
    write(world.workspace / "local notes.txt", "untracked, and not ignored")
    setup = "mkdir node_modules && cp .env node_modules/seen; python3 -c \"import os; os.system('touch ~/outside')\""
    script = "cat node_modules/seen local*; ls node_modules; echo 1 > made; git add -A; git commit -qm made"
    scheduled(world, script, worktree={"copy": [".env*", "local *"], "setup": setup})

    run = world.json("schedule", "run", "ops/night")

    assert re.fullmatch(r"PORT=3000\nKEY=sk_test_\w+\nuntracked, and not ignoredseen", run["output"])
    assert "canary" not in run["output"]
    assert not (world.user_home / "outside").exists()
    assert (run["branch"], run["tokens"], run["cost_usd"]) == (f"barry/{run['id'][:8]}", 0, 0)
    assert run["changes"] == [{"path": "made", "change": "added"}] == world.json("diff", run["id"])
    assert shell(world, f"git diff --name-only main {run['branch']}") == "made\n"
    eventually(lambda: not world.json("action", "runs")[0]["worktree"])  # the copies are no work to keep


def test_a_setup_that_fails_fails_the_run_with_its_output(world):
    scheduled(world, "touch ran", action="worktree: {setup: 'echo no such package >&2; exit 4'}")
    run = world.json("action", "run", "work", status=1)
    assert run["error"] == "its worktree's setup failed: it exited with status 4: no such package"
    assert not Path(run["worktree"], "ran").exists()


def test_a_sessions_worktree_is_prepared_as_the_identity_says(world, model):
    harness = Harness("claude-code", world, model)
    path = world.identity(DEFAULT + "worktree: {copy: [.env], setup: 'echo installed | tee ready'}")
    assert harness.turn("--worktree", script=[harness.shell("cat ready .env")]).stdout == "Done.\n"
    assert model.results[0].text.startswith("installed\nPORT=3000")
    assert "canary" not in model.received

    path.write_text(path.read_text().replace("| tee ready", "; false"))
    assert "installed\n" in harness.turn("--worktree", script=[], status=1).stderr
    assert len(list(world.home.worktrees.iterdir())) == 1


@pytest.mark.parametrize(("action", "pushes"), [("", 1), ("idempotent: true", 2)])
def test_a_run_that_is_killed_after_its_push_does_not_push_again(world, origin, action, pushes):
    scheduled(world, f'{PUSH}\n[ "$BARRY_ATTEMPT" = 2 ] || kill -9 $$', action=action, worktree=True)
    run = world.json("schedule", "run", "ops/night", status=None)
    assert shell(world, f"git -C {origin} log --all --format=%s").split().count("more") == run["attempts"] == pushes
    assert ("not retried, since `git push -q origin HEAD`" in (run["error"] or "")) == (pushes == 1)


def test_the_proxy_sees_a_librarys_writing_request_and_a_read_does_not_stop_a_retry(world):
    request = "import urllib.request as u; u.urlopen('https://api.example.com/a', {data})"
    script = f'git fetch -q; python3 -c "{request}"; exit 1'
    with Internet(world.root) as internet:
        world.environment |= internet.variables
        scheduled(world, script.format(data="None"), retries=1)
        world.run("allow", "--secret", "KEY", "--host", "api.example.com")
        assert world.json("schedule", "run", "ops/night", status=1)["attempts"] == 2
        scheduled(world, script.format(data="b'x'"), retries=1)
        assert "POST api.example.com:443/a" in world.json("schedule", "run", "ops/night", status=1)["error"]
    assert [it.method for it in internet.seen] == ["GET", "GET", "POST"]


def test_a_rehearsal_holds_back_what_would_leave_and_suggests_a_bound_that_allows_the_work(world, origin):
    post = "import urllib.request as u; u.urlopen('https://other.example.com/hook', b'x')"
    ask = write(world.root / "ask.py", ASK_GRAPHQL)
    script = f"python3 {ask} query; python3 {ask} mutation 2>/dev/null; "
    script += "git stash pop -q; git tag -d v0; git remote add other /other; "
    script += "git switch -q main; git commit -qm mine --allow-empty; "
    script += "git tag anyones; git switch -qc update; git commit -q --allow-empty -m one; "
    script += "git branch other; git tag -am one v1; touch x; git stash -qu; "
    script += f'curl -sS https://api.example.com/read; {PUSH}; python3 -c "{post}" 2>/dev/null; echo 1 > made'
    with Internet(world.root) as internet:
        world.environment |= internet.variables
        path = scheduled(world, script)
        shell(world, "git tag v0; touch mine; git stash -qum mine -- mine")

        run = world.json("schedule", "run", "ops/night", "--rehearse")

        assert [it.target for it in internet.seen] == ["/graphql", "/read"]
        assert [re.search("git push|POST [a-z.]+", it)[0] for it in run["held_back"]] == [
            "POST api.example.com",
            "git push",
            "POST other.example.com",
        ]
        eventually(lambda: shell(world, f"git branch; git -C {origin} branch") == "* main\n")
        assert shell(world, "git tag; git stash list --format=%gs") == "v0\nOn main: mine\n"
        assert shell(world, "git log --format=%s; git remote; ls .git/barry-rehearsals") == "first\norigin\n"
        assert not (world.workspace / "made").exists()
        assert run["suggestion"]["network"] == {"allow": ["api.example.com", "other.example.com"]}
        assert world.json("report")["counts"] == {}

        path.write_text("inherits: base\nbags: [ops]\n" + world.run("policy", "suggest", "--run", run["id"]).stdout)
        real = world.json("schedule", "run", "ops/night")
    assert "Denied" not in log_of(world, real["id"])
    assert [it.target for it in internet.seen] == ["/graphql", "/read", "/graphql", "/graphql", "/read", "/hook"]
    assert world.verdict("--url", "https://github.com") == "deny"


def test_a_rehearsal_has_the_repositorys_linked_hooks_included_settings_and_sparse_checkout(world):
    write(world.workspace / "hook", "#!/bin/sh\necho hooked").chmod(0o755)
    write(world.workspace / "far/away", "")
    shell(world, "git config -f team my.key included; git add -A; git commit -qm more; git sparse-checkout set near")
    shell(world, "git config include.path ../team; ln -s ../../hook .git/hooks/pre-commit")
    scheduled(world, "ls; git config my.key; git commit -q --allow-empty -m one 2>&1")
    run = world.json("schedule", "run", "ops/night", "--rehearse")
    assert run["output"].split() == ["hook", "team", "included", "hooked"]


def scheduled_agent(world, model, identity, manifest="", **entry):
    """Adds the schedule `more/night`, whose action is a prompt."""
    entry |= {"action": "agent", "cron": "0 0 1 1 *", "workspace": str(world.workspace)}
    bag = world.bag("more", f"schedules: {{night: {json.dumps(entry)}}}")
    add_action(bag, "agent", f"context: none\nprompt: Go\n{manifest}")
    adapters = f"adapters: {{claude-code: {{endpoint: '{model.url}'}}}}\n"
    identity.write_text(adapters + identity.read_text().replace("[ops]", "[ops, more]"))
    return Harness("claude-code", world, model)


def test_a_composite_gets_its_steps_worktree_and_makes_its_steps_idempotent(world, model):
    identity = scheduled(world, f"{PUSH}; echo x > made; exit 1", action="worktree: true")
    scheduled_agent(world, model, identity, "steps: [{action: 'ops:work'}]\nidempotent: true", retries=1)
    run = world.json("schedule", "run", "more/night", status=1)
    assert (run["attempts"], (world.workspace / "made").exists(), bool(run["worktree"])) == (2, False, True)


def test_a_rehearsal_covers_the_runs_that_its_agent_starts(world, model):
    harness = scheduled_agent(world, model, scheduled(world, f"{PUSH} || true"))
    model.script = [harness.barry_tool("begin_action", {"name": "work"}), harness.barry_tool("complete_action", {})]
    run = world.json("schedule", "run", "more/night", "--rehearse")
    assert ["git push" in it for it in run["held_back"]] == [True]


def test_undo_says_that_a_runs_worktree_is_gone_and_makes_no_folder(world, origin):
    scheduled(world, "echo 1 > made; git add made; git commit -qm made", worktree=True)
    run = world.json("schedule", "run", "ops/night")
    eventually(lambda: not any(world.home.worktrees.rglob("made")))
    assert "barry undo" not in log_of(world, run["id"])
    assert "has been removed" in world.run("undo", run["id"], "--force", "--yes", status=1).stderr
    assert (world.json("diff", run["id"]), [*world.home.worktrees.rglob("made")]) == (run["changes"], [])


def test_a_sessions_suggestion_names_its_programs_hosts_folders_and_tools(world, model, allowed):
    harness, path = Harness("claude-code", world, model), world.identity(DEFAULT)
    (world.workspace / "docs").mkdir()
    commands = ("git status --short && git log -1 | head -3", f"curl -s {allowed.url} > docs/page.html", "git push -f")
    id = json.loads(harness.turn("--json", script=[*map(harness.shell, commands)]).stdout)["id"]

    suggested = world.run("policy", "suggest", "--session", id).stdout

    [[bound]] = [entry.values() for entry in yaml.safe_load(suggested)["bounds"]]
    assert bound["shell"] == {"allow": ["curl", "git log", "git status", "head"]}
    assert bound["network"] == {"allow": [f"localhost:{allowed.port}"]}
    assert bound["files"] == {"writable": ["${workspace}/docs"]}
    assert {"WebFetch", "Write", "sessions:*"} <= set(bound["deniedTools"])
    assert world.json("policy", "suggest", "--session", id) == bound
    path.write_text(f"inherits: base\n{suggested}")
    assert world.json("policy", "replay", "--session", id) == []


def test_the_report_puts_failures_first(world):
    scheduled(world, "git push -f; echo 1 > made; echo See https://github.com/me/app/pull/7", worktree=True)
    add_script(world.root / "bags/ops", "broken", "printf 'no \\033[2Jdisk' >&2; exit 1")
    done, failed = world.json("schedule", "run", "ops/night"), world.json("action", "run", "broken", status=1)

    paragraphs = world.run("report").stdout.split("\n\n")

    assert [it.split()[0] for it in paragraphs] == ["Failed", "Done", "Denied", "Runs"]
    assert f"`barry action logs {failed['id'][:8]}`" in paragraphs[0]
    assert "\033" not in paragraphs[0]
    assert f"branch {done['branch']}, pull request https://github.com/me/app/pull/7, 1 file changed" in paragraphs[1]
    assert "safe-git: 1 call" in paragraphs[2]
    assert world.json("report", "--since", "yesterday")["counts"] == {"failed": 1, "succeeded": 1}
    assert world.run("report", "--since", "2999-01-01").stdout.startswith("No runs since 2999")
    assert "`soon` is not an age" in world.error("report", "--since", "soon", status=2)


def test_a_schedule_chooses_every_run_or_a_daily_report_and_a_webhook_delivers_it(world, allowed):
    identity = "bags: [ops, webhook]\nsecrets: {WEBHOOK_URL: {in: .env}}\nstatus_notify: {tool: send_webhook}"
    write(scheduled(world, "true", identity=identity, notify="always").with_name(".env"), f"WEBHOOK_URL={allowed.url}")
    run = world.json("schedule", "run", "ops/night")
    [message] = eventually(lambda: messages_on(allowed))
    assert message == f"Barry: `work`, scheduled as ops/night, succeeded for me.\nSee `barry action logs {run['id']}`."

    scheduled(world, "echo it broke >&2; exit 1", identity=identity, notify="daily")
    for _ in range(2):
        world.run("schedule", "run", "ops/night", status=1)
    world.run("down")
    assert len(messages_on(allowed)) == 1
    with closing(sqlite3.connect(world.home.stores / "runs.db")) as store, store:
        assert store.execute("SELECT DISTINCT time(due, 'unixepoch') FROM notices").fetchall() == [("08:00:00",)]
        store.execute("UPDATE notices SET due = 0")
    world.run("up")
    assert eventually(lambda: messages_on(allowed)[1:])[0].count("it broke") == 2


def test_the_desktop_is_notified_of_a_failure(world):
    shown = world.root / "shown"
    write(world.bin / "notify-send", f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {shown}").chmod(0o755)
    identity = "bags: [ops, desktop]\nstatus_notify: {tool: send_desktop_notification}"
    scheduled(world, "echo '<b>broke' >&2; exit 1", identity=identity)
    world.run("schedule", "run", "ops/night", status=1)
    assert eventually(lambda: lines_in(shown))[3].endswith("status 1: &lt;b&gt;broke")


def test_doctor_warns_of_notices_that_nothing_would_send(world):
    scheduled(world, "true", notify="always")
    assert "has no `status_notify`, so no notice is sent" in world.run("doctor", status=None).stdout
