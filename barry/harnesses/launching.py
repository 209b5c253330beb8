"""What every adapter's launch plan needs."""

from collections.abc import Sequence
from pathlib import Path

from barry.harnesses.adapter import LaunchRequest
from barry.wording import listed
from protocol.gate import APPROVAL_SECONDS
from protocol.policy import Policy

HOOK_SECONDS = APPROVAL_SECONDS + 60
"""Longer than Barry's own waits, so that a denial always arrives before the harness gives up."""
ENDPOINT_KEY = "BARRY_ENDPOINT_KEY"


def wants_results(policy: Policy) -> bool:
    """Whether the gate must also hear of each native call that has run."""
    return any(hook.event == "after-tool" for bag in policy.bags for hook in bag.hooks)


def closed_ways(request: LaunchRequest, repository_files: Sequence[str], *others: str) -> list[str]:
    """The summary's notice of what a sealed session goes without."""
    if not request.sealed:
        return []
    skipped = [name for name in repository_files if Path(request.compiled.policy.workspace, name).exists()]
    also = f", and the repository's {listed(skipped)}" if skipped else ""
    ways = ", ".join(("other MCP servers (see `barry import`)", *others))
    return [f"off, as they could go round the gate: {ways}{also}"]
