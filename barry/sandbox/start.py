"""Starts a session's sandbox, with the sandbox init in it, and ends it with everything that it holds."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from barry.clients import client_command
from barry.harnesses.adapter import SandboxNeeds
from barry.home import SANDBOXED, Home
from barry.ipc.wire import listen
from barry.policy.tracked import by_repository
from barry.protocol.keeper import MOST_LISTENERS
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.sandbox import bubblewrap, landlock, ports, seatbelt, variables
from barry.sandbox.choice import SANDBOX_EXEC
from barry.sandbox.control import control_socket_of, enter_command
from barry.sandbox.git.start import excludes, plan_watch, run_watcher
from barry.sandbox.layout import Layout, lay_out
from barry.sandbox.rights import restricts_network
from barry.sandbox.scan import ScanResult, scan_machine

# The terminal signals its whole foreground group, and the sandbox must outlast a Ctrl-C that is meant for the harness.
_IGNORING_SIGNALS = ("/bin/sh", "-c", 'trap "" INT QUIT TERM HUP; exec "$@"', "sh")
_SSH_PROGRAMS = ("ssh", "scp", "sftp")
_STARTS = 3
_EXIT_SECONDS = 2
_OWN_TMP = "/dev/shm"  # bubblewrap makes one for each sandbox


class SandboxRequest(NamedTuple):
    """What a session asks of its sandbox, beyond its policy."""

    sandbox_needs: SandboxNeeds = SandboxNeeds()
    published: tuple[int, ...] = ()
    nests: bool = False
    """Whether the harness starts a sandbox of its own inside."""


class Sandbox(NamedTuple):
    enter_command: tuple[str, ...]
    """Goes before any command that is to run in the sandbox."""
    variables: dict[str, str]
    listeners: list[socket.socket]
    """The proxy's, and then one for each forwarded port. Empty if the session shares the host's network."""
    masked: list[str]
    tracked: list[str]
    stuck: list[str]
    """Tracked paths that git can't update, since this machine can't run the git watcher."""


class _Wrapper(NamedTuple):
    """One platform's way to confine the sandbox init."""

    command: list[str]
    descriptors: list[int]
    variables: dict[str, str]
    ports_inside: list[int]
    """For the sandbox init to listen on. 0 means any free port."""
    listeners_outside: list[socket.socket]


class _StartFailed(Refusal):
    pass


@asynccontextmanager
async def open_sandbox(
    home: Home, session: str, policy: Policy, request: SandboxRequest, environment: Mapping[str, str]
) -> AsyncIterator[Sandbox]:
    """A start fails if another program removes a path between the scan and its mount, so a failure gets a new scan."""
    async with AsyncExitStack() as stack:
        for retries_left in reversed(range(_STARTS)):
            try:
                sandbox = await stack.enter_async_context(_scan_and_start(home, session, policy, request, environment))
                break
            except _StartFailed:
                if not retries_left:
                    raise
        yield sandbox


@asynccontextmanager
async def _scan_and_start(
    home: Home, session: str, policy: Policy, request: SandboxRequest, environment: Mapping[str, str]
) -> AsyncIterator[Sandbox]:
    folder, control_socket = home.sessions / session, control_socket_of(home, session)
    has_landlock = landlock.is_available() and not request.nests  # under Landlock, nothing can mount
    scan = scan_machine(policy, request.sandbox_needs, environment, folder, has_landlock=has_landlock)
    layout = lay_out(scan.machine, proxied=restricts_network(policy))
    forwarded, workspace = ports.to_forward(policy), Path(policy.workspace).resolve()
    watch_plan, excludes_file = plan_watch(layout, scan, workspace, environment), folder / "excludes"
    added_variables = {SANDBOXED: "1"}
    if any(by_repository(scan.masked)) or (watch_plan and watch_plan.untracked):
        excludes_file.write_bytes(excludes(scan.masked, workspace, environment))
        added_variables |= variables.with_git_setting(environment, "core.excludesFile", str(excludes_file))
    with ExitStack() as stack:
        ruleset = watcher = None
        if sys.platform == "darwin":
            dialled = [str(folder), policy.workspace, *filter(None, [environment.get("SSH_AUTH_SOCK")])]
            wrapper = _with_seatbelt(stack, layout, dialled, [*forwarded, *request.published])
        else:
            wrapper = _with_bubblewrap(stack, layout, forwarded, nests=request.nests)
            if not scan.may_write_tmp:
                added_variables["TMPDIR"] = _OWN_TMP
            if has_landlock:
                ruleset = stack.enter_context(_socket_ruleset(layout, scan, folder, workspace))
            if watch_plan:
                watcher = stack.enter_context(run_watcher(watch_plan, control_socket, excludes_file))
        published_ports = set(request.published if wrapper.ports_inside else ())  # the host's network needs no relay
        published = [stack.enter_context(ports.open_published(port)) for port in published_ports]
        listeners_inside, is_watched = await _start_init(stack, wrapper, control_socket, ruleset, watcher)
        listeners = wrapper.listeners_outside + listeners_inside
        added_variables |= wrapper.variables
        added_arguments = {"bwrap": ["--unshare-user", bubblewrap.NO_NESTING]} if request.nests else {}
        if listeners:
            port = listeners[0].getsockname()[1]
            added_variables |= variables.through_proxy(port)
            added_arguments |= dict.fromkeys(_SSH_PROGRAMS, _ssh_through(port))
        if added_arguments:
            added_variables |= _wrap_programs(added_arguments, environment, folder)
        locked = set(scan.locked if is_watched else ())
        masked, tracked = sorted({*scan.masked, *locked}), [path for path in scan.tracked if path not in locked]
        stuck = watch_plan.liftable if watch_plan and not is_watched else []
        async with trio.open_nursery() as nursery:
            for listener in published:
                nursery.start_soon(ports.serve_published, listener, control_socket)
            yield Sandbox(enter_command(home, session), added_variables, listeners, masked, tracked, stuck)
            nursery.cancel_scope.cancel()


