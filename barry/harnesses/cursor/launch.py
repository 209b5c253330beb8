"""A policy as a Cursor plugin, a command line and a private copy of the user's settings."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from barry.harnesses import launching
from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan, SandboxNeeds
from barry.harnesses.cursor import hook
from barry.harnesses.instructions import standing_guidance
from barry.harnesses.slash_commands import command_files
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.wording import listed

TITLE = "Cursor"
FLAGS = Flags(
    never=frozenset(("-p", "--print", "--output-format", "--workspace", "-w", "--worktree", "-c", "--cloud")),
    harmless=frozenset(("--model", "--mode", "--plan", "-f", "--force", "--yolo", "--trust")),
)
_CONFIG_FOLDER = "CURSOR_CONFIG_DIR"
SETTINGS = "cli-config.json"
_DENIALS = {"Shell": "Shell(*)", "Read": "Read(**)", "Write": "Write(**)", "WebFetch": "WebFetch(*)"}
_LONGEST_ARGUMENT = 131_071
_SERVERS = ".cursor/mcp.json"
_HOSTS = ("cursor.com", "api2.cursor.sh", "api3.cursor.sh", "agent.api5.cursor.sh", "agentn.api5.cursor.sh")


def plan(request: LaunchContext) -> LaunchPlan:
    launching.refuse_endpoint(request, TITLE)
    if request.prompt and ("\0" in request.prompt or len(os.fsencode(request.prompt)) > _LONGEST_ARGUMENT):
        raise Refusal(
            f"Cursor takes its prompt as an argument, of at most {_LONGEST_ARGUMENT:,} bytes and with no NUL."
        )
    plugin, workspace = request.folder / "plugin", request.compiled.policy.workspace
    files: dict[Path, str | Path] = {
        plugin / ".cursor-plugin/plugin.json": json.dumps({"name": SERVER}),
        plugin / "mcp.json": json.dumps(launching.relay_with_token(request)),
    }
    environment = dict(request.environment)
    if request.gated:
        files |= _gate_and_guidance(request, plugin)
    if denials := [rule for name, rule in _DENIALS.items() if not request.offers(hook.TOOLS[name])]:
        files |= _private_settings(request, denials)
        environment[_CONFIG_FOLDER] = str(request.folder / "config")
    command = [request.program, "--workspace", workspace, "--plugin-dir", str(plugin)]
    command += ["--model", request.model] if request.model else []
    command += ["--resume", request.conversation] if request.conversation else []
    command += [] if request.interactive else _unattended_flags(request)
    command += [*request.arguments, *(["--", request.prompt] if request.prompt else [])]
    left_on = [name for name in (".cursor/hooks.json", _SERVERS) if request.sealed and Path(workspace, name).exists()]
    notices = [f"Cursor has no switch for the repository's {listed(left_on)}"] if left_on else []
    if not request.interactive and Path(workspace, _SERVERS).exists():
        notices.append(f"the servers in {_SERVERS} start unasked, along with Barry's")
    return LaunchPlan(
        command,
        environment,
        files,
        stdin=None,
        notices=notices,
        attaches=request.points,
        patience=launching.UNVERIFIED_PATIENCE,
    )


def _unattended_flags(request: LaunchContext) -> list[str]:
    if request.sealed and Path(request.compiled.policy.workspace, _SERVERS).exists():
        raise Refusal(
            f"without its interface, Cursor can't start Barry's MCP server and not those in {_SERVERS}, which no "
            "bound would hold. Move them into Barry with `barry import`, and remove that file."
        )
    # Without `--force` it only proposes edits.
    return ["-p", "--output-format", "stream-json", "--trust", "--approve-mcps", *(["--force"] * request.gated)]


def _gate_and_guidance(request: LaunchContext, plugin: Path) -> dict[Path, str | Path]:
    # Without `failClosed`, a hook that crashes lets the call run.
    gate = {"command": shlex.join(request.gate_command), "timeout": launching.HOOK_SECONDS, "failClosed": True}
    events = [hook.SESSION_START, hook.BEFORE_TOOL, hook.BEFORE_MCP]
    events += [hook.AFTER_TOOL] if launching.wants_results(request.compiled.policy) else []
    files = launching.skill_links(request, plugin / "skills") | command_files(request, plugin / "commands")
    files[plugin / "hooks/hooks.json"] = json.dumps({"version": 1, "hooks": {event: [gate] for event in events}})
    if guidance := standing_guidance(request.compiled):
        files[plugin / "rules/barry.mdc"] = f"---\nalwaysApply: true\n---\n{guidance}\n"
    return files


def _private_settings(request: LaunchContext, denials: list[str]) -> dict[Path, str | Path]:
    """The user's folder, by links, except that its settings gain the ceiling."""
    users, private = users_folder(request.compiled.policy, request.environment), request.folder / "config"
    try:
        text = (users / SETTINGS).read_text(encoding="utf-8-sig") if (users / SETTINGS).exists() else "{}"
        settings = msgspec.json.decode(text, type=dict[str, Any])
        permissions = msgspec.convert(settings.get("permissions", {}), dict[str, list[str]])
    except (OSError, ValueError) as error:
        raise Refusal(f"{users / SETTINGS} can't be read: {error}.") from None
    permissions = {"allow": []} | permissions | {"deny": [*permissions.get("deny", ()), *denials]}
    files: dict[Path, str | Path] = {private / entry.name: entry for entry in users.glob("*")}
    return files | {private / SETTINGS: json.dumps({"version": 1} | settings | {"permissions": permissions})}


def users_folder(policy: Policy, environment: Mapping[str, str]) -> Path:
    return Path(policy.workspace, environment.get(_CONFIG_FOLDER) or Path(policy.user_home, ".cursor"))


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home = Path(policy.user_home)
    return SandboxNeeds(
        state=(str(home / ".cursor"), str(users_folder(policy, environment))),
        logins=(str(home / ".config/cursor/auth.json"),),
        urls=tuple(f"https://{host}" for host in _HOSTS),
    )
