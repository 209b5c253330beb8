"""The gate's answers to the program watcher. `barry/sandbox/watcher/gate_connection.py` describes the exchange."""

import math
import re
import shlex
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from barry.actors.enforcement.approvals import BoundAndRule, rules_of
from barry.actors.enforcement.checkpoints import APPROVED_LOSS
from barry.actors.enforcement.session import GuardedSession
from barry.actors.runtime.connection import Connection
from barry.policy.guards import Effects
from barry.policy.sends import send_in
from barry.protocol.gate import ProgramQuestion, RefusedProgram
from barry.protocol.policy import Call, Decision, FileUse, ProgramStart

TOOL = "program"
"""What the audit has in place of a tool's name."""
_MOST_REMEMBERED = 200
_CLOCK_TICK_SECONDS = 0.02
_MESSAGES = msgspec.json.Decoder(ProgramQuestion | RefusedProgram)
_WORD = re.compile(r"\w+")


class Ancestor(msgspec.Struct, array_like=True):
    pid: int
    started: float
    command_line: str


@dataclass
class _Approval:
    rules: set[BoundAndRule]
    words: list[str]
    earliest: float
    latest: float
    """The approved call's own process starts between these two times."""
    processes: set[tuple[int, float]] = field(default_factory=set)


class ApprovedCalls:
    """Keeps the watcher from asking again about what a person has just approved.

    An approval covers its rules in the processes of that one call. Nothing tells Barry which those are, so it looks for
    a process that started after the approval, with the words of the call in its command line, as a shell has them.
    """

    def __init__(self) -> None:
        self._approvals = deque[_Approval](maxlen=_MOST_REMEMBERED)

    def add_call(self, text: str, asked: Decision, *, starts_within: float = math.inf) -> None:
        now = _now()
        self._approvals.append(
            _Approval(rules_of(asked), _WORD.findall(text), now - _CLOCK_TICK_SECONDS, now + starts_within)
        )

    def add_process(self, process: Ancestor, rules: set[BoundAndRule]) -> None:
        self._approvals.append(_Approval(rules, [], math.inf, math.inf, {(process.pid, process.started)}))

    def note_new_call(self, text: str) -> None:
        """A later call's process must not pass for that of an earlier one, which the user may even have refused."""
        words = _WORD.findall(text) if self._approvals else []
        for approval in self._approvals:
            if _appear_in(approval.words, words):
                approval.latest = min(approval.latest, _now() - _CLOCK_TICK_SECONDS)

    def rules_for(self, ancestors: list[Ancestor]) -> set[BoundAndRule]:
        for approval in self._approvals:
            # Remembered, since a shell that runs its last command in its own place loses its command line.
            approval.processes.update(
                (it.pid, it.started)
                for it in ancestors
                if approval.earliest <= it.started <= approval.latest
                and _appear_in(approval.words, _WORD.findall(it.command_line))
            )
        lineage = {(it.pid, it.started) for it in ancestors}
        return {rule for approval in self._approvals if approval.processes & lineage for rule in approval.rules}


async def answer_watcher(session: GuardedSession, watcher: Connection, approved: ApprovedCalls) -> None:
    while (line := await watcher.receive()) is not None:
        if isinstance(message := _MESSAGES.decode(line), RefusedProgram):
            bounds = (await _record_refusal(message, session)).bounds
            watcher.send(b"recorded %b\n" % msgspec.json.encode([*map(str, bounds)]))
        elif (decision := await _decision_on(message, session, watcher, approved)).verdict == "allow":
            watcher.send(b"allow\n")
        else:
            watcher.send(b"deny %b\n" % msgspec.json.encode(decision.reason))


async def _record_refusal(refused: RefusedProgram, session: GuardedSession) -> Decision:
    """The watcher knows only the mounts, so the policy says which bounds protect the paths."""
    judged = await session.judge(Call(files=tuple(FileUse(path, "write") for path in refused.paths)))
    return session.record(
        Call(program=ProgramStart(refused.argv)), TOOL, Decision("deny", refused.reason, judged.findings)
    )


async def _decision_on(
    question: ProgramQuestion, session: GuardedSession, watcher: Connection, approved: ApprovedCalls
) -> Decision:
    """Most programs are allowed and put nothing at risk. Those are not recorded: a build starts thousands."""
    effects: list[Effects] = []
    judged = await session.judge(question.call, effects.append)
    risk = await session.checkpoints.risk_of_start(effects[-1]) if judged.verdict != "deny" else None
    if judged.verdict == "allow" and not risk:
        if not (judged.warnings or (session.live.policy.run and send_in(effects[-1]))):
            return judged
        return await session.authorize(question.call, TOOL)
    ancestors = []
    if judged.verdict != "deny":
        watcher.send(b"ancestors\n")
        ancestors = msgspec.json.decode(
            session.mask.json(msgspec.Raw(await watcher.receive() or b"[]")), type=list[Ancestor]
        )
    decision = await session.authorize(
        question.call,
        TOOL,
        {"command": shlex.join(question.argv)},
        approved_rules=approved.rules_for(ancestors),
        on_wait=lambda text: watcher.send(b"wait %b\n" % msgspec.json.encode(text)),
        caller_leaves=watcher.receive,
    )
    rules = (rules_of(judged) if judged.verdict == "ask" else set()) | ({APPROVED_LOSS} if risk == "loss" else set())
    if rules and decision.verdict == "allow" and ancestors:
        approved.add_process(ancestors[0], rules)  # a script with a `#!` line starts its interpreter in its own place
    return decision


def _appear_in(words: Iterable[str], text: Iterable[str]) -> bool:
    """In order, and not necessarily together: a harness adds quotes and redirections of its own."""
    remaining = iter(text)
    return all(word in remaining for word in words)


def _now() -> float:
    """On the clock by which Linux gives a process's start."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
