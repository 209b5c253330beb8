"""Holds a session's listening sockets, and hands them to the daemon's actors whenever they ask.

So the session outlasts any crash of the daemon, and it ends, with its token, when this process does.
"""

import os
import shutil
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio

from barry.clients import client_command
from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.launching import ENDPOINT_KEY
from barry.harnesses.registry import adapter_for
from barry.home import SESSION, SESSION_IDENTITY, SESSION_TOKEN, Home
from barry.ipc.client import Client
from barry.ipc.wire import FrameStream, listen
from barry.keeper import folders, journal
from barry.keeper.actor_connections import ENFORCEMENT_POINTS, ActorConnections
from barry.keeper.checkpoints import Checkpoints
from barry.keeper.harness_variables import HarnessVariables
from barry.keeper.identity_variables import identity_variables
from barry.keeper.relays import serve_relays
from barry.keeper.secrets import SessionSecrets
from barry.keeper.set_aside import SetAside
from barry.launch.coverage import HIDDEN_EDITS, summarise
from barry.launch.request import SessionSpec
from barry.policy.decide import is_restricted, without_denied_secrets
from barry.protocol.keeper import (
    Attached,
    CheckpointTaken,
    Handover,
    Interrupt,
    JournalGrew,
    Point,
    ProxySettings,
    ShowNotice,
    Stop,
    Swap,
    SwapsChanged,
    TakeCheckpoint,
    ToKeeper,
)
from barry.protocol.messages import Refusal, first_error
from barry.protocol.policy import HarnessLimits
from barry.protocol.resolver import ResolvedPolicy
from barry.protocol.sessions import Launch, OpenSession, Outcome
from barry.protocol.transcript import Linked, Noticed, Prompted, Queued, TranscriptEvent
from barry.sandbox.choice import SandboxChoice
from barry.sandbox.control import enter_command
from barry.sandbox.git.credentials import Credential
from barry.sandbox.git.user_settings import GitSettings
from barry.sandbox.init import open_without_sandbox
from barry.sandbox.new_files import NewProtectedFiles
from barry.sandbox.preferences import make_missing
from barry.sandbox.rights import forget_compiled_rules
from barry.sandbox.start import Sandbox, SandboxRequest, open_sandbox
from barry.sandbox.watcher.plan import ProgramPlan
from barry.sandbox.watcher.start import WatcherChoice, choose_watcher, plan_programs
from barry.secrets.explanations import withheld_from_git
from barry.secrets.masking import Mask
from barry.secrets.stand_ins import to_mask
from barry.system.notes import leave_note
from barry.wording import printable

_OWN_SECRETS = ("BARRY_SECRET", ENDPOINT_KEY)
_CREDENTIAL_ENDINGS = ("_API_KEY", "_TOKEN", "_SECRET", "_SECRET_ACCESS_KEY")
_MOST_TURNS_QUEUED = 100
_OUTCOME_PLACEHOLDER = b" " * 4096


class Stopped(Refusal):
    def __init__(self) -> None:
        super().__init__("the session was stopped.")


