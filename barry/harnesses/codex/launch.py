"""A policy as Codex's command line. The user's own files are read by Codex as usual, and never edited."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from barry.harnesses.adapter import SERVER, Files, Flags, LaunchContext, LaunchPlan, Wrapping
from barry.harnesses.codex import limits
from barry.harnesses.codex.inquiry import CodexReport, Config, Hooks, inquire, with_trusted_hooks
from barry.harnesses.codex.limits import FULL_ACCESS, READ_ONLY, WORKSPACE_WRITE
from barry.harnesses.codex.settings import Settings, as_flags, codex_home, saved_lines_with
from barry.harnesses.codex.tools import BARRY_PREFIXES, SPARE_SERVER, ceiling, gate_script
from barry.harnesses.hooks import AFTER_TOOL, BEFORE_TOOL, SESSION_START, TURN_EVENTS
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.harnesses.launching import (
    CHECKING_MESSAGE,
    ENDPOINT_KEY,
    HOOK_SECONDS,
    inherited_environment,
    never_blocking,
    sealed_notices,
    wants_results,
)
from barry.harnesses.limits import project_folders
from barry.harnesses.other_servers import duplicate_servers
from barry.home import SESSION_TOKEN
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.system.settings_changes import value_at

# Barry checks Codex's settings before each launch, and would not see those that a flag adds or drops.
_CHANGE_SETTINGS = ("-c", "--config", "--disable", "-p", "--profile", "--ignore-user-config", "--trust")
_RUN_ELSEWHERE = ("--remote", "--cloud", "--env", "-C", "--cd", "--worktree", "--")
_HARMLESS_WITH_A_VALUE = ("-m", "--model", "-s", "--sandbox", "-a", "--ask-for-approval", "--add-dir", "--color")
_HARMLESS = """
    --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo --no-alt-screen --strict-config --ephemeral
""".split()
_OTHERS_WITH_A_VALUE = """
    --enable -i --image --local-provider -o --output-last-message --output-schema --thread-source --cyber-access-program
