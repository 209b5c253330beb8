"""A policy as Antigravity's command line, and a folder that it takes for a second workspace."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses import launching
from barry.harnesses.adapter import SERVER, Files, Flags, LaunchContext, LaunchPlan
from barry.harnesses.antigravity.settings import login_notices, login_variables
from barry.harnesses.antigravity.tools import TOOLS
from barry.harnesses.instructions import standing_guidance
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.wording import listed

TITLE = "Antigravity"
FLAGS = Flags(
    never=("--settings", "-p", "--print", "--prompt", "--input-format", "--output-format"),
    harmless=("--model", "--effort", "--print-timeout", "--dangerously-skip-permissions"),
)
# Each permission, with the tools that it covers.
_PERMISSIONS = {
    "command(*)": ("run_command",),
    "read_file(*)": ("view_file", "grep_search", "list_dir"),
    "write_file(*)": ("write_to_file", "replace_file_content"),
    "read_url(*)": ("read_url_content",),
}
_GATE_UNREACHABLE = {
    "decision": "deny",
    "reason": "Denied by Barry: its gate can't be reached. Ask the user to run `barry up`.",
}


def plan(context: LaunchContext) -> LaunchPlan:
    launching.refuse_endpoint(context, TITLE)
    if context.interactive and context.prompt:
        raise Refusal("Antigravity's interface takes no first prompt. Type it there, or add `--no-ui`.")
    folder, workspace = context.folder / "workspace", context.compiled.policy.workspace
    if context.sealed:
        _refuse_name_clash(context.compiled.policy)
    files = _gate_and_guidance(context, folder) if context.gated else {}
    files[folder / ".agents/mcp_config.json"] = json.dumps(launching.relay_with_token(context))
    command = [context.program, "--add-dir", str(folder), "--settings", json.dumps(_settings(context, folder))]
    command += ["--model", context.model] if context.model else []
    command += ["--conversation", context.conversation] if context.conversation else []
    command += [] if context.interactive else ["--input-format", "stream-json", "--output-format", "stream-json"]
    turn = {"event": "user", "message": {"content": context.prompt}}
    repository_files = (".agents/hooks.json", ".agents/mcp_config.json")
    left_on = [name for name in repository_files if context.sealed and Path(workspace, name).exists()]
    notices = [f"Antigravity has no switch for the repository's {listed(left_on)}"] if left_on else []
    return LaunchPlan(
        [*command, *context.arguments],
        {**login_variables(context.compiled.policy), **context.environment, "AGY_CLI_DISABLE_AUTO_UPDATE": "true"},
        files,
        stdin=None if context.interactive else f"{json.dumps(turn)}\n",
        notices=[*notices, *login_notices(context.compiled.policy)],
        # Antigravity has no start-up hook. The server and the gate load from one folder, so the server proves both.
        required_points=frozenset(("mcp",)),
        connect_seconds=launching.UNVERIFIED_CONNECT_SECONDS,
    )


def _refuse_name_clash(policy: Policy) -> None:
    """The gate knows Barry's server only by its name."""
    for folder in (Path(policy.workspace, ".agents"), Path(policy.user_home, ".gemini/config")):
        path = folder / "mcp_config.json"
        with suppress(OSError, ValueError, LookupError, TypeError):
            if SERVER in json.loads(path.read_bytes())["mcpServers"]:
                raise Refusal(f"the server `{SERVER}` in {path} would pass for Barry's own. Rename or remove it.")


def _settings(context: LaunchContext, folder: Path) -> dict[str, Any]:
    denied = [rule for rule, names in _PERMISSIONS.items() if not any(context.offers(TOOLS[it]) for it in names)]
    # A hook's `allow` doesn't skip Antigravity's own prompt, which nobody could answer.
    granted = [rule for rule in _PERMISSIONS if context.gated and rule not in denied] + [f"mcp({SERVER}/*)"]
    permissions = {"allow": [] if context.interactive else granted, "deny": denied}
    return {"permissions": permissions, "trustedWorkspaces": [str(folder)]}


def _gate_and_guidance(context: LaunchContext, folder: Path) -> Files:
    # A hook that fails may not block, so this one always prints a decision.
    command = f"{shlex.join(context.gate_command)} || echo {shlex.quote(json.dumps(_GATE_UNREACHABLE))}"
    gate = {"type": "command", "command": command, "timeout": launching.HOOK_SECONDS}
    files = launching.skill_links(context, folder / ".agents/skills")
    files[folder / ".agents/hooks.json"] = json.dumps({SERVER: {"PreToolUse": [{"matcher": "*", "hooks": [gate]}]}})
    if guidance := standing_guidance(context.compiled):
        files[folder / "AGENTS.md"] = guidance
    return files
