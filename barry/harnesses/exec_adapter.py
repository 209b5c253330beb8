"""How `barry exec` and a run authorize a command: at the gate, like a harness's shell call."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import trio

from barry.clients import hook
from barry.harnesses.adapter import NativeCall
from barry.home import SESSION_TOKEN, socket_address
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
    """As the hook does, but without starting it."""
    token = environment[SESSION_TOKEN].encode()
    with socket.socket(socket.AF_UNIX) as gate, socket_address(gate_command[-1]) as address:
        try:
            ask = partial(hook.ask_gate, gate, address, token, msgspec.json.encode(payload))
            return msgspec.json.decode(await trio.to_thread.run_sync(ask, abandon_on_cancel=True), type=Decision)
        except OSError as error:
            raise Unavailable(hook.denial_for(error)) from None
        finally:
            with suppress(OSError):
                gate.shutdown(socket.SHUT_RDWR)  # which ends the thread, and withdraws a call that waits for approval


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
