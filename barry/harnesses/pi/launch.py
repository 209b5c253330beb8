"""A policy as pi's command line and one extension. The user's own files are never edited."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan, Wrapping
from barry.harnesses.hooks import plugin_source
from barry.harnesses.instructions import read_if_allowed, standing_guidance
from barry.harnesses.launching import (
    ENDPOINT_KEY,
    command_files,
    inherited_environment,
    sealed_notices,
    through_startup_file,
    wants_results,
)
from barry.harnesses.pi.settings import PiSettings
from barry.harnesses.pi.tools import SEARCHES, TOOLS, UNREADABLE_SHELL
from barry.policy.decide import CompiledPolicy
from barry.protocol.messages import Refusal

_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")

_EXTENSION = Path(__file__).with_name("extension.js")
_NO_CONTEXT = ("--no-context-files", "-nc")

_NEVER = ("--mode", "-p", "--print", "--no-mcp", "--export", "--session", "--session-id", "--agent-dir")
_HARMLESS = """
    --provider --model --models --thinking --api-key -n --name --no-session --verbose --offline --tui-mode --use-theme
    --no-themes --no-context-files -nc -t --tools -nt --no-tools -nbt --no-builtin-tools -ne --no-extensions -na
    --no-approve -ns --no-skills -np --no-prompt-templates
""".split()
FLAGS = Flags(_NEVER, _HARMLESS)
WRAPPING = Wrapping(
    "--mode -p --print --session --session-id -c --continue -r --resume --fork".split(),
    "install|remove|update|uninstall|list|config|auth|mcp|--list-models",
)


def plan(context: LaunchContext) -> LaunchPlan:
    settings, extension = PiSettings(context.compiled.policy, context.environment), context.folder / "barry.mjs"
    # pi would start another server of the same name in place of Barry's, and can't be told to skip only that one.
    clashing_file = None if context.skips_repository else settings.file_with_server(SERVER)
    is_only_server = context.skips_repository or clashing_file is not None
    untrusted = ["extensions and `codemode`, until `barry trust`"] * context.skips_repository
    notices = sealed_notices(context, f"`{UNREADABLE_SHELL}`", *untrusted)
    notices += (
        [f"other MCP servers are off, as one in {clashing_file} is named like `{SERVER}`"] if clashing_file else []
    )
    # pi takes no `--flag=value`.
    command = [context.program, "--extension", str(extension), *_model(context), *_ceiling(context)]
    command += _seal(context, settings) if context.sealed else []
    command += [] if is_only_server else ["--extension", "builtin:mcp"]
    for skill in context.compiled.policy.skills.values() if context.gated else ():
        command += ["--skill", skill]
    if menu := command_files(context, context.folder / "prompts"):
        command += ["--prompt-template", str(context.folder / "prompts")]
    # Unlike `--session-id`, this fails if the conversation is gone.
    command += ["--session", context.conversation] if context.conversation else []
    command += [*([] if context.interactive else ["--mode", "json"]), *context.arguments]
    if context.interactive and context.prompt:
        # Even after `--`, a word that starts with `@` names a file to attach.
        command += ["--", " " * context.prompt.startswith("@") + context.prompt]
    return LaunchPlan(
        command,
        _environment(context) | through_startup_file(context, "BASH_ENV", menu),
        menu
        | {
            extension: plugin_source(
                _EXTENSION, context, _extension_settings(context, settings, extension, is_only_server=is_only_server)
            )
        },
        stdin=None if context.interactive else context.prompt,
        notices=notices,
        # pi goes on without a server that it can't reach.
        required_points=context.points,
    )


def _model(context: LaunchContext) -> list[str]:
    if context.endpoint and not context.model:
        raise Refusal(f"pi needs the name of a model that {context.endpoint} serves. Give it with `--model`.")
    provider = ["--provider", SERVER] if context.endpoint else []
    return [*provider, "--model", context.model] if context.model else []


def _ceiling(context: LaunchContext) -> list[str]:
    """Names the tools to remove and not the tools to keep, so that the user's own choice of tools stands."""
    removed = [name for name, tool in TOOLS.items() if not context.offers(tool)]
    removed += [UNREADABLE_SHELL] if context.sealed or context.mode == "hosted" else []
    instead = [f"+{name}" for name in SEARCHES if "bash" in removed and name not in removed]
    lists = {"--exclude-tools": removed, "--tools": instead}
    return [word for flag, names in lists.items() if names for word in (flag, ",".join(names))]


def _seal(context: LaunchContext, settings: PiSettings) -> list[str]:
    if attached := next((word for word in context.arguments if word.startswith("@")), None):
        raise Refusal(f"pi would attach `{attached}` without asking the gate. Name the file in the prompt instead.")
    if context.trusted:
        is_refused = settings.distrusts_workspace() or not {"-na", "--no-approve"}.isdisjoint(context.arguments)
        return [] if is_refused else ["--approve"]
    # Without `--offline`, pi installs and runs the packages in the user's settings.
    flags = ["--no-extensions", "--no-approve", "--no-context-files", "--offline"]
    flags += ["--extension", "builtin:llama.cpp"]  # a provider, with no tools
    return [*flags, "--session-dir", str(settings.conversations())]  # even an untrusted repository can choose another


def _environment(context: LaunchContext) -> dict[str, str]:
    # pi would keep the compiled extension in the temporary folder, where the agent could edit it for the next turn.
    return inherited_environment(context) | ({"JITI_FS_CACHE": "false"} if context.gated else {})


def _extension_settings(
    context: LaunchContext, settings: PiSettings, extension: Path, *, is_only_server: bool
) -> dict[str, Any]:
    loads_context = context.skips_repository and set(_NO_CONTEXT).isdisjoint(context.arguments)
    return {
        "file": str(extension),
        "name": SERVER,
        "relay": list(context.mcp_command),
        "isOnlyServer": is_only_server,
        "gated": context.gated,
        "skipsRepository": context.skips_repository,
        "hosted": context.mode == "hosted",
        "knownTools": list(TOOLS),
        "wantsResults": wants_results(context),
        "sandboxed": context.compiled.policy.sandboxed,
        "endpoint": context.endpoint and {"url": context.endpoint, "model": context.model, "variable": ENDPOINT_KEY},
        # A guest session gets this too, since pi drops the instructions of an MCP server whose tools it declares.
        "guidance": standing_guidance(context.compiled),
        "contextFiles": list(context_files(context.compiled, settings.folder)) if loads_context else [],
    }


def context_files(compiled: CompiledPolicy, user_folder: Path) -> Iterator[dict[str, str]]:
    """The instruction files that pi would load, less any that could carry a denied file to the model.

    They come in pi's own shape and order: one for each folder, from the user's down to the workspace.
    """
    workspace = Path(compiled.policy.workspace)
    for folder in dict.fromkeys((user_folder, *reversed(workspace.parents), workspace)):
        with suppress(OSError):
            path = next((folder / name for name in _INSTRUCTION_FILES if (folder / name).is_file()), None)
            # Barry reads the file from outside the sandbox, so a repository's link may not lead out of the repository.
            if not path or not (folder == user_folder or path.resolve().is_relative_to(folder.resolve())):
                continue
            if (content := read_if_allowed(compiled, path)) is not None:
                yield {"path": str(path), "content": content}
