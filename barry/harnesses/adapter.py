"""What Barry asks of each harness's adapter."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from barry.policy.decide import Compiled
from protocol.policy import Call, Decision, Policy, Tool


class LaunchRequest(NamedTuple):
    session: str
    compiled: Compiled
    program: str
    folder: Path
    """The session's own, for the plan's files."""
    gate_command: Sequence[str]
    mcp_command: Sequence[str]
    environment: Mapping[str, str]
    interactive: bool
    prompt: str | None = None
    model: str | None = None
    endpoint: str | None = None
    arguments: Sequence[str] = ()


class LaunchPlan(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    files: dict[Path, str | Path]
    """The text of each file to write, or the target of a link."""
    stdin: str | None
    notices: list[str]
    """What the start-up summary must say about this launch."""


class Footprint(NamedTuple):
    """What a program needs of a sandbox in order to run at all."""

    programs: tuple[str, ...] = ()
    """Its own files, which stay visible even in a temporary folder."""
    state: tuple[str, ...] = ()
    """Folders that it writes, even in a read-only session."""
    logins: tuple[str, ...] = ()
    """Files that it reads, though `barry-self` denies them."""
    copied: tuple[str, ...] = ()
    """Files that it writes, though `barry-self` protects them. It gets copies, which end with the session."""
    urls: tuple[str, ...] = ()
    """Its model and its login."""


class NativeCall(NamedTuple):
    """One hook payload, understood."""

    tool: str
    call: Call | None = None
    """None when the gate has nothing to judge, as with a tool that `mcp.server` will."""
    unreadable: str | None = None
    arguments: Mapping[str, Any] = {}
    finished: bool = False
    """Whether this reports a call that has run, with its `result`."""
    result: Any = None


class TurnEnded(NamedTuple):
    succeeded: bool
    text: str


class Unsafe(NamedTuple):
    """The harness is running without something that Barry attached, and must be stopped."""

    reason: str


class Adapter(Protocol):
    INSTALL_HINT: str
    TOOLS: dict[str, Tool]
    """The harness's own tools, as far as the adapter knows them."""

    def check_arguments(self, arguments: Sequence[str], *, restricted: bool) -> None:
        """Raise `Refusal` for a harness argument that could undo the gate."""

    def plan(self, request: LaunchRequest) -> LaunchPlan: ...

    def footprint(self, policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> Footprint: ...

    def native_call(self, tool: str, arguments: Mapping[str, Any]) -> Call | None:
        """None if the adapter knows no such tool."""

    def read_hook(self, payload: bytes) -> NativeCall: ...

    def answer_hook(self, native: NativeCall, decision: Decision, *, interactive: bool) -> bytes: ...

    def event_reader(self) -> Callable[[bytes], TurnEnded | Unsafe | None]:
        """Takes the lines that the harness prints when it runs without its interface."""
