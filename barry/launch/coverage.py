"""What enforces each kind of rule, on each route that an agent's work can take, and the summary of it."""

import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from barry.launch.request import SessionSpec
from barry.policy.watched_programs import WATCHED_RULES
from barry.protocol.policy import SELF_BOUND, Bound, Policy
from barry.protocol.resolver import ResolvedPolicy
from barry.sandbox.choice import NAME, SandboxChoice
from barry.sandbox.rights import restricts_network
from barry.sandbox.start import Sandbox
from barry.sandbox.watcher.start import WatcherChoice
from barry.wording import first_few

HIDDEN_EDITS = "keep local values in a file that git ignores, which gets stand-ins"
_PATHS_NAMED = 12
_LANDLOCK_HOLDS = "Landlock holds writes, and your home folder's credentials, for every script"
_LANDLOCK_LEAVES = (
    "only the guards hold network rules, and what is denied or protected in the workspace, the harness's folder and "
    "temporary folders, such as .env and git's hooks"
)


class Coverage(NamedTuple):
    """What enforces a kind of rule on each route, or None where nothing does."""

    barry_tools: str | None
    native_tools: str | None
    child_processes: str | None


_BY_GUARDS = Coverage("guards", "gate", None)
"""The coverage of any kind of rule that the tables below don't list."""
_KINDS = {
    "deniedTools": Coverage("tool filter", "ceiling and gate", None),
    "deniedAccess": Coverage("tool filter and guards", "ceiling and gate", None),
    "secrets": Coverage("environment", "environment", "environment"),
}
_IN_A_SANDBOX = _KINDS | {
    "deniedAccess": Coverage("tool filter, guards and sandbox", "ceiling, gate and sandbox", "sandbox, for files"),
    "secrets": Coverage(*["environment, sandbox and proxy"] * 3),
    "files": Coverage("guards and sandbox", "gate and sandbox", "sandbox"),
    "network": Coverage("guards and proxy", "gate and proxy", "proxy"),
}
_UNGATED_IN_A_SANDBOX = {"deniedAccess": "sandbox, for files", "files": "sandbox", "network": "proxy"}
_UNGATED_READ_ONLY = {
    True: "files and Barry's tools are read-only, but the harness's own tools can still make changes over the network",
    False: "only Barry's tools are read-only",
}


def coverage_of(
    bound: Bound, *, gated: bool, sandboxed: bool, watched: bool = False, landlocked: bool = False
) -> dict[str, Coverage]:
    """By kind of rule. `gated` says whether the harness's own tools come to the gate."""
    confined = sandboxed and bound.sandbox != "off"
    table, ungated = (_IN_A_SANDBOX, _UNGATED_IN_A_SANDBOX) if confined else (_KINDS, {})
    kinds = {kind: table.get(kind, _BY_GUARDS) for kind in (field.partition(".")[0] for field in bound.rules)}
    if confined and "network.denyWrite" in bound.rules:
        kinds["network"] = kinds["network"]._replace(child_processes="proxy, but denyWrite only for plain HTTP")
        ungated = {kind: point for kind, point in ungated.items() if kind != "network"}
    for kind in kinds.keys() & {"files", "deniedAccess"} if landlocked and bound.sandbox != "off" else ():
        kinds[kind] = kinds[kind]._replace(child_processes="Landlock, in part")
    if watched and any(field in bound.rules for field in WATCHED_RULES):
        in_children = "watcher, but not `allow`" if "shell.allow" in bound.rules else "watcher"
        kinds["shell"] = Coverage("guards and watcher", "gate and watcher", in_children)
    return {
        kind: points if gated or kind == "secrets" else points._replace(native_tools=ungated.get(kind))
        for kind, points in kinds.items()
    }


def unenforced(policy: Policy, *, gated: bool, sandboxed: bool) -> str:
    """The rules, in words, that nothing applies to a harness's own tools. Empty if there are none."""
    return ", ".join(
        f"the `{kind}` rules of `{bound.name}`"
        for bound in policy.bounds
        for kind, points in coverage_of(bound, gated=gated, sandboxed=sandboxed).items()
        if bound.name != SELF_BOUND and not points.native_tools
    )


