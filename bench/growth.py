"""What each request costs in a home of the usual size, and in one with ten times as much of everything.

The cost is the CPU time of the daemon and its children, in the cheapest of three turns: a busy machine only adds.
"""

import json
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
import psutil
import trio

from barry.catalog.registry import Registry
from barry.ipc.client import Client
from barry.protocol import audit, identities, resolver, runs, schedules
from barry.protocol.messages import Request
from barry.stores import chain
from bench import gateway
from bench.measure import Contender, expect, race
from bench.rig import BARRY, Rig, open_rig


class Sizes(NamedTuple):
    identities: int = 30
    bags: int = 30
    tools: int = 200
    decisions: int = 20_000
    runs: int = 1_900  # Barry keeps 20,000
    rules: int = 9_950  # a policy may have 100,000


_TIMES, _ROUNDS, _TURN_SECONDS = 10, 3, 0.3
_NOISE = 1.5
_PARTS = 3
_INSTRUCTION = "---\nmode: always\n---\nBe brief."
_TOOL = '@tool(access="read")\ndef look_{0}(query: str) -> str:\n    "Looks in shelf{0}."\n    return query\n'


def _write_manifests(rig: Rig, sizes: Sizes) -> None:
    """Each identity inherits from another and packs a bag. `bench` packs them all."""
    registry = Registry.load(rig.home)

    def bag(name: str, manifest: dict[str, object], files: dict[str, str]) -> None:
        for file, text in (files | {"bag.yaml": json.dumps({"name": name} | manifest)}).items():
            rig.write(rig.root / "bags" / name / file, text)
        registry.bags[name] = str(rig.root / "bags" / name)

    def identity(name: str, **manifest: object) -> None:
        rig.write(rig.home.identities / name / "identity.yaml", json.dumps(manifest))

    for number in range(sizes.bags):
        manifest: dict[str, object] = {
            "bounds": {"careful": {"description": "Careful", "bound": {"shell": {"deny": [f"deploy-{number}"]}}}},
            "traits": {"reader": {"description": "Reads", "bags": ["files"]}},
            "enforce": ["careful"],
            "schedules": {"yearly": {"action": f"greet-{number}", "every": "365d"}},
        }
        action = {"name": f"greet-{number}", "description": "Greets", "run": {"command": "echo", "args": ["hello"]}}
        files = {"actions/greet/action.yaml": json.dumps(action), f"instructions/note-{number}.md": _INSTRUCTION}
        bag(f"bag-{number}", manifest, files)
    tools = "\n".join(["from barry import tool", *map(_TOOL.format, range(sizes.tools))])
    bag("shelves", {"tools": "tools.py"}, {"tools.py": tools})
    for number in range(sizes.identities):
        parent = f"person-{number // 10 * 10}" if number % 10 else "base"
        identity(f"person-{number}", inherits=parent, bags=[f"bag-{number % sizes.bags}"])
    identity("bench", inherits="base", bags=[f"bag-{number}" for number in range(sizes.bags)])
    identity("librarian", inherits="base", bags=["shelves"])
    registry.save(rig.home)


def _write_rules(rig: Rig, sizes: Sizes) -> None:
    """File patterns cost the most to compile. One manifest can't hold them all."""
    for part in range(_PARTS):
        patterns = [f"d{number}/**/*.x{number}" for number in range(part, sizes.rules, _PARTS)]
        bound = {f"part-{part}": {"description": "Many", "files": {"deny": patterns}}}
        manifest = {"inherits": f"strict-{part - 1}" if part else "base", "bounds": [bound]}
        rig.write(rig.home.identities / f"strict-{part}/identity.yaml", json.dumps(manifest))


def _fill_stores(rig: Rig, sizes: Sizes) -> None:
    now, head = time.time(), ""

    def decisions() -> Iterator[tuple[object, ...]]:
        nonlocal head
        for id in range(1, sizes.decisions + 1):
            about = (f"session-{id // 500}" if id % 2 else "long", "/work", "gate", "Bash", f"echo {id}")
            it = audit.Record(now, *about, "allow" if id % 100 else "deny", "", [], None, "bench")
            head = chain.link(head, data := msgspec.json.encode(it))
            yield id, it.time, it.session, it.identity, it.verdict, data, head

    with closing(sqlite3.connect(rig.home.stores / "audit.db")) as database, database:
        database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", decisions())
        database.execute("REPLACE INTO chain VALUES ('head', ?, ?)", (sizes.decisions, head))
    with closing(sqlite3.connect(rig.home.stores / "runs.db")) as database, database:
        database.executemany(
            """INSERT INTO runs (id, action, bag, identity, status, notifies, created, started, ended)
            VALUES (?1, ?2, 'old', 'bench', 'succeeded', 0, ?3, ?3, ?3)""",
            ((f"{number:012x}", "usual" if number else "rare", now) for number in range(sizes.runs)),
        )
        database.execute("INSERT INTO lines (run, time, source, text) SELECT id, ended, 'stdout', 'hello' FROM runs")


class Path(NamedTuple):
    name: str
    work: int
    """How many times as much it must read or return in the larger home."""
    ask: Callable[[], object]
    right: object


