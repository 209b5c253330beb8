"""A policy as Antigravity's command line, and a folder that it takes for a second workspace."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses import launching
from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan, SandboxNeeds
from barry.harnesses.antigravity.hook import TOOLS
from barry.harnesses.instructions import standing_guidance
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.wording import listed

TITLE = "Antigravity"
FLAGS = Flags(
    never=frozenset(("--settings", "-p", "--print", "--prompt", "--input-format", "--output-format")),
    harmless=frozenset(("--model", "--effort", "--print-timeout", "--dangerously-skip-permissions")),
)
# Each permission, with the tools that it covers.
_PERMISSIONS = {
    "command(*)": ("run_command",),
    "read_file(*)": ("view_file", "grep_search", "list_dir"),
    "write_file(*)": ("write_to_file", "replace_file_content"),
    "read_url(*)": ("read_url_content",),
}
_UNREACHED = {
    "decision": "deny",
    "reason": "Denied by Barry: its gate can't be reached. Ask the user to run `barry up`.",
}
_HOSTS = (
    *("accounts.google.com", "oauth2.googleapis.com", "www.googleapis.com"),
    *("cloudcode-pa.googleapis.com", "daily-cloudcode-pa.googleapis.com", "generativelanguage.googleapis.com"),
)


def plan(request: LaunchContext) -> LaunchPlan:
    launching.refuse_endpoint(request, TITLE)
    if request.interactive and request.prompt:
        raise Refusal("Antigravity's interface takes no first prompt. Type it there, or add `--no-ui`.")
    folder, workspace = request.folder / "workspace", request.compiled.policy.workspace
    if request.sealed:
        _refuse_rivals(request.compiled.policy)
    files = _gate_and_guidance(request, folder) if request.gated else {}
    files[folder / ".agents/mcp_config.json"] = json.dumps(launching.relay_with_token(request))
    command = [request.program, "--add-dir", str(folder), "--settings", json.dumps(_settings(request, folder))]
    command += ["--model", request.model] if request.model else []
    command += ["--conversation", request.conversation] if request.conversation else []
    command += [] if request.interactive else ["--input-format", "stream-json", "--output-format", "stream-json"]
    turn = {"event": "user", "message": {"content": request.prompt}}
    own = (".agents/hooks.json", ".agents/mcp_config.json")
    left_on = [name for name in own if request.sealed and Path(workspace, name).exists()]
    return LaunchPlan(
        [*command, *request.arguments],
        {**request.environment, "AGY_CLI_DISABLE_AUTO_UPDATE": "true"},
        files,
        stdin=None if request.interactive else f"{json.dumps(turn)}\n",
        notices=[f"Antigravity has no switch for the repository's {listed(left_on)}"] if left_on else [],
        # It has no start-up hook. The server comes from the same folder as the gate, and stands in for one.
        attaches=frozenset(("mcp",)),
        patience=launching.UNVERIFIED_PATIENCE,
    )


def _refuse_rivals(policy: Policy) -> None:
    """The gate knows Barry's server only by its name."""
    own, users = Path(policy.workspace, ".agents"), Path(policy.user_home, ".gemini/config")
    for path in (own / "mcp_config.json", users / "mcp_config.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if SERVER in json.loads(path.read_bytes())["mcpServers"]:
                raise Refusal(f"the server `{SERVER}` in {path} would pass for Barry's own. Rename or remove it.")


def _settings(request: LaunchContext, folder: Path) -> dict[str, Any]:
    denied = [rule for rule, names in _PERMISSIONS.items() if not any(request.offers(TOOLS[it]) for it in names)]
    # A hook's `allow` doesn't skip its own prompt, which nobody could answer.
    granted = [rule for rule in _PERMISSIONS if request.gated and rule not in denied] + [f"mcp({SERVER}/*)"]
    permissions = {"allow": [] if request.interactive else granted, "deny": denied}
    return {"permissions": permissions, "trustedWorkspaces": [str(folder)]}


def _gate_and_guidance(request: LaunchContext, folder: Path) -> dict[Path, str | Path]:
    # A hook that fails may not block, so this one always prints a decision.
    command = f"{shlex.join(request.gate_command)} || echo {shlex.quote(json.dumps(_UNREACHED))}"
    gate = {"type": "command", "command": command, "timeout": launching.HOOK_SECONDS}
    files = launching.skill_links(request, folder / ".agents/skills")
    files[folder / ".agents/hooks.json"] = json.dumps({SERVER: {"PreToolUse": [{"matcher": "*", "hooks": [gate]}]}})
    if guidance := standing_guidance(request.compiled):
        files[folder / "AGENTS.md"] = guidance
    return files


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    folder = Path(policy.user_home, ".gemini")
    urls = tuple(f"https://{host}" for host in _HOSTS)
    return SandboxNeeds(state=(str(folder),), logins=(str(folder / "oauth_creds.json"),), urls=urls)
