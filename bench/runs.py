"""What a run costs beyond its script, and what 10,000 schedules cost a daemon that has nothing else to do.

It takes about three minutes.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import trio

from barry.home import Home
from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start, stop_daemon
from barry.lifecycle.spawn import daemon_pid
from barry.protocol.identities import AddEntry, EditIdentity, InstallBag
from barry.protocol.resolver import Selection
from barry.protocol.runs import AwaitRun, ListRuns, StartRun
from barry.protocol.schedules import ListSchedules
from bench import report
from bench.measure import duel, timed

SCHEDULES = 10_000
FIRING = 60
IDLE_SECONDS = 60
LEAD_SECONDS = 15


async def pack(client: Client, folder: Path, manifest: dict[str, object], files: dict[str, str]) -> None:
    for name, text in (files | {"bag.yaml": json.dumps({"name": folder.name} | manifest)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    await client.call(InstallBag(str(folder), None))
    await client.call(EditIdentity("base", AddEntry("bags", folder.name)))


def cost_of_a_run(client: Client, scratch: Path) -> None:
    """From the request to the stored result, with the daemon warm."""

    async def run(bounds: tuple[str, ...]) -> object:
        selection = Selection(identity="base", workspace=str(scratch / "one"), user_home=str(scratch), bounds=bounds)
        started = await client.call(StartRun("hello", selection, environment={"PATH": os.environ["PATH"]}))
        return json.loads((await client.call(AwaitRun(started.id))).run.output or "null")

    def spawn(_: object) -> str:
        return subprocess.check_output(["bash", scratch / "one/actions/hello/run.sh"], text=True).strip()

    def beside_its_script(name: str, bounds: tuple[str, ...], rounds: int) -> str:
        cases = [(bounds, "hello")]
        ours = timed(name, lambda it: trio.from_thread.run(run, it), cases)
        return report.line(duel(ours, timed("spawning its script", spawn, cases), rounds=rounds, unit="ms"))

    print(report.HEADING)
    print(beside_its_script("A trivial `run:` action", (), 200))


def cpu_seconds(home: Home) -> float:
    daemon = psutil.Process(daemon_pid(home))
    return sum(sum(process.cpu_times()[:2]) for process in (daemon, *daemon.children()))


async def many_schedules(client: Client, home: Home, scratch: Path) -> None:
    """Each has a trigger of its own. A few fire once the idle minute is over, two to a second."""
    start, today = int(time.time()) + LEAD_SECONDS + IDLE_SECONDS + 5, datetime.now(UTC)
    triggers: list[dict[str, object]] = [
        {"at": datetime.fromtimestamp(start + number // 2, UTC).isoformat()} for number in range(FIRING)
    ]
    for number in range(SCHEDULES - FIRING):
        cron = f"{number % 60} {number // 60 % 24} {number // 1440 + 1} {(today.month + 1) % 12 + 1} *"
        triggers.append({"cron": cron} if number % 2 else {"every": 3600 + number})
    entries = {f"s{number}": {"action": "stamp"} | trigger for number, trigger in enumerate(triggers)}
    action = {"name": "stamp", "description": "Prints the time", "run": {"command": "date", "args": ["+%s.%N"]}}
    await pack(client, scratch / "many", {"schedules": entries}, {"actions/stamp/action.yaml": json.dumps(action)})
    live = [it for it in await client.call(ListSchedules()) if it.state == "active" and it.action == "stamp"]
    if len(live) != SCHEDULES:
        raise SystemExit(f"{len(live)} schedules are live, not {SCHEDULES}")
    await trio.sleep(max(start - IDLE_SECONDS - 2 - time.time(), 0))
    before, began = cpu_seconds(home), time.monotonic()
    await trio.sleep(start - 2 - time.time())
    share = (cpu_seconds(home) - before) / (time.monotonic() - began)
    await trio.sleep(FIRING / 2 + 5)
    runs = [it for it in (await client.call(ListRuns(action="stamp"))).runs if it.status == "succeeded"]
    if len(runs) != FIRING:
        raise SystemExit(f"{len(runs)} schedules ran, not {FIRING}")
    late = [float(json.loads(it.output or "")) - datetime.fromisoformat(it.slot or "").timestamp() for it in runs]
    print(f"\n| With {SCHEDULES:,} schedules | |\n|---|--:|")
    print(f"| All of the daemon's processes, idle | {share:.2%} of a core |")
    print(f"| From a slot's time to its script running, median | {statistics.median(late) * 1000:.0f} ms |")
    print(f"| The same, at worst | {max(late) * 1000:.0f} ms |")


async def main(scratch: Path) -> None:
    home = Home(scratch / "home")
    files = {"action.yaml": "name: hello\ndescription: Says hello\nrun: run.sh", "run.sh": "echo hello"}
    try:
        with await connect_or_start(home) as client:
            await pack(client, scratch / "one", {}, {f"actions/hello/{name}": text for name, text in files.items()})
            await trio.to_thread.run_sync(cost_of_a_run, client, scratch)
        await stop_daemon(home)  # so that the first slot finds nothing warm
        with await connect_or_start(home) as client:
            await many_schedules(client, home, scratch)
    finally:
        await stop_daemon(home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder:
        trio.run(main, Path(folder).resolve())
