"""The promise of durability, under `kill -9` at seeded random moments."""

import json
import os
import random
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import datetime

import psutil
import pytest

from barry.lifecycle import PYTHON
from barry.protocol.messages import Unavailable
from barry.protocol.schedules import PauseSchedule, ShowSchedule
from tests.support.harnesses import Harness
from tests.support.runs import add_action, add_script, ask, ended, every_run, lines_in, start
from tests.support.world import eventually

SEED = int(os.environ.get("SEED", 8))
KILLS = 50
STEP = """
note() { echo "$1 $BARRY_RUN_ID $BARRY_STEP" >> "$BARRY_WORKSPACE/effects"; }
note began; sleep 0.$((RANDOM % 6)); echo "$BARRY_STEP"; note finished
"""


@contextmanager
def doomed_daemon(world):
    environment = world.environment | {"BARRY_HOME": str(world.home.root)}
    with subprocess.Popen([*PYTHON, "-m", "barry.actors"], env=environment, cwd="/", stdout=subprocess.PIPE) as daemon:
        try:
            yield daemon
        finally:
            daemon.kill()


def processes_of(world):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] * (process.environ().get("HOME") == str(world.user_home))
    return found


def seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.timeout(400)
def test_no_run_or_slot_is_lost_or_doubled(world, model):
    harness, chance = Harness("claude-code", world, model), random.Random(SEED)
    model.script = [harness.barry_tool("complete_action", {"output": "combined"})]
    common = {"workspace": str(world.workspace), "endpoint": model.url, "retries": KILLS}
    entries = {
        "tick": {"action": "a", "every": 1, "overlap": "queue"} | common,
        "tock": {"action": "b", "every": 2, "missed": "skip"} | common,
        "whole": {"action": "composite", "every": 5} | common,
    }
    bag = world.bag(
        "ops", f"schedules: {json.dumps(entries)}\njobs: {{patient: {{action: composite, retries: {KILLS}}}}}"
    )
    for name in "abc":
        add_script(bag, name, STEP, "validate: {command: 'true'}" * (name == "b"))
    add_action(bag, "composite", "context: none\nprompt: Combine.\nsteps: [{action: a}, {action: b}, {action: c}]")
    world.identity("bags: [ops]")

    accepted, start_up = [], 1.0
    for kill in range(KILLS):
        began = time.monotonic()
        with doomed_daemon(world) as daemon:
            if kill % 5 == 4:  # while it recovers
                time.sleep(start_up * chance.uniform(0.6, 1))
                continue
            assert daemon.stdout.readline() == b"up\n"
            start_up = time.monotonic() - began
            with suppress(Unavailable):
                accepted.append(start(world, "ops:patient" if kill % 20 == 0 else "c", endpoint=model.url).id)
            time.sleep(chance.choice((0, 0.01, 0.05, 0.5)) * chance.random())

    def slotted():
        return {slot.run for name in entries for slot in ask(world, ShowSchedule(name)).slots if slot.run}

    world.run("up")
    for name in entries:
        ask(world, PauseSchedule(name, paused=True))
    eventually(lambda: slotted() <= {run.id for run in every_run(world)})
    runs = [ended(world, run.id) for run in every_run(world)]
    assert [(run.action, run.error) for run in runs if run.status != "succeeded"] == []
    assert set(accepted) <= {run.id for run in runs}
    assert sum(run.action == "composite" for run in runs) > KILLS // 15

    steps = [(run.id, step) for run in runs for step in ("123" if run.action == "composite" else "1")]
    expected = Counter(f"{what} {id} {step}" for id, step in steps for what in ("began", "finished"))
    assert Counter(lines_in(world.workspace / "effects")) == expected

    for name, entry in entries.items():
        slots, every = ask(world, ShowSchedule(name)).slots[::-1], entry["every"]
        covered = [at for it in slots for at in range(seconds(it.since or it.time), seconds(it.time) + 1, every)]
        assert covered == list(range(covered[0], covered[-1] + 1, every))
        assert [it.run for it in slots if it.run] == [run.id for run in runs if run.schedule == f"ops/{name}"]

    world.run("down")
    eventually(lambda: not processes_of(world))
    assert not [*world.home.tasks.iterdir(), *world.home.run.glob("*.task")]
