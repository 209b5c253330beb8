"""Settles how a session will run, or refuses it, before anything is started or recorded."""

import os
from typing import NamedTuple

from barry.harnesses import versions
from barry.harnesses.adapter import Adapter
from barry.policy.decide import is_restricted
from barry.sandbox.choice import Choice, choose, probe
from barry.sandbox.opening import Confinement
from barry.sessions.coverage import unenforced
from protocol.messages import Refusal
from protocol.policy import Policy
from protocol.sessions import Launch


class Settled(NamedTuple):
    program: versions.Found
    sandbox: Choice
    confinement: Confinement | None


def settle(adapter: Adapter, launch: Launch, arguments: tuple[str, ...], policy: Policy) -> Settled:
    sandbox = choose(policy, launch.sandbox, probe)
    check_enforcement(adapter, launch, arguments, policy, sandboxed=sandbox.sandboxed)
    program = versions.find(adapter)
    if not sandbox.sandboxed:
        return Settled(program, sandbox, None)
    footprint = adapter.footprint(policy, os.environ, launch.endpoint)
    footprint = footprint._replace(programs=(program.path, *footprint.programs))
    return Settled(program, sandbox, Confinement(footprint, launch.published))


def check_enforcement(
    adapter: Adapter, launch: Launch, arguments: tuple[str, ...], policy: Policy, *, sandboxed: bool
) -> None:
    gated = launch.mode != "guest"
    adapter.check_arguments(arguments, sealed=gated and is_restricted(policy))
    if (gaps := unenforced(policy, gated=gated, sandboxed=sandboxed)) and not launch.allow_unenforced:
        raise Refusal(
            f"in `{launch.mode}` mode nothing would hold {adapter.title}'s own tools to {gaps}.\n"
            "Use `--mode instrumented`, or accept that with `--allow-unenforced`."
        )
