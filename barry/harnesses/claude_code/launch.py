"""A policy as Claude Code's command line, settings and environment. The user's own files are never edited."""

import glob
import json
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan
from barry.harnesses.claude_code.hook import AFTER_TOOL, SESSION_START, without_grants
from barry.harnesses.claude_code.limits import LimitingMode, limiting_mode, repository_limits
from barry.harnesses.claude_code.tools import TOOLS
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.harnesses.launching import CHECKING, ENDPOINT_KEY, HOOK_SECONDS, closed_ways, skill_links, wants_results
from barry.harnesses.slash_commands import command_files
from barry.protocol.policy import Policy

_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_REPOSITORY_FILES = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".claude/agents", ".claude/commands", ".claude/rules", ".claude/skills"),
)
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_OTHER_PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_HARMLESS_BARRY_TOOLS = ("get_instructions", "search_instructions", "complete_action")
_HOSTED_TOOLS = ("bash", "read", "write", "edit", "glob", "grep")
"""Barry holds these to a limiting permission mode itself."""
_MODE_NOTICE = (
    "Claude Code's `{mode}` mode, set by {origin}, refuses calls that Barry's policy allows "
    "(add `allow` rules, or change the mode with `-- --permission-mode default`)"
)

_NEVER = (
    *("--settings", "--bare", "--safe-mode", "--session-id", "--output-format", "--input-format", "-p", "--print"),
    *("--bg", "--background", "--cloud", "--environment", "--desktop", "--teleport", "--tmux"),
)
_HARMLESS = (
    *("--model", "--fallback-model", "--effort", "--betas", "--autocompact", "--max-turns", "--max-budget-usd"),
    *("--verbose", "-d", "--debug", "--debug-file", "-n", "--name", "--ax-screen-reader", "--json-schema"),
    *("--system-prompt", "--system-prompt-file", "--no-session-persistence", "--disable-slash-commands"),
    *("--permission-mode", "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools"),
    *("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "--no-chrome"),
)
FLAGS = Flags(frozenset(_NEVER), frozenset(_HARMLESS))


def plan(request: LaunchContext) -> LaunchPlan:
    pinned = _pinned_variables(request)
    resumes, mode = _is_saved(request), limiting_mode(request)
    # A list flag swallows the words after it, so each is written with `=`.
    command = [request.program, *_conversation(request, resumes=resumes), f"--mcp-config={request.folder / 'mcp.json'}"]
    command += [f"--model={request.model}"] if request.model else []
    files: dict[Path, str | Path] = {request.folder / "mcp.json": json.dumps(_mcp_config(request.mcp_command))}
    if request.gated:
        command += _attach_gate(request, mode, pinned, files) + _attach_guidance(request, files)
    if not request.interactive:
        command += ["--print", "--output-format=stream-json", "--verbose"]
    command += [*_permission_flags(request, mode), *request.arguments]
    if request.interactive and request.prompt:
        command += ["--", request.prompt]
    notices = closed_ways(request, _REPOSITORY_FILES, "`@file` inlining")
    if mode and (not request.interactive or request.mode == "hosted"):
        notices.append(_MODE_NOTICE.format(mode=mode.name, origin=mode.origin))
    if request.conversation and not resumes:
        notices.append("Claude Code has no record of the conversation, so it starts anew")
    return LaunchPlan(
        command,
        _with_endpoint_key(request) | pinned,
        files,
        stdin=None if request.interactive else request.prompt,
        notices=notices,
        # It drops a settings file that it dislikes without a word, so its start-up hook is the proof of the gate.
        attaches=request.points,
    )


def _permission_flags(request: LaunchContext, mode: LimitingMode | None) -> list[str]:
    if not mode:
        unattended = "--permission-mode=dontAsk" if request.gated else f"--allowedTools=mcp__{SERVER}"
        return [] if request.interactive else [unattended]
    if request.interactive and mode.name == "plan":
        return []
    # To Claude Code, Barry's tools are any MCP server's, which the mode refuses unless an `allow` rule names them.
    names = (*_HARMLESS_BARRY_TOOLS, *(_HOSTED_TOOLS if request.mode == "hosted" else ()))
    return [f"--permission-mode={mode.name}", f"--allowedTools={','.join(f'mcp__{SERVER}__{name}' for name in names)}"]


def _is_saved(request: LaunchContext) -> bool:
    """It names a conversation as it starts, but saves none before the first prompt."""
    if not request.conversation:
        return False
    name = f"projects/*/{glob.escape(request.conversation)}.jsonl"
    for path in (path for folder in request.compiled.policy.places["claude"] for path in Path(folder).glob(name)):
        with path.open("rb") as lines:
            if any(b'"type":"user"' in line for line in lines):
                return True
    return False


def _conversation(request: LaunchContext, *, resumes: bool) -> list[str]:
    if not resumes:
        return [f"--session-id={uuid.uuid4()}"]
    return [f"--resume={request.conversation}", "--system-prompt-snapshot=off"]  # or it keeps the old instructions


def _attach_gate(
    request: LaunchContext, mode: LimitingMode | None, pinned: Mapping[str, str], files: dict[Path, str | Path]
) -> list[str]:
    settings = request.folder / "settings.json"
    policy = request.compiled.policy
    carried = repository_limits(request, mode) if request.sealed else {}
    if request.nests:  # its sandbox can't mount a /proc of its own there, and Barry's shows only this session
        carried["sandbox"] = carried.get("sandbox", {}) | {"enableWeakerNestedSandbox": True}
    gate = without_grants(request.gate_command) if mode and not request.interactive else request.gate_command
    files[settings] = json.dumps(_settings(gate, pinned, policy) | carried)
    if request.sealed:
        offered = ",".join(name for name, tool in TOOLS.items() if request.offers(tool))
        return [f"--settings={settings}", f"--tools={offered}", "--strict-mcp-config", "--setting-sources=user"]
    replaced = ",".join(name for name, tool in TOOLS.items() if not request.offers(tool))
    return [f"--settings={settings}", *([f"--disallowedTools={replaced}"] if replaced else [])]


def _attach_guidance(request: LaunchContext, files: dict[Path, str | Path]) -> list[str]:
    compiled, folder, flags = request.compiled, request.folder, []
    of_repository = repository_instructions(compiled, _INSTRUCTION_FILES) if request.sealed else ""
    if guidance := "\n\n".join(filter(None, (standing_guidance(compiled), of_repository))):
        files[folder / "instructions.md"] = guidance
        flags.append(f"--append-system-prompt-file={folder / 'instructions.md'}")
    if plugin := skill_links(request, folder / "plugin/skills") | command_files(request, folder / "plugin/commands"):
        files |= plugin | {folder / "plugin/.claude-plugin/plugin.json": json.dumps({"name": SERVER})}
        flags.append(f"--plugin-dir={folder / 'plugin'}")
    # A plugin's command yields its bare name to a built-in one, and an added folder's doesn't. Sealing skips those.
    if not request.sealed and (menu := command_files(request, folder / "menu/.claude/commands")):
        files |= menu
        flags.append(f"--add-dir={folder / 'menu'}")
    return flags


def _pinned_variables(request: LaunchContext) -> dict[str, str]:
    """Set in the settings as well as the environment, where a repository's `env` can't override them."""
    # Either one switches hooks off.
    pinned = {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"} if request.gated else {}
    if request.sealed:
        # `@file` is inlined with no hook call. Claude Code's own deny rules would stop it, but they also answer
        # before the gate does, naming no bound and leaving no record.
        pinned["CLAUDE_CODE_DISABLE_FILE_MENTIONS"] = "1"
    if request.endpoint:
        pinned |= {"ANTHROPIC_BASE_URL": request.endpoint, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        pinned |= dict.fromkeys(_OTHER_PROVIDERS, "0")
    return pinned


def _with_endpoint_key(request: LaunchContext) -> dict[str, str]:
    environment = dict(request.environment)
    key = environment.pop(ENDPOINT_KEY, None)
    if request.endpoint and (key or not _may_be_logged_in(environment, request.compiled.policy.places["claude"])):
        environment = {name: value for name, value in environment.items() if name not in _CREDENTIALS}
        environment["ANTHROPIC_API_KEY"] = key or "none"  # Claude Code won't start without one
    return environment


def _may_be_logged_in(environment: Mapping[str, str], folders: Sequence[str]) -> bool:
    stored = sys.platform == "darwin" or any(Path(folder, ".credentials.json").exists() for folder in folders)
    return stored or any(environment.get(name) for name in _CREDENTIALS)


def _settings(gate: Sequence[str], pinned: Mapping[str, str], policy: Policy) -> dict[str, Any]:
    # Without `onFailure`, a hook that is missing or late lets the call run.
    hook = {"type": "command", "command": gate[0], "args": gate[1:], "timeout": HOOK_SECONDS}
    return {
        "disableAllHooks": False,
        "disableSkillShellExecution": True,
        "env": pinned,
        "hooks": {
            "PreToolUse": [{"matcher": "*", "hooks": [hook | {"onFailure": "block", "statusMessage": CHECKING}]}],
            SESSION_START: [{"hooks": [hook]}],
            **{event: [{"matcher": "*", "hooks": [hook]}] for event in AFTER_TOOL if wants_results(policy)},
        },
    }


def _mcp_config(relay: Sequence[str]) -> dict[str, Any]:
    return {"mcpServers": {SERVER: {"command": relay[0], "args": relay[1:], "alwaysLoad": True}}}
