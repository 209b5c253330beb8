"""A policy as Claude Code's command line, settings and environment. The user's own files are never edited."""

import glob
import json
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SERVER, Files, Flags, LaunchContext, LaunchPlan, Wrapping
from barry.harnesses.claude_code.inquiry import NO_INTERFACE, check_hooks_run
from barry.harnesses.claude_code.limits import LimitingMode, limiting_mode, repository_limits
from barry.harnesses.claude_code.logins import outside_login, through_relay
from barry.harnesses.claude_code.tools import TOOLS, failing_closed, without_allow_answers
from barry.harnesses.hooks import AFTER_FAILED_TOOL, AFTER_TOOL, BEFORE_TOOL, SESSION_START, TURN_EVENTS
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.harnesses.launching import (
    CHECKING_MESSAGE,
    ENDPOINT_KEY,
    HOOK_SECONDS,
    command_files,
    never_blocking,
    sealed_notices,
    skill_links,
    through_startup_file,
    wants_results,
)
from barry.harnesses.other_servers import duplicate_servers
from barry.protocol.messages import Refusal

_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_OTHER_PROVIDERS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_WRAPPING_VARIABLES = ("CLAUDE_CODE_SHELL_PREFIX", "LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES")
_HARMLESS_BARRY_TOOLS = ("get_instructions", "search_instructions", "complete_action")
_HOSTED_TOOLS = ("bash", "read", "write", "edit", "glob", "grep")
"""Barry itself applies a limiting permission mode to these tools, so Claude Code may pass calls to them on."""
_MODE_NOTICE = (
    "Claude Code's `{mode}` mode, set by {origin}, refuses calls that Barry's policy allows "
    "(add `allow` rules, or change the mode with `-- --permission-mode default`)"
)

_NEVER = """
    --settings --bare --safe-mode --session-id --output-format --input-format -p --print --bg --background --cloud
    --environment --desktop --teleport --tmux
""".split()
_HARMLESS = """
    --model --fallback-model --effort --betas --autocompact --max-turns --max-budget-usd --verbose -d --debug
    --debug-file -n --name --ax-screen-reader --json-schema --system-prompt --system-prompt-file
    --no-session-persistence --disable-slash-commands --permission-mode --allowedTools --allowed-tools --disallowedTools
    --disallowed-tools --dangerously-skip-permissions --allow-dangerously-skip-permissions --no-chrome
""".split()
FLAGS = Flags(_NEVER, _HARMLESS)
WRAPPING = Wrapping(
    """
    -p --print --output-format --input-format --session-id -r --resume -c --continue --fork-session --resume-session-at
    --permission-prompt-tool --include-partial-messages --include-hook-events --replay-user-messages --setting-sources
    --mcp-config --strict-mcp-config --debug-to-stderr --enable-auth-status --max-thinking-tokens --thinking
    --thinking-display --append-system-prompt --add-dir --ide --
    """.split(),
    "auth|setup-token|update|upgrade|install|doctor|import|purge|plugins?|mcp (?!serve\\b)\\S+",
)
_WORK_ELSEWHERE = ("agents", "attach", "gateway", "mcp", "respawn", "ultrareview")


def plan(context: LaunchContext, *, can_hold_prompt: bool = True) -> LaunchPlan:
    """No call may run before the gate is known to load. So the prompt waits for that, or an inquiry comes first."""
    login = outside_login(context.compiled.policy, context.environment, context.endpoint)
    relayed, login_settings = through_relay(login, context.login_relay) if login and context.login_relay else ({}, {})
    pinned = _pinned_variables(context) | relayed
    resumes, mode = _is_saved(context), limiting_mode(context)
    holds_prompt = can_hold_prompt and not context.interactive and not resumes  # a resume runs no hook without one
    # A list flag swallows the words after it, so each is written with `=`.
    command = [context.program, *_conversation(context, resumes=resumes), f"--mcp-config={context.folder / 'mcp.json'}"]
    command += [f"--model={context.model}"] if context.model else []
    files: Files = {context.folder / "mcp.json": json.dumps(_mcp_config(context.mcp_command))}
    environment = _with_endpoint_key(context, has_login=login is not None) | pinned
    environment |= through_startup_file(context, "CLAUDE_ENV_FILE", files)
    if context.gated:
        command += _attach_gate(context, mode, {"env": pinned, **login_settings}, files)
        command += _attach_guidance(context, files)
        if not (holds_prompt or context.gate_has_loaded):
            check_hooks_run(context, str(files[context.folder / "settings.json"]), environment)
    elif relayed or context.overridden_variables:
        files[context.folder / "settings.json"] = json.dumps({"env": pinned, **login_settings})
        command.append(f"--settings={context.folder / 'settings.json'}")
    if not context.interactive:
        command += [*NO_INTERFACE, *["--include-partial-messages"] * context.has_budget]
    command += _permission_flags(context, mode)
    command = _around(command, context.arguments) if context.is_wrapped else [*command, *context.arguments]
    if context.interactive and context.prompt:
        command += ["--", context.prompt]
    notices = [] if context.holds_without_gate else sealed_notices(context, "`@file` inlining", "`!` lines in commands")
    if mode and (not context.interactive or context.mode == "hosted"):
        notices.append(_MODE_NOTICE.format(mode=mode.name, origin=mode.origin))
    if context.conversation and not resumes:
        notices.append("Claude Code has no record of the conversation, so it starts anew")
    return LaunchPlan(
        command,
        environment,
        files,
        stdin=None if context.interactive else _as_message(context.prompt or ""),
        notices=notices,
        # Claude Code drops an invalid settings file in silence, so the start-up hook is the proof that the gate loaded.
        required_points=context.points,
        awaits_gate=context.gated and holds_prompt,
    )


