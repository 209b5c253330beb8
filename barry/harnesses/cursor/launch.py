"""A policy as a Cursor plugin, a command line and a private copy of the user's settings."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import msgspec

from barry.harnesses import launching
from barry.harnesses.adapter import SERVER, Files, Flags, LaunchContext, LaunchPlan
from barry.harnesses.cursor import tools
from barry.harnesses.cursor.settings import CONFIG_FOLDER, SETTINGS, cursor_folder
from barry.harnesses.instructions import standing_guidance
from barry.protocol.messages import Refusal
from barry.wording import listed

TITLE = "Cursor"
FLAGS = Flags(
    never=("-p", "--print", "--output-format", "--workspace", "-w", "--worktree", "-c", "--cloud"),
    harmless=("--model", "--mode", "--plan", "-f", "--force", "--yolo", "--trust"),
)
_DENIALS = {"Shell": "Shell(*)", "Read": "Read(**)", "Write": "Write(**)", "WebFetch": "WebFetch(*)"}
_MAX_ARGUMENT_BYTES = 131_071
_SERVERS = ".cursor/mcp.json"


def plan(context: LaunchContext) -> LaunchPlan:
    launching.refuse_endpoint(context, TITLE)
    if context.prompt and ("\0" in context.prompt or len(os.fsencode(context.prompt)) > _MAX_ARGUMENT_BYTES):
        raise Refusal(
            f"Cursor takes its prompt as an argument, of at most {_MAX_ARGUMENT_BYTES:,} bytes and with no NUL."
        )
    plugin, workspace = context.folder / "plugin", context.compiled.policy.workspace
    files: Files = {
        plugin / ".cursor-plugin/plugin.json": json.dumps({"name": SERVER}),
        plugin / "mcp.json": json.dumps(launching.relay_with_token(context)),
    }
    environment = dict(context.environment)
    if context.gated:
        files |= _gate_and_guidance(context, plugin)
    if denials := [rule for name, rule in _DENIALS.items() if not context.offers(tools.TOOLS[name])]:
        files |= _private_settings(context, denials)
        environment[CONFIG_FOLDER] = str(context.folder / "config")
    command = [context.program, "--workspace", workspace, "--plugin-dir", str(plugin)]
    command += ["--model", context.model] if context.model else []
    command += ["--resume", context.conversation] if context.conversation else []
    command += [] if context.interactive else _unattended_flags(context)
    command += [*context.arguments, *(["--", context.prompt] if context.prompt else [])]
    left_on = [name for name in (".cursor/hooks.json", _SERVERS) if context.sealed and Path(workspace, name).exists()]
    notices = [f"Cursor has no switch for the repository's {listed(left_on)}"] if left_on else []
    if not context.interactive and Path(workspace, _SERVERS).exists():
        notices.append(f"the servers in {_SERVERS} start unasked, along with Barry's")
    return LaunchPlan(
        command,
        environment,
        files,
        stdin=None,
        notices=notices,
        # A resume runs no start-up hook. The server and the gate load from one plugin, so then the server proves both.
        required_points=frozenset(("mcp",)) if context.conversation else context.points,
        connect_seconds=launching.UNVERIFIED_CONNECT_SECONDS,
    )


def _unattended_flags(context: LaunchContext) -> list[str]:
    if context.sealed and Path(context.compiled.policy.workspace, _SERVERS).exists():
        raise Refusal(
            f"without its interface, Cursor can't start Barry's MCP server and not those in {_SERVERS}, which no "
            "bound would hold. Move them into Barry with `barry import`, and remove that file."
        )
    # Without `--force` Cursor only proposes edits.
    return ["-p", "--output-format", "stream-json", "--trust", "--approve-mcps", *(["--force"] * context.gated)]


def _gate_and_guidance(context: LaunchContext, plugin: Path) -> Files:
    # Without `failClosed`, a hook that crashes lets the call run.
    gate = {"command": shlex.join(context.gate_command), "timeout": launching.HOOK_SECONDS, "failClosed": True}
    events = [tools.SESSION_START, tools.BEFORE_TOOL, tools.BEFORE_MCP]
    events += [tools.AFTER_TOOL] if launching.wants_results(context) else []
    files = launching.skill_links(context, plugin / "skills") | launching.command_files(context, plugin / "commands")
    files[plugin / "hooks/hooks.json"] = json.dumps({"version": 1, "hooks": {event: [gate] for event in events}})
    if guidance := standing_guidance(context.compiled):
        files[plugin / "rules/barry.mdc"] = f"---\nalwaysApply: true\n---\n{guidance}\n"
    return files


def _private_settings(context: LaunchContext, denials: list[str]) -> Files:
    """A copy of the user's folder, made of links, except that its settings file gains `denials`."""
    original, private = cursor_folder(context.compiled.policy, context.environment), context.folder / "config"
    try:
        text = (original / SETTINGS).read_text(encoding="utf-8-sig") if (original / SETTINGS).exists() else "{}"
        settings = msgspec.json.decode(text, type=dict[str, Any])
        permissions = msgspec.convert(settings.get("permissions", {}), dict[str, list[str]])
    except (OSError, ValueError) as error:
        raise Refusal(f"{original / SETTINGS} can't be read: {error}.") from None
    permissions = {"allow": []} | permissions | {"deny": [*permissions.get("deny", ()), *denials]}
    files: Files = {private / entry.name: entry for entry in original.glob("*")}
    return files | {private / SETTINGS: json.dumps({"version": 1} | settings | {"permissions": permissions})}
