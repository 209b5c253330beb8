"""What Barry asks of each harness's adapter."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from barry.harnesses.added_tools import AddedTool
from barry.harnesses.limits import Limits, LimitsRequest
from barry.harnesses.native_tools import NativeTools, is_replaced_when_hosted
from barry.policy.decide import CompiledPolicy, is_listed
from barry.policy.ungated import holds_without_gate
from barry.protocol.keeper import Point
from barry.protocol.messages import Refusal
from barry.protocol.policy import Call, Decision, Policy, Tool
from barry.protocol.resolver import Mode
from barry.protocol.transcript import TranscriptEvent

INTERFACE = 3
"""Goes up whenever this file changes in a way that another package's adapter would notice."""
SERVER = "barry"
"""The name of Barry's MCP server in every harness."""

_FLAG = re.compile(r"-[^\s-]|--[^\s=-][^\s=]*(?:=|\Z)|--?\Z")
"""Not a prompt that begins as a list does, with `- `."""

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
    gate_has_loaded: bool = False
    """Whether the gate has connected in an earlier turn of this session."""
    shell_variables: Mapping[str, str] = {}
    """What the agent's shell must have in place of the harness's own values, such as a stand-in for the model's key."""
    overridden_variables: Collection[str] = ()
    """Those that the harness's own settings set too, where `environment` must win, since it leads to Barry's proxy."""
    has_secrets: bool = False
    """Whether the gate must see each tool's result, to mask the secrets in it."""
    is_wrapped: bool = False
    """Whether `arguments` are a whole command line of the harness's, which chooses its mode and its conversation."""
    has_budget: bool = False
    """Whether each model call's tokens must be reported in full as that call ends."""
    login_relay: str | None = None
    """The URL of the relay that adds the login to each request for the model, if the adapter asked for one."""

    @property
    def gated(self) -> bool:
        return self.mode != "guest"

    @property
    def sealed(self) -> bool:
        """Whether the ways round the gate must be closed."""
        return self.gated and self.compiled.restricted

    @property
    def trusted(self) -> bool:
        """Whether a sealed session loads the repository's parts, and other MCP servers, all the same."""
        return self.sealed and self.compiled.policy.trust.is_given

    @property
    def skips_repository(self) -> bool:
        return self.sealed and not self.trusted

    @property
    def holds_without_gate(self) -> bool:
        """Whether the sandbox, the watcher and the proxy hold a command or a read that never comes to the gate."""
        return self.sealed and holds_without_gate(self.compiled)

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
    awaits_gate: bool = False
    """Whether `stdin` is held back until the gate has connected, for a harness that would go on without it."""


class Copy(NamedTuple):
    """A file that a harness writes in place, though `barry-self` protects it. The session gets a copy.

    A script can write the copy too, so only settings that loosen nothing go back to the file.
    """

    path: str
    preferences: str = ""
    """The keys that go back, as `settings_changes.is_among` reads them."""
    given_at_start: tuple[tuple[str, ...], ...] = ()
    """Questions without a yes to which the harness's interface doesn't start. So they go back if it did start."""
    loosening: str = "*"
    """Where no copy can be mounted, the file is written in place. Then changes to these keys are taken back."""


class SandboxNeeds(NamedTuple):
    """What a program needs of a sandbox in order to run at all."""

    programs: tuple[str, ...] = ()
    """Its own files, which stay visible even in a temporary folder."""
    state: tuple[str, ...] = ()
    """Folders that it writes, even in a read-only session."""
    logins: tuple[str, ...] = ()
    """Files that it reads, though `barry-self` denies them."""
    copied: tuple[Copy, ...] = ()
    answers: Mapping[str, str] = {}
    """Protected files in which its interface saves the user's answers, each with the keys that it may change there.

    The watcher saves them if the harness's own process asks. A file with no keys is one that it appends to.
    """
    loaded: tuple[str, ...] = ()
    """Patterns of what it loads from its `state`, such as skills. These are writable only if the policy says so."""
    hidden: tuple[str, ...] = ()
    """Files that hold its login, which a relay outside the sandbox reads for it."""
    ignored: tuple[str, ...] = ()
    """Lines that it would add to git's global ignore file, once it has made a file of `answers`."""
    urls: tuple[str, ...] = ()
    """The URLs of its model and its login, which the proxy lets it reach."""


class OutsideLogin(NamedTuple):
    """What `barry/logins/relay.py` needs in order to log in for a harness."""

    kind: Literal["bedrock", "vertex", "foundry", "helper"]
    environment: dict[str, str]
    """The user's variables, with those of the harness's settings."""
    base_url: str | None
    """None for the provider's usual address."""
    command: str | None = None
    """A shell command of the user's that prints the credential."""
    files: tuple[str, ...] = ()
    """What the sandbox must hide, beyond what the policy does."""