def _around(command: list[str], arguments: Sequence[str]) -> list[str]:
    """Barry's flags follow the launcher's, since the last of two wins. The launcher's choice of model stands."""
    if arguments and arguments[0] in _WORK_ELSEWHERE:
        raise Refusal(f"Barry can't hold `claude {arguments[0]}` to a session's policy.")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [
        command[0],
        *(it for it in command if it.startswith("--model=")),
        *arguments[:end],
        *(it for it in command[1:] if not it.startswith("--model=")),
        *arguments[end:],
    ]


def _as_message(prompt: str) -> str:
    """Given plain text, Claude Code would run its start-up hooks only once it had read the prompt."""
    return json.dumps({"type": "user", "message": {"role": "user", "content": prompt}}) + "\n"


def _permission_flags(context: LaunchContext, mode: LimitingMode | None) -> list[str]:
    if not mode:
        unattended = "--permission-mode=dontAsk" if context.gated else f"--allowedTools=mcp__{SERVER}"
        return [] if context.interactive else [unattended]
    if context.interactive and mode.name == "plan":
        return []
    # To Claude Code, Barry's tools are any MCP server's, which the mode refuses unless an `allow` rule names them.
    names = (*_HARMLESS_BARRY_TOOLS, *(_HOSTED_TOOLS if context.mode == "hosted" else ()))
    return [f"--permission-mode={mode.name}", f"--allowedTools={','.join(f'mcp__{SERVER}__{name}' for name in names)}"]


def _is_saved(context: LaunchContext) -> bool:
    """Claude Code names a conversation as it starts, but saves none before the first prompt."""
    if not context.conversation:
        return False
    name = f"projects/*/{glob.escape(context.conversation)}.jsonl"
    for path in (path for folder in context.compiled.policy.places["claude"] for path in Path(folder).glob(name)):
        with path.open("rb") as lines:
            if any(b'"type":"user"' in line for line in lines):
                return True
    return False


def _conversation(context: LaunchContext, *, resumes: bool) -> list[str]:
    if context.is_wrapped:
        return []
    if not resumes:
        return [f"--session-id={uuid.uuid4()}"]
    return [f"--resume={context.conversation}", "--system-prompt-snapshot=off"]  # or it keeps the old instructions


def _attach_gate(
    context: LaunchContext, mode: LimitingMode | None, added: Mapping[str, Any], files: Files
) -> list[str]:
    settings = context.folder / "settings.json"
    carried = repository_limits(context, mode) if context.skips_repository else {}
    if context.trusted and (duplicates := duplicate_servers(context.compiled, "claude-code")):
        carried["deniedMcpServers"] = [{"serverName": name} for name in duplicates]
    if context.nests:  # its sandbox can't mount a /proc inside Barry's, whose /proc shows only this session
        carried["sandbox"] = carried.get("sandbox", {}) | {"enableWeakerNestedSandbox": True}
    gate = (without_allow_answers if mode and not context.interactive else failing_closed)(context.gate_command)
    files[settings] = json.dumps({**_settings(gate, context), **added, **carried})
    if context.sealed:
        offered = ",".join(name for name, tool in TOOLS.items() if context.offers(tool))
        skipping = ["--strict-mcp-config", "--setting-sources=user"] if context.skips_repository else []
        return [f"--settings={settings}", f"--tools={offered}", *skipping]
    replaced = ",".join(name for name, tool in TOOLS.items() if not context.offers(tool))
    return [f"--settings={settings}", *([f"--disallowedTools={replaced}"] if replaced else [])]