class Keeper:
    resolved: ResolvedPolicy
    endpoint: str | None
    secrets: dict[str, str]
    mask: Mask
    environment: dict[str, str]
    """The session's variables: the user's, the identity's secrets, and the session's token in place of Barry's own."""
    real_environment: dict[str, str]
    """The same before any secret had a stand-in."""
    session_secrets: SessionSecrets
    _tasks: trio.Nursery

    def __init__(self, home: Home, spec: SessionSpec, show_notice: Callable[[str], None] | None) -> None:
        """Without `show_notice`, the daemon's notices go to the transcript."""
        self.id, self._spec = spec.id, spec
        self.folder = home.sessions / self.id
        self.outcome = Outcome("failed", "it was interrupted")
        self.sandbox: Sandbox | None = None
        self.watcher = WatcherChoice(False)
        self.conversation = spec.conversation
        self.attached: defaultdict[Point, trio.Event] = defaultdict(trio.Event)
        self.turn = trio.CancelScope()
        """The current turn, which the daemon may interrupt."""
        self.on_event: Callable[[TranscriptEvent], None] = lambda _: None
        """Is called with each event of the transcript, masked."""
        self._queue_turn, self.queued_turns = trio.open_memory_channel[Prompted](_MOST_TURNS_QUEUED)
        self._home, self._show_notice = home, show_notice or (lambda text: self.record(Noticed(text)))
        self._journal = journal.Writer(home.keeper_journal(self.id))
        self._listeners: dict[str, list[socket.socket]] = {}
        self._environments: dict[str, Mapping[str, str]] = {}
        self._reachable: tuple[str, ...] = ()
        self._actors = ActorConnections(home, lambda it: self._listeners.get(it, ()), self._handover_for, self._handle)
        self._swaps: tuple[Swap, ...] = ()
        self._other_secrets: list[Mapping[str, str]] = []
        self._journal_grew = trio.Event()
        self._work = trio.CancelScope()
        self._programs_to_watch: ProgramPlan | None = None
        self._set_aside = SetAside(home, self.id, self._show_notice)
        self._checkpoints: Checkpoints | None = None

    @property
    def gate_command(self) -> list[str]:
        return self._client("hook.py", "gate")

    @property
    def mcp_command(self) -> list[str]:
        return self._client("mcp_relay.py", "mcp")

    def wrap_in_sandbox(self, command: Sequence[str]) -> list[str]:
        """The command that runs this one in the session's sandbox and under its watcher, if it has either."""
        return [*(enter_command(self._home, self.id) if self.sandbox or self.watcher.watched else ()), *command]

    def record(self, event: TranscriptEvent) -> None:
        if isinstance(event, Linked):
            if event.conversation == self.conversation:
                return
            self.conversation = event.conversation
        self._journal.append(entry := journal.entry_for(event, self.mask))
        self.on_event(entry.event)
        self._journal_grew.set()

    def summary(self, harness: str, choice: SandboxChoice, notices: list[str]) -> dict[str, Any]:
        notices = [*notices, *self.session_secrets.notices]
        return summarise(self._spec, self.resolved, harness, choice, self.sandbox, self.watcher, notices)

    def warnings_for_a_command(self, choice: SandboxChoice) -> list[str]:
        """What a session that prints no summary has to say of its enforcement."""
        warnings = []
        if choice.wanted and not choice.sandboxed:
            checked = "file and network rules apply only to the command line"
            checked += ", but for what Landlock holds outside the workspace" * choice.landlocked
            warnings.append(f"there is no sandbox, so {checked}: {choice.why_not}")
        if self.watcher.is_refused:
            checked = "shell rules apply only to the command line"
            warnings.append(f"there is no program watcher, so {checked}: {self.watcher.why_not}")
        for path, cause in self.sandbox.unreadable.items() if self.sandbox else ():
            warnings.append(f"{path} is hidden whole, since {cause}.")
        for path in self.sandbox.edited if self.sandbox else ():
            warnings.append(f"{path} is shown as git has it, without your uncommitted edits; {HIDDEN_EDITS}.")
        return warnings + [f"{notice}." for notice in self.session_secrets.notices]

    def stop(self) -> None:
        """Makes `open_session` raise `Stopped`."""
        self._work.cancel()

    def checkpoint_turn(self, moment: Literal["start", "end"]) -> None:
        """In the background. A session that isn't hosted ends with its one turn, and so stays at work until then."""
        if moment == "start" or self._spec.launch.mode == "hosted":
            self._tasks.start_soon(self._take_checkpoint, TakeCheckpoint.at_turn(moment))

    async def _take_checkpoint(self, request: TakeCheckpoint) -> str | None:
        if request.kind == "idle":
            await self._set_aside.sweep()
        return await self._checkpoints.take(request) if self._checkpoints else None

    def _client(self, program: str, point: str) -> list[str]:
        return [*client_command(program), str(self._home.session_socket(self.id, point))]

    @asynccontextmanager
    async def open_session(
        self,
        client: Client,
        environment: Mapping[str, str],
        sandbox_request: SandboxRequest | None = None,
        harness_limits: HarnessLimits = HarnessLimits(),  # noqa: B008 (it is frozen)
        harness_variables: HarnessVariables = HarnessVariables(),  # noqa: B008
    ) -> AsyncIterator[None]:
        """The session is live inside this block. Set `outcome` before leaving it."""
        forget_compiled_rules()
        spec = self._spec
        landlocked = bool(sandbox_request and sandbox_request.landlocked)
        sandboxed = bool(sandbox_request) and not landlocked
        self.watcher = choose_watcher(spec.granted.resolved.policy, sandboxed=sandboxed)
        request = OpenSession(
            id=spec.id,
            selection=spec.selection,
            granted=spec.granted,
            launch=spec.launch,
            title=spec.title,
            sandboxed=sandboxed,
            landlocked=landlocked,
            watched=self.watcher.watched,
            resumes=spec.resumes,
            attended=_is_attended(spec),
            harness_limits=harness_limits,
        )
        with ExitStack() as stack:
            with folders.claiming(self._home):
                control = self._listen(stack, has_watcher=sandboxed or self.watcher.watched)
            async with trio.open_nursery() as self._tasks:
                self._tasks.start_soon(trio.serve_listeners, self._actors.serve, [control])
                self._tasks.start_soon(self._announce_journal)
                await self._open(client, request, environment)
                self.session_secrets.in_harness_settings(harness_variables)
                if sandbox_request:  # first, so that none of these counts as a file that the session has made
                    make_missing(sandbox_request.sandbox_needs)
                try:
                    async with (
                        self._with_checkpoints() if self.resolved.policy.checkpoints else nullcontext(),
                        self._set_aside.around_session(),
                        self._confined(sandbox_request, environment),
                    ):
                        self._note_protected_files((sandbox_request or SandboxRequest()).sandbox_needs)
                        self._connect_proxy(stack, environment)
                        await self._announce_swaps()
                        self._actors.session_is_open.set()
                        with self._work:
                            yield
                        if self._checkpoints:  # now, so that it doesn't slow down the rest of the end
                            self._checkpoints.drop_unsaved_start()
                except* Refusal as errors:
                    self.outcome = Outcome("failed", str(first_error(errors)))
                    raise
                finally:
                    if self._work.cancelled_caught:
                        self.outcome = Outcome("stopped")
                    await self._end()
                    self._tasks.cancel_scope.cancel()
        if self._work.cancelled_caught:
            raise Stopped

    def _listen(self, stack: ExitStack, *, has_watcher: bool) -> trio.SocketListener:
        home = self._home
        try:
            self.folder.mkdir(mode=0o700)
        except FileExistsError:
            raise Refusal("this session is running already.") from None
        stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        for point in ("gate", "mcp"):
            self._listeners[point] = [stack.enter_context(listen(home.session_socket(self.id, point)))]
        if has_watcher:
            self._listeners["gate"].append(stack.enter_context(listen(home.session_socket(self.id, "watcher"))))
        control = stack.enter_context(trio.socket.from_stdlib_socket(listen(home.keeper_socket(self.id))))
        stack.callback(home.keeper_socket(self.id).unlink, missing_ok=True)
        return trio.SocketListener(control)

    async def _open(self, client: Client, request: OpenSession, environment: Mapping[str, str]) -> None:
        opened = await client.call(request)
        with suppress(OSError):  # reserves the space now, as the disk may be full by the end
            self._home.keeper_outcome(self.id).write_bytes(_OUTCOME_PLACEHOLDER)
        self.resolved, self.endpoint = opened.resolved, opened.endpoint
        self.secrets = opened.secrets | {name: environment[name] for name in _OWN_SECRETS if name in environment}
        self.environment = without_denied_secrets(opened.resolved.policy, environment) | opened.secrets
        keys = {name: value for name, value in environment.items() if name.endswith(_CREDENTIAL_ENDINGS)}
        self.withholds_secrets = bool(opened.withheld)
        self._other_secrets = [keys, opened.withheld, self.secrets, {SESSION_TOKEN: opened.token}]
        self.mask = Mask(*self._other_secrets)
        self.environment.pop("BARRY_SECRET", None)
        self.real_environment = self.environment
        self.session_secrets = SessionSecrets(opened.resolved.policy, environment, self.folder)
        self.environment = self.session_secrets.in_variables(self.environment, opened.secrets)
        self.environment |= without_denied_secrets(
            opened.resolved.policy, identity_variables(opened.resolved.policy, self.environment)
        )
        self.environment |= {
            SESSION_TOKEN: opened.token,
            SESSION_IDENTITY: opened.resolved.policy.identity,
            SESSION: self.id,
            "BARRY_HOME": str(self._home.root),
        }
        if self.watcher.watched:
            self._programs_to_watch = plan_programs(opened, self.id, _harness_program(self._spec.launch))
        self._environments |= {"mcp": self.environment, "runs": environment}

    def _connect_proxy(self, stack: ExitStack, user_environment: Mapping[str, str]) -> None:
        helpers, has_own_network = self.sandbox and self.sandbox.git_helpers, bool(self._listeners.get("proxy"))
        workspace = Path(self.resolved.policy.workspace)
        git_settings = self.sandbox.git_settings if self.sandbox else GitSettings(workspace, user_environment)
        variables, listeners = self.session_secrets.connect_proxy(
            stack, git_settings, helpers, has_own_network=has_own_network
        )
        self.environment |= variables
        self._listeners["proxy"] = listeners = self._listeners.get("proxy") or listeners
        if listeners:
            port = listeners[0].getsockname()[1]
            self.environment |= self.session_secrets.lead_tools_to_proxy(port, self.environment)
        self._environments["proxy"] = self.session_secrets.own_proxies

    async def _announce_swaps(self) -> None:
        if (swaps := self.session_secrets.swaps) != self._swaps:
            self._swaps, self.mask = swaps, Mask(*self._other_secrets, *to_mask(swaps))
            await self._actors.send_to(ENFORCEMENT_POINTS, SwapsChanged(swaps))

    @asynccontextmanager
    async def _with_checkpoints(self) -> AsyncIterator[None]:
        launch = self._spec.launch
        is_gated = launch.mode not in ("guest", "mcp")
        self._checkpoints = checkpoints = Checkpoints(self._home, self.id, self.resolved.policy, self._show_notice)
        async with checkpoints.around_session(
            waits_for_a_prompt=is_gated and (launch.interactive or launch.mode == "hosted")
        ):
            if not is_gated:  # no call would wait for it
                await checkpoints.start_is_saved.wait()
            yield

    def _note_protected_files(self, needs: SandboxNeeds) -> None:
        if is_restricted(policy := self.resolved.policy):
            self._set_aside.watch(NewProtectedFiles(policy, needs, self.sandbox.searched if self.sandbox else None))

    def _confined(
        self, sandbox_request: SandboxRequest | None, user_environment: Mapping[str, str]
    ) -> AbstractAsyncContextManager[None]:
        programs = self._programs_to_watch
        if sandbox_request:
            return self._sandboxed(sandbox_request, user_environment, programs)
        return open_without_sandbox(self._home, self.id, programs) if programs else nullcontext()

    @asynccontextmanager
    async def _sandboxed(
        self, sandbox_request: SandboxRequest, user_environment: Mapping[str, str], programs: ProgramPlan | None
    ) -> AsyncIterator[None]:
        async with open_sandbox(
            self._home,
            self.id,
            self.resolved.policy,
            sandbox_request,
            self.environment,
            self.session_secrets.stand_ins,
            programs,
        ) as sandbox:
            self.sandbox, self._listeners["proxy"] = sandbox, [*sandbox.listeners]
            self._reachable = sandbox_request.sandbox_needs.urls
            self.environment |= sandbox.variables
            try:
                async with serve_relays(
                    sandbox, self.folder, user_environment, self._credential_for_the_session, self._announce_swaps
                ):
                    yield
            finally:
                has_started = self._spec.launch.interactive and self.attached["gate"].is_set()
                sandbox.preferences.carry_back(user_environment, interface_started=has_started)
                set_aside = self._home.set_aside / self.id[:8]
                for notice in list(sandbox.preferences.take_back(set_aside, interface_started=has_started)):
                    with suppress(OSError):  # the terminal is gone
                        self._show_notice(printable(notice))

    async def _credential_for_the_session(self, credential: Credential) -> Credential | None:
        if not (given := self.session_secrets.credential_for_the_session(credential)):
            leave_note(self.folder, withheld_from_git(credential.get("host", "")))
        await self._announce_swaps()
        return given

    async def _end(self) -> None:
        """The outcome goes in a file, which the daemon reads now or whenever it next runs."""
        for _ in range(self.queued_turns.statistics().current_buffer_used):
            self.record(Noticed(f"The session ended before this turn began: {self.queued_turns.receive_nowait().text}"))
        try:
            self._journal.flush()
        except OSError as error:
            with suppress(OSError):
                self._show_notice(f"The end of this session's transcript could not be kept: {error.strerror}.")
        self._journal.close()
        path = self._home.keeper_outcome(self.id)
        with suppress(OSError), path.open("r+b" if path.exists() else "wb") as file:
            file.write(msgspec.json.encode(self.mask.value(self.outcome)))
        await self._actors.hang_up()

    def _handover_for(self, point: Point) -> Handover:
        if point == "sessions":  # which reads the journal, and may have missed some of it
            self._journal_grew.set()
        variables = {os.fsencode(name): os.fsencode(it) for name, it in self._environments.get(point, {}).items()}
        proxy = self.session_secrets.proxy if point == "proxy" else ProxySettings()
        swaps = self._swaps if point in ENFORCEMENT_POINTS else ()
        return Handover(variables, self.secrets, self._reachable, swaps, proxy)

    async def _answer_checkpoint(self, connection: FrameStream, request: TakeCheckpoint) -> None:
        objection = await self._take_checkpoint(request)
        is_owners_command = self._spec.launch.mode == "run"  # written in a manifest, and not by an agent
        await connection.send(CheckpointTaken(request.id, None if is_owners_command else objection))

    def _handle(self, point: Point, message: ToKeeper, connection: FrameStream) -> None:
        match message:
            case TakeCheckpoint():
                self._tasks.start_soon(self._answer_checkpoint, connection, message)
            case ShowNotice(text):
                self._show_notice(text)
            case Attached(conversation):
                self.attached[point].set()
                if conversation:
                    self.record(Linked(conversation))
            case Stop():
                self.stop()
            case Interrupt():
                self.turn.cancel()
            case Prompted():
                self._queue(message)

    def _queue(self, prompt: Prompted) -> None:
        try:
            self._queue_turn.send_nowait(prompt)
        except trio.WouldBlock:
            self._show_notice(f"A prompt was dropped, since {_MOST_TURNS_QUEUED} are waiting already.")
            return
        if self.queued_turns.statistics().current_buffer_used:  # an idle agent has taken it at once
            self.record(Queued(prompt.text, prompt.turn))

    async def _announce_journal(self) -> None:
        while True:
            await self._journal_grew.wait()
            self._journal_grew = trio.Event()
            await journal.retry_while_disk_is_full(self._journal.flush)
            await self._actors.send_to(["sessions"], JournalGrew())


def _harness_program(launch: Launch) -> str | None:
    return (
        None if launch.mode in ("exec", "run") else "" if launch.mode == "mcp" else adapter_for(launch.harness).program
    )


def _is_attended(spec: SessionSpec) -> bool:
    """A hosted session's questions reach its renderer, and a run's reach a console if one is watching."""
    return (
        spec.launch.interactive
        or spec.launch.mode == "hosted"
        or bool(spec.granted.resolved.policy.run)
        or os.isatty(2)
    )