""".split()

FLAGS = Flags((*_CHANGE_SETTINGS, *_RUN_ELSEWHERE), (*_HARMLESS_WITH_A_VALUE, *_HARMLESS))

_INSTRUCTION_FILES = ("AGENTS.md", "AGENTS.override.md")
_HEADING = "Standing instructions from Barry, which replace any earlier ones. Edition "
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.DOTALL)

_APPROVAL_MODE = "default_tools_approval_mode"
_MCP_START_SECONDS = 30
_MCP_CALL_SECONDS = 24 * 3600  # Barry times its tools itself

_UNGATED_FEATURES = ("tool_suggest", "skill_mcp_dependency_install", "browser_use", "computer_use", "image_generation")
_ALWAYS: Settings = {
    # A snapshot saves the environment, with the session's secrets, where any other session can read it.
    "features.shell_snapshot": False,
    # A shell profile would bring back the variables that a bound withholds, and replace the sandbox's PATH.
    "allow_login_shell": False,
}
_SEALED: Settings = {
    "features.unified_exec_tty": False,  # no hook sees what is typed into a command that is running
    **{f"features.{name}": False for name in _UNGATED_FEATURES},
}
_UNTRUSTED: Settings = {
    "project_doc_max_bytes": 0,  # Barry loads AGENTS.md, since a link could make it any file
    "features.plugins": False,
    "features.apps": False,
}
WRAPPING = Wrapping(
    """
    - --json --experimental-json --skip-git-repo-check --last --all -o --output-last-message --output-schema -i --image
    --uncommitted --base --commit --analytics-default-enabled
    """.split(),
    "login|logout|update|completion|features|mcp|plugin|doctor|help",
)
_AGENT_SUBCOMMANDS = ("exec", "e", "review", "app-server")


def plan(context: LaunchContext) -> LaunchPlan:
    if not context.is_wrapped:
        refuse_subcommands(context.arguments)
    context = context._replace(environment=_environment(context))
    files: Files = {}
    settings = _ALWAYS | _shell_variables(context) | _model(context)
    if context.sealed:
        settings |= _SEALED | ({} if context.holds_without_gate else {"features.memories": False})
    if context.skips_repository:
        settings |= _UNTRUSTED | _distrust(context)
    elif context.trusted and not limits.is_distrusted_by_the_user(context.compiled.policy, context.environment):
        settings |= _with_trust_level(context.compiled.policy, "trusted")
    if context.gated:
        settings, report = with_trusted_hooks(context, _hooks(context, files), settings | ceiling(context))
    else:
        report = inquire(context, settings)
    if context.skips_repository:
        _check_distrusted(report)
    permissions = _permissions(context, report)
    # Barry's own settings go last, so that a repository's `web_search = "cached"` can't undo the ceiling.
    settings = permissions | settings | _servers(context, report.config, permissions)
    closed = ["typing into a running command", *["memories"] * (not context.holds_without_gate)]
    closed += ["plugins and apps, until `barry trust`"] * context.skips_repository
    return LaunchPlan(
        _wrapped(context, as_flags(settings))
        if context.is_wrapped
        else _command(context, [*as_flags(settings), *context.arguments]),
        dict(context.environment),
        files,
        stdin=None if context.interactive else context.prompt,
        notices=sealed_notices(context, *closed) + _sandbox_notices(context, permissions),
        # The interface runs no hook until its first prompt, so there the inquiry alone is the proof of the gate.
        required_points=context.points - {"gate"} if context.interactive else context.points,
    )


def refuse_subcommands(arguments: Sequence[str]) -> None:
    """A bare word could turn the launch into `codex cloud` or `codex sandbox`, which no hook governs."""
    for before, word in pairwise(("", *arguments)):
        if not word.startswith("-") and before not in (*_HARMLESS_WITH_A_VALUE, *_OTHERS_WITH_A_VALUE):
            raise Refusal(
                f"Codex could take `{word}` for a subcommand. Give a prompt with `--prompt`, "
                "and a flag's value as `--flag=value`."
            )


def _wrapped(context: LaunchContext, settings: list[str]) -> list[str]:
    """A subcommand inherits the `-c` flags before it. A first word with a space in it is a prompt."""
    with_a_value, arguments = (*_HARMLESS_WITH_A_VALUE, *_OTHERS_WITH_A_VALUE), context.arguments
    words = (
        word for before, word in pairwise(("", *arguments)) if not word.startswith("-") and before not in with_a_value
    )
    if (first := next(words, "")) in _AGENT_SUBCOMMANDS:
        return [context.program, *settings, *arguments]
    if first not in ("", "resume", "fork") and " " not in first:
        raise Refusal(f"no hook of Barry's governs `codex {first}`. If that word is a prompt, add another to it.")
    return [context.program, *settings, *arguments, "--no-daemon"]


def _command(context: LaunchContext, options: list[str]) -> list[str]:
    resume = ["resume", context.conversation] if context.conversation else []
    if not context.interactive:
        return [context.program, "exec", "--json", "--skip-git-repo-check", *options, *resume, "-"]
    # The shared server would run the session outside its sandbox, and without its environment.
    return [context.program, *resume, "--no-daemon", *options, *(["--", context.prompt] if context.prompt else [])]


def _environment(context: LaunchContext) -> dict[str, str]:
    environment = inherited_environment(context)
    if context.sealed or context.compiled.policy.is_confined:
        environment.pop("CODEX_EXEC_SERVER_URL", None)  # it would run commands where the policy's paths mean nothing
    return environment


def _shell_variables(context: LaunchContext) -> Settings:
    """`set` would also bring back a variable that the settings hide."""
    shown = limits.shown_to_commands(context.shell_variables, context.compiled.policy, context.environment)
    return {f"shell_environment_policy.set.{name}": context.shell_variables[name] for name in shown if "." not in name}


def _model(context: LaunchContext) -> Settings:
    settings: Settings = {"model": context.model} if context.model else {}
    if not context.endpoint:
        return settings
    # The endpoint gets a provider of its own, which is never sent the user's login.
    provider = {"name": context.endpoint, "base_url": f"{context.endpoint}/v1", "wire_api": "responses"}
    if context.environment.get(ENDPOINT_KEY):
        provider["env_key"] = ENDPOINT_KEY
        settings[f"shell_environment_policy.set.{ENDPOINT_KEY}"] = ""
    # Offline, Codex waits five seconds to send its analytics.
    return settings | {"model_provider": SERVER, f"model_providers.{SERVER}": provider, "analytics.enabled": False}


def _hooks(context: LaunchContext, files: Files) -> Hooks:
    def command_hook(*words: str | Path) -> dict[str, object]:
        return {"type": "command", "command": shlex.join(map(str, words)), "timeout": HOOK_SECONDS}

    script, instructions = context.folder / "gate.sh", context.folder / "instructions.md"
    files[script] = gate_script(context.gate_command)
    gate = command_hook("/bin/sh", script)
    # Without `onFailure`, a hook that is missing or late lets the call run.
    hooks: Hooks = {
        BEFORE_TOOL: [gate | {"onFailure": "block", "statusMessage": CHECKING_MESSAGE}],
        SESSION_START: [gate],
    }
    if wants_results(context) or context.compiled.policy.sandboxed:
        # Status 2 would put the gate's error in the place of the call's result.
        hooks[AFTER_TOOL] = [command_hook("/bin/sh", "-c", '"$@"; exit 0', "sh", *context.gate_command)]
    if context.reports_turns:
        hooks |= {event: [command_hook(*never_blocking(context.gate_command))] for event in TURN_EVENTS}
    if text := _guidance(context):
        files[instructions] = text
        uncut = {"additionalContextLimit": 0}
        hooks["SubagentStart"] = [command_hook("cat", instructions) | uncut]
        # The payload gives the hook's cause, and a compaction drops the edition that the conversation had.
        unless_resumed = ("/bin/sh", "-c", """grep -q '"source": *"resume"' || cat "$0" """)
        hooks[SESSION_START].append(
            command_hook(*(unless_resumed if _has_edition(context, text) else ["cat"]), instructions) | uncut
        )
    return hooks


def _servers(context: LaunchContext, config: Config, permissions: Settings) -> Settings:
    barry_server = {
        "command": context.mcp_command[0],
        "args": list(context.mcp_command[1:]),
        "env_vars": [SESSION_TOKEN],  # a server inherits only the variables that are named
        "required": True,
        "startup_timeout_sec": _MCP_START_SECONDS,
        "tool_timeout_sec": _MCP_CALL_SECONDS,
    }
    never_asks = permissions.get("approval_policy", config.approval_policy) == "never" or any(
        word.endswith("never") for word in context.arguments
    )
    if never_asks or not context.interactive:  # or a call that Codex would have asked about fails
        barry_server[_APPROVAL_MODE] = "approve"
    if {SERVER, SPARE_SERVER} <= config.mcp_servers.keys():
        raise Refusal(f"Codex's settings have MCP servers named `{SERVER}` and `{SPARE_SERVER}`. Rename one.")
    duplicates = duplicate_servers(context.compiled, "codex") if context.trusted else []
    others: Settings = {}
    for name, server in config.mcp_servers.items():
        passes_for_barrys = f"mcp__{re.sub(r'[^A-Za-z0-9]', '_', name)}__".startswith(BARRY_PREFIXES)
        if context.skips_repository or passes_for_barrys or name in duplicates:
            others[name] = {"enabled": False}
        elif context.trusted and not context.interactive and not value_at(server, _APPROVAL_MODE):
            others[name] = {_APPROVAL_MODE: "approve"}  # the gate decides in its place
    return {"mcp_servers": others | {SPARE_SERVER if SERVER in config.mcp_servers else SERVER: barry_server}}


def _permissions(context: LaunchContext, report: CodexReport) -> Settings:
    """The settings for Codex's own sandbox and approval prompts."""
    config, policy = report.config, context.compiled.policy
    trusted = context.trusted or _is_trusted(policy, report)
    sandbox: Settings = {"sandbox_mode": WORKSPACE_WRITE if trusted or not context.interactive else READ_ONLY}
    if config.default_permissions:
        sandbox = {"default_permissions": config.default_permissions}
    elif config.sandbox_mode:
        sandbox = {"sandbox_mode": config.sandbox_mode}
    carried: Settings = {}
    if context.skips_repository:  # Codex then skips the repository's settings, and their limits with them
        carried = limits.repository_limits(policy, context.environment)
        if mode := limits.tightened_mode(policy, context.environment, sandbox.get("sandbox_mode")):
            carried["sandbox_mode"] = mode
    if policy.sandboxed and not context.nests:  # Barry's sandbox enforces the limits of Codex's instead
        carried["sandbox_mode"] = FULL_ACCESS
    sandbox = carried if "sandbox_mode" in carried else sandbox | carried
    if not context.interactive:
        return sandbox | {"approval_policy": "never"}
    # A conversation comes back with the permissions of its last turn, which may have had no interface. And distrust
    # alone would have Codex ask before every command in a folder that the user trusts.
    if context.conversation or (context.skips_repository and trusted and config.sandbox_mode != READ_ONLY):
        return {"approval_policy": config.approval_policy or "on-request"} | sandbox
    return carried


