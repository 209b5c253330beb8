"""A policy as opencode's command line, settings and environment. The user's own files are never edited."""

import json
import os
from pathlib import Path

from barry.harnesses.adapter import SERVER, Files, Flags, LaunchContext, LaunchPlan, Wrapping
from barry.harnesses.hooks import plugin_source
from barry.harnesses.instructions import repository_instructions, standing_guidance
from barry.harnesses.launching import ENDPOINT_KEY, inherited_environment, sealed_notices, slash_commands, wants_results
from barry.harnesses.limits import project_folders
from barry.harnesses.opencode.limits import repository_limits
from barry.harnesses.opencode.settings import INLINE, Json, OpencodeSettings, merged
from barry.harnesses.opencode.tools import BARRY_PREFIX, TOOLS
from barry.harnesses.other_servers import duplicate_servers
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
"""Each folder of skills, with the variables by which a user switches it off."""
_IGNORED = (".gitignore", "bun.lock", "node_modules", "package.json", "package-lock.json")
_CALL_MILLISECONDS = 24 * 3600 * 1000  # Barry times its own tools, and opencode would give up on them in a minute

_NEVER = ("--pure", "--attach", "--dir", "--format", "-s", "--session", "-c", "--continue", "--fork")
_HARMLESS = "-m --model --variant --agent --thinking --title --prompt -f --file --auto --print-logs --log-level".split()
FLAGS = Flags(_NEVER, _HARMLESS)
WRAPPING = Wrapping(
    "--format -s --session -c --continue --fork".split(),
    "auth|providers|upgrade|uninstall|models|completion|stats|export|import|mcp|plugin|session",
)
_SERVING_SUBCOMMANDS = ("attach", "serve", "web", "github", "pr", "debug")


def plan(context: LaunchContext) -> LaunchPlan:
    settings = OpencodeSettings(context.compiled.policy, context.environment)
    files = _ignore_files(context, settings) if context.compiled.policy.is_confined else {}
    server = {"type": "local", "command": list(context.mcp_command), "enabled": True, "timeout": _CALL_MILLISECONDS}
    config: Json = {"mcp": {SERVER: server}} | _endpoint(context)
    variables = _variables(context, files)
    if context.gated:
        plugin, instructions = context.folder / "gate.js", context.folder / "instructions.md"
        files[instructions] = _instructions(context)
        files[plugin] = _plugin(context, settings, config, [*variables, INLINE])
        # opencode skips a plugin that it can't load. So no model exists until the plugin puts the providers back.
        config |= {"plugin": [plugin.as_uri()], "enabled_providers": [], "instructions": [str(instructions)]}
    variables[INLINE] = json.dumps(merged(settings.inline(), config))
    return LaunchPlan(
        _command(context),
        inherited_environment(context)
        | variables
        | {"PWD": context.compiled.policy.workspace},  # opencode trusts PWD first
        files,
        stdin=None if context.interactive else context.prompt,  # as an argument it would reach the model in quotes
        notices=_notices(context, settings),
        required_points=context.points,
    )


def _notices(context: LaunchContext, settings: OpencodeSettings) -> list[str]:
    notices = sealed_notices(context, *["custom tools, until `barry trust`"] * context.skips_repository)
    if context.gated and settings.is_on("OPENCODE_PURE"):
        notices.append("OPENCODE_PURE is ignored, since Barry's gate is a plugin")
    if context.interactive and context.conversation and context.prompt:
        notices.append("opencode's interface takes no prompt as it resumes, so type yours there")
    return notices


def _ignore_files(context: LaunchContext, settings: OpencodeSettings) -> Files:
    """opencode adds a `.gitignore` to each folder of settings, and won't start if a sandbox prevents that."""
    repositorys = [folder / ".opencode" for folder in project_folders(context.compiled.policy) if context.trusted]
    candidates = (folder / ".gitignore" for folder in (*settings.folders, *repositorys) if os.access(folder, os.W_OK))
    return {path: "\n".join(_IGNORED) for path in candidates if not os.path.lexists(path)}


def _command(context: LaunchContext) -> list[str]:
    workspace = context.compiled.policy.workspace
    if context.is_wrapped:
        if subcommand := next((word for word in context.arguments if word in _SERVING_SUBCOMMANDS), None):
            raise Refusal(f"Barry can't hold `opencode {subcommand}` to a session's policy.")
        is_chosen = "acp" in context.arguments or any(it.startswith(("-m", "--model")) for it in context.arguments)
        return [
            context.program,
            *context.arguments,
            *[f"--model={_model(context)}"] * bool(context.model and not is_chosen),
        ]
    if context.interactive:
        words = [workspace, *([f"--prompt={context.prompt}"] if context.prompt else [])]
    else:
        words = ["run", "--format=json", f"--dir={workspace}"]
        # A prompt that nobody can answer would end the turn. The plugin refuses what a rule asks about.
        words += ["--auto"] * (context.gated and "--auto" not in context.arguments)
        # Without a title, opencode asks the model for one.
        is_titled = any(argument.startswith("--title") for argument in context.arguments)
        words += [] if is_titled else [f"--title=Barry session {context.session}"]
    words += [f"--model={model}"] if (model := _model(context)) else []
    words += [f"--session={context.conversation}"] if context.conversation else []
    return [context.program, *words, *context.arguments]


