"""Runs a harness under a keeper, in its own interface or one turn at a time, and stops one that is unguarded."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import trio

from barry.harnesses.adapter import Adapter, GateFailure, LaunchContext, LaunchPlan
from barry.harnesses.launching import ENDPOINT_KEY
from barry.harnesses.registry import adapter_for
from barry.home import SESSION, Home
from barry.ipc import commands
from barry.ipc.client import Client
from barry.keeper.harness_variables import HarnessVariables, read_harness_variables, variables_for_harness
from barry.keeper.meter import BudgetReached, Meter
from barry.keeper.processes import TERMINAL_CLOSED, run_attached, run_piped
from barry.keeper.relays import run_login_relay
from barry.keeper.session import Keeper
from barry.launch.coverage import unenforced
from barry.launch.left_out import describe_trust
from barry.launch.prepare import PreparedLaunch, open_profile, prepare_launch
from barry.launch.request import SessionSpec
from barry.launch.versions import require_passed
from barry.policy.decide import CompiledPolicy
from barry.protocol.keeper import Point
from barry.protocol.messages import Refusal, first_error
from barry.protocol.policy import HarnessLimits
from barry.protocol.sessions import Outcome
from barry.protocol.transcript import Prompted, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded, Used
from barry.sandbox.rights import restricts_network
from barry.sandbox.start import SandboxRequest
from barry.sandbox.variables import without_proxy_for_loopback
from barry.system.leftover_processes import kill_marked

_REPORT_SECONDS = 2  # the daemon's report that the harness connected may arrive after the harness's own events
_ATTACH_SECONDS, _START_SECONDS = 15, 30
_GATE_FIRST_SECONDS = 4  # after the MCP server has connected, which a harness starts at the same time
_ERROR_LINES = 5
_POLL_SECONDS = 0.05
_NOT_CONNECTED: dict[Point, str] = {
    "gate": "Barry's gate did not load in {}, so it was stopped. Update it, and check its managed settings.",
    "mcp": "{} did not connect to Barry's MCP server, so it was stopped. `barry status` may say why.",
}


class Agent:
    def __init__(
        self,
        spec: SessionSpec,
        adapter: Adapter,
        keeper: Keeper,
        prepared: PreparedLaunch,
        login_relay: str | None,
        in_settings: HarnessVariables,
    ) -> None:
        self.keeper, self._login_relay, self._in_settings = keeper, login_relay, in_settings
        self.status = 0
        """How the harness exited from its last turn."""
        self._spec, self._adapter, self._prepared = spec, adapter, prepared
        self._compiled = CompiledPolicy(keeper.resolved.policy)
        self._has_lost_terminal = False
        self.meter = Meter(Home.from_environment(), keeper.id, keeper.resolved.policy, spec.launch, adapter)
        self.has_reached_budget = False
        self.shell_variables: dict[str, str] = {}

    async def plan(self, prompt: str | None) -> LaunchPlan:
        keeper, launch = self.keeper, self._spec.launch
        assert launch.mode not in ("mcp", "exec", "run", "tracked")
        own_variables, network = self._own_variables(), self._in_settings.network
        overridden = [name for name, value in network.items() if keeper.environment.get(name, value) != value]
        request = LaunchContext(
            session=keeper.id,
            compiled=self._compiled,
            program=self._prepared.program.path,
            folder=keeper.folder,
            gate_command=keeper.gate_command,
            mcp_command=keeper.mcp_command,
            environment=keeper.environment | own_variables,
            shell_variables=self._for_shell([*own_variables, *overridden]),
            overridden_variables=overridden,
            has_secrets=bool(
                keeper.secrets.keys() - {ENDPOINT_KEY} or keeper.withholds_secrets or keeper.session_secrets.swaps
            ),
            interactive=launch.interactive,
            mode=launch.mode,
            prompt=prompt,
            model=launch.model,
            endpoint=keeper.endpoint,
            arguments=self._spec.arguments,
            conversation=keeper.conversation,
            wrap_in_sandbox=keeper.wrap_in_sandbox,
            nests=bool(self._prepared.sandbox_request and self._prepared.sandbox_request.nests),
            gate_has_loaded=keeper.attached["gate"].is_set(),
            login_relay=self._login_relay,
            has_budget=self.meter.has_limits,
            is_wrapped=bool(launch.wrapped),
        )
        plan = await trio.to_thread.run_sync(self._adapter.plan, request)
        for path, content in plan.files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(content, str):
                path.write_text(content, encoding="utf-8")
            else:
                path.symlink_to(content)
        return plan._replace(command=keeper.wrap_in_sandbox(plan.command))

    def _own_variables(self) -> dict[str, str]:
        keeper, policy = self.keeper, self._compiled.policy
        real = keeper.real_environment
        replaced = keeper.session_secrets.replaced_variables
        is_direct = bool(keeper.session_secrets.proxy.password)
        urls = self._adapter.sandbox_needs(policy, real, keeper.endpoint).urls if is_direct else ()
        keys = self._adapter.own_keys(replaced, policy, real)
        return variables_for_harness(real, keys, urls, keeper.environment)

    def _for_shell(self, as_in_the_session: Collection[str]) -> dict[str, str]:
        """What the shell must have, since it would inherit another value or get one from the harness's settings."""
        real, shown = self._in_settings.for_shell, self.keeper.session_secrets.for_harness_shell
        variables = {name: self.keeper.environment.get(name, "") for name in as_in_the_session} | self.shell_variables
        return variables | {name: value for name, value in shown.items() if name in variables or value != real[name]}

    def summary(self, plan: LaunchPlan) -> dict[str, Any]:
        launch, policy, program = self._spec.launch, self._compiled.policy, self._prepared.program
        notices = [*filter(None, [program.warning]), *self._prepared.limits.notices, *plan.notices]
        if launch.mode == "guest":
            gaps = unenforced(policy, gated=False, sandboxed=policy.sandboxed)
            notices.append(
                f"{self._adapter.title}'s own tools are not gated" + (f"; unenforced: {gaps}" if gaps else "")
            )
        if launch.interactive and policy.budgets:
            notices.append("no budget holds this session, since a harness's own interface reports no tokens")
        harness = f"{launch.harness}, {launch.mode}"
        summary = self.keeper.summary(harness, self._prepared.sandbox, notices)
        trust = describe_trust(self._compiled, launch.harness) if launch.mode != "guest" else {}
        return summary | trust | {"worktree": launch.worktree}

    async def run_in_terminal(self, plan: LaunchPlan) -> None:
        async with trio.open_nursery() as nursery:
            for point in plan.required_points:
                nursery.start_soon(self._require_rest_connected, point, plan.required_points, _ATTACH_SECONDS)
            if not self._spec.launch.wrapped:  # an editor may start a harness long before its first conversation
                nursery.start_soon(self._require_connected, plan.required_points, plan.connect_seconds)
            ended = await run_attached(plan.command, plan.environment, self._compiled.policy.workspace, terminal=True)
            nursery.cancel_scope.cancel()
        self.status, self.keeper.outcome = ended.status, Outcome.of_exit(*ended)

    async def _require_rest_connected(self, first: Point, points: Collection[Point], seconds: float) -> None:
        """An interface may wait any time for a login or for trust, so the clock starts with its first connection."""
        await self.keeper.attached[first].wait()
        await self._require_connected(points, seconds)

    async def _require_gate_first(self, plan: LaunchPlan) -> None:
        if plan.awaits_gate:
            await self._require_connected(["gate"], _START_SECONDS)

    async def _require_connected(self, points: Collection[Point], seconds: float) -> None:
        for point in sorted(points):
            with trio.move_on_after(seconds) as waiting:
                await self.keeper.attached[point].wait()
            if waiting.cancelled_caught:
                raise Refusal(_NOT_CONNECTED[point].format(self._adapter.title))

    async def take_turn(self, prompt: Prompted, plan: LaunchPlan | None = None) -> TurnEnded:
        """A turn succeeds only if the harness both says so and exits with 0. Raises `Refusal` if it ran unguarded."""
        keeper, ended = self.keeper, TurnEnded(False, "the turn was interrupted")
        keeper.record(prompt)
        keeper.checkpoint_turn("start")
        with trio.CancelScope() as keeper.turn:
            try:
                plan = plan or await self.plan(prompt.text)
            except Refusal as error:  # nothing has run, and the next prompt may do better
                ended = TurnEnded(False, str(error))
            else:
                try:
                    self.meter.check()
                    ended = await self._run_turn(plan)
                except* BudgetReached as errors:
                    self.has_reached_budget, ended = True, TurnEnded(False, str(first_error(errors)))
        keeper.checkpoint_turn("end")
        ended = keeper.mask.value(ended)
        keeper.record(ended)
        unfinished = Outcome("stopped", TERMINAL_CLOSED) if self._has_lost_terminal else Outcome("failed", ended.text)
        keeper.outcome = Outcome("succeeded") if ended.succeeded else unfinished
        return ended

    async def _run_turn(self, plan: LaunchPlan) -> TurnEnded:
        read, ended, native_calls = self._adapter.event_reader(), None, set[str]()

        async def take_line(line: bytes) -> None:
            nonlocal ended
            events: list[TranscriptEvent | GateFailure] = []
            with suppress(ValueError, RecursionError):
                events += read(line)
            for event in events:
                if isinstance(event, GateFailure):
                    raise Refusal(event.reason)
                await self._check_guarded(event, plan, native_calls)
                if isinstance(event, TurnEnded):
                    ended = event
                else:
                    self.keeper.record(event)
                if isinstance(event, Used):
                    self.meter.add(event)

        async def poll_for_usage() -> None:
            while True:
                await trio.sleep(_POLL_SECONDS)
                await take_line(b"")
                self.meter.check(is_reached_enough=False)  # others may have spent from the same budget

        hosted = self._spec.launch.mode == "hosted"
        async with trio.open_nursery() as nursery:
            if self.meter.is_on:
                nursery.start_soon(poll_for_usage)
            if plan.awaits_gate:
                nursery.start_soon(partial(self._require_rest_connected, "mcp", ["gate"], _GATE_FIRST_SECONDS))
            (status, stopped_by), error_output = await run_piped(
                plan,
                self._compiled.policy.workspace,
                take_line,
                takes_sigterm=not hosted,
                before_input=partial(self._require_gate_first, plan),
            )
            nursery.cancel_scope.cancel()
        self.status, self._has_lost_terminal = status, stopped_by == TERMINAL_CLOSED
        if ended and (status == 0 or not ended.succeeded):
            return ended
        last_lines = "\n".join(self.keeper.mask.text(error_output).splitlines()[-_ERROR_LINES:])
        return TurnEnded(
            False, f"the harness ended with status {status} before it finished its turn\n{last_lines}".strip()
        )

    async def _check_guarded(self, event: TranscriptEvent, plan: LaunchPlan, native_calls: set[str]) -> None:
        """No call to a harness's own tool may succeed without the gate. `native_calls` collects their ids."""
        if isinstance(event, Said | ToolCalled) or (isinstance(event, TurnEnded) and event.succeeded):
            await self._require_connected(plan.required_points, _REPORT_SECONDS)
        if isinstance(event, ToolCalled) and event.tool in self._adapter.tools and self._spec.launch.mode != "guest":
            native_calls.add(event.id)
        if isinstance(event, ToolFinished) and event.id in native_calls and not event.failed:
            await self._require_connected(["gate"], _REPORT_SECONDS)


