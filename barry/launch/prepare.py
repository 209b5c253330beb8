"""Reads the harness's own limits and chooses the sandbox, or refuses a launch, before anything is started."""

import os
import shutil
from typing import NamedTuple

from msgspec.structs import replace

from barry.harnesses import registry
from barry.harnesses.accounts import profile_variables
from barry.harnesses.adapter import Adapter, OutsideLogin
from barry.harnesses.limits import Limits, LimitsRequest
from barry.home import Home
from barry.launch.coverage import unenforced
from barry.launch.request import SessionSpec
from barry.policy.decide import is_restricted
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.resolver import HarnessSettings, ResolvedPolicy
from barry.protocol.sessions import Launch
from barry.sandbox.choice import SandboxChoice, can_nest, choose, probe
from barry.sandbox.start import SandboxRequest, request_for

_NO_NESTING = (
    "{title}'s own sandbox can't start inside Barry's here, so the bound `{bound}` holds its limits, "
    "and no approval lifts them"
)


class PreparedLaunch(NamedTuple):
    program: registry.InstalledHarness
    sandbox: SandboxChoice
    sandbox_request: SandboxRequest | None
    limits: Limits
    login: OutsideLogin | None = None


def open_profile(harness: str, resolved: ResolvedPolicy) -> dict[str, str]:
    """Makes the folder of the identity's own profile, if it has one, and returns the variables that lead there."""
    if folder := resolved.adapters.get(harness, HarnessSettings()).profile:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return profile_variables(harness, folder)


def prepare_launch(adapter: Adapter, spec: SessionSpec) -> PreparedLaunch:
    launch, arguments, policy = spec.launch, spec.arguments, spec.granted.resolved.policy
    assert launch.mode not in ("mcp", "exec", "run", "tracked")
    can_seal = launch.mode != "guest" and not policy.trust.is_given
    sealed = can_seal and is_restricted(policy)
    request = LimitsRequest(launch.harness, policy, os.environ, launch.mode, launch.interactive, arguments, sealed)
    limits = adapter.read_limits(request)
    if (
        limits.bounds and not sealed and not policy.trust.is_given
    ):  # with any bound, the harness won't load the repository's settings
        limits = adapter.read_limits(request._replace(sealed=True))
    policy = replace(policy, bounds=(*policy.bounds, *limits.bounds))
    sandbox = choose(policy, launch.sandbox, probe)
    _check_enforcement(adapter, launch, arguments, policy, sandboxed=sandbox.sandboxed)
    program = registry.find_harness(adapter, launch.wrapped, Home.from_environment().self_tests)
    if limits.own_sandbox and not shutil.which("bwrap"):  # the harness may bring its own, which Landlock would stop
        sandbox = sandbox._replace(landlocked=False)
    if not sandbox.is_confined:
        return PreparedLaunch(program, sandbox, None, limits)
    nests = sandbox.sandboxed and limits.own_sandbox is not None and can_nest(policy, limits.own_sandbox)
    if sandbox.sandboxed and limits.own_sandbox and not nests:
        notice = _NO_NESTING.format(title=adapter.title, bound=limits.own_sandbox.name)
        limits = adapter.read_limits(request._replace(sealed=can_seal))
        limits = limits._replace(bounds=tuple(filter(None, [limits.own_sandbox])), notices=(*limits.notices, notice))
    sandbox_needs = adapter.sandbox_needs(policy, os.environ, launch.endpoint)
    login = adapter.outside_login(policy, os.environ, launch.endpoint)
    sandbox_needs = sandbox_needs._replace(
        programs=(program.path, *sandbox_needs.programs),
        # Only a person gives answers, and only the gate keeps the harness's own file tools from writing them.
        answers=sandbox_needs.answers if launch.interactive and launch.mode != "guest" else {},
        hidden=login.files if login else (),
    )
    sandbox_request = request_for(sandbox, sandbox_needs, launch.published, nests=nests)
    return PreparedLaunch(program, sandbox, sandbox_request, limits, login)


def _check_enforcement(
    adapter: Adapter, launch: Launch, arguments: tuple[str, ...], policy: Policy, *, sandboxed: bool
) -> None:
    gated = launch.mode != "guest"
    adapter.check_arguments(arguments, sealed=gated and is_restricted(policy), is_wrapped=bool(launch.wrapped))
    if (gaps := unenforced(policy, gated=gated, sandboxed=sandboxed)) and not launch.allow_unenforced:
        raise Refusal(
            f"in `{launch.mode}` mode nothing would hold {adapter.title}'s own tools to {gaps}.\n"
            "Use `--mode instrumented`, or accept that with `--allow-unenforced`."
        )