def _paths(rig: Rig, sizes: Sizes) -> Iterator[Path]:
    rig.run(BARRY, "status")
    _fill_stores(rig, sizes)
    _write_manifests(rig, sizes)
    rig.run(BARRY, "down")
    mcp = gateway.on_stdio(rig, BARRY, "mcp", "--name", "librarian", "--no-traits", "--traits", "shelves")
    client = trio.from_thread.run(Client.connect, rig.home)
    rig.stack.callback(trio.from_thread.run_sync, client.close)
    selection = partial(resolver.Selection, workspace=str(rig.workspace), user_home=str(rig.user))
    everything, one_bag = selection(identity="bench"), selection(identity="person-1")

    def call(request: Request[Any]) -> Any:
        return trio.from_thread.run(client.call, request)

    def result(method: str, **params: object) -> Any:
        return json.loads(mcp(gateway.request(method, params)))["result"]

    def use(tool: str, query: str) -> Any:
        return result("tools/call", name=tool, arguments={"query": query})["content"][0]["text"]

    def count(entries: list[Any], prefix: str, key: str = "name") -> int:
        return sum(getattr(it, key).startswith(prefix) and not it.problem for it in entries)

    def edit() -> object:
        added = call(identities.EditIdentity("person-1", identities.AddEntry("bounds", "readonly")))
        call(identities.EditIdentity("person-1", identities.RemoveEntry("bounds", "readonly")))
        return "readonly" in added.bounds

    def run() -> object:
        started = call(runs.StartRun("greet-1", one_bag, sandbox="off", environment=rig.environment))
        return call(runs.AwaitRun(started.id)).run.output

    def export(**which: Any) -> int:
        page, total = audit.AuditPage([], 0, True), 0
        while page.more:
            page = call(audit.ReadAudit(page.cursor, **which))
            total += len(page.records)
        return total

    denial = resolver.CheckCalls(everything, [resolver.Probe(shell="deploy-1")])
    quiet = call(audit.ReadAudit(identity="quiet")).cursor
    yield Path("List the schedules", _TIMES, lambda: count(call(schedules.ListSchedules()), "bag-", "id"), sizes.bags)
    rig.run(BARRY, "service", "stop", schedules.ADDRESS)  # or its look for edits would count towards every request
    for name, work, ask, right in (
        ("List the identities", _TIMES, lambda: count(call(identities.ListIdentities()), "person-"), sizes.identities),
        ("Edit an identity twice", _TIMES, edit, True),
        ("Resolve a policy of one bag", _TIMES, lambda: call(resolver.Resolve(one_bag)).policy.identity, "person-1"),
        ("List the bags", _TIMES, lambda: count(call(identities.ListBags()), "bag-"), sizes.bags),
        ("Check a bag", _TIMES, lambda: call(resolver.CheckBag("bag-1", one_bag)).problems, []),
        ("`policy check`, with every bag packed", _TIMES, lambda: call(denial)[0].verdict, "deny"),
        ("List the traits and bounds", _TIMES, lambda: call(resolver.ListDefinitions("bench")).warnings, []),
        ("List the actions", _TIMES, lambda: count(call(runs.ListActions("bench")), "greet-"), sizes.bags),
        ("List the tools", _TIMES, lambda: len(result("tools/list")["tools"]), sizes.tools),
        ("Search the tools", _TIMES, lambda: "look_7" in use("tool_search", "shelf7"), True),
        ("Call a tool", 1, lambda: use("look_7", "hello"), "hello"),
        ("The latest 100 denials", 1, lambda: len(call(audit.ReadLatest(denied=True))), 100),
        ("Follow a quiet identity's decisions", 1, lambda: call(audit.ReadAudit(quiet, identity="quiet")).records, []),
        ("Export a session that is half of the audit", _TIMES, lambda: export(session="long"), sizes.decisions // 2),
        ("Verify the audit", _TIMES, lambda: call(audit.VerifyAudit()).problem, None),
        ("The latest 100 runs", 1, lambda: len(call(runs.ListRuns(limit=100)).runs), 100),
        ("A run's log", 1, lambda: call(runs.ReadLog(f"{7:012x}")).lines[0].text, "hello"),
        ("Search the runs for an action", _TIMES, lambda: len(call(runs.ListRuns(action="rare")).runs), 1),
        ("Run an action", _TIMES, run, '"hello"'),
    ):
        yield Path(name, work, ask, right)
    _write_rules(rig, sizes)  # last, so that reading them is no part of the other rows
    strict = resolver.CheckCalls(selection(identity=f"strict-{_PARTS - 1}"), [resolver.Probe(read="d7/a.x7")])
    yield Path("`policy check`, with all the rules", _TIMES, lambda: call(strict)[0].verdict, "deny")


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # its time is now its parent's
            total += sum(process.cpu_times()[:4])
    return total


def _contender(rig: Rig, path: Path) -> Contender:
    """The kernel counts in hundredths of a second, so a turn repeats the request until that is small."""

    def turn() -> list[float]:
        processes, count = rig.processes(), 0
        before = _cpu_seconds(processes)
        while (spent := _cpu_seconds(processes) - before) < _TURN_SECONDS:
            for _ in range(batch := count // 2 + 1):
                expect("Barry", path.name, path.ask(), path.right)
            count += batch
        return [spent / count]

    return Contender(path.name, turn)


def main() -> None:
    usual = Sizes()
    larger = Sizes(*(size * _TIMES for size in usual))
    print(f"\n| Request | Usual, CPU ms | {_TIMES} times as large | Cost grows | Work grows |\n|---|--:|--:|--:|--:|")
    missed = []
    with open_rig() as small, open_rig() as large:
        for one, other in zip(_paths(small, usual), _paths(large, larger), strict=True):
            figures = race(_contender(small, one), _contender(large, other), rounds=_ROUNDS, unit="ms")
            before, after = (min(figure.samples) for figure in figures)
            print(f"| {one.name} | {before:,.1f} | {after:,.1f} | {after / before:.1f}x | {one.work}x |", flush=True)
            missed += [one.name] if after / before > one.work * _NOISE else []
    sys.exit(f"These grow faster than their work: {', '.join(missed)}" if missed else None)


if __name__ == "__main__":
    trio.run(trio.to_thread.run_sync, main)