def _model(context: LaunchContext) -> str | None:
    if context.endpoint and not context.model:
        raise Refusal(f"opencode needs the name of a model that {context.endpoint} serves. Give one with `--model`.")
    if not context.endpoint and context.model and "/" not in context.model:
        raise Refusal(f"opencode names a model as PROVIDER/MODEL, not `{context.model}`. `opencode models` lists them.")
    return f"{_PROVIDER}/{context.model}" if context.endpoint else context.model


def _endpoint(context: LaunchContext) -> Json:
    """The endpoint gets a provider of its own, so that none of the user's keys is sent to it."""
    if not context.endpoint:
        return {}
    provider = {
        "name": context.endpoint,
        "npm": "@ai-sdk/openai-compatible",
        "env": [ENDPOINT_KEY],
        "options": {"baseURL": f"{context.endpoint}/v1"},
        "models": {context.model: {}},
    }
    model = _model(context)
    return {"provider": {_PROVIDER: provider}, "enabled_providers": [_PROVIDER], "model": model, "small_model": model}


def _variables(context: LaunchContext, files: Files) -> dict[str, str]:
    variables = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
    if context.gated:
        # With any plugin opencode waits for an `npm install`, whose retries take minutes when there is no network.
        variables |= {"OPENCODE_PURE": "0", "npm_config_fetch_retries": "0"}
    if context.sealed:  # code mode would put Barry's tools behind one tool that the gate can't read
        variables["OPENCODE_EXPERIMENTAL_CODE_MODE"] = "0"
    if context.skips_repository:  # a skill is also a slash command, which can run a shell
        variables |= {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1"}
    if context.endpoint:
        # opencode's catalogue of other providers' models takes half of its start-up.
        files[context.folder / "models.json"] = "{}"
        variables |= {"OPENCODE_MODELS_PATH": str(context.folder / "models.json"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return variables


def _plugin(context: LaunchContext, settings: OpencodeSettings, config: Json, changed_variables: list[str]) -> str:
    from_user = {} if context.endpoint else settings.read(with_repository=not context.skips_repository)
    carried = repository_limits(settings, context.arguments) if context.skips_repository else {}
    providers = (from_user | carried | config).get("enabled_providers")
    if carried.pop("enabled_providers", None) == providers == []:
        raise Refusal("the repository's `enabled_providers` for opencode names no provider that your settings enable.")
    plugin_settings = {
        "server": SERVER,
        "prefix": BARRY_PREFIX,
        "mcp": config["mcp"],
        "endpoint": config.get("provider"),
        "providers": providers,
        "skipsRepository": context.skips_repository,
        "duplicateServers": duplicate_servers(context.compiled, "opencode") if context.trusted else [],
        "refusesAsks": not context.interactive and "--auto" not in context.arguments,
        "offered": {name: context.offers(tool) for name, tool in TOOLS.items()},
        "reportsResults": wants_results(context),
        "sandboxed": context.compiled.policy.sandboxed,
        "skills": _skill_folders(context, settings),
        # These two are not in the inline settings, where opencode would fill in any `{file:…}` in their text.
        "repositoryLimits": carried,
        "commands": {
            it.name: {"description": it.description, "template": it.template} for it in slash_commands(context)
        },
        "instructionFiles": _INSTRUCTION_FILES,
        "ownFolders": [form for folder in settings.folders for form in (str(folder), os.path.realpath(folder))],
        "packages": os.path.realpath(settings.cache / "packages"),
        # The user's inline settings may hold keys, which don't belong in a file.
        "shell": {name: context.environment.get(name) for name in changed_variables}
        | dict(context.shell_variables)
        | dict.fromkeys((INLINE, ENDPOINT_KEY)),
    }
    return plugin_source(Path(__file__).with_name("gate.js"), context, plugin_settings)


def _instructions(context: LaunchContext) -> str:
    """AGENTS.md is lost with the repository's settings. opencode takes only the first of its names that it finds."""
    texts = (
        repository_instructions(context.compiled, [name]) for name in _INSTRUCTION_FILES if context.skips_repository
    )
    return "\n\n".join(filter(None, (standing_guidance(context.compiled), next(filter(None, texts), ""))))


def _skill_folders(context: LaunchContext, settings: OpencodeSettings) -> list[str]:
    """The variable that switches a repository's skills off takes the user's with them, so those are named again."""
    policy = context.compiled.policy
    candidates = (name for name, switches in _SKILL_FOLDERS.items() if not any(map(settings.is_on, switches)))
    from_user = (os.path.join(policy.user_home, name) for name in candidates if context.skips_repository)
    return [*filter(os.path.isdir, from_user), *policy.skills.values()]
