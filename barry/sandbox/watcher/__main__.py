"""`python -m barry.sandbox.watcher PLAN INIT [COMMAND…]`: the watcher's process.

PLAN is a descriptor with a pickled `WatchPlan`. On the descriptor INIT, the sandbox init sends its mount namespace,
gets a seccomp filter, and sends the filter's listener.

A session without a sandbox has a sandbox init too, which confines nothing. COMMAND starts it. The watcher must be its
parent, since many systems let a process read only its own descendants' memory.

With no arguments, this process forks a watcher for each PLAN and INIT that arrive on standard input (see `forks.py`).
"""

import fcntl
import gc
import marshal
import os
import pickle
import select
import signal
import socket
import sys
from contextlib import suppress

from barry.sandbox.git import settings as git_settings
from barry.sandbox.git import watcher as git_watcher
from barry.sandbox.git.mounts import GitPlan, Mounts, require_mount_api
from barry.sandbox.watcher import answers, programs, renames
from barry.sandbox.watcher.kernel import MACHINES, Listener, Processes, checked, libc, seccomp_filter
from barry.sandbox.watcher.late_masks import LateMasks, MaskPlan
from barry.sandbox.watcher.plan import WatchPlan

_GET_USER_NAMESPACE, _SET_CHILD_SUBREAPER = 0xB701, 36
_RETRY_MILLISECONDS = 50
_LONGEST_PATH_VARIABLE = 1 << 17


def main() -> None:
    if sys.argv[1:]:
        _watch(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
        return
    gc.freeze()  # or each watcher's first collection would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the watchers
    with socket.socket(fileno=0) as keepers:
        while (received := socket.recv_fds(keepers, _LONGEST_PATH_VARIABLE, 2))[0]:
            search_path, descriptors, _, _ = received
            if not os.fork():
                try:
                    keepers.close()
                    os.environb[b"PATH"] = search_path.removeprefix(b"=")
                    _watch(descriptors[0], descriptors[1], [])
                finally:
                    os._exit(0)
            for descriptor in descriptors:
                os.close(descriptor)


def _watch(plan_descriptor: int, init_descriptor: int, command: list[str]) -> None:
    """If any step here fails, the sandbox init reports that it has no watcher."""
    with open(plan_descriptor, "rb") as file:
        plan: WatchPlan = pickle.load(file)
    if command:
        _start_as_ancestor(command, init_descriptor)
    processes, machine = Processes(), MACHINES[os.uname().machine]
    session_folder = os.open(plan.session_folder, os.O_PATH)
    keeper = _connect(plan.masks.socket) if plan.masks else None
    with socket.socket(fileno=init_descriptor) as init:
        _, [namespace], _, _ = socket.recv_fds(init, 1, 1)
        mounts = _enter_sandbox(plan.git, namespace) if plan.git else None
        if not (mounts or plan.programs):
            return
        os.fchdir(session_folder)  # the whole path of one of its sockets may be too long to connect to
        masks = _watch_files(plan.masks, keeper, mounts) if plan.masks and keeper and mounts else None
        calls = [*programs.CALLS, *(git_watcher.CALLS if mounts else ())]
        saves_settings = mounts is not None and mounts.plan.settings.is_needed
        calls += renames.CALLS if saves_settings or (mounts and plan.answers) else ()
        calls += answers.OPEN_CALLS if mounts and "" in plan.answers.values() else ()
        init.send(marshal.dumps((machine.seccomp, seccomp_filter(machine, calls), b"g" if mounts else b"w")))
        mode, [descriptor], _, _ = socket.recv_fds(init, 1, 1)
    listener = Listener(descriptor, machine, holds_signals=mode == b"k")
    watcher = programs.ProgramWatcher(plan.programs, listener, processes) if plan.programs else None
    _serve(
        listener,
        watcher,
        git_watcher.GitWatcher(listener, processes, mounts, plan.token) if mounts else None,
        git_settings.SettingsWatcher(listener, processes, mounts, masks, plan.token)
        if mounts and saves_settings
        else None,
        answers.AnswersWatcher(plan.answers, listener, processes, mounts, watcher.housekeeping)
        if mounts and watcher and plan.answers
        else None,
        masks,
    )


def _connect(path: str) -> socket.socket:
    os.chdir(os.path.dirname(path))  # the whole path may be too long for a socket
    keeper = socket.socket(socket.AF_UNIX)
    keeper.connect(os.path.basename(path))
    return keeper


def _watch_files(plan: MaskPlan, keeper: socket.socket, mounts: Mounts) -> LateMasks | None:
    """None if the user has no inotify instance to spare. The guards then still deny a new file."""
    with suppress(OSError):
        return LateMasks(plan, keeper, mounts)
    return None


def _start_as_ancestor(command: list[str], own_descriptor: int) -> None:
    """The watcher leaves the keeper, since it has to stay for as long as any of the session's processes does."""
    if os.fork():
        os._exit(0)
    checked(libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    os.set_inheritable(own_descriptor, False)
    os.posix_spawn(command[0], command, {})
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps the session's orphans
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.closerange(3, own_descriptor)
    os.closerange(own_descriptor + 1, os.sysconf("SC_OPEN_MAX"))


def _enter_sandbox(plan: GitPlan, namespace: int) -> Mounts | None:
    """None if the kernel doesn't allow it, and the sandbox's mounts then stay as they are."""
    with suppress(OSError):
        mounts = Mounts(plan)
        checked(libc.setns(fcntl.ioctl(namespace, _GET_USER_NAMESPACE), 0))
        checked(libc.setns(namespace, 0))
        require_mount_api()
        return mounts
    return None


def _serve(
    listener: Listener,
    watcher: programs.ProgramWatcher | None,
    git: git_watcher.GitWatcher | None,
    settings: git_settings.SettingsWatcher | None,
    saver: answers.AnswersWatcher | None,
    masks: LateMasks | None,
) -> None:
    """Until the session has no process left."""
    while True:
        sources = select.poll()
        for source in (
            listener.descriptor,
            *(git.exit_signals() if git else ()),
            *([masks.descriptor] if masks else ()),
        ):
            sources.register(source, select.POLLIN)
        ready = dict(sources.poll(_RETRY_MILLISECONDS if masks and masks.waiting else None))
        if masks and (ready.pop(masks.descriptor, 0) or masks.waiting):
            masks.catch_up()
        events = ready.pop(listener.descriptor, 0)
        if git and ready:
            git.on_killed(ready)
        if events & select.POLLHUP:
            return
        try:
            call = listener.receive() if events else None
        except OSError:  # the caller was interrupted
            continue
        if call and saver and saver.on_call(call):
            continue
        if call and settings:
            settings.keep_protected()
            if call.name in renames.CALLS:
                settings.on_call(call)
                continue
        if not call or (git and call.name in (*git_watcher.CALLS, *programs.CALLS) and git.on_call(call)):
            continue
        if watcher and call.name in programs.CALLS:
            watcher.on_call(call)
        else:
            listener.let_through(call.id)


if __name__ == "__main__":
    main()
