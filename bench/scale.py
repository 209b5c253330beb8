"""The daemon's memory, and the gate with 200 live sessions, each in a project of its own."""

import itertools
import json
import select
import socket
import time
from collections.abc import Iterator, Sequence

from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.guards import Effects
from barry.policy.risk import RiskFinder
from barry.protocol.resolver import Probe, Selection
from bench import gate, gateway
from bench.measure import Case, Figure, Row, Target, expect
from bench.rig import BARRY, COMMANDS, Rig
from bench.tunnels import FENCED, start_origin

_SESSIONS, _TUNNELS, _SECONDS = 200, 4, 30
_Caller = tuple[socket.socket, Iterator[Case]]


def _resident(rig: Rig) -> float:
    """Pages that the processes share count once for each, so this is more than they take."""
    return float(sum(process.memory_info().rss for process in rig.processes())) / 2**20


def _callers(rig: Rig, numbers: range) -> list[_Caller]:
    """Each has listed its tools, as a harness does, and stays connected to both points."""
    workspaces = [rig.project(f"project-{number}") for number in numbers]
    callers: list[_Caller] = []
    for number, workspace, session in zip(numbers, workspaces, rig.sessions(*workspaces), strict=True):
        with rig.dial(session, "mcp").makefile("rwb", buffering=0) as mcp:
            for request in (gateway.greeting(), gateway.request("tools/list", {})):
                mcp.write(request + b"\n")
                expect("mcp.server", request, "result" in json.loads(mcp.readline()), True)
        cases = [(gate.payload(command, workspace), verdict) for command, verdict in COMMANDS]
        callers.append((rig.dial(session, "gate"), itertools.islice(itertools.cycle(cases), number * 7, None)))
    return callers


def _changing_files(rig: Rig) -> set[str]:
    """The commands before which a checkpoint is taken."""
    selection = Selection(identity="bench", workspace=str(rig.workspace), user_home=str(rig.user))
    policy, found = resolve_selection(Library(rig.home), selection).policy, set()
    compiled, risks = CompiledPolicy(policy), RiskFinder(policy)
    for command in (command for command, verdict in COMMANDS if verdict == "allow"):
        effects: list[Effects] = []
        decide_with_full_budget(compiled, call_from_probe(Probe(shell=command)), effects.append)
        found |= {command} if risks.risk_of(effects[0]).changes_files else set()
    return found


def _latencies(callers: Sequence[_Caller], calls: int) -> list[tuple[float, bytes]]:
    """The callers take turns, 200 calls to a second. None waits for another's answer, so a stall delays them all.

    Returns each call's milliseconds, with its payload.
    """
    waiting: dict[socket.socket, tuple[float, Case]] = {}
    answered: list[tuple[float, bytes]] = []
    start, sent = time.perf_counter(), 0
    while len(answered) < calls:
        sock, cases = callers[sent % len(callers)]
        pause = start + sent / _SESSIONS - time.perf_counter() if sent < calls and sock not in waiting else None
        if pause is not None and pause <= 0:
            waiting[sock] = time.perf_counter(), (case := next(cases))
            sock.sendall(case[0] + b"\n")
            sent += 1
            continue
        for sock in select.select(waiting, (), (), pause)[0]:
            if not (answer := sock.recv(1 << 16).removeprefix(b"wait\n")):  # a checkpoint is taking long
                continue
            since, (question, right) = waiting.pop(sock)
            answered.append(((time.perf_counter() - since) * 1000, question))
            expect("the gate", question, gate.verdict_in(answer), right)
    return answered


def rows(rig: Rig) -> Iterator[Row]:
    rig.run(BARRY, "status")
    idle = _resident(rig)
    yield Row(Figure("All of Barry's processes, idle", [idle], "MiB"), target=Target("p50", 150))
    rig.run(BARRY, "exec", "true")
    warm = _resident(rig)
    yield Row(Figure("What the processes that fork keepers add", [warm - idle], "MiB"))
    callers = _callers(rig, range(1))
    alone = Figure("one session, and no tunnel", [it for it, _ in _latencies(callers, 5 * _SESSIONS)], "ms")
    callers += _callers(rig, range(1, _SESSIONS))
    warming = _latencies(callers, _SESSIONS)  # each session's first checkpoint belongs to its launch
    client = start_origin(rig)
    tunnels = [rig.start(*FENCED, *client) for _ in range(_TUNNELS)]
    for tunnel in tunnels:
        rig.reply_of(tunnel, b"download 1\ndownload 1000000")
    answered, changing = _latencies(callers, _SECONDS * _SESSIONS), _changing_files(rig)
    crowded = Figure(f"Gate, {_SESSIONS} sessions and {_TUNNELS} tunnels", [it for it, _ in answered], "ms")
    unsaved = [it for it, asked in answered if json.loads(asked)["tool_input"]["command"] not in changing]
    expect("the tunnels", "are you still going", [tunnel.poll() for tunnel in tunnels], [None] * _TUNNELS)
    for tunnel in tunnels:  # their keepers and watchers are the daemon's descendants, and `launches` measures those
        tunnel.terminate()
        tunnel.wait()
    each = (_resident(rig) - warm) / _SESSIONS
    rig.expect_audited("gate", len(alone.samples) + len(warming) + len(crowded.samples) + _TUNNELS + 1)
    yield Row(Figure("The daemon's growth for each session", [each], "MiB"), target=Target("p50", 1))
    yield Row(crowded, alone, Target("p99", 5))
    yield Row(Figure("Of those calls, the ones that need no checkpoint", unsaved, "ms"), target=Target("p99", 5))
