"""Judges the programs that a session without a sandbox has left running, once its gate is gone."""

from collections.abc import Callable
from typing import Any

import msgspec

from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.gate import ProgramQuestion
from barry.protocol.policy import Policy

_ADVICE = "This process comes from a Barry session that has ended. Run the command from a new terminal."


def judge_by(encoded_policy: bytes) -> Callable[[dict[str, Any]], str | None]:
    """The function gives the text of a denial, or None. There is nobody to ask, and no checkpoint or audit."""
    policy = msgspec.msgpack.decode(encoded_policy, type=Policy)
    compiled = CompiledPolicy(msgspec.structs.replace(policy, checkpoints=False, attended=False))

    def denial_of(question: dict[str, Any]) -> str | None:
        decision = decide_with_full_budget(compiled, msgspec.convert(question, ProgramQuestion).call)
        return None if decision.verdict == "allow" else f"{decision.reason}\n{_ADVICE}"

    return denial_of
