"""Linked workers, on a real Temporal."""

import hashlib
import json
import shlex
import ssl
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest
import trio
from msgspec.structs import replace

from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.protocol.runs import CancelRun, Line
from barry.protocol.vocabulary import REQUEST_KINDS
from barry.protocol.workers import ClaimTask, FetchFile, Heartbeat, LinkWorker, ListWorkers, ReportTask, TaskReport
from barry.workers import route
from tests.support.machines import network
from tests.support.runs import add_script, ask, ended, every_run, is_alive, lines_in, log_of, run_of, start
from tests.support.servers import free_port, tls_front
from tests.support.world import BARRY, World, eventually, installed, write

CANARY = "canary-7c1f-never-in-temporal"
JOBS = """
jobs:
  square: {run: square.sh, worker: true, retries: 5, secrets: [TOKEN], output_schema: {type: object}}
  hang: {run: hang.sh, worker: true, timeout: 3s}
  endless: {run: hang.sh, worker: true}
  checked:
    run: {entry: lib/report.py, args: [a b]}
    worker: true
    preflight: {command: 'false', hint: Never mind.}
    validate: {files_exist: ['${workspace}/report'], command: 'test -s ${ACTION_DIR}/link'}
  peek: {run: peek.sh, worker: true}
  homely: {run: {command: 'true'}}
"""
SQUARE = """
n=$(tr -cd 0-9)
echo "$BARRY_RUN_ID $BARRY_ATTEMPT $HOME $$ $(date +%s)" >> "$LEDGER"
if rm ~/hold 2>/dev/null; then echo $$ $BARRY_RUN_ID > ~/held; sleep 100; fi
echo "using $TOKEN" >&2
echo "{\\"square\\": $((n * n)), \\"token\\": ${#TOKEN}}"
"""


@pytest.fixture
def hub(world):
    """A home whose one place is about to be taken by `block`."""
    pytest.importorskip("temporalio", reason="needs the `workers` extra")
    (world.bin / "temporal").symlink_to(installed("temporal/bin/temporal"))
    bag = world.bag("ops", JOBS)
    write(bag / "square.sh", f"LEDGER={world.root}/ledger\n{SQUARE}")
    write(bag / "hang.sh", f"echo $$ >> {world.root}/pids; echo hanging; sleep 100")
    write(bag / "peek.sh", "cat ~/.ssh/id_rsa *.pem; true")
    write(bag / "deploy.pem", "key")
    write(
        bag / "lib/report.py",
        "import os, sys\nopen(os.environ['BARRY_WORKSPACE'] + '/report', 'w')\nprint(sys.argv[1])",
    )
    write(bag / ".env", "LEFT=behind")
    (bag / "link").symlink_to("lib/report.py")
    add_script(bag, "block", f"until [ -e {world.root}/go ]; do sleep 0.2; done")
    write(world.identity("bags: [ops]\nsecrets: {TOKEN: {in: .env}}").with_name(".env"), f"TOKEN={CANARY}")
    write(world.home.settings, "runs: {concurrent: 1}")
    return world


@contextmanager
def worker(hub, name, command, barry=BARRY):
    """With a home of its own. Its `process` runs the command that `worker link` printed."""
    (hub.root / name).mkdir()
    machine = World(hub.root / name)
    words = [barry, *shlex.split(command)[1:], "--slots", "4"]
    with (
        (machine.root / "stderr").open("w") as stderr,
        subprocess.Popen(words, env=machine.environment, stderr=stderr) as it,
    ):
        machine.process = it
        try:
            yield machine
        finally:
            it.terminate()
            machine.close()


def await_workers(world, *healths):
    def is_so():
        listing = ask(world, ListWorkers())
        return not listing.troubles and tuple(it.health for it in listing.workers) == healths

    eventually(is_so, 60)