def _with_bubblewrap(stack: ExitStack, layout: Layout, forwarded: Sequence[int], *, nests: bool) -> _Wrapper:
    if (needed := len(layout.mounts) + len(layout.pinned)) > bubblewrap.MOST_MOUNTS:
        raise Refusal(
            f"the file rules need {needed:,} mounts, and a sandbox's limit is {bubblewrap.MOST_MOUNTS:,}. "
            "Name folders in place of their files, or give the bound `sandbox: off`."
        )
    rules = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115 (the stack closes it)
    rules.write(bubblewrap.terminal_filter())
    rules.seek(0)
    command = [
        shutil.which("bwrap") or "bwrap",
        *bubblewrap.arguments(layout, nests=nests),
        "--seccomp",
        str(rules.fileno()),
    ]
    return _Wrapper(command, [rules.fileno()], {}, [0, *forwarded] if layout.proxied else [], [])


def _socket_ruleset(layout: Layout, scan: ScanResult, folder: Path, workspace: Path) -> BinaryIO:
    # Landlock would stop a rename or a hard link into a folder that has a rule. Into a mount, both fail anyway.
    mounted_workspace = [mount.path for mount in layout.mounts if mount.path == str(workspace)]
    return landlock.ruleset([str(folder), *scan.sockets, *mounted_workspace])


def _with_seatbelt(stack: ExitStack, layout: Layout, dialled: Sequence[str], open_ports: Sequence[int]) -> _Wrapper:
    temporary = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))] if layout.proxied else []
    reachable = [*open_ports, *(listener.getsockname()[1] for listener in listeners)]
    profile = seatbelt.profile(layout, temporary=temporary, sockets=[*map(os.path.realpath, dialled)], ports=reachable)
    return _Wrapper([SANDBOX_EXEC, "-p", profile], [], {"TMPDIR": temporary}, [], listeners)


async def _start_init(
    stack: ExitStack, wrapper: _Wrapper, control_socket: Path, ruleset: BinaryIO | None, watcher: socket.socket | None
) -> tuple[list[socket.socket], bool]:
    """Returns the sockets that the sandbox init listens on inside, and whether the git watcher is attached."""
    connection, init_end = socket.socketpair()
    stack.enter_context(connection)
    with init_end, listen(control_socket) as control_listener:
        descriptors = [it.fileno() if it else -1 for it in (init_end, control_listener, ruleset, watcher)]
        init = [*client_command("sandbox_init.py"), *map(str, descriptors + wrapper.ports_inside)]
        # Trio would start it from a short-lived thread, and bubblewrap dies with the thread that started it.
        process = subprocess.Popen(  # noqa: ASYNC220
            [*_IGNORING_SIGNALS, *wrapper.command, *init],
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            # Bubblewrap binds a terminal as /dev/console. A pipe is not passed on, or its reader would wait for EOF.
            stdout=None if os.isatty(1) else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[*(it for it in descriptors if it >= 0), *wrapper.descriptors],
        )
    stack.enter_context(process)
    stack.callback(_stop_init, process, connection)
    await trio.lowlevel.wait_readable(connection)
    ready, listeners, _, _ = socket.recv_fds(connection, 1, MOST_LISTENERS)
    if not ready:
        reason = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise _StartFailed(f"the sandbox could not start ({reason or 'it gave no reason'}). `barry doctor` checks it.")
    return [stack.enter_context(socket.socket(fileno=listener)) for listener in listeners], ready == b"w"


def _stop_init(process: subprocess.Popen[bytes], connection: socket.socket) -> None:
    """When the sandbox init exits, the kernel kills all else in its namespace."""
    connection.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()


def _ssh_through(port: int) -> list[str]:
    """No variable sends ssh to a proxy."""
    tunnel = shlex.join([*client_command("tunnel.py"), str(port)]).replace("%", "%%")
    return ["-o", f"ProxyCommand={tunnel} '%h' %p"]


def _wrap_programs(arguments: Mapping[str, list[str]], environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    """For each program, a script of the same name goes first on the PATH, and adds these arguments."""
    path, scripts = environment.get("PATH", os.defpath), folder / "bin"
    scripts.mkdir()
    for name, added in arguments.items():
        if program := shutil.which(name, path=path):
            (scripts / name).write_text(f'#!/bin/sh\nexec {shlex.join([program, *added])} "$@"\n')
            (scripts / name).chmod(0o700)
    return {"PATH": f"{scripts}{os.pathsep}{path}"}
