"""A policy as opencode's command line, settings and environment. The user's own files are never edited."""

import json
import os
from pathlib import Path

from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.harnesses.launching import ENDPOINT_KEY, closed_ways, inherited, wants_results
from barry.harnesses.opencode.limits import repository_limits
from barry.harnesses.opencode.settings import INLINE, Json, OpencodeSettings, merged
from barry.harnesses.opencode.tools import BARRY_PREFIX, TOOLS
from barry.harnesses.plugins import plugin_source
from barry.harnesses.slash_commands import slash_commands
from barry.protocol.messages import Refusal

_PROVIDER = "barry-endpoint"
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
_SKILL_FOLDERS = {
    ".agents/skills": ("OPENCODE_DISABLE_EXTERNAL_SKILLS",),
    ".claude/skills": (
        "OPENCODE_DISABLE_EXTERNAL_SKILLS",
        "OPENCODE_DISABLE_CLAUDE_CODE",
        "OPENCODE_DISABLE_CLAUDE_CODE_SKILLS",
    ),
}
"""With the variables by which a user switches each off."""
_REPOSITORY_FILES = ("opencode.json", "opencode.jsonc", "tui.json", ".opencode", *_SKILL_FOLDERS)
_IGNORED = (".gitignore", "bun.lock", "node_modules", "package.json", "package-lock.json")
_CALL_MILLISECONDS = 24 * 3600 * 1000  # Barry times its own tools, and opencode would give up on them in a minute

_NEVER = ("--pure", "--attach", "--dir", "--format", "-s", "--session", "-c", "--continue", "--fork")
_HARMLESS = (
    *("-m", "--model", "--variant", "--agent", "--thinking", "--title", "--prompt", "-f", "--file"),
    *("--auto", "--print-logs", "--log-level"),
)
FLAGS = Flags(frozenset(_NEVER), frozenset(_HARMLESS))

Files = dict[Path, str | Path]


def plan(request: LaunchContext) -> LaunchPlan:
    settings = OpencodeSettings(request.compiled.policy, request.environment)
    files = _ignore_files(settings) if request.compiled.policy.sandboxed else {}
    server = {"type": "local", "command": list(request.mcp_command), "enabled": True, "timeout": _CALL_MILLISECONDS}
    config: Json = {"mcp": {SERVER: server}} | _endpoint(request)
    variables = _variables(request, files)
    if request.gated:
        plugin, instructions = request.folder / "gate.js", request.folder / "instructions.md"
        files[instructions] = _instructions(request)
        files[plugin] = _plugin(request, settings, config, [*variables, INLINE])
        # opencode skips a plugin that it can't load. So no model exists until the plugin puts the providers back.
        config |= {"plugin": [plugin.as_uri()], "enabled_providers": [], "instructions": [str(instructions)]}
    variables[INLINE] = json.dumps(merged(settings.inline(), config))
    return LaunchPlan(
        _command(request),
        inherited(request) | variables | {"PWD": request.compiled.policy.workspace},  # it trusts PWD first
        files,
        stdin=None if request.interactive else request.prompt,  # as an argument it would reach the model in quotes
        notices=_notices(request, settings),
        attaches=request.points,
    )


def _notices(request: LaunchContext, settings: OpencodeSettings) -> list[str]:
    notices = closed_ways(request, _REPOSITORY_FILES, "custom tools")
    if request.gated and settings.is_on("OPENCODE_PURE"):
        notices.append("OPENCODE_PURE is ignored, since Barry's gate is a plugin")
    if request.interactive and request.conversation and request.prompt:
        notices.append("opencode's interface takes no prompt as it resumes, so type yours there")
    return notices


def _ignore_files(settings: OpencodeSettings) -> Files:
    """opencode adds one to each folder of settings that has none, and won't start if a sandbox keeps it from that."""
    wanted = (folder / ".gitignore" for folder in settings.folders if os.access(folder, os.W_OK))
    return {path: "\n".join(_IGNORED) for path in wanted if not os.path.lexists(path)}


def _command(request: LaunchContext) -> list[str]:
    workspace = request.compiled.policy.workspace
    if request.interactive:
        words = [workspace, *([f"--prompt={request.prompt}"] if request.prompt else [])]
    else:
        words = ["run", "--format=json", f"--dir={workspace}"]
        # A prompt that nobody can answer would end the turn. The plugin refuses what a rule asks about.
        words += ["--auto"] * (request.gated and "--auto" not in request.arguments)
        # Otherwise it asks the model for a title.
        is_titled = any(argument.startswith("--title") for argument in request.arguments)
        words += [] if is_titled else [f"--title=Barry session {request.session}"]
    words += [f"--model={model}"] if (model := _model(request)) else []
    words += [f"--session={request.conversation}"] if request.conversation else []
    return [request.program, *words, *request.arguments]


