"""A policy as Codex's command line. The user's own files are read by Codex as usual, and never edited."""

import shlex
from functools import partial
from pathlib import Path

from barry.harnesses.adapter import SERVER, LaunchContext, LaunchPlan
from barry.harnesses.codex import permissions
from barry.harnesses.codex.arguments import refuse_subcommands
from barry.harnesses.codex.guidance import guidance, is_known
from barry.harnesses.codex.hook import AFTER_TOOL, BEFORE_TOOL, SESSION_START, SPARE_SERVER, gate_script
from barry.harnesses.codex.inquiry import Config, inquire
from barry.harnesses.codex.settings import Settings, as_flags
from barry.harnesses.codex.tools import ceiling
from barry.harnesses.codex.trust import Hooks, with_trusted
from barry.harnesses.launching import CHECKING, ENDPOINT_KEY, HOOK_SECONDS, closed_ways, inherited, wants_results
from barry.home import SESSION_TOKEN

_REPOSITORY_FILES = (".codex/config.toml", ".codex/hooks.json", ".codex/rules", ".codex/agents")
_MCP_START_SECONDS = 30
_MCP_CALL_SECONDS = 24 * 3600  # Barry times its tools itself

_ALWAYS: Settings = {
    # A snapshot saves the environment, with the session's secrets, where any other session can read it.
    "features.shell_snapshot": False,
    # A profile would bring back the variables that a bound withholds, and replace the sandbox's PATH.
    "allow_login_shell": False,
}
_SEALED: Settings = {
    "features.unified_exec_tty": False,  # no hook sees what is typed into a command that is running
    "project_doc_max_bytes": 0,  # Barry loads AGENTS.md, since a link could make it any file
    **{
        f"features.{name}": False
        for name in (
            *("plugins", "apps", "tool_suggest", "skill_mcp_dependency_install"),
            *("browser_use", "computer_use", "image_generation", "memories"),
        )
    },
}


def plan(request: LaunchContext) -> LaunchPlan:
    refuse_subcommands(request.arguments)
    request = request._replace(environment=_environment(request))
    files: dict[Path, str | Path] = {}
    settings = _ALWAYS | _model(request)
    if request.sealed:
        settings |= _SEALED | permissions.distrust(request.compiled.policy)
    if request.gated:
        settings, report = with_trusted(_hooks(request, files), settings | ceiling(request), partial(inquire, request))
    else:
        report = inquire(request, settings)
    if request.sealed:
        permissions.check_distrusted(report)
    chosen = permissions.permissions(request, report)
    # Barry's own settings go last, so that a repository's `web_search = "cached"` can't undo the ceiling.
    settings = chosen | settings | _servers(request, report.config, chosen)
    closed = closed_ways(request, _REPOSITORY_FILES, "plugins", "apps", "memories", "typing into a running command")
    return LaunchPlan(
        _command(request, [*as_flags(settings), *request.arguments]),
        dict(request.environment),
        files,
        stdin=None if request.interactive else request.prompt,
        notices=closed + permissions.describe(request, chosen),
        # The interface runs no hook until its first prompt, so there the inquiry alone is the proof of the gate.
        attaches=request.points - {"gate"} if request.interactive else request.points,
    )


def _command(request: LaunchContext, options: list[str]) -> list[str]:
    resume = ["resume", request.conversation] if request.conversation else []
    if not request.interactive:
        return [request.program, "exec", "--json", "--skip-git-repo-check", *options, *resume, "-"]
    # The shared server would run the session outside its sandbox, and without its environment.
    return [request.program, *resume, "--no-daemon", *options, *(["--", request.prompt] if request.prompt else [])]


def _environment(request: LaunchContext) -> dict[str, str]:
    environment = inherited(request)
    if request.sealed or request.compiled.policy.sandboxed:
        environment.pop("CODEX_EXEC_SERVER_URL", None)  # it would run commands where the policy's paths mean nothing
    return environment


def _model(request: LaunchContext) -> Settings:
    settings: Settings = {"model": request.model} if request.model else {}
    if not request.endpoint:
        return settings
    # A provider of its own is never sent the user's login.
    provider = {"name": request.endpoint, "base_url": f"{request.endpoint}/v1", "wire_api": "responses"}
    if request.environment.get(ENDPOINT_KEY):
        provider["env_key"] = ENDPOINT_KEY
        settings[f"shell_environment_policy.set.{ENDPOINT_KEY}"] = ""
    # Offline, Codex waits five seconds to send its analytics.
    return settings | {"model_provider": SERVER, f"model_providers.{SERVER}": provider, "analytics.enabled": False}


def _hooks(request: LaunchContext, files: dict[Path, str | Path]) -> Hooks:
    def running(*words: str | Path) -> dict[str, object]:
        return {"type": "command", "command": shlex.join(map(str, words)), "timeout": HOOK_SECONDS}

    script, instructions = request.folder / "gate.sh", request.folder / "instructions.md"
    files[script] = gate_script(request.gate_command)
    gate = running("/bin/sh", script)
    # Without `onFailure`, a hook that is missing or late lets the call run.
    hooks: Hooks = {BEFORE_TOOL: [gate | {"onFailure": "block", "statusMessage": CHECKING}], SESSION_START: [gate]}
    if wants_results(request.compiled.policy):
        hooks[AFTER_TOOL] = [gate]
    if text := guidance(request):
        files[instructions] = text
        whole = {"additionalContextLimit": 0}
        hooks["SubagentStart"] = [running("cat", instructions) | whole]
        # The payload gives the hook's cause, and a compaction drops the edition that the conversation had.
        unless_resumed = ("/bin/sh", "-c", """grep -q '"source": *"resume"' || cat "$0" """)
        hooks[SESSION_START].append(
            running(*(unless_resumed if is_known(request, text) else ["cat"]), instructions) | whole
        )
    return hooks


def _servers(request: LaunchContext, config: Config, chosen: Settings) -> Settings:
    ours = {
        "command": request.mcp_command[0],
        "args": list(request.mcp_command[1:]),
        "env_vars": [SESSION_TOKEN],  # a server inherits only the variables that are named
        "required": True,
        "startup_timeout_sec": _MCP_START_SECONDS,
        "tool_timeout_sec": _MCP_CALL_SECONDS,
    }
    never_asks = chosen.get("approval_policy", config.approval_policy) == "never" or any(
        word.endswith("never") for word in request.arguments
    )
    if never_asks or not request.interactive:  # or a call that Codex would have asked about fails
        ours["default_tools_approval_mode"] = "approve"
    off = {name: {"enabled": False} for name in config.mcp_servers if request.sealed or name == SERVER}
    return {"mcp_servers": off | {SPARE_SERVER if SERVER in config.mcp_servers else SERVER: ours}}
