"""What it costs to start a sandboxed command under the default bounds, and what a session then holds in memory."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import trio

from barry.ipc.client import Client
from barry.protocol.resolver import Selection
from barry.protocol.runs import AwaitRun, StartRun
from bench import gateway
from bench.measure import Contender, Figure, Row, Target, added, duel, race, timed
from bench.rig import BARRY, Rig
from bench.tunnels import FENCED, srt_command

_FILES, _FILES_IN_A_FOLDER, _FIXTURES = 100_000, 20, 1500
_CERTIFICATE = "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n"


def rows(rig: Rig) -> Iterator[Row]:
    def true_in(name: str, folder: Path, *start: str) -> Contender:
        return timed(name, lambda it: rig.run(*start, it, cwd=folder), [("true", b"")])

    rig.commit(rig.workspace)
    ours = true_in("`barry exec -- true`, with a network rule", rig.workspace, *FENCED)
    theirs = true_in("`srt true`", rig.workspace, *srt_command(rig))
    yield duel(ours, theirs, Target("times better", 2), rounds=20, unit="ms")
    yield _run(rig)
    for name, count in (("A `barry mcp` session's own memory (PSS)", 1), ("The same, for each of four more", 4)):
        yield Row(Figure(name, [_memory(rig, count)], "MB"), target=Target("p50", 35))
    small = true_in("the same in a small repository", rig.workspace, BARRY, "exec")
    for files in (0, _FILES):
        name = f"`barry exec -- true` among {_FIXTURES:,} tracked certificates" + f" and {files:,} files" * bool(files)
        large = true_in(name, _large_repository(rig, files), BARRY, "exec")
        yield duel(large, small, Target("times as much", 2), rounds=7, unit="ms")


def _large_repository(rig: Rig, files: int) -> Path:
    folder = rig.project(f"large-{files}")
    for number in range(files):
        place = number // _FILES_IN_A_FOLDER
        rig.write(folder / f"packages/{place // 50}/{place}/module_{number}.py", f"value = {number % 100}\n")
    for number in range(_FIXTURES):
        rig.write(folder / f"tests/fixtures/{number // 30}/certificate_{number}.pem", _CERTIFICATE.format(number))
    rig.commit(folder)
    return folder


def _run(rig: Rig) -> Row:
    """From the request to the stored result."""
    rig.write(rig.root / "one/bag.yaml", "name: one")
    rig.write(rig.root / "one/actions/hello/action.yaml", "name: hello\ndescription: Says hello\nrun: run.sh")
    script = rig.write(rig.root / "one/actions/hello/run.sh", "echo hello")
    rig.run(BARRY, "install", "--yes", str(rig.root / "one"))
    rig.run(BARRY, "pack", "one")
    selection = Selection(identity="bench", workspace=str(rig.workspace), user_home=str(rig.user))

    async def run() -> object:
        with await Client.connect(rig.home) as client:
            started = await client.call(StartRun("hello", selection, environment=rig.environment))
            return json.loads((await client.call(AwaitRun(started.id))).run.output or "null")

    ours = timed("run", lambda _: trio.run(run), [(None, "hello")])
    alone = timed("script", lambda _: rig.run("bash", str(script)), [(None, b"hello\n")])
    with_barry, without = race(ours, alone, rounds=30, unit="ms")
    return Row(added("What a sandboxed run adds to its command", with_barry, without), target=Target("p50", 80))


def _memory(rig: Rig, count: int) -> float:
    """The summed PSS of a session's processes, once it has listed its tools. More sessions share more pages."""
    earlier = set(psutil.pids())
    for _ in range(count):
        gateway.on_stdio(rig, BARRY, "mcp")
    time.sleep(1)  # for its first checkpoint
    new = [psutil.Process(pid) for pid in set(psutil.pids()) - earlier]
    own = [it for it in new if it.environ().get("HOME") in (str(rig.user), None) and it.cmdline()]
    return float(sum(process.memory_full_info().pss for process in own)) / 1e6 / count