def _model(request: LaunchContext) -> str | None:
    if request.endpoint and not request.model:
        raise Refusal(f"opencode needs the name of a model that {request.endpoint} serves. Give one with `--model`.")
    if not request.endpoint and request.model and "/" not in request.model:
        raise Refusal(f"opencode names a model as PROVIDER/MODEL, not `{request.model}`. `opencode models` lists them.")
    return f"{_PROVIDER}/{request.model}" if request.endpoint else request.model


def _endpoint(request: LaunchContext) -> Json:
    """A provider of its own, so that none of the user's keys belongs to it."""
    if not request.endpoint:
        return {}
    provider = {
        "name": request.endpoint,
        "npm": "@ai-sdk/openai-compatible",
        "env": [ENDPOINT_KEY],
        "options": {"baseURL": f"{request.endpoint}/v1"},
        "models": {request.model: {}},
    }
    model = _model(request)
    return {"provider": {_PROVIDER: provider}, "enabled_providers": [_PROVIDER], "model": model, "small_model": model}


def _variables(request: LaunchContext, files: Files) -> dict[str, str]:
    variables = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
    if request.gated:
        # With any plugin it waits for an `npm install`, whose retries take minutes when there is no network.
        variables |= {"OPENCODE_PURE": "0", "npm_config_fetch_retries": "0"}
    if request.sealed:
        variables |= {
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            # A skill is also a slash command, which can run a shell.
            "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
            # It would put Barry's tools behind one that the gate can't read.
            "OPENCODE_EXPERIMENTAL_CODE_MODE": "0",
        }
    if request.endpoint:
        # Its catalogue of other providers' models takes half of its start-up.
        files[request.folder / "models.json"] = "{}"
        variables |= {"OPENCODE_MODELS_PATH": str(request.folder / "models.json"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return variables


def _plugin(request: LaunchContext, settings: OpencodeSettings, config: Json, changed: list[str]) -> str:
    users = {} if request.endpoint else settings.read(with_repository=not request.sealed)
    carried = repository_limits(settings, request.arguments) if request.sealed else {}
    providers = (users | carried | config).get("enabled_providers")
    if carried.pop("enabled_providers", None) == providers == []:
        raise Refusal("the repository's `enabled_providers` for opencode names no provider that your settings enable.")
    given = {
        "server": SERVER,
        "prefix": BARRY_PREFIX,
        "mcp": config["mcp"],
        "endpoint": config.get("provider"),
        "providers": providers,
        "sealed": request.sealed,
        "refusesAsks": not request.interactive and "--auto" not in request.arguments,
        "offered": {name: request.offers(tool) for name, tool in TOOLS.items()},
        "reportsResults": wants_results(request.compiled.policy),
        "skills": _skill_folders(request, settings),
        # These two are not in the inline settings, where opencode would fill in any `{file:…}` in their text.
        "repositoryLimits": carried,
        "commands": {
            it.name: {"description": it.description, "template": it.template} for it in slash_commands(request)
        },
        "instructionFiles": _INSTRUCTION_FILES,
        "ownFolders": [form for folder in settings.folders for form in (str(folder), os.path.realpath(folder))],
        "packages": os.path.realpath(settings.cache / "packages"),
        # The user's inline settings may hold keys, which don't belong in a file.
        "shell": {name: request.environment.get(name) for name in changed} | dict.fromkeys((INLINE, ENDPOINT_KEY)),
    }
    return plugin_source(Path(__file__).with_name("gate.js"), request, given)


def _instructions(request: LaunchContext) -> str:
    """AGENTS.md is lost with the repository's settings. opencode takes only the first of its names that it finds."""
    found = (repository_instructions(request.compiled, [name]) for name in _INSTRUCTION_FILES if request.sealed)
    return "\n\n".join(filter(None, (standing_guidance(request.compiled), next(filter(None, found), ""))))


def _skill_folders(request: LaunchContext, settings: OpencodeSettings) -> list[str]:
    """The variable that switches a repository's skills off takes the user's with them, so those are named again."""
    policy = request.compiled.policy
    wanted = (name for name, switches in _SKILL_FOLDERS.items() if not any(map(settings.is_on, switches)))
    users = (os.path.join(policy.user_home, name) for name in wanted if request.sealed)
    return [*filter(os.path.isdir, users), *policy.skills.values()]