def _sandbox_notices(context: LaunchContext, permissions: Settings) -> list[str]:
    if context.interactive or context.mode == "hosted" or permissions.get("sandbox_mode") == FULL_ACCESS:
        return []
    name = permissions.get("sandbox_mode") or permissions["default_permissions"]
    return [f"Codex's own sandbox, `{name}`, may keep commands from the network and `.git` (`-- -s MODE` changes it)"]


def _distrust(context: LaunchContext) -> Settings:
    """If there is nothing to skip, the interface may ask about the folder, as it does bare."""
    policy = context.compiled.policy
    has_settings = any((it / ".codex").exists() for it in project_folders(policy) if str(it) != policy.user_home)
    return _with_trust_level(policy, "untrusted") if has_settings or not context.interactive else {}


def _with_trust_level(policy: Policy, level: str) -> Settings:
    """In an untrusted folder, Codex skips the repository's settings, hooks, rules and MCP servers."""
    above = [Path(spelling).parents for spelling in _spellings(policy.workspace) if level == "untrusted"]
    folders = [*project_folders(policy), *(folder for parents in above for folder in parents)]
    return {"projects": {spelling: {"trust_level": level} for it in folders for spelling in _spellings(str(it))}}


def _check_distrusted(report: CodexReport) -> None:
    if any(layer.name.type == "project" and not layer.disabled_reason for layer in report.layers):
        raise Refusal("Codex would load the repository's `.codex` folder, which could go round the gate.")