@pytest.mark.timeout(300)
@pytest.mark.thorough
def test_200_jobs_outlast_a_killed_worker_a_cut_cable_and_a_restart(hub):
    def submit(count):
        for _ in range(count):
            numbers[start(hub, "square", {"n": len(numbers)}).id] = len(numbers)

    def attempts_of(run):
        return [row.split() for row in lines_in(hub.root / "ledger") if row.startswith(run)]

    numbers = {}
    with network(2) as (centre, machines), ExitStack() as stack:
        hub.run("up", command=(in_centre := centre.barry(hub.root)))
        workers = []
        for n, machine in enumerate(machines):
            command = hub.run("worker", "link", f"w{n}", "--listen", f"10.0.{n}.1").stdout
            workers.append(stack.enter_context(worker(hub, f"w{n}", command, machine.barry(hub.root))))
            write(workers[n].user_home / "hold", "")
        await_workers(hub, "ok", "ok")
        start(hub, "block")
        submit(70)
        held = [eventually(lambda it=it: "".join(lines_in(it.user_home / "held"))).split() for it in workers]
        eventually(lambda: any((it.worker, it.status) == ("w0", "succeeded") for it in every_run(hub)))

        workers[0].process.kill()
        killed = time.time()
        resumed = eventually(lambda: attempts_of(held[0][1])[1:])[0]
        assert (resumed[1], resumed[2], int(resumed[4]) - killed < 15) == ("2", str(workers[1].user_home), True)
        assert (is_alive(held[0][0]), is_alive(held[1][0])) == (False, True)

        submit(65)
        centre.ip("link set cable1 down")
        eventually(lambda: not is_alive(held[1][0]))
        await_workers(hub, "away", "away")
        centre.ip("link set cable1 up")
        eventually(lambda: attempts_of(held[1][1])[1:], 60)

        submit(65)
        hub.kill_daemon()
        hub.run("up", command=in_centre)
        runs = [ended(hub, id) for id in numbers]
        assert [(it["name"], it["health"]) for it in hub.json("worker", "list")] == [("w0", "not seen"), ("w1", "ok")]
        logs = [log_of(hub, id) for id in numbers]
        write(hub.root / "go", "")
        hub.run("down")

    assert [json.loads(run.output or "0") for run in runs] == [
        {"square": n * n, "token": len(CANARY)} for n in range(200)
    ]
    assert {run.worker for run in runs} == {"w0", "w1"}
    assert {log.split("\n").count("succeeded") for log in logs} == {1}
    assert all("using [secret:TOKEN]" in log for log in logs)
    assert set(Counter(tuple(row.split()[:2]) for row in lines_in(hub.root / "ledger")).values()) == {1}
    history = b"".join(path.read_bytes() for path in hub.home.workers.glob("temporal.db*"))
    assert all(id.encode() in history for id in numbers)
    assert hub.files_holding(CANARY) == [".barry/identities/me/.env"]
    assert [it.files_holding(CANARY) for it in workers] == [[], []]


@pytest.mark.usefixtures("sandbox")
def test_a_worker_runs_the_whole_contract_and_obeys_its_hub(hub):
    pids = hub.root / "pids"
    command = hub.json("worker", "link", "attic")["command"]
    with worker(hub, "attic", command) as attic:
        await_workers(hub, "ok")
        assert "--token" not in " ".join(psutil.Process(attic.process.pid).cmdline())
        assert run_of(hub, "square", {"n": 3}).worker is None
        blocker, homely = start(hub, "block"), start(hub, "homely")

        write(attic.user_home / ".ssh/id_rsa", "private")
        peeks = [start(hub, "peek", bounds=it) for it in (("no-secrets",), ())]
        slow, run = start(hub, "hang"), run_of(hub, "checked")
        assert (run.status, run.worker, run.output) == ("succeeded", "attic", '"a b"'), run.error
        assert "Never mind." in log_of(hub, run.id)
        api, headers = f"{hub.json('status')['http']}/api", {"x-barry-secret": hub.home.secret()}
        with httpx.Client(base_url=api, headers=headers, trust_env=False) as console:
            assert console.get(f"runs/{run.id}").json()["run"]["worker"] == "attic"
            assert "no checkpoints" in console.get(f"runs/{run.id}/diff").json()["notes"][0]
            assert "hang" in {mark["lane"] for mark in console.get("timeline?since=0").json()}
        assert [ended(hub, it.id).output for it in peeks] == ['""', '"privatekey"']
        assert ended(hub, slow.id).error == "it timed out after 3 s"

        cancelled, orphan = start(hub, "endless"), start(hub, "endless")
        eventually(lambda: len(lines_in(pids)) == 3 and "hanging" in log_of(hub, cancelled.id))
        eventually(lambda: [(it.running, it.slots) for it in ask(hub, ListWorkers()).workers] == [(2, 4)])
        assert attic.files_holding("LEFT=behind") == []
        ask(hub, CancelRun(cancelled.id))
        eventually(lambda: sum(map(is_alive, lines_in(pids))) == 1)
        assert [it.status for it in every_run(hub) if it.id == homely.id] == ["queued"]

        hub.run("worker", "unlink", "attic")
        assert attic.process.wait(30) == 1
        assert "401" in (attic.root / "stderr").read_text()
        eventually(lambda: not any(map(is_alive, lines_in(pids))))
        ask(hub, CancelRun(blocker.id))
        eventually(lambda: len(lines_in(pids)) == 4)
        moved = ask(hub, CancelRun(orphan.id))
        assert (moved.attempts, moved.worker) == (2, None)
        assert "its worker was lost, on `attic`" in log_of(hub, orphan.id)