@asynccontextmanager
async def open_agent(
    client: Client, spec: SessionSpec, show_notice: Callable[[str], None] | None, adapter: Adapter | None = None
) -> AsyncIterator[Agent]:
    """The session is live inside this block."""
    launch, adapter = spec.launch, adapter or adapter_for(spec.launch.harness)
    usual_data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    os.environ.update(open_profile(launch.harness, spec.granted.resolved))  # the adapter reads its folder from there
    prepared = prepare_launch(adapter, spec)
    if prepared.login:  # its helper may ask for a code at the terminal
        commands.need_own_process()
    home = Home.from_environment()
    keeper = Keeper(home, spec, show_notice)
    limits = HarnessLimits(prepared.limits.rules, prepared.limits.bounds)
    if launch.mode != "guest":
        # Barry's own tests have never run Seatbelt, so there the self-test is also its first trial with this harness.
        is_tried = sys.platform == "linux" or not prepared.sandbox.sandboxed
        await require_passed(home, launch.harness, adapter, prepared.program, show_notice, is_tried_here=is_tried)
    in_settings = read_harness_variables(adapter, launch, spec.granted.resolved.policy, os.environ)
    with run_login_relay(prepared.login) if prepared.login else nullcontext() as relay:
        request = _with_relay(prepared.sandbox_request, relay)
        async with keeper.open_session(client, os.environ | in_settings.network, request, limits, in_settings):
            if relay and not restricts_network(keeper.resolved.policy):
                keeper.environment |= without_proxy_for_loopback(keeper.environment)
            try:
                agent = Agent(spec, adapter, keeper, prepared, relay, in_settings)
                if os.environ.get("XDG_DATA_HOME", usual_data) != usual_data:  # it moves other programs' data too
                    agent.shell_variables["XDG_DATA_HOME"] = usual_data
                async with agent.meter.running():
                    yield agent
            finally:
                # What a person left running in the background, on quitting the harness normally, is theirs to keep.
                ends_with_its_sandbox = request and request.has_mounts
                if not (launch.interactive and keeper.outcome.status == "succeeded") and not ends_with_its_sandbox:
                    kill_marked(SESSION, keeper.id)


def _with_relay(request: SandboxRequest | None, relay: str | None) -> SandboxRequest | None:
    if not (request and relay):
        return request
    return request._replace(sandbox_needs=request.sandbox_needs._replace(urls=(*request.sandbox_needs.urls, relay)))
