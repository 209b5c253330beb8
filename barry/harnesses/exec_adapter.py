"""How `barry exec` and a run authorize a command: at the gate, like a harness's shell call."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import trio

from barry.harnesses.adapter import NativeCall
from barry.policy.calls import call_from_probe
from barry.protocol.messages import Unavailable
from barry.protocol.policy import Decision
from barry.protocol.resolver import Probe

HARNESS = "exec"
asks = False


class _Payload(NamedTuple):
    line: str
    output: str | None = None
    """Set once the command has run."""


async def authorize_command(line: str, gate_command: Sequence[str], environment: Mapping[str, str]) -> Decision:
    """Waits, if a bound asks for approval. Raises `Unavailable` if the gate gives no answer."""
    return await _ask_gate(_Payload(line.encode(errors="replace").decode()), gate_command, environment)


async def explain_failure(line: str, output: bytes, gate_command: Sequence[str], environment: Mapping[str, str]) -> str:
    """What the sandbox stopped, going by the output of a command that has run. Empty if it stopped nothing."""
    payload = _Payload(line.encode(errors="replace").decode(), output.decode(errors="replace"))
    with suppress(Unavailable):
        if (decision := await _ask_gate(payload, gate_command, environment)).verdict != "allow":
            return decision.reason
    return ""


async def _ask_gate(payload: _Payload, gate_command: Sequence[str], environment: Mapping[str, str]) -> Decision:
    hook = await trio.run_process(
        gate_command,
        stdin=msgspec.json.encode(payload),
        env=environment,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    if hook.returncode:
        raise Unavailable(hook.stderr.decode(errors="replace").strip())
    return msgspec.json.decode(hook.stdout, type=Decision)


def read_hook(payload: bytes) -> NativeCall:
    try:
        line, output = msgspec.json.decode(payload, type=_Payload)
        return NativeCall(
            HARNESS, call_from_probe(Probe(shell=line)), None, {"command": line}, output is not None, output
        )
    except ValueError as error:
        return NativeCall(HARNESS, unreadable=str(error))


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    return msgspec.json.encode(decision)
