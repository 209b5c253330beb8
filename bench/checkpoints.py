"""Checkpoints of 10,000 files: each beside `git status`, and the first beside a launch without any."""

import itertools
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from bench.gate import ask, payload, verdict_in
from bench.measure import Contender, Row, Target, added, expect, race, timed
from bench.rig import BARRY, Rig

_FOLDERS, _FILES_IN_EACH = 500, 20


def _large_project(rig: Rig) -> Path:
    project = rig.user / "code/large"
    for folder, file in itertools.product(range(_FOLDERS), range(_FILES_IN_EACH)):
        text = "".join(f"value_{folder}_{file}_{line} = {hash((folder, file, line))}\n" for line in range(40))
        rig.write(project / f"src/package{folder // 25}/module{folder}/file{file}.py", text)
    rig.write(project / ".gitignore", "__pycache__/\n*.log\n/dist\n")
    commit = "git init -q; git add -A; git -c gc.auto=0 -c user.name=Bench -c user.email=b@example.com commit -qm first"
    # After the pause, git's index is old enough for `git status` to trust it.
    rig.run("sh", "-ec", f"{commit}; git gc -q; sleep 1.1; git status --short", cwd=project)
    return project


def rows(rig: Rig) -> Iterator[Row]:
    project = _large_project(rig)
    rig.write(rig.home.identities / "unsaved/identity.yaml", json.dumps({"inherits": "bench", "checkpoints": False}))

    def launch(identity: str, *command: str) -> Contender:
        def turn() -> list[float]:
            shutil.rmtree(rig.home.checkpoints, ignore_errors=True)
            start = time.perf_counter()
            rig.run(BARRY, "exec", "--name", identity, "--", *command, cwd=project)
            return [time.perf_counter() - start]

        return Contender(identity, turn)

    without, reading, writing = race(
        launch("unsaved", "true"), launch("bench", "true"), launch("bench", "touch", "x.log"), rounds=15, unit="ms"
    )
    yield Row(added("What the first checkpoint adds to a launch", reading, without), None, Target("p50", 100))
    yield Row(added("The same, for a command that may write and so waits for it", writing, without))

    [session] = rig.sessions(project)
    gate, question, edits = rig.dial(session, "gate"), payload("make test", project), itertools.count()

    def checkpoint(_: None) -> bytes:
        if (answer := ask(gate, question)) == b"wait\n":
            return gate.recv(1 << 16)
        return answer

    unchanged = timed("A call with its checkpoint, nothing changed", checkpoint, [(None, "allow")], verdict_in)

    def after_an_edit() -> list[float]:
        rig.write(project / "src/package0/module0/file0.py", f"edit = {next(edits)}\n")
        time.sleep(0.03)  # or the next checkpoint too would have to read the file
        return unchanged.turn()

    status = timed("`git status`", lambda _: rig.run("git", "status", cwd=project), [(None, True)], bool)
    *ours, theirs = race(
        unchanged, Contender("The same, one file changed", after_an_edit), status, rounds=60, unit="ms"
    )
    listed = json.loads(rig.run(BARRY, "checkpoints", session.id, "--json"))
    expect("`barry checkpoints`", "how many edits were saved", sum(row["files"] for row in listed), next(edits))
    yield from (Row(figure, theirs, Target("times as much", 2)) for figure in ours)
