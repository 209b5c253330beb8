"""What the adapters share to build a launch plan: notices, the environment, skills and slash commands."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from barry.harnesses.adapter import SERVER, Files, LaunchContext
from barry.home import SESSION_TOKEN
from barry.policy.decide import is_listed
from barry.policy.tools import BEGIN_ACTION
from barry.protocol.gate import APPROVAL_SECONDS
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy

HOOK_SECONDS = APPROVAL_SECONDS + 60
"""Longer than Barry's own waits, so that a denial always arrives before the harness gives up."""
UNVERIFIED_CONNECT_SECONDS = 90
"""How long an unverified harness has to connect to Barry. It allows time to sign in."""
CHECKING_MESSAGE = "Barry is checking this call; if it waits, run `barry approve` in another terminal"
ENDPOINT_KEY = "BARRY_ENDPOINT_KEY"


class SlashCommand(NamedTuple):
    """An action in a harness's `/` menu. It only asks for `begin_action`, so its run is like any other."""

    name: str
    description: str
    hint: str | None
    template: str
    """The template holds no free text from a manifest, since some harnesses run what a template quotes."""

    def markdown(self) -> str:
        """Without `name`, Claude Code would know the command only as `/barry:name`."""
        keys = {"name": self.name, "description": self.description, "argument-hint": self.hint}
        front = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value)
        return f"---\n{front}---\n{self.template}\n"


def never_blocking(gate_command: Sequence[str]) -> list[str]:
    """For a hook on a turn. If the gate can't be reached, its status would drop the prompt, or keep the turn going."""
    return ["/bin/sh", "-c", '"$@" >/dev/null 2>&1; exit 0', "sh", *gate_command]


def wants_results(context: LaunchContext) -> bool:
    """Whether the gate must also be told the result of each native call."""
    bags = context.compiled.policy.bags
    return context.has_secrets or any(hook.event == "after-tool" for bag in bags for hook in bag.hooks)


def sealed_notices(context: LaunchContext, *ways_round: str) -> list[str]:
    """The summary's notice of what a sealed session goes without, trusted or not."""
    return [f"off, as they could go round the gate: {', '.join(ways_round)}"] if context.sealed and ways_round else []


def through_startup_file(context: LaunchContext, variable: str, files: Files) -> dict[str, str]:
    """Gives a shell its `shell_variables`, in a start-up file that `variable` names. The user's own is read too."""
    if not context.shell_variables:
        return {}
    users, path = context.environment.get(variable), context.folder / "shell-variables.sh"
    lines = [
        f"export {name}={shlex.quote(value)}" for name, value in context.shell_variables.items() if name.isidentifier()
    ]
    lines += [f"export {variable}={shlex.quote(users)}; . {shlex.quote(users)}" if users else f"unset {variable}"]
    files[path] = "\n".join([*lines, ""])
    return {variable: str(path)}


def relay_with_token(context: LaunchContext) -> dict[str, Any]:
    """An MCP configuration for a harness that may not pass its environment on to a server."""
    program, *arguments = context.mcp_command
    token = {SESSION_TOKEN: context.environment[SESSION_TOKEN]}
    return {"mcpServers": {SERVER: {"command": program, "args": arguments, "env": token}}}


def skill_links(context: LaunchContext, folder: Path) -> Files:
    return {folder / name: Path(skill) for name, skill in context.compiled.policy.skills.items()}


def user_folder(policy: Policy, environment: Mapping[str, str], variable: str, default: str) -> Path:
    """A harness's folder of settings, which is `default` in the user's home unless `variable` moves it."""
    return Path(policy.workspace, environment.get(variable) or Path(policy.user_home, default))


def macos_keychain(policy: Policy) -> list[str]:
    """A harness writes there to renew its login. The old token is spent by then, so a refusal logs the user out."""
    folder = Path(policy.user_home, "Library/Keychains")
    return [str(folder)] if folder.is_dir() else []


def refuse_endpoint(context: LaunchContext, title: str) -> None:
    if context.endpoint:
        raise Refusal(f"{title} can't be pointed at another endpoint. Leave `--endpoint` out, or change `--harness`.")


def inherited_environment(context: LaunchContext) -> dict[str, str]:
    """The environment, with an endpoint's key only if there is an endpoint."""
    return {name: value for name, value in context.environment.items() if context.endpoint or name != ENDPOINT_KEY}


def slash_commands(context: LaunchContext) -> list[SlashCommand]:
    if not (context.gated and is_listed(context.compiled, BEGIN_ACTION)):
        return []
    return [
        SlashCommand(
            action.name.replace(":", "-").replace("/", "-"),
            " ".join(command.description.split()),
            command.hint,
            f'Call Barry\'s begin_action tool with the name "{action.name}", and do as its answer says. '
            "Take its inputs from any words below; find_actions shows which inputs it has.\n\n$ARGUMENTS",
        )
        for action in context.compiled.policy.actions
        if (command := action.slash_command)
    ]


def command_files(context: LaunchContext, folder: Path) -> Files:
    return {folder / f"{command.name}.md": command.markdown() for command in slash_commands(context)}
