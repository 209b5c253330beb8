"""Codex's own sandbox and prompts, and its trust in the repository."""

import os
from pathlib import Path

from barry.harnesses.adapter import LaunchContext
from barry.harnesses.codex import limits
from barry.harnesses.codex.inquiry import CodexReport
from barry.harnesses.codex.limits import FULL_ACCESS, READ_ONLY, WORKSPACE_WRITE
from barry.harnesses.codex.settings import Settings
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy


def distrust(policy: Policy) -> Settings:
    """Codex then leaves out the repository's settings, hooks, rules and MCP servers."""
    above = (folder for form in _forms(policy.workspace) for folder in (form, *Path(form).parents))
    return {"projects": {str(folder): {"trust_level": "untrusted"} for folder in above}}


def check_distrusted(report: CodexReport) -> None:
    if any(layer.name.type == "project" and not layer.disabled_reason for layer in report.layers):
        raise Refusal("Codex would load the repository's `.codex` folder, which could go round the gate.")


def permissions(request: LaunchContext, report: CodexReport) -> Settings:
    config, policy = report.config, request.compiled.policy
    trusted = _is_trusted(policy, report)
    sandbox: Settings = {"sandbox_mode": WORKSPACE_WRITE if trusted or not request.interactive else READ_ONLY}
    if config.default_permissions:
        sandbox = {"default_permissions": config.default_permissions}
    elif config.sandbox_mode:
        sandbox = {"sandbox_mode": config.sandbox_mode}
    carried = _repositorys(request, sandbox) if request.sealed else {}
    if policy.sandboxed and not request.nests:  # Barry's sandbox holds its limits instead
        carried["sandbox_mode"] = FULL_ACCESS
    sandbox = carried if "sandbox_mode" in carried else sandbox | carried
    if not request.interactive:
        return sandbox | {"approval_policy": "never"}
    # A conversation comes back with the permissions of its last turn, which may have had no interface. And `distrust`
    # alone would have Codex ask before every command in a folder that the user trusts.
    if request.conversation or (request.sealed and trusted and config.sandbox_mode != READ_ONLY):
        return {"approval_policy": config.approval_policy or "on-request"} | sandbox
    return carried


def _repositorys(request: LaunchContext, chosen: Settings) -> Settings:
    """The limits in the repository's settings, which `distrust` leaves out with all the rest."""
    settings = limits.repository_limits(request.compiled.policy, request.environment)
    own, repositorys = limits.modes(request.compiled.policy, request.environment)
    own = chosen.get("sandbox_mode", own)
    mode = limits.strictest(own, repositorys)
    return settings | ({"sandbox_mode": mode} if mode != own else {})


def describe(request: LaunchContext, chosen: Settings) -> list[str]:
    if request.interactive or request.mode == "hosted" or chosen.get("sandbox_mode") == FULL_ACCESS:
        return []
    name = chosen.get("sandbox_mode") or chosen["default_permissions"]
    return [f"Codex's own sandbox, `{name}`, may keep commands from the network and `.git` (`-- -s MODE` changes it)"]


def _is_trusted(policy: Policy, report: CodexReport) -> bool:
    """By the user. Codex looks for the folder itself, then for its repository, then for a worktree's main one."""
    levels = {
        folder: project.get("trust_level")
        for layer in reversed(report.layers)
        if layer.name.type not in ("sessionFlags", "project")
        for folder, project in layer.config.get("projects", {}).items()
    }
    folders = (policy.workspace, *map(os.path.dirname, policy.places.get("git", ())))
    return next(filter(None, (levels.get(form) for folder in folders for form in _forms(folder))), None) == "trusted"


def _forms(folder: str) -> tuple[str, str]:
    return os.path.realpath(folder), folder
