"""What a job on a linked worker costs each party. It needs the `workers` extra, and `temporal` on the PATH."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import trio

from barry.home import Home
from barry.ipc.client import Client
from barry.lifecycle import PYTHON
from barry.lifecycle.daemon import connect_or_start, stop_daemon
from barry.lifecycle.spawn import daemon_pid
from barry.protocol.resolver import Selection
from barry.protocol.runs import UNFINISHED, AwaitRun, CancelRun, StartRun
from barry.protocol.workers import LinkWorker, ListWorkers
from barry.wording import in_bytes
from bench.runs import pack

JOBS = 300
SLOTS = 8
MANIFEST: dict[str, object] = {
    "jobs": {
        "echo": {"run": {"command": "cat"}, "worker": True, "output_schema": {"type": "object"}},
        "block": {"run": {"command": "sleep", "args": ["600"]}},
    }
}


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in processes)


async def measure(client: Client, home: Home, scratch: Path) -> None:
    selection = Selection(identity="base", workspace=str(scratch), user_home=str(scratch))

    async def start(job: str, number: int = 0) -> str:
        inputs, environment = json.dumps({"n": number}), {"PATH": os.environ["PATH"]}
        return (await client.call(StartRun(job, selection, inputs, environment=environment))).id

    async def finish(id: str, number: int) -> None:
        while (run := (await client.call(AwaitRun(id))).run).status in UNFINISHED:
            pass
        if (run.worker, json.loads(run.output or "null")) != ("bench", {"n": number}):
            raise SystemExit(f"a job ended as {run}")

    blocker, alone = await start("block"), []
    for number in range(30):
        began = time.perf_counter()
        await finish(await start("echo", number), number)
        alone.append(time.perf_counter() - began)
    daemon = psutil.Process(daemon_pid(home))
    [temporal] = (it for it in daemon.children() if it.name() == "temporal")
    began, before = time.perf_counter(), (cpu_seconds(daemon), cpu_seconds(temporal))
    for number, id in enumerate([await start("echo", number) for number in range(JOBS)]):
        await finish(id, number)
    elapsed = time.perf_counter() - began
    await client.call(CancelRun(blocker))
    print("| A trivial job on a worker | |\n|---|--:|")
    print(f"| From the request to the stored result, one at a time | {statistics.median(alone) * 1000:.0f} ms |")
    print(f"| {JOBS} at once, with {SLOTS} slots | {JOBS / elapsed:.0f} a second |")
    for name, process, was in (("The daemon", daemon, before[0]), ("Temporal", temporal, before[1])):
        each, memory = (cpu_seconds(process) - was) / JOBS, in_bytes(process.memory_info().rss)
        print(f"| {name}: CPU for each job, and its whole memory | {each * 1000:.0f} ms, {memory} |")


async def main(scratch: Path) -> None:
    home = Home(scratch / "home")
    home.create()
    home.settings.write_text("runs: {concurrent: 1}")
    try:
        with await connect_or_start(home) as client:
            await pack(client, scratch / "jobs", MANIFEST, {})
            link = await client.call(LinkWorker("bench"))
            command = [*PYTHON, "-m", "barry", "worker", "run", link.url, f"--pin={link.pin}", f"--token={link.token}"]
            variables = os.environ | {"BARRY_HOME": str(scratch / "worker")}
            worker = await trio.lowlevel.open_process(
                [*command, f"--slots={SLOTS}"], env=variables, stderr=subprocess.DEVNULL
            )
            try:
                with trio.fail_after(60):
                    while (it := await client.call(ListWorkers())).troubles or it.workers[0].health != "ok":  # noqa: ASYNC110
                        await trio.sleep(0.2)
                await measure(client, home, scratch)
            finally:
                worker.terminate()
                await worker.wait()
    finally:
        await stop_daemon(home)


if __name__ == "__main__":
    if not shutil.which("temporal"):
        raise SystemExit("This needs `temporal` on the PATH. `make tools` puts one in .tools/temporal/bin.")
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder:
        trio.run(main, Path(folder).resolve())