def call(link, request):
    async def once():
        with await route.connect(link) as client:
            return await client.call(request)

    return trio.run(once)


def test_a_credential_opens_only_the_attempt_that_its_worker_holds(hub):
    hub.run("up", "--isolate")
    holder, other = (ask(hub, LinkWorker(name)) for name in ("holder", "other"))
    unchecked = ssl.create_default_context()
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with httpx.Client(verify=unchecked, trust_env=False) as web:
        for token, status in (("wrong", 401), (hub.home.secret(), 401), (holder.token, 426)):
            assert web.get(holder.url, headers={"authorization": f"Bearer {token}"}).status_code == status
        api = f"{ask(hub, GetStatus()).http}/api/status"
        assert web.get(api, headers={"authorization": f"Bearer {holder.token}"}).status_code == 401
    with pytest.raises(Refusal, match="not the one that was pinned"):
        call(replace(holder, pin="0" * 64), Heartbeat(1, 0))
    with pytest.raises(Refusal, match="may not do this"):
        call(holder, GetStatus())
    assert {kind for kind in REQUEST_KINDS if "worker" in kind.open_to} == {Heartbeat, ClaimTask, FetchFile, ReportTask}

    def claim(attempt):
        """As a worker that has heard of the task from Temporal would."""
        call(holder, Heartbeat(1, 0))
        if log_of(hub, run.id).count("offered") < attempt:
            return None
        for task in (f"{run.id}.{serial}" for serial in range(1, 12, 2)):
            with suppress(Refusal):
                if (job := call(holder, ClaimTask(task))).attempt == attempt:
                    return task, job
        return None

    await_workers(hub, "not seen", "not seen")
    start(hub, "block")
    run = start(hub, "square")
    task, job = eventually(lambda: claim(1))
    assert job.secrets == {"TOKEN": CANARY}
    digest = next(it.digest for it in job.files if it.path == "square.sh")
    assert hashlib.sha256(call(holder, FetchFile(task, digest, 0))).hexdigest() == digest
    forged = ReportTask(task, 0, [], TaskReport("finished", '{"forged": true}'))
    for request in (ClaimTask(task), FetchFile(task, digest, 0), forged):
        with pytest.raises(Refusal, match="doesn't hold"):
            call(other, request)
    with pytest.raises(Refusal, match="not one of this attempt's files"):
        call(holder, FetchFile(task, hashlib.sha256(b"LEFT=behind").hexdigest(), 0))

    for result in (None, TaskReport("failed", "no luck")):
        call(holder, ReportTask(task, 0, [Line(0, "stderr", f"said once {CANARY}")], result))
    current, _ = eventually(lambda: claim(2))
    for request in (ClaimTask(task), forged):
        with pytest.raises(Refusal, match="it is over"):
            call(holder, request)
    call(holder, ReportTask(current, 0, [], TaskReport("finished", '{"true": true}')))
    assert (ended(hub, run.id).output, log_of(hub, run.id).count("said once [secret:TOKEN]")) == ('{"true":true}', 1)


@pytest.mark.thorough
def test_an_existing_service_is_used_over_tls_and_no_job_waits_for_it_while_it_is_away(hub):
    program, port = (hub.bin / "temporal").readlink(), free_port()
    (hub.bin / "temporal").unlink()
    assert "need Temporal" in hub.error("worker", "link", "attic")
    with tls_front(hub.root, port) as front:
        hub.run("vault", "create", "cloud")
        hub.run("--name", "me", "vault", "assign", "cloud")
        hub.run("vault", "set", "key", input="an-api-key")
        service = {"address": f"localhost:{front.port}", "namespace": "ours", "ca_file": str(front.certificate)}
        service["api_key"] = {"vault": "cloud", "item": "key"}
        write(hub.home.settings, json.dumps({"runs": {"concurrent": 1}, "temporal": service}))
        with worker(hub, "attic", hub.run("worker", "link", "attic").stdout):
            eventually(lambda: "Temporal is unreachable" in str(ask(hub, ListWorkers()).troubles))
            assert "Temporal is unreachable" in hub.service("workers.hub")["health"]
            first, second = (start(hub, "square", {"n": n}) for n in (1, 2))
            assert [(it.status, it.worker) for it in (ended(hub, first.id), ended(hub, second.id))] == [
                ("succeeded", None)
            ] * 2

            start(hub, "block")
            waiting = start(hub, "square", {"n": 3})
            words = [program, "server", "start-dev", "--headless", f"--port={port}", "--namespace=ours"]
            with subprocess.Popen(words, env=hub.environment, stdout=subprocess.DEVNULL) as server:
                try:
                    assert ended(hub, waiting.id).worker == "attic"
                finally:
                    server.kill()