class SettingsVariables(NamedTuple):
    """The variables that a harness's own settings give its shell, in place of those that it inherits."""

    users: Mapping[str, str] = {}
    repositorys: Mapping[str, str] = {}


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
    is_masked: bool = False
    """Set by the gate, if it has replaced a secret in `result`, which the answer must then carry."""
    event: str = ""
    """The harness's name for the hook, which an answer may have to repeat."""
    barry_tool: str | None = None
    """The name of a tool of Barry's MCP server, if the harness's own `allow` rules may count for it."""
    skips_prompt: bool = False
    """Set by the gate, if such a rule names that tool under the name that it had before `barry import`."""
    added_tool: AddedTool | None = None
    """Set for a tool of another MCP server or of a plugin, which only a trusted repository's session can judge."""


class GateFailure(NamedTuple):
    """The harness is running without something that Barry attached, and must be stopped."""

    reason: str


EventReader = Callable[[bytes], Iterable[TranscriptEvent | GateFailure]]
"""Takes each line that a harness prints when it runs without its interface. A `ValueError` skips the line.

While tokens are counted it also gets an empty line often, for a harness that reports them somewhere else.
"""


class Flags(NamedTuple):
    never: Collection[str]
    """Flags that replace Barry's settings, switch the gate off, or move the session out from under its keeper."""
    harmless: Collection[str]
    """Under a bound a flag must be known to be harmless, since each release brings new ones."""


class Wrapping(NamedTuple):
    """What `barry wrap` needs to know of a harness's command line."""

    flags: Collection[str]
    """Those that choose its streams or its conversation. They are harmless there, even if `Flags.never` has them."""
    upkeep: str
    """A regex for the subcommands that start no agent, such as `login`, which run as they do bare."""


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
    own_settings: Mapping[str, str] = {}
    """Variables that keep the user's settings out of a test of the version alone. `{folder}` is an empty folder."""


@dataclass(frozen=True, kw_only=True)
class Adapter:
    interface: int
    title: str
    program: str
    install_hint: str
    tested: str | None
    """The version that the tests run. Any other must pass `self_test`. None if the adapter is unverified."""
    asks: bool
    """Whether its interface can show an `ask` as a prompt of its own."""
    tools: NativeTools
    flags: Flags
    plan: Callable[[LaunchContext], LaunchPlan]
    sandbox_needs: Callable[[Policy, Mapping[str, str], str | None], SandboxNeeds]
    """Takes the policy, the user's environment and the endpoint."""
    read_hook: Callable[[bytes], NativeCall]
    answer_hook: Callable[[NativeCall, Decision, bool], bytes]
    """The last argument says whether a person sits at the harness's interface.

    For a call that has finished, a denial's reason is a note for the agent on what the sandbox stopped.
    """
    event_reader: Callable[[], EventReader]
    read_limits: Callable[[LimitsRequest], Limits] = field(default=lambda _: Limits())
    """What the harness's own settings forbid, which must hold wherever Barry replaces its tools or settings."""
    outside_login: Callable[[Policy, Mapping[str, str], str | None], OutsideLogin | None] = field(
        default=lambda *_: None
    )
    """A login that only works outside a sandbox. It takes what `sandbox_needs` does."""
    key_variables: str = ".*_API_KEY"
    """A regex for the variables that it needs for real, to reach its model."""
    key_files: Callable[[Policy, Mapping[str, str]], Iterable[Path]] = field(default=lambda *_: ())
    """The user's own settings. It needs for real any variable that they name."""
    settings_variables: Callable[[Policy, Mapping[str, str]], SettingsVariables] = field(
        default=lambda *_: SettingsVariables()
    )
    wrapping: Wrapping | None = None
    reports_each_model_call: bool = False
    """Whether its reader gives a `Used` as each model call ends, without which no budget can be held."""
    is_model_alias: Callable[[str], object] = field(default=lambda _: False)
    """For a name such as `opus`, whose price is known only once the harness reports the model that it stands for."""
    self_test: SelfTest | None = None
    """None if the harness can't be pointed at a scripted model."""
    stays_offered: tuple[str, ...] = ()
    """Native tools that the ceiling can't remove, so that the gate alone holds them."""
    gaps: tuple[str, ...] = ()
    """What still gets past the gate under a bound, in a phrase each."""

    def own_keys(self, names: Collection[str], policy: Policy, environment: Mapping[str, str]) -> list[str]:
        files = (path for path in self.key_files(policy, environment) if names and path.is_file())
        settings = b"".join(path.read_bytes() for path in files)
        needed = f"BARRY_ENDPOINT_KEY|{self.key_variables}"
        return [name for name in names if re.fullmatch(needed, name) or os.fsencode(name) in settings]

    def check_arguments(self, arguments: Sequence[str], *, sealed: bool, is_wrapped: bool = False) -> None:
        given = (argument.partition("=")[0] for argument in arguments if _FLAG.match(argument))
        for flag in (flag for flag in given if not (is_wrapped and self.wrapping and flag in self.wrapping.flags)):
            # `-cKEY=VALUE` is `-c`, and `-xc` may be.
            short = () if flag in self.flags.harmless or flag[1:2] == "-" else (f"-{letter}" for letter in flag[1:])
            if not {flag, *short}.isdisjoint(self.flags.never) or (sealed and flag not in self.flags.harmless):
                raise Refusal(f"{self.title}'s `{flag}` could undo this session's policy; leave it out.")
