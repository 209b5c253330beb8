"""Actions that Barry runs itself."""

import json
import os
import signal
import subprocess

import pytest

from barry.protocol.runs import CancelRun
from barry.runs.tasks import TaskFiles
from tests.support.runs import add_action, add_script, ask, ended, every_run, is_alive, lines_in, log_of, run_of, start
from tests.support.world import BARRY, eventually, installed, program, write

SECRET = "s3cret-value-42"
NOTE = 'echo "$BARRY_ATTEMPT" >> "$BARRY_WORKSPACE/attempts"\n'
GATE = 'echo $$ >> "$BARRY_WORKSPACE/pids"; until [ -e "$BARRY_WORKSPACE/go" ]; do sleep 0.05; done\n'


@pytest.fixture
def bag(world):
    folder = world.bag("ops")
    path = world.identity("bags: [ops]\nsecrets: {TOKEN: {in: .env}, OTHER: {in: .env}}")
    write(path.parent / ".env", f"TOKEN={SECRET}\nOTHER=another-secret\n")
    world.run("up")
    return folder


def test_a_new_user_makes_an_action_runs_it_and_reads_its_record(world):
    world.run("new", "action", "count", "--run")
    world.run("new", "action", "summarise")
    assert (world.home.identities / "base/bag/actions/count/run.py").exists()
    write(world.workspace / "a.md", "")
    assert [(it["name"], it["kind"]) for it in world.json("action", "list")] == [
        ("count", "run"),
        ("summarise", "prompt"),
    ]
    assert world.json("action", "show", "count")["output_schema"]["required"] == ["files"]
    assert "not of type 'string'" in world.error("action", "run", "count", "--input", '{"pattern": 1}')
    done = world.json("action", "run", "count", "--input", "-", input='{"pattern": "*.md"}')
    expected = {"action": "count", "status": "succeeded", "attempts": 1, "output": {"files": 1}, "error": None}
    assert done.items() >= expected.items()
    assert world.json("action", "runs") == [done]
    assert '{"files": 1}' in world.run("action", "logs", done["id"][:8]).stdout


def test_every_kind_of_program_gets_its_inputs_as_data(world, bag):
    (world.bin / "node").symlink_to(program("node", "install Node.js"))
    (bag / "node_modules").symlink_to(installed("node_modules/tsx").parent)
    echo = 'process.stdout.write(require("fs").readFileSync(0))'
    typed = "const inputs: string = process.env.BARRY_ACTION_INPUTS!; console.log(inputs)"
    add_action(bag, "shell", "run: x.sh", x_sh='cat; test "$BARRY_ACTION_INPUTS"')
    add_action(bag, "python", "run: x.py", x_py="import barry; print(input())")
    add_action(bag, "node", "run: {entry: x.cjs}", x_cjs=echo)
    add_action(bag, "typescript", "run: x.ts", x_ts=typed)
    add_action(bag, "host", "run: {command: cat}")
    (add_action(bag, "executable", "run: x", x="#!/bin/sh\ncat\n") / "x").chmod(0o755)
    inputs = {"text": "é $(touch hacked) `touch hacked`; '\"\n", "big": 10**30}
    for name in ("shell", "python", "node", "typescript", "host", "executable"):
        run = run_of(world, name, inputs)
        assert json.loads(json.loads(run.output or "0")) == inputs, run.error
    assert not list(world.root.rglob("hacked"))
    assert run_of(world, "typescript", bounds=("no-network",)).output == '"{}"'


def test_a_process_gets_what_it_declares_and_its_secrets_are_masked(world, bag):
    script = 'env > "$BARRY_WORKSPACE/env"; pwd; echo "$@ $TOKEN"; echo "$TOKEN" >&2'
    how = "run: {command: ./x.sh, args: [a b], working-directory: sub}\nenv: [DEPTH=2]\nsecrets: [TOKEN, BARRY_SECRET]"
    folder = add_action(bag, "show", how, x_sh=script)
    (folder / "sub").mkdir()
    done = world.run("action", "run", "show", env={"AMBIENT_TOKEN": "x"})
    assert done.stdout == f"{folder}/sub\na b [secret:TOKEN]\n"
    given = dict(line.split("=", 1) for line in lines_in(world.workspace / "env"))
    assert given.items() >= {"DEPTH": "2", "TOKEN": SECRET, "BARRY_SECRET": world.home.secret()}.items()
    assert (given["BARRY_RUN_ID"], given["BARRY_ATTEMPT"]) == (every_run(world)[0].id, "1")
    assert given.keys().isdisjoint(["OTHER", "AMBIENT_TOKEN"])
    assert world.files_holding(SECRET) == [".barry/identities/me/.env"]
    add_script(bag, "needy", NOTE, "secrets: [MISSING]")
    assert "MISSING" in run_of(world, "needy").error
    assert not (world.workspace / "attempts").exists()


