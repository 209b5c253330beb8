"""A shell call through the gate, with the audit on, beside the same payload through cc-safety-net's hook."""

import itertools
import json
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from barry.home import SESSION_TOKEN
from bench.measure import Contender, Row, Target, race, timed
from bench.rig import COMMANDS, Rig, peer

_ROUNDS = 20
"""Over these, a spawned hook meets every command once."""


def payload(command: str, workspace: Path) -> bytes:
    about = {"session_id": "bench", "cwd": str(workspace), "hook_event_name": "PreToolUse"}
    return json.dumps(about | {"tool_name": "Bash", "tool_input": {"command": command}}).encode()


def verdict_in(answer: bytes) -> Any:
    """To Claude Code, a hook that prints nothing has no objection."""
    said = json.loads(answer.removeprefix(b"answer ") or b"{}")
    return said["hookSpecificOutput"]["permissionDecision"] if said else "allow"


def ask(gate: socket.socket, question: bytes) -> bytes:
    gate.sendall(question + b"\n")
    return gate.recv(1 << 16)


def rows(rig: Rig) -> Iterator[Row]:
    [session] = rig.sessions(rig.workspace)
    gate = rig.dial(session, "gate")
    cases = [(payload(command, rig.workspace), verdict) for command, verdict in COMMANDS]

    def spawned(name: str, command: list[str]) -> Contender:
        def hook(question: bytes) -> bytes:
            return rig.run(*command, input=question, cwd=None, **{SESSION_TOKEN: session.token})

        shares = itertools.cycle(cases[start::_ROUNDS] for start in range(_ROUNDS))
        return Contender(name, lambda: timed(name, hook, next(shares), verdict_in).turn())

    direct, hook, theirs = race(
        timed("Gate, without a spawn", lambda it: ask(gate, it), cases, verdict_in),
        spawned("Gate, as a spawned hook", session.hook),
        spawned("cc-safety-net's hook", ["node", peer("node_modules/.bin/cc-safety-net"), "hook", "-cc"]),
        rounds=_ROUNDS,
    )
    rig.expect_audited("gate", (_ROUNDS + 1) * (len(cases) + len(cases) // _ROUNDS))
    yield Row(direct, theirs, Target("times better", 100))
    yield Row(hook, theirs, Target("times better", 6))
