"""Whether a session gets a sandbox: its bounds and the user say if one is wanted, and the machine if one works."""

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


def choose(policy: Policy, wish: str, obstacle: Callable[[], str | None]) -> SandboxChoice:
    """`wish` is `auto`, `require` or `off`. Raises `Refusal` if a sandbox is required and there will be none."""
    requiring = [bound.name for bound in policy.bounds if bound.sandbox == "required"]
    who = f"the bound {listed(requiring)}" if requiring else "`--sandbox require`" if wish == "require" else None
    if wish == "off":
        if who:
            raise Refusal(f"{who} needs a sandbox, so `--sandbox off` is refused.")
        return SandboxChoice(False, "it is turned off.", wanted=False)
    if not (who or is_restricted(for_the_sandbox(policy))):
        return SandboxChoice(False, "no bound calls for one.", wanted=False)
    problem = obstacle()
    if problem and who:
        raise Refusal(f"{who} needs a sandbox, but {problem}")
    if problem and policy.task and (needing := _bounds_that_need_a_sandbox(policy)):  # only a run's agent has a task
        raise Refusal(f"an unattended agent under {listed(needing)} needs a sandbox, but {problem}")
    return SandboxChoice(not problem, problem or "")


def _bounds_that_need_a_sandbox(policy: Policy) -> list[str]:
    """Those with rules on files or the network, which any script gets round where there are only the guards."""
    return [
        bound.name
        for bound in for_the_sandbox(policy).bounds
        if bound.name != SELF_BOUND and any(field.startswith(_SANDBOX_RULES) for field in bound.rules)
    ]


def probe() -> str | None:
    """Tries the smallest sandbox. Returns what is in the way, and how to remove it."""
    layout = Layout((Mount("/", "read"),), pinned=(), proxied=True)
    if sys.platform == "darwin":
        profile = seatbelt.profile(layout, temporary="/dev", sockets=(), ports=())
        said = _complaint([SANDBOX_EXEC, "-p", profile])
        return said and f"Seatbelt refuses Barry's profile ({said}). Please report that."
    if sys.platform != "linux" or platform.machine() not in bubblewrap.MACHINES:
        return f"Barry has no sandbox for {sys.platform} on {platform.machine()}."
    if not (program := shutil.which("bwrap")):
        return f"bubblewrap is not installed. {_INSTALL}"
    said = _complaint([program, *bubblewrap.arguments(layout)])
    return said and f"bubblewrap can't start ({said}). {_INSTALL if 'Unknown option' in said else _NAMESPACES}"


def can_nest(policy: Policy, own_sandbox: Bound) -> bool:
    """Whether a harness's own sandbox can start inside Barry's. Seatbelt never allows it, and AppArmor may not.

    It also makes mount points in /tmp and in each folder that it leaves writable, so the policy must allow that.
    """
    rights, places = Rights(policy, SandboxNeeds(), Disk(sys.maxsize)), places_of(policy)
    roots = PathRules(own_sandbox.rules["files.writable"], places, Disk(sys.maxsize), permits=True).roots
    if not (program := shutil.which("bwrap")) or any(rights.to(root) != Right.WRITE for root in ("/tmp", *roots)):
        return False
    outer = bubblewrap.arguments(Layout((Mount("/", "read"),), pinned=(), proxied=False), nests=True)
    inner = ("--unshare-user", "--unshare-net", bubblewrap.NO_NESTING, "--ro-bind", "/", "/")
    return not _complaint([program, *outer, program, *inner])


def _complaint(wrapper: list[str]) -> str | None:
    try:
        done = subprocess.run([*wrapper, "/bin/sh", "-c", ":"], input=b"", capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    return (said or f"status {done.returncode}") if done.returncode else None