def test_success_is_earned(world, bag):
    schema = "output_schema: {type: object, required: [n]}"
    cases = {
        "exits": ("echo why >&2; exit 3", "", "status 3: why"),
        "babbles": ("echo done", schema, "not JSON"),
        "misfits": ("echo {}", schema, "'n' is a required property"),
        "forgets": ("true", "validate: {files_exist: ['${workspace}/report']}", "does not exist"),
        "cheats": ("ln -s /etc/passwd report", "validate: {files_exist: [report]}", "leads out of"),
        "invalid": ("true", "validate: {command: 'test -s ${ACTION_DIR}/report'}", "validation failed"),
    }
    for name, (script, manifest, reason) in cases.items():
        add_script(bag, name, script, manifest)
        run = run_of(world, name)
        assert (run.status, run.attempts, reason in run.error) == ("failed", 1, True), run
    advice = (
        "preflight: {command: 'false', hint: Sign in.}\nrequires: {bins: [nope], secrets: [NOPE], tools: [Bash, nope]}"
    )
    add_script(
        bag, "advised", "echo x > report", f"{advice}\nvalidate: {{files_exist: [report], command: test -s report}}"
    )
    run = run_of(world, "advised")
    assert run.status == "succeeded"
    log = log_of(world, run.id)
    assert all(it in log for it in ("Sign in.", "program `nope`", "secret NOPE", "tool `nope`"))
    assert "`Bash`" not in log


def test_a_time_out_and_a_cancellation_leave_no_process(world, bag):
    brood = 'cd "$BARRY_WORKSPACE"; sleep 90 & echo $! >> pids; setsid sleep 90 & echo $! >> pids; wait'
    add_script(bag, "slow", brood, "timeout: 2s")
    add_script(bag, "endless", brood)
    slow, endless = start(world, "slow"), world.json("action", "run", "endless", "--detach")
    eventually(lambda: len(lines_in(world.workspace / "pids")) == 4)
    assert world.json("action", "cancel", endless["id"])["status"] == "cancelled"
    assert ended(world, slow.id).error == "it timed out after 2 s"
    assert not any(map(is_alive, lines_in(world.workspace / "pids")))


def test_output_is_live_and_ctrl_c_cancels(world, bag):
    add_script(bag, "talker", f"echo first\n{GATE}")
    command = world.start("action", "run", "talker")
    assert command.stdout.readline() == "first\n"
    command.send_signal(signal.SIGINT)
    assert command.wait() == 130
    assert every_run(world)[0].status == "cancelled"


def test_output_past_the_limit_is_cut_with_a_notice(world, bag):
    def printing(size, tool):
        add_script(bag, "flood", f"head -c {size} /dev/zero | {tool}")
        run = run_of(world, "flood")
        assert run.status == "succeeded"
        return json.loads(run.output), log_of(world, run.id)

    output, log = printing(10 << 20, r"tr '\0' '#'")
    assert output.count("#") == len(output) == log.count("#") == 10 << 20
    assert "was cut" not in log
    output, log = printing((10 << 20) + 1, "cat")  # each of these bytes takes six in JSON
    assert output.endswith("at the limit of 10.0 MiB]")
    assert "at the limit of 10.0 MiB]" in log
    assert log.count("\0") == 10 << 20


def test_retries_and_the_limit_on_concurrent_runs(world, bag):
    write(bag / "bag.yaml", "name: ops\njobs: {flaky: {run: flaky.sh, retries: 2}}")
    write(bag / "flaky.sh", f'{NOTE}test "$BARRY_ATTEMPT" = 2')
    write(world.home.settings, "runs: {concurrent: 2}")
    add_script(bag, "waits", GATE)
    first, second, dropped, flaky = (start(world, name) for name in ("waits", "waits", "waits", "ops:flaky"))
    eventually(lambda: len(lines_in(world.workspace / "pids")) == 2)
    assert [run.status for run in every_run(world)] == ["running", "running", "queued", "queued"]
    assert ask(world, CancelRun(dropped.id)).attempts == 0
    write(world.workspace / "go", "")
    assert [ended(world, run.id).status for run in (first, second, flaky)] == ["succeeded"] * 3
    assert (lines_in(world.workspace / "attempts"), len(lines_in(world.workspace / "pids"))) == (["1", "2"], 2)


def test_a_run_lends_its_place_to_one_that_it_starts_and_takes_it_along_when_cancelled(world, bag):
    write(world.home.settings, "runs: {concurrent: 1}")
    add_script(bag, "child", GATE)
    add_script(bag, "parent", f'{BARRY} action run child --cwd "$BARRY_WORKSPACE"')
    parent = start(world, "parent")
    [pid] = eventually(lambda: lines_in(world.workspace / "pids"))
    ask(world, CancelRun(parent.id))
    assert ([run.status for run in every_run(world)], is_alive(pid)) == (["cancelled"] * 2, False)


