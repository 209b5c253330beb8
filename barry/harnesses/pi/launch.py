"""A policy as pi's command line and one extension. The user's own files are never edited."""

from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SERVER, Flags, LaunchContext, LaunchPlan
from barry.harnesses.instructions import standing_guidance
from barry.harnesses.launching import ENDPOINT_KEY, closed_ways, inherited, wants_results
from barry.harnesses.pi.context import context_files
from barry.harnesses.pi.profile import Profile
from barry.harnesses.pi.tools import SEARCHES, TOOLS, UNREADABLE_SHELL
from barry.harnesses.plugins import plugin_source
from barry.harnesses.slash_commands import command_files
from barry.protocol.messages import Refusal

_EXTENSION = Path(__file__).with_name("extension.js")
_REPOSITORY_FILES = (
    *(".pi/settings.json", ".pi/mcp.json", ".pi/extensions", ".pi/skills", ".pi/prompts", ".pi/themes"),
    *(".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md", ".agents/skills"),
)
_NO_CONTEXT = ("--no-context-files", "-nc")

_NEVER = ("--mode", "-p", "--print", "--no-mcp", "--export", "--session", "--session-id", "--agent-dir")
_HARMLESS = (
    *("--provider", "--model", "--models", "--thinking", "--api-key", "-n", "--name", "--no-session"),
    *("--verbose", "--offline", "--tui-mode", "--use-theme", "--no-themes", *_NO_CONTEXT),
    *("-t", "--tools", "-nt", "--no-tools", "-nbt", "--no-builtin-tools"),  # none brings back an excluded tool
    *("-ne", "--no-extensions", "-na", "--no-approve", "-ns", "--no-skills", "-np", "--no-prompt-templates"),
)
FLAGS = Flags(frozenset(_NEVER), frozenset(_HARMLESS))


def plan(request: LaunchContext) -> LaunchPlan:
    profile, extension = Profile(request.compiled.policy, request.environment), request.folder / "barry.mjs"
    # pi would start that server in place of Barry's, and can't be told to skip just one.
    rival = None if request.sealed else profile.file_with_server(SERVER)
    alone = request.sealed or rival is not None
    notices = closed_ways(request, _REPOSITORY_FILES, "extensions", "`codemode`", f"`{UNREADABLE_SHELL}`")
    notices += [f"other MCP servers are off, as one in {rival} has the name `{SERVER}`"] if rival else []
    # pi takes no `--flag=value`.
    command = [request.program, "--extension", str(extension), *_model(request), *_ceiling(request)]
    command += _seal(request, profile) if request.sealed else []
    command += [] if alone else ["--extension", "builtin:mcp"]
    for skill in request.compiled.policy.skills.values() if request.gated else ():
        command += ["--skill", skill]
    if menu := command_files(request, request.folder / "prompts"):
        command += ["--prompt-template", str(request.folder / "prompts")]
    # Unlike `--session-id`, this fails if the conversation is gone.
    command += ["--session", request.conversation] if request.conversation else []
    command += [*([] if request.interactive else ["--mode", "json"]), *request.arguments]
    if request.interactive and request.prompt:
        # Even after `--`, a word that starts with `@` names a file to attach.
        command += ["--", " " * request.prompt.startswith("@") + request.prompt]
    return LaunchPlan(
        command,
        _environment(request),
        menu | {extension: plugin_source(_EXTENSION, request, _settings(request, profile, extension, alone=alone))},
        stdin=None if request.interactive else request.prompt,
        notices=notices,
        # pi goes on without a server that it can't reach.
        attaches=request.points,
    )


def _model(request: LaunchContext) -> list[str]:
    if request.endpoint and not request.model:
        raise Refusal(f"pi needs the name of a model that {request.endpoint} serves. Give it with `--model`.")
    provider = ["--provider", SERVER] if request.endpoint else []
    return [*provider, "--model", request.model] if request.model else []


def _ceiling(request: LaunchContext) -> list[str]:
    """By what is taken away, so that the user's own choice of tools stands."""
    removed = [name for name, tool in TOOLS.items() if not request.offers(tool)]
    removed += [UNREADABLE_SHELL] if request.sealed or request.mode == "hosted" else []
    instead = [f"+{name}" for name in SEARCHES if "bash" in removed and name not in removed]
    lists = {"--exclude-tools": removed, "--tools": instead}
    return [word for flag, names in lists.items() if names for word in (flag, ",".join(names))]


def _seal(request: LaunchContext, profile: Profile) -> list[str]:
    if attached := next((word for word in request.arguments if word.startswith("@")), None):
        raise Refusal(f"pi would attach `{attached}` without asking the gate. Name the file in the prompt instead.")
    return [
        *("--no-extensions", "--extension", "builtin:llama.cpp"),  # a provider, with no tools
        *("--no-approve", "--no-context-files"),
        "--offline",  # or it installs and runs the packages in the user's settings
        *("--session-dir", str(profile.conversations())),  # even an untrusted repository can choose another
    ]


def _environment(request: LaunchContext) -> dict[str, str]:
    # pi would keep the compiled extension in the temporary folder, where the agent could edit it for the next turn.
    return inherited(request) | ({"JITI_FS_CACHE": "false"} if request.gated else {})


def _settings(request: LaunchContext, profile: Profile, extension: Path, *, alone: bool) -> dict[str, Any]:
    loads_context = request.sealed and set(_NO_CONTEXT).isdisjoint(request.arguments)
    return {
        "file": str(extension),
        "name": SERVER,
        "relay": list(request.mcp_command),
        "isOnlyServer": alone,
        "gated": request.gated,
        "sealed": request.sealed,
        "hosted": request.mode == "hosted",
        "knownTools": list(TOOLS),
        "wantsResults": wants_results(request.compiled.policy),
        "endpoint": request.endpoint and {"url": request.endpoint, "model": request.model, "variable": ENDPOINT_KEY},
        # A guest's too, since pi drops the instructions of an MCP server whose tools it declares.
        "guidance": standing_guidance(request.compiled),
        "contextFiles": list(context_files(request.compiled, profile.folder)) if loads_context else [],
    }
