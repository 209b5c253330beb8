"""How `barry exec` and a run authorize a command: at the gate, like a harness's shell call."""

from collections.abc import Mapping, Sequence

import msgspec
import trio

from barry.harnesses.adapter import NativeCall
from barry.policy.calls import call_from_probe
from barry.protocol.messages import Unavailable
from barry.protocol.policy import Decision
from barry.protocol.resolver import Probe

HARNESS = "exec"
asks = False


async def authorize_command(line: str, gate_command: Sequence[str], environment: Mapping[str, str]) -> Decision:
    """Waits, if a bound asks for approval. Raises `Unavailable` if the gate gives no answer."""
    hook = await trio.run_process(
        gate_command,
        stdin=msgspec.json.encode(line.encode(errors="replace").decode()),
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
        line = msgspec.json.decode(payload, type=str)
        return NativeCall(HARNESS, call_from_probe(Probe(shell=line)), arguments={"command": line})
    except ValueError as error:
        return NativeCall(HARNESS, unreadable=str(error))


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    return msgspec.json.encode(decision)
