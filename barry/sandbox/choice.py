"""Decides whether a session gets a sandbox: whether its bounds or the user call for one, and whether one works."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

from barry.harnesses.adapter import SandboxNeeds
from barry.policy.decide import is_restricted
from barry.policy.disk import Disk
from barry.policy.patterns import PathRules, places_of
from barry.protocol.messages import Refusal
from barry.protocol.policy import SELF_BOUND, Bound, Policy
from barry.sandbox import bubblewrap, landlock, remedies, seatbelt, system_calls
from barry.sandbox.layout import Layout, Mount
from barry.sandbox.rights import Right, Rights, for_the_sandbox
from barry.system.stamps import stamp_of
from barry.wording import listed

NAME = "Seatbelt (untested)" if sys.platform == "darwin" else "bubblewrap"
SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_NAMESPACES = "It needs user namespaces, and `barry doctor` prints the commands that enable them."
_PROBE_SECONDS = 20
_FILE_RULES = ("files", "deniedAccess")
_PROBED_FILE = os.path.realpath("/etc/passwd")
_FAIL_IF_READABLE = f"if (: < {_PROBED_FILE}) 2>/dev/null; then echo it left a masked file readable >&2; exit 1; fi"
_known_to_work = set[int]()
"""Stamps of bubblewrap's file. Should the kernel later refuse it, the launch fails: it never goes on unconfined."""


class SandboxChoice(NamedTuple):
    sandboxed: bool
    why_not: str = ""
    wanted: bool = True
    landlocked: bool = False
    """Whether Landlock holds some file rules in the sandbox's place. The guards don't count on that."""

    @property
    def is_confined(self) -> bool:
        return self.sandboxed or self.landlocked


def choose(policy: Policy, mode: str, find_problem: Callable[[], str | None]) -> SandboxChoice:
    """`mode` is `auto`, `require` or `off`. Raises `Refusal` if a sandbox is required and there will be none."""
    requiring = [bound.name for bound in policy.bounds if bound.sandbox == "required"]
    required_by = (
        f"the bound {listed(requiring)}" if requiring else "`--sandbox require`" if mode == "require" else None
    )
    if mode == "off":
        if required_by:
            raise Refusal(f"{required_by} needs a sandbox, so `--sandbox off` is refused.")
        return SandboxChoice(False, "it is turned off.", wanted=False)
    if not (required_by or is_restricted(for_the_sandbox(policy))):
        return SandboxChoice(False, "no bound calls for one.", wanted=False)
    problem = find_problem()
    if problem and required_by:
        raise Refusal(f"{required_by} needs a sandbox, but {problem}")
    if problem and policy.task and (needing := _bounds_with(policy, *_FILE_RULES, "network")):  # only an agent has one
        raise Refusal(f"an unattended agent under {listed(needing)} needs a sandbox, but {problem}")
    landlocked = bool(problem and _bounds_with(policy, *_FILE_RULES) and landlock.can_hold_files())
    return SandboxChoice(not problem, problem or "", landlocked=landlocked)


def _bounds_with(policy: Policy, *kinds: str) -> list[str]:
    """The bounds that have these kinds of rules, and don't leave them to the guards."""
    return [
        bound.name
        for bound in for_the_sandbox(policy).bounds
        if bound.name != SELF_BOUND and any(field.startswith(kinds) for field in bound.rules)
    ]


def probe() -> str | None:
    """Tries whether the smallest sandbox starts, and holds a mask. If not, returns the reason and the remedy."""
    layout = Layout((Mount("/", "read"), Mount(_PROBED_FILE, "mask")), pinned=(), proxied=True)
    if sys.platform == "darwin":
        profile = seatbelt.profile(layout, sockets=(), ports=())
        failure = _failure_of([SANDBOX_EXEC, "-p", profile], _FAIL_IF_READABLE)
        return failure and f"Seatbelt doesn't work with Barry's profile ({failure}). Please report that."
    if sys.platform != "linux" or platform.machine() not in system_calls.MACHINES:
        return f"Barry has no sandbox for {sys.platform} on {platform.machine()}."
    if not (program := shutil.which("bwrap")):
        return f"bubblewrap is not installed. {remedies.INSTALL}"
    if (stamp := stamp_of(os.stat(program))) in _known_to_work:
        return None
    if not (failure := _failure_of([program, *bubblewrap.arguments(layout)], _FAIL_IF_READABLE)):
        _known_to_work.add(stamp)
        return None
    is_unfit = "Unknown option" in failure or "masked file" in failure
    return f"bubblewrap doesn't work ({failure}). {'Install version 0.6 or newer.' if is_unfit else _NAMESPACES}"


def commands_to_enable(problem: str) -> str | None:
    """For what `probe` returned, if that doesn't hold its own remedy."""
    program = shutil.which("bwrap")
    return remedies.for_refused_namespaces(os.path.realpath(program)) if program and _NAMESPACES in problem else None


def can_nest(policy: Policy, own_sandbox: Bound) -> bool:
    """Whether a harness's own sandbox can start inside Barry's. Seatbelt never allows it, and AppArmor may not.

    The harness's sandbox makes mount points in /tmp and in each folder that it leaves writable, so the policy must
    let it write there.
    """
    rights, places = Rights(policy, SandboxNeeds(), Disk(sys.maxsize)), places_of(policy)
    roots = PathRules(own_sandbox.rules["files.writable"], places, Disk(sys.maxsize), permits=True).roots
    if not (program := shutil.which("bwrap")) or any(rights.to(root) != Right.WRITE for root in ("/tmp", *roots)):
        return False
    outer = bubblewrap.arguments(Layout((Mount("/", "read"),), pinned=(), proxied=False), nests=True)
    inner = ("--unshare-user", "--unshare-net", bubblewrap.NO_NESTING, "--ro-bind", "/", "/")
    return not _failure_of([program, *outer, program, *inner])


def _failure_of(wrapper: list[str], script: str = ":") -> str | None:
    try:
        process = subprocess.run(
            [*wrapper, "/bin/sh", "-c", script], input=b"", capture_output=True, timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    failure = process.stderr.decode(errors="replace").strip().partition("\n")[0]
    return (failure or f"status {process.returncode}") if process.returncode else None