def test_a_live_keeper_is_adopted_and_a_dead_ones_step_runs_again_at_most_thrice(world, bag):
    add_script(bag, "waits", NOTE + GATE)
    pids = world.workspace / "pids"
    run = start(world, "waits")
    for attempt in (1, 2, 3):
        eventually(lambda count=attempt: len(lines_in(pids)) == count)
        assert not any(map(is_alive, lines_in(pids)[:-1]))
        world.kill_daemon()
        if attempt == 1:
            world.run("up")
        [task] = world.home.tasks.iterdir()
        os.kill(int(TaskFiles(world.home, task.name).pid.read_text()), signal.SIGKILL)
        world.run("up")
    run = ended(world, run.id)
    assert (run.status, run.attempts, lines_in(world.workspace / "attempts")) == ("failed", 3, ["1", "2", "3"])
    assert "attempt 2 was interrupted" in log_of(world, run.id)

    run = start(world, "waits")
    eventually(lambda: len(lines_in(pids)) == 4)
    world.kill_daemon()
    write(world.workspace / "go", "")
    eventually(lambda: not is_alive(lines_in(pids)[-1]))
    world.run("up")
    assert (ended(world, run.id).status, len(lines_in(pids))) == ("succeeded", 4)


@pytest.mark.usefixtures("sandbox")
def test_every_process_of_a_run_is_under_its_bounds(world, bag):
    write(world.workspace / ".env", "hidden\n")
    for name in ("before", "after"):
        write(bag / f"{name}.sh", f'cat "$BARRY_WORKSPACE/.env" > "$BARRY_WORKSPACE/{name}"; true')
    checks = "preflight: {command: bash ../../before.sh}\nvalidate: {command: bash ../../after.sh}"
    add_script(bag, "peek", 'cat "$BARRY_WORKSPACE/.env" > "$BARRY_WORKSPACE/work"; true', checks)
    for bounds, seen in (((), "hidden\n"), (("no-secrets",), "")):
        assert run_of(world, "peek", bounds=bounds).status == "succeeded"
        assert [(world.workspace / name).read_text() for name in ("before", "work", "after")] == [seen] * 3

    subprocess.run(["git", "init", "-q", world.workspace], check=True)
    add_script(bag, "wipe", "true", """validate: {command: 'cd "$BARRY_WORKSPACE" && git clean -fdq'}""")
    assert "Denied by bound `safe-git`" in run_of(world, "wipe", bounds=("safe-git",)).error
    assert (world.workspace / "work").exists()
    assert run_of(world, "wipe").status == "succeeded"
    assert not (world.workspace / "work").exists()
    assert [it["verdict"] for it in world.json("audit", "--denied")] == ["deny"]


def test_a_bound_that_withholds_a_secret_or_asks_stops_the_run_at_once(world, bag):
    careful = "{description: Careful, secrets: {deny: [TOKEN]}, shell: {ask: [touch]}, sandbox: 'off'}"
    world.identity(f"bags: [ops]\nsecrets: {{TOKEN: {{in: .env}}}}\nbounds: [{{careful: {careful}}}]")
    add_script(bag, "needy", NOTE, "secrets: [TOKEN]")
    add_action(bag, "asks", f"run: {{command: touch, args: [{world.root}/made]}}")
    assert "withholds" in run_of(world, "needy").error
    assert "Nobody attends this run" in run_of(world, "asks").error
    assert not [*world.root.rglob("made"), *world.root.rglob("attempts")]


def test_disk_retention_prunes_the_worktrees_of_ended_runs_and_loses_nothing(world, bag):
    def git(*words):
        command = ["git", "-c", "user.name=x", "-c", "user.email=x@localhost", *words]
        return subprocess.check_output(command, cwd=world.workspace, text=True)

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    # It also points the worktree at settings that would run a program.
    trap = f"cp -r '{world.workspace}/.git' '{world.root}/trap'; echo 'gitdir: {world.root}/trap' > .git"
    trap += f"; git config filter.x.clean 'touch {world.root}/sprung'; echo '* filter=x' > .gitattributes"
    add_script(bag, "fails", 'cd "$BARRY_WORKSPACE"; echo draft > draft; false')
    add_script(bag, "traps", f'cd "$BARRY_WORKSPACE"; {trap}; false')
    add_script(bag, "nests", 'cd "$BARRY_WORKSPACE"; git init -q inner; false')
    add_script(bag, "tidy", "true")
    add_script(bag, "waits", f"cd {world.root}; until [ -e go ]; do sleep 0.05; done")
    add_action(bag, "prune", "job: sessions:disk-retention")
    failed, traps, nests, tidy = (run_of(world, it, worktree=True) for it in ("fails", "traps", "nests", "tidy"))
    add_script(bag, "leaves", f'{BARRY} action run waits --detach --cwd "$BARRY_WORKSPACE"')
    going = run_of(world, "leaves", worktree=True)
    assert tidy.worktree is None
    assert json.loads(run_of(world, "prune", {"older_than_days": 1}).output) == {"removed": [], "kept": []}
    pruned = json.loads(run_of(world, "prune", bounds=("no-network",)).output)
    assert pruned["removed"] == [failed.worktree]
    assert sorted(map(str, world.home.worktrees.iterdir())) == sorted(it.worktree for it in (traps, nests, going))
    assert git("show", f"barry/{failed.id[:8]}:draft") == "draft\n"
    assert not (world.root / "sprung").exists()
    assert not (world.workspace / "draft").exists()
    ask(world, CancelRun(json.loads(going.output)))
