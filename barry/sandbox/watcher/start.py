"""Decides whether a session's programs are watched, and prepares the watcher's process."""

import ctypes
import errno
import os
import pickle
import re
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from barry.ipc import commands
from barry.lifecycle import PYTHON
from barry.policy.watched_programs import WATCHED_RULES
from barry.protocol.framing import encode
from barry.protocol.policy import Policy
from barry.protocol.sessions import OpenedSession
from barry.sandbox.watcher import forks, kernel
from barry.sandbox.watcher.plan import ProgramPlan, WatchPlan, first_word

_OLDEST_KERNEL = (5, 8)  # the first to tell a listener that its last process has gone
_NO_NEW_PRIVILEGES = 38
_TOO_OLD = "it needs Linux 5.8 or newer, and 5.19 without a sandbox."
_REFUSALS = {
    errno.EBUSY: "another program, such as a parent session or WSL2, already watches this process's system calls.",
    errno.EINVAL: _TOO_OLD,
}


class WatcherChoice(NamedTuple):
    watched: bool
    why_not: str = ""
    """Empty if no bound has a rule for a watcher to hold."""
    is_refused: bool = False
    """Whether the kernel refuses a watcher that the user has reason to expect."""


def choose_watcher(policy: Policy, *, sandboxed: bool) -> WatcherChoice:
    has_rules = any(field in bound.rules for bound in policy.bounds for field in WATCHED_RULES)
    # Outside a sandbox a watcher takes `sudo` away, so there it is not started only to observe.
    observes = policy.run or any(field in bound.rules for bound in policy.warning_bounds for field in WATCHED_RULES)
    if not (has_rules or (observes and sandboxed)):
        return WatcherChoice(False)
    if not policy.allows_watcher:
        return WatcherChoice(False, "the identity turns it off.")
    problem = probe_watcher(sandboxed=sandboxed)
    return WatcherChoice(not problem, problem or "", is_refused=bool(problem) and sys.platform == "linux")


def probe_watcher(*, sandboxed: bool) -> str | None:
    """Tries a listener in a thread, whose filter ends with it. If that fails, returns the reason."""
    system = os.uname()
    if sys.platform != "linux" or system.machine not in kernel.MACHINES:
        return f"Barry has none for {sys.platform} on {system.machine}."
    if tuple(map(int, re.findall(r"\d+", system.release)[:2])) < _OLDEST_KERNEL:
        return _TOO_OLD
    machine, errors = kernel.MACHINES[system.machine], []
    instructions = ctypes.create_string_buffer(kernel.seccomp_filter(machine, ()))
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))
    # Outside a sandbox, a process can keep its memory from the watcher, which then has to stop it with a signal.
    flags = kernel.NEW_LISTENER | (0 if sandboxed else kernel.WAIT_KILLABLE)

    def try_listener() -> None:
        try:
            kernel.checked(kernel.libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
            os.close(kernel.checked(kernel.libc.syscall(machine.seccomp, kernel.SET_FILTER, flags, program)))
        except OSError as error:
            errors.append(_REFUSALS.get(error.errno or 0, f"the kernel refuses a seccomp listener ({error.strerror})."))

    thread = threading.Thread(target=try_listener)
    thread.start()
    thread.join()
    return errors[0] if errors else None


def plan_programs(opened: OpenedSession, session: str, harness_program: str | None) -> ProgramPlan:
    policy, programs = opened.resolved.policy, opened.watched_programs
    return ProgramPlan(
        session=session,
        token=opened.token,
        harness_program=harness_program,
        named=frozenset(first_word(name.encode()) for name in programs.named),
        launchers=frozenset(first_word(name.encode()) for name in programs.launchers),
        policy=None if policy.sandboxed else encode(policy),
        loads_repository=policy.trust.is_given,
        outside_parent=commands.client.pid if commands.client else os.getpid(),
    )


class WatcherCommand(NamedTuple):
    words: list[str]
    descriptors: list[int]
    """What the watcher's process has to inherit. The keeper must close its own copies once that has started."""
    init_end: socket.socket
    """The sandbox init's end of a connection to the watcher."""


def watcher_command(plan: WatchPlan, until_started: ExitStack) -> WatcherCommand:
    init_end, watcher_end = map(until_started.enter_context, socket.socketpair())
    file = until_started.enter_context(open(os.memfd_create("plan"), "w+b"))  # noqa: SIM115 (the stack closes it)
    pickle.dump(plan, file)
    file.seek(0)
    descriptors = [file.fileno(), watcher_end.fileno()]
    return WatcherCommand([*PYTHON, "-m", "barry.sandbox.watcher", *map(str, descriptors)], descriptors, init_end)


@contextmanager
def run_watcher(plan: WatchPlan) -> Iterator[socket.socket]:
    """Runs a watcher beside a sandbox. Yields the sandbox init's end of a connection to it."""
    with ExitStack() as until_ended, ExitStack() as until_started:
        command = watcher_command(plan, until_started)
        init_end = until_ended.enter_context(command.init_end.dup())
        search_path = os.environ.get("PATH", os.defpath)  # to find bubblewrap
        if not forks.fork_watcher(command.descriptors, search_path):
            watcher = subprocess.Popen(
                command.words,
                env={"PATH": search_path},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=command.descriptors,
                start_new_session=True,  # out of reach of the terminal's signals
            )
            until_ended.enter_context(watcher)
            until_ended.callback(watcher.kill)
        until_started.close()
        yield init_end
