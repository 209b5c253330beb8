"""Each platform's way to put the sandbox init in a sandbox."""

import os
import platform
import shutil
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from barry.protocol.messages import Refusal
from barry.sandbox import bubblewrap, seatbelt, system_calls
from barry.sandbox.choice import SANDBOX_EXEC
from barry.sandbox.init import Launcher
from barry.sandbox.layout import Layout


class Wrapper(NamedTuple):
    launcher: Launcher
    listeners_outside: list[socket.socket]


def with_bubblewrap(stack: ExitStack, layout: Layout, forwarded: Sequence[int], *, nests: bool) -> Wrapper:
    if (needed := len(layout.mounts) + len(layout.pinned)) > bubblewrap.MOST_MOUNTS:
        raise Refusal(
            f"the file rules need {needed:,} mounts, and a sandbox's limit is {bubblewrap.MOST_MOUNTS:,}. "
            "Name folders in place of their files, or give the bound `sandbox: off`."
        )
    refused = [*system_calls.TYPING, *(() if nests else system_calls.USER_NAMESPACES)]
    refused += system_calls.HYPERVISOR if layout.proxied or "microsoft" in platform.release().lower() else ()
    rules = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115 (the stack closes it)
    rules.write(system_calls.seccomp_filter(refused))
    rules.seek(0)
    command = [shutil.which("bwrap") or "bwrap", *bubblewrap.arguments(layout, nests=nests)]
    ports_inside = [0, *forwarded] if layout.proxied else []
    return Wrapper(Launcher([*command, "--seccomp", str(rules.fileno())], [rules.fileno()], ports_inside), [])


def with_seatbelt(stack: ExitStack, layout: Layout, dialled: Sequence[str], open_ports: Sequence[int]) -> Wrapper:
    listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))] if layout.proxied else []
    reachable = [*open_ports, *(listener.getsockname()[1] for listener in listeners)]
    profile = seatbelt.profile(layout, sockets=[*map(os.path.realpath, dialled)], ports=reachable)
    return Wrapper(Launcher([SANDBOX_EXEC, "-p", profile], []), listeners)
