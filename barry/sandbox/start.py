"""Starts a session's sandbox, with the steward in it, and ends it with everything that it holds."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from barry.clients import client_command
from barry.harnesses.adapter import SandboxNeeds
from barry.home import SANDBOXED, Home
from barry.ipc.wire import listen
from barry.protocol.keeper import MOST_LISTENERS
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.sandbox import bubblewrap, git, landlock, ports, seatbelt, variables
from barry.sandbox.choice import SANDBOX_EXEC
from barry.sandbox.control import door_of, enter_command
from barry.sandbox.layout import Layout, lay_out
from barry.sandbox.rights import restricts_network
from barry.sandbox.scan import ScanResult, take_survey
from barry.system.repositories import repository_root

# The terminal signals its whole foreground group, and the sandbox must outlast a Ctrl-C that is meant for its guest.
_DEAF = ("/bin/sh", "-c", 'trap "" INT QUIT TERM HUP; exec "$@"', "sh")
_SSH_PROGRAMS = ("ssh", "scp", "sftp")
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
    """Goes before any command that is to run in it."""
    variables: dict[str, str]
    listeners: list[socket.socket]
    """The proxy's, and then one for each forwarded port. None, if the session shares the host's network."""
    masked: list[str]
    tracked: list[str]
    stuck: list[str]
    """Tracked paths that git can't update, since this machine can't run the git watcher."""


class _Wrapper(NamedTuple):
    """One platform's way to confine the steward."""

    command: list[str]
    descriptors: list[int]
    variables: dict[str, str]
    ports_inside: list[int]
    """For the steward to listen on; 0 is any."""
    listeners_outside: list[socket.socket]
    ruleset: BinaryIO | None = None
    watcher: socket.socket | None = None


@asynccontextmanager
async def open_sandbox(
    home: Home, session: str, policy: Policy, sandbox_request: SandboxRequest, environment: Mapping[str, str]
) -> AsyncIterator[Sandbox]:
    folder, door = home.sessions / session, door_of(home, session)
    has_landlock = landlock.is_available() and not sandbox_request.nests  # under Landlock, nothing can mount
    found = take_survey(policy, sandbox_request.sandbox_needs, environment, folder, has_landlock=has_landlock)
    layout = lay_out(found.survey, proxied=restricts_network(policy))
    forwarded, workspace = ports.to_forward(policy), Path(policy.workspace).resolve()
    protected = git.in_gits_way(layout, str(repository_root(workspace) or workspace), environment)
    with ExitStack() as stack:
        if sys.platform == "darwin":
            dialled = [str(folder), policy.workspace, *filter(None, [environment.get("SSH_AUTH_SOCK")])]
            wrapper = _with_seatbelt(stack, layout, dialled, [*forwarded, *sandbox_request.published])
        else:
            wrapper = _with_bubblewrap(stack, layout, forwarded, nests=sandbox_request.nests)._replace(
                variables={} if found.may_write_tmp else {"TMPDIR": _OWN_TMP},
                ruleset=stack.enter_context(_socket_ruleset(layout, found, folder, workspace))
                if has_landlock
                else None,
                watcher=stack.enter_context(git.watching_git(protected)) if any(protected) else None,
            )
        published = set(
            sandbox_request.published if wrapper.ports_inside else ()
        )  # otherwise they are the host's anyway
        visited = [stack.enter_context(ports.open_published(port)) for port in published]
        listeners_inside, is_watched = await _start_steward(stack, wrapper, door)
        listeners, stuck = wrapper.listeners_outside + listeners_inside, [] if is_watched else protected.read_only
        given = {SANDBOXED: "1"} | wrapper.variables | _hide_from_git(found.masked, policy, environment, folder)
        added_arguments = {"bwrap": ["--unshare-user", bubblewrap.NO_NESTING]} if sandbox_request.nests else {}
        if listeners:
            port = listeners[0].getsockname()[1]
            given |= variables.through_proxy(port)
            added_arguments |= dict.fromkeys(_SSH_PROGRAMS, _ssh_through(port))
        given |= _wrap_programs(added_arguments, environment, folder) if added_arguments else {}
        async with trio.open_nursery() as nursery:
            for listener in visited:
                nursery.start_soon(ports.serve_published, listener, door)
            yield Sandbox(enter_command(home, session), given, listeners, found.masked, found.tracked, stuck)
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


def _socket_ruleset(layout: Layout, found: ScanResult, folder: Path, workspace: Path) -> BinaryIO:
    # Landlock would stop a rename or a hard link into a folder that has a rule. Into a mount, both fail anyway.
    whole = [mount.path for mount in layout.mounts if mount.path == str(workspace)]
    return landlock.ruleset([str(folder), *found.sockets, *whole])


def _with_seatbelt(stack: ExitStack, layout: Layout, dialled: Sequence[str], open_ports: Sequence[int]) -> _Wrapper:
    temporary = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))] if layout.proxied else []
    reachable = [*open_ports, *(listener.getsockname()[1] for listener in listeners)]
    profile = seatbelt.profile(layout, temporary=temporary, sockets=[*map(os.path.realpath, dialled)], ports=reachable)
    return _Wrapper([SANDBOX_EXEC, "-p", profile], [], {"TMPDIR": temporary}, [], listeners)


async def _start_steward(stack: ExitStack, wrapper: _Wrapper, door: Path) -> tuple[list[socket.socket], bool]:
    """Returns the sockets that it listens on inside, and whether the git watcher is attached."""
    leash, its_end = socket.socketpair()
    stack.enter_context(leash)
    with its_end, listen(door) as doorway:
        own = [it.fileno() if it else -1 for it in (its_end, doorway, wrapper.ruleset, wrapper.watcher)]
        # Not trio's way, which starts it from a passing thread: bubblewrap dies with the thread that started it.
        process = subprocess.Popen(  # noqa: ASYNC220
            [*_DEAF, *wrapper.command, *client_command("sandbox_init.py"), *map(str, (*own, *wrapper.ports_inside))],
            env={},
            cwd="/",
            stdin=subprocess.DEVNULL,
            # bubblewrap makes a terminal the console. A pipe must close when the keeper closes it.
            stdout=None if os.isatty(1) else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[*(it for it in own if it >= 0), *wrapper.descriptors],
        )
    stack.enter_context(process)
    stack.callback(_dismiss, process, leash)
    await trio.lowlevel.wait_readable(leash)
    ready, descriptors, _, _ = socket.recv_fds(leash, 1, MOST_LISTENERS)
    if not ready:
        said = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise Refusal(f"the sandbox could not start ({said or 'it gave no reason'}). `barry doctor` checks it.")
    return [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors], ready == b"w"


def _dismiss(process: subprocess.Popen[bytes], leash: socket.socket) -> None:
    """When the steward exits, the kernel kills all else in its namespace."""
    leash.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()


def _hide_from_git(masked: list[str], policy: Policy, environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    if not (masked and (excludes := git.excludes(masked, policy.workspace, environment))):
        return {}
    (folder / "excludes").write_bytes(excludes)
    return variables.with_git_setting(environment, "core.excludesFile", str(folder / "excludes"))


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