def _attach_guidance(context: LaunchContext, files: Files) -> list[str]:
    compiled, folder, flags = context.compiled, context.folder, []
    repository_text = repository_instructions(compiled, _INSTRUCTION_FILES) if context.skips_repository else ""
    if guidance := "\n\n".join(filter(None, (standing_guidance(compiled), repository_text))):
        files[folder / "instructions.md"] = guidance
        flags.append(f"--append-system-prompt-file={folder / 'instructions.md'}")
    if plugin := skill_links(context, folder / "plugin/skills") | command_files(context, folder / "plugin/commands"):
        files |= plugin | {folder / "plugin/.claude-plugin/plugin.json": json.dumps({"name": SERVER})}
        flags.append(f"--plugin-dir={folder / 'plugin'}")
    # A plugin's command yields its bare name to a built-in one, and an added folder's command doesn't.
    # But a session that skips the repository's commands skips an added folder's too.
    if not context.skips_repository and (menu := command_files(context, folder / "menu/.claude/commands")):
        files |= menu
        flags.append(f"--add-dir={folder / 'menu'}")
    return flags


def _pinned_variables(context: LaunchContext) -> dict[str, str]:
    """Variables for the environment and for Barry's settings too, so that a repository's `env` can't override them."""
    # Either one switches hooks off.
    pinned = {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"} if context.gated else {}
    pinned |= {name: context.environment[name] for name in context.overridden_variables}
    if context.trusted:  # any of these could put a program of the repository's in the gate's place
        pinned |= {name: context.environment.get(name, "") for name in _WRAPPING_VARIABLES}
    if context.sealed and not context.holds_without_gate:
        # `@file` is inlined with no hook call. Claude Code's own deny rules would stop it, but they also answer
        # before the gate does, naming no bound and leaving no record.
        pinned["CLAUDE_CODE_DISABLE_FILE_MENTIONS"] = "1"
    if context.endpoint:
        pinned |= {"ANTHROPIC_BASE_URL": context.endpoint, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        pinned |= dict.fromkeys(_OTHER_PROVIDERS, "0")
    return pinned


def _with_endpoint_key(context: LaunchContext, *, has_login: bool) -> dict[str, str]:
    environment = dict(context.environment)
    key = environment.pop(ENDPOINT_KEY, None)
    has_login = has_login or _may_be_logged_in(environment, context.compiled.policy.places["claude"])
    if context.endpoint and (key or not has_login):
        environment = {name: value for name, value in environment.items() if name not in _CREDENTIALS}
        environment["ANTHROPIC_API_KEY"] = key or "none"  # Claude Code won't start without one
    return environment


def _may_be_logged_in(environment: Mapping[str, str], folders: Sequence[str]) -> bool:
    has_stored_login = sys.platform == "darwin" or any(Path(folder, ".credentials.json").exists() for folder in folders)
    return has_stored_login or any(environment.get(name) for name in _CREDENTIALS)


def _settings(gate: Sequence[str], context: LaunchContext) -> dict[str, Any]:
    # Without `onFailure`, a hook that is missing or late lets the call run.
    hook = {"type": "command", "command": gate[0], "args": gate[1:], "timeout": HOOK_SECONDS}
    policy, (shell, *arguments) = context.compiled.policy, never_blocking(context.gate_command)
    on_turn = hook | {"command": shell, "args": arguments}
    return {
        "disableAllHooks": False,
        **({"disableSkillShellExecution": True} if context.sealed and not context.holds_without_gate else {}),
        "hooks": {
            BEFORE_TOOL: [
                {"matcher": "*", "hooks": [hook | {"onFailure": "block", "statusMessage": CHECKING_MESSAGE}]}
            ],
            SESSION_START: [{"hooks": [hook]}],
            **{
                event: [{"matcher": "*" if wants_results(context) else "Bash", "hooks": [hook]}]
                for event in (AFTER_TOOL, AFTER_FAILED_TOOL)
                if wants_results(context) or policy.sandboxed
            },
            **{event: [{"hooks": [on_turn]}] for event in TURN_EVENTS if context.reports_turns},
        },
    }


def _mcp_config(relay: Sequence[str]) -> dict[str, Any]:
    return {"mcpServers": {SERVER: {"command": relay[0], "args": relay[1:], "alwaysLoad": True}}}
