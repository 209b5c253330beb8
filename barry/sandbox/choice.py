"""Decides whether a session gets a sandbox: whether its bounds or the user call for one, and whether one works."""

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
from barry.sandbox import bubblewrap, seatbelt
from barry.sandbox.layout import Layout, Mount
from barry.sandbox.rights import Right, Rights, for_the_sandbox
from barry.wording import listed

NAME = "Seatbelt (untested)" if sys.platform == "darwin" else "bubblewrap"
SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_INSTALL = "Install bubblewrap 0.8 or newer, as with `sudo apt install bubblewrap`."
_NAMESPACES = (
    "It needs user namespaces. On Ubuntu, give bwrap an AppArmor profile with `userns`; in a container, let it make "
    "namespaces and mount /proc; elsewhere, see `sysctl user.max_user_namespaces kernel.unprivileged_userns_clone`."
)
_PROBE_SECONDS = 20
_SANDBOX_RULES = ("files", "network", "deniedAccess")


class SandboxChoice(NamedTuple):
    sandboxed: bool
    why_not: str = ""
    wanted: bool = True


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
    if problem and policy.task and (needing := _bounds_that_need_a_sandbox(policy)):  # only a run's agent has a task
        raise Refusal(f"an unattended agent under {listed(needing)} needs a sandbox, but {problem}")
    return SandboxChoice(not problem, problem or "")


def _bounds_that_need_a_sandbox(policy: Policy) -> list[str]:
    """The bounds with file or network rules, which the guards alone can't hold against a script."""
    return [
        bound.name
        for bound in for_the_sandbox(policy).bounds
        if bound.name != SELF_BOUND and any(field.startswith(_SANDBOX_RULES) for field in bound.rules)
    ]


def probe() -> str | None:
    """Tries the smallest sandbox. If that fails, returns the reason and the remedy."""
    layout = Layout((Mount("/", "read"),), pinned=(), proxied=True)
    if sys.platform == "darwin":
        profile = seatbelt.profile(layout, temporary="/dev", sockets=(), ports=())
        failure = _failure_of([SANDBOX_EXEC, "-p", profile])
        return failure and f"Seatbelt refuses Barry's profile ({failure}). Please report that."
    if sys.platform != "linux" or platform.machine() not in bubblewrap.MACHINES:
        return f"Barry has no sandbox for {sys.platform} on {platform.machine()}."
    if not (program := shutil.which("bwrap")):
        return f"bubblewrap is not installed. {_INSTALL}"
    if not (failure := _failure_of([program, *bubblewrap.arguments(layout)])):
        return None
    return f"bubblewrap can't start ({failure}). {_INSTALL if 'Unknown option' in failure else _NAMESPACES}"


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


def _failure_of(wrapper: list[str]) -> str | None:
    try:
        process = subprocess.run(
            [*wrapper, "/bin/sh", "-c", ":"], input=b"", capture_output=True, timeout=_PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    failure = process.stderr.decode(errors="replace").strip().partition("\n")[0]
    return (failure or f"status {process.returncode}") if process.returncode else None
