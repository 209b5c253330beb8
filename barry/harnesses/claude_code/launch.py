"""A policy as Claude Code's command line, settings and environment. The user's own files are never edited."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import LaunchPlan, LaunchRequest
from barry.harnesses.claude_code.hook import AFTER_TOOL, SERVER, SESSION_START
from barry.harnesses.claude_code.tools import TOOLS
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.policy.decide import is_listed
from barry.wording import listed
from protocol.gate import APPROVAL_SECONDS
from protocol.messages import Refusal
from protocol.policy import Policy

_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_REPOSITORY_FILES = (
    *(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    *(".claude/agents", ".claude/commands", ".claude/rules", ".claude/skills"),
)
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_OTHER_PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")

# Flags that replace Barry's settings, switch hooks off, or move the session out from under its keeper.
_NEVER = {
    *("--settings", "--bare", "--safe-mode", "--session-id", "--output-format", "--input-format", "-p", "--print"),
    *("--bg", "--background", "--cloud", "--environment", "--desktop", "--teleport", "--tmux"),
}
# Under a bound a flag must be known to be harmless, since each release brings new ones.
_HARMLESS = {
    *("--model", "--fallback-model", "--effort", "--betas", "--autocompact", "--max-turns", "--max-budget-usd"),
    *("--verbose", "-d", "--debug", "--debug-file", "-n", "--name", "--ax-screen-reader", "--json-schema"),
    *("--system-prompt", "--system-prompt-file", "--no-session-persistence", "--disable-slash-commands"),
    *("--permission-mode", "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools"),
    *("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "--no-chrome"),
}


def check_arguments(arguments: Sequence[str], *, restricted: bool) -> None:
    for flag in (argument.partition("=")[0] for argument in arguments if argument.startswith("-")):
        if flag in _NEVER or (restricted and flag not in _HARMLESS):
            raise Refusal(f"Claude Code's `{flag}` could undo this session's policy; leave it out.")


def plan(request: LaunchRequest) -> LaunchPlan:
    compiled, folder = request.compiled, request.folder
    pinned = _pinned_variables(request)
    files: dict[Path, str | Path] = {
        folder / "settings.json": json.dumps(_settings(request.gate_command, pinned, compiled.policy)),
        folder / "mcp.json": json.dumps(_mcp_config(request.mcp_command)),
    }
    # A list flag swallows the words after it, so each is written with `=`.
    command = [request.program, f"--session-id={request.session}", f"--settings={folder / 'settings.json'}"]
    command += [f"--mcp-config={folder / 'mcp.json'}", *([f"--model={request.model}"] if request.model else [])]
    notices, guidance = [], [standing_guidance(compiled)]
    if compiled.restricted:
        offered = [name for name, tool in TOOLS.items() if is_listed(compiled, tool)]
        command += [f"--tools={','.join(offered)}", "--strict-mcp-config", "--setting-sources=user"]
        guidance.append(repository_instructions(compiled, _INSTRUCTION_FILES))
        skipped = [name for name in _REPOSITORY_FILES if Path(compiled.policy.workspace, name).exists()]
        also = f", and the repository's {listed(skipped)}" if skipped else ""
        notices.append(
            f"off, as they could go round the gate: other MCP servers (see `barry import`), `@file` inlining{also}"
        )
    if any(guidance):
        files[folder / "instructions.md"] = "\n\n".join(filter(None, guidance))
        command.append(f"--append-system-prompt-file={folder / 'instructions.md'}")
    if compiled.policy.skills:
        files[folder / "plugin/.claude-plugin/plugin.json"] = json.dumps({"name": SERVER})
        files |= {folder / "plugin/skills" / name: Path(skill) for name, skill in compiled.policy.skills.items()}
        command.append(f"--plugin-dir={folder / 'plugin'}")
    if not request.interactive:
        command += ["--print", "--output-format=stream-json", "--verbose", "--permission-mode=dontAsk"]
    command += request.arguments
    if request.interactive and request.prompt:
        command += ["--", request.prompt]
    environment = _with_endpoint_key(request) | pinned
    return LaunchPlan(command, environment, files, None if request.interactive else request.prompt, notices)


def _pinned_variables(request: LaunchRequest) -> dict[str, str]:
    """Set in the settings as well as the environment, where a repository's `env` can't override them."""
    pinned = {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"}  # either one switches hooks off
    if request.compiled.restricted:
        # `@file` is inlined with no hook call. Claude Code's own deny rules would stop it, but they also answer
        # before the gate does, naming no bound and leaving no record.
        pinned["CLAUDE_CODE_DISABLE_FILE_MENTIONS"] = "1"
    if request.endpoint:
        pinned |= {"ANTHROPIC_BASE_URL": request.endpoint, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        pinned |= dict.fromkeys(_OTHER_PROVIDERS, "0")
    return pinned


def _with_endpoint_key(request: LaunchRequest) -> dict[str, str]:
    environment = dict(request.environment)
    key = environment.pop("BARRY_ENDPOINT_KEY", None)
    if request.endpoint and (key or not _may_be_logged_in(environment, request.compiled.policy.places["claude"])):
        environment = {name: value for name, value in environment.items() if name not in _CREDENTIALS}
        environment["ANTHROPIC_API_KEY"] = key or "none"  # Claude Code won't start without one
    return environment


def _may_be_logged_in(environment: Mapping[str, str], folders: Sequence[str]) -> bool:
    stored = sys.platform == "darwin" or any(Path(folder, ".credentials.json").exists() for folder in folders)
    return stored or any(environment.get(name) for name in _CREDENTIALS)


def _settings(gate: Sequence[str], pinned: Mapping[str, str], policy: Policy) -> dict[str, Any]:
    # Without `onFailure`, a hook that is missing or late lets the call run.
    hook = {"type": "command", "command": gate[0], "args": gate[1:], "timeout": APPROVAL_SECONDS + 60}
    has_after = any(it.event == "after-tool" for bag in policy.bags for it in bag.hooks)
    return {
        "disableAllHooks": False,
        "disableSkillShellExecution": True,
        "env": pinned,
        "hooks": {
            "PreToolUse": [{"matcher": "*", "hooks": [hook | {"onFailure": "block"}]}],
            SESSION_START: [{"hooks": [hook]}],
            **{event: [{"matcher": "*", "hooks": [hook]}] for event in AFTER_TOOL if has_after},
        },
    }


def _mcp_config(relay: Sequence[str]) -> dict[str, Any]:
    return {"mcpServers": {SERVER: {"command": relay[0], "args": relay[1:], "alwaysLoad": True}}}