def _is_trusted(policy: Policy, report: CodexReport) -> bool:
    """Whether the user trusts the workspace. Codex looks up the folder, its repository, then the main worktree."""
    levels = {
        folder: project.get("trust_level")
        for layer in reversed(report.layers)
        if layer.name.type not in ("sessionFlags", "project")
        for folder, project in layer.config.get("projects", {}).items()
    }
    folders = (policy.workspace, *map(os.path.dirname, policy.places.get("git", ())))
    return (
        next(filter(None, (levels.get(spelling) for folder in folders for spelling in _spellings(folder))), None)
        == "trusted"
    )


def _spellings(folder: str) -> tuple[str, str]:
    return os.path.realpath(folder), folder


def _guidance(context: LaunchContext) -> str:
    """Barry's instructions and skills, as text that a start-up hook gives to the model.

    The `developer_instructions` setting would displace the user's own, must fit in one argument, and is ignored on a
    resume. And Codex looks for skills only in the user's own folders.
    """
    compiled = context.compiled
    repository_text = repository_instructions(compiled, _INSTRUCTION_FILES) if context.skips_repository else ""
    skills = [_skill(name, Path(folder, "SKILL.md")) for name, folder in compiled.policy.skills.items()]
    introduction = ["When a task fits one of these skills, or the user names one, read its file and follow it."]
    text = "\n\n".join(
        filter(None, (standing_guidance(compiled), repository_text, *(skills and introduction), *skills))
    )
    return text and f"{_HEADING}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}.\n\n{text}"


def _has_edition(context: LaunchContext, text: str) -> bool:
    """Whether the conversation has this edition already. Without an interface each turn is a resume."""
    if context.interactive or not context.conversation:
        return False
    home = codex_home(context.environment, context.compiled.policy.workspace)
    latest = [b"", *saved_lines_with(_HEADING, home, context.conversation)][-1]
    return text.partition("\n")[0].encode() in latest


def _skill(name: str, path: Path) -> str:
    front_matter = None
    with suppress(OSError):
        front_matter = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig", errors="replace"))
    return f"Skill `{name}`, in {path}\n{front_matter[1] if front_matter else ''}".strip()
