"""Claude Code as the Claude Agent SDK runs it, with the SDK's own copy of the program."""

import dataclasses
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path

from barry.harnesses.adapter import Adapter, LaunchContext, LaunchPlan, SandboxNeeds
from barry.harnesses.claude_code import ADAPTER, launch
from barry.harnesses.claude_code.inquiry import NO_INTERFACE
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy

_DRIVER = str(Path(__file__).with_name("sdk_driver.py"))


def sdk_adapter() -> Adapter:
    if not (spec := importlib.util.find_spec("claude_agent_sdk")) or not spec.origin:
        raise Refusal(
            "`session prompt` needs the Claude Agent SDK. Install Barry with its `sdk` extra, as with "
            "`pipx install --force '.[sdk]'`, or use `barry session start --prompt TEXT --no-ui`."
        )
    bundled = Path(spec.origin).parent / "_bundled/claude"
    program = str(bundled) if bundled.exists() else ADAPTER.program  # not every platform's wheel has one
    return dataclasses.replace(ADAPTER, program=program, plan=_plan, sandbox_needs=_sandbox_needs)


def _plan(context: LaunchContext) -> LaunchPlan:
    plan = launch.plan(context._replace(has_budget=False), can_hold_prompt=False)
    words = [word for word in plan.command if word not in NO_INTERFACE]  # the SDK sets those
    return plan._replace(command=[sys.executable, "-I", _DRIVER, *words], stdin=context.prompt)


def _sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    return ADAPTER.sandbox_needs(policy, environment, endpoint)._replace(programs=(sys.executable, _DRIVER))