def summarise(
    spec: SessionSpec,
    resolved: ResolvedPolicy,
    harness: str,
    choice: SandboxChoice,
    running: Sandbox | None,
    watcher: WatcherChoice,
    notices: list[str],
) -> dict[str, Any]:
    """The lines that a session prints as it starts."""
    policy, gated = resolved.policy, spec.launch.mode != "guest"
    if any("deniedAccess" in bound.rules for bound in policy.bounds):
        notices = ["the whole session is read-only" if gated else _UNGATED_READ_ONLY[policy.sandboxed], *notices]
    return {
        "session": spec.id,
        "identity": f"{policy.identity} ({spec.why})",
        "harness": harness,
        "traits": list(policy.traits) or "none",
        "bounds": [bound.name for bound in policy.bounds],
        **describe_warning_bounds(policy),
        "dropped": resolved.dropped,
        **describe_allowed(policy),
        **describe_sandbox(policy, choice, running),
        **describe_watcher(watcher),
        "note": "; ".join(notices),
    }


def describe_sandbox(policy: Policy, choice: SandboxChoice, running: Sandbox | None = None) -> dict[str, str]:
    """Lines for a summary. Only a sandbox that is running has looked for files to mask."""
    if choice.landlocked:
        return {"sandbox": f"none: {choice.why_not} {_LANDLOCK_HOLDS}", "weaker": _LANDLOCK_LEAVES}
    if not choice.sandboxed:
        return {"sandbox": f"none: {choice.why_not} The guards judge each call, but not what a script reads or writes"}
    network = "the proxy as its only way out" if restricts_network(policy) else "the host's network"
    left_out = ", ".join(bound.name for bound in policy.bounds if bound.sandbox == "off")
    lines = {"sandbox": f"{NAME}, with {network}" + (f"; left to the guards: {left_out}" if left_out else "")}
    if running and running.masked:
        lines["masked"] = _some(running.masked, policy.workspace)
    if running and running.with_stand_ins and sys.platform == "linux":
        lines["stand-ins"] = f"{_some(running.with_stand_ins, policy.workspace)} (read-only, with each secret replaced)"
    if running and running.unreadable:
        causes = [f"{_shortened(path, policy.workspace)} ({cause})" for path, cause in running.unreadable.items()]
        lines["not parsed"] = f"{first_few(causes, _PATHS_NAMED)}; such a file is hidden whole"
    if running and running.tracked:
        lines["unmasked"] = f"{_some(running.tracked, policy.workspace)} (tracked, so readable as git has them)"
    if running and running.edited:
        lines["edits hidden"] = f"{_some(running.edited, policy.workspace)} ({HIDDEN_EDITS})"
    if running and running.stuck:
        stuck = _some(running.stuck, policy.workspace)
        lines["read-only"] = f"{stuck} (to git as well here, so change branches and remotes outside the session)"
    return lines


def describe_warning_bounds(policy: Policy) -> dict[str, str]:
    names = ", ".join(bound.name for bound in policy.warning_bounds)
    return (
        {"warn only": f"{names} (`mode: warn` stops nothing, and `barry audit` has what it would stop)"}
        if names
        else {}
    )


def describe_allowed(policy: Policy) -> dict[str, str]:
    folders = policy.places.get("allowed") if any(bound.opens_the_workspace for bound in policy.bounds) else None
    opened = {"writes in": folders, "connections to": policy.sockets}
    phrases = [f"{use} {first_few(list(paths), _PATHS_NAMED)}" for use, paths in opened.items() if paths]
    return {"allowed": f"{'; '.join(phrases)} (by `barry allow`)"} if phrases else {}


def describe_watcher(choice: WatcherChoice) -> dict[str, str]:
    if choice.watched:
        return {"watcher": "shell rules apply to every program as it starts"}
    gap = "Shell rules apply to the text of each call, but not inside scripts"
    return {"watcher": f"none: {choice.why_not} {gap}"} if choice.why_not else {}


def _some(paths: Sequence[str], workspace: str) -> str:
    return first_few([_shortened(path, workspace) for path in paths], _PATHS_NAMED)


def _shortened(path: str, workspace: str) -> str:
    return os.path.relpath(path, workspace) if path.startswith(f"{workspace}/") else path
