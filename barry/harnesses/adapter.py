"""What Barry asks of each harness's adapter."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from barry.harnesses.limits import Limits, LimitsRequest
from barry.harnesses.native_tools import NativeTools, is_replaced_when_hosted
from barry.policy.decide import CompiledPolicy, is_listed
from barry.protocol.keeper import Point
from barry.protocol.messages import Refusal
from barry.protocol.policy import Call, Decision, Policy, Tool
from barry.protocol.resolver import Mode
from barry.protocol.transcript import TranscriptEvent

INTERFACE = 2
"""Goes up whenever this file changes in a way that another package's adapter would notice."""
SERVER = "barry"
"""The name of Barry's MCP server in every harness."""

Files = dict[Path, str | Path]
"""The text of each file to write, or the target of a link."""


class LaunchContext(NamedTuple):
    session: str
    compiled: CompiledPolicy
    program: str
    folder: Path
    """The session's folder, for the plan's files. It is read-only in a sandbox, and ends with the session."""
    gate_command: Sequence[str]
    """Takes a hook's payload on standard input. Its last word is the gate's socket."""
    mcp_command: Sequence[str]
    environment: Mapping[str, str]
    interactive: bool
    mode: Mode = "instrumented"
    prompt: str | None = None
    model: str | None = None
    endpoint: str | None = None
    arguments: Sequence[str] = ()
    conversation: str | None = None
    """The harness's own name for the conversation to resume."""
    wrap_in_sandbox: Callable[[Sequence[str]], list[str]] = list
    """Wraps a command so that it runs in the session's sandbox, for an adapter that queries its harness first."""
    nests: bool = False
    """Whether Barry's sandbox lets the harness's own sandbox start inside it."""

    @property
    def gated(self) -> bool:
        return self.mode != "guest"

    @property
    def sealed(self) -> bool:
        """Whether the ways round the gate must be closed."""
        return self.gated and self.compiled.restricted

    @property
    def reports_turns(self) -> bool:
        """Whether the harness must tell the gate of each turn. Without an interface, the keeper sees turns itself."""
        return self.interactive and self.compiled.policy.checkpoints

    @property
    def points(self) -> frozenset[Point]:
        """The enforcement points that the harness connects to in this mode."""
        return frozenset(("gate", "mcp") if self.gated else ("mcp",))

    def offers(self, tool: Tool) -> bool:
        """Whether a native tool stays on the model's list. Taking the others off is called the ceiling."""
        if self.mode == "hosted" and is_replaced_when_hosted(tool):
            return False
        return not self.gated or is_listed(self.compiled, tool)


class LaunchPlan(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    files: Files
    stdin: str | None
    notices: list[str]
    """What the start-up summary must say about this launch."""
    required_points: frozenset[Point] = frozenset()
    """The enforcement points that the harness must connect to as it starts, or the keeper stops it."""
    connect_seconds: float = math.inf
    """How long a harness in its own interface has to connect to each required point."""


class SandboxNeeds(NamedTuple):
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
    """The URLs of its model and its login, which the proxy lets it reach."""


class NativeCall(NamedTuple):
    """What a hook's payload says, in the same form for every harness."""

    tool: str
    call: Call | None = None
    """None when the gate has nothing to judge, as with a call that Barry's MCP server judges itself."""
    unreadable: str | None = None
    arguments: Mapping[str, Any] = {}
    finished: bool = False
    """Whether this reports a call that has run, with its `result`."""
    result: Any = None
    conversation: str | None = None
    """The harness's own name for the main conversation, if the payload gives it."""
    turn: Literal["start", "end"] | None = None
    """Set if the payload says that the user has sent a prompt, or that the agent has finished with one."""


class GateFailure(NamedTuple):
    """The harness is running without something that Barry attached, and must be stopped."""

    reason: str


EventReader = Callable[[bytes], Iterable[TranscriptEvent | GateFailure]]
"""Takes each line that a harness prints when it runs without its interface. A `ValueError` skips the line."""


class Flags(NamedTuple):
    never: Collection[str]
    """Flags that replace Barry's settings, switch the gate off, or move the session out from under its keeper."""
    harmless: Collection[str]
    """Under a bound a flag must be known to be harmless, since each release brings new ones."""


class ToolUse(NamedTuple):
    """A model's call to a tool."""

    tool: str
    input: dict[str, Any] | str
    namespace: str | None = None


class SelfTest(NamedTuple):
    """How a scripted model asks this harness for each kind of work."""

    model: str | None
    shell: Callable[[str], ToolUse]
    read: Callable[[str], ToolUse]
    barry_tool: Callable[[str, dict[str, Any]], ToolUse]


@dataclass(frozen=True, kw_only=True)
class Adapter:
    interface: int
    title: str
    program: str
    install_hint: str
    tested: str | None
    """The version that the tests run. None if the adapter follows the harness's documentation alone."""
    oldest: str | None
    """Before this version, the gate is not known to fail closed."""
    asks: bool
    """Whether its interface can show an `ask` as a prompt of its own."""
    tools: NativeTools
    flags: Flags
    plan: Callable[[LaunchContext], LaunchPlan]
    sandbox_needs: Callable[[Policy, Mapping[str, str], str | None], SandboxNeeds]
    """Takes the policy, the user's environment and the endpoint."""
    read_hook: Callable[[bytes], NativeCall]
    answer_hook: Callable[[NativeCall, Decision, bool], bytes]
    """The last argument says whether a person sits at the harness's interface."""
    event_reader: Callable[[], EventReader]
    read_limits: Callable[[LimitsRequest], Limits] = field(default=lambda _: Limits())
    """What the harness's own settings forbid, which must hold wherever Barry replaces its tools or settings."""
    self_test: SelfTest | None = None
    """None if the harness can't be pointed at a scripted model."""
    stays_offered: tuple[str, ...] = ()
    """Native tools that the ceiling can't remove, so that the gate alone holds them."""
    gaps: tuple[str, ...] = ()
    """What still gets past the gate under a bound, in a phrase each."""

    def check_arguments(self, arguments: Sequence[str], *, sealed: bool) -> None:
        for flag in (argument.partition("=")[0] for argument in arguments if argument.startswith("-")):
            # `-cKEY=VALUE` is `-c`, and `-xc` may be.
            short = () if flag in self.flags.harmless or flag[1:2] == "-" else (f"-{letter}" for letter in flag[1:])
            if not {flag, *short}.isdisjoint(self.flags.never) or (sealed and flag not in self.flags.harmless):
                raise Refusal(f"{self.title}'s `{flag}` could undo this session's policy; leave it out.")
