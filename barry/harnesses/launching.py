"""What every adapter's launch plan needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SERVER, LaunchContext
from barry.home import SESSION_TOKEN
from barry.protocol.gate import APPROVAL_SECONDS
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.wording import listed

HOOK_SECONDS = APPROVAL_SECONDS + 60
"""Longer than Barry's own waits, so that a denial always arrives before the harness gives up."""
UNVERIFIED_PATIENCE = 90
"""Seconds, enough to sign in, for an interface whose gate and MCP server both come from one folder."""
CHECKING = "Barry is checking this call; if it waits, run `barry approve` in another terminal"
ENDPOINT_KEY = "BARRY_ENDPOINT_KEY"


def wants_results(policy: Policy) -> bool:
    """Whether the gate must also hear of each native call that has run."""
    return any(hook.event == "after-tool" for bag in policy.bags for hook in bag.hooks)


def closed_ways(request: LaunchContext, repository_files: Sequence[str], *others: str) -> list[str]:
    """The summary's notice of what a sealed session goes without."""
    if not request.sealed:
        return []
    skipped = [name for name in repository_files if Path(request.compiled.policy.workspace, name).exists()]
    also = f", and the repository's {listed(skipped)} (any deny and ask rules there still hold)" if skipped else ""
    ways = ", ".join(("other MCP servers (see `barry import`)", *others))
    return [f"off, as they could go round the gate: {ways}{also}"]


def relay_with_token(request: LaunchContext) -> dict[str, Any]:
    """An MCP configuration for a harness that may not pass its environment on to a server."""
    program, *arguments = request.mcp_command
    token = {SESSION_TOKEN: request.environment[SESSION_TOKEN]}
    return {"mcpServers": {SERVER: {"command": program, "args": arguments, "env": token}}}


def skill_links(request: LaunchContext, folder: Path) -> dict[Path, str | Path]:
    return {folder / name: Path(skill) for name, skill in request.compiled.policy.skills.items()}


def refuse_endpoint(request: LaunchContext, title: str) -> None:
    if request.endpoint:
        raise Refusal(f"{title} can't be pointed at another endpoint. Leave `--endpoint` out, or change `--harness`.")


def inherited(request: LaunchContext) -> dict[str, str]:
    """The environment, with an endpoint's key only if there is an endpoint."""
    return {name: value for name, value in request.environment.items() if request.endpoint or name != ENDPOINT_KEY}
