"""Starts a session's sandbox, with the sandbox init in it, and ends it with everything that it holds."""

import os
import shlex
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from barry.clients import client_command
from barry.harnesses.adapter import SandboxNeeds
from barry.home import SANDBOXED, Home
from barry.ipc.wire import listen
from barry.policy.tracked import by_repository
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.sandbox import bubblewrap, landlock, pnpm, ports, seatbelt, variables
from barry.sandbox.choice import SANDBOX_EXEC
from barry.sandbox.control import control_socket_of
from barry.sandbox.git import credentials
from barry.sandbox.git.start import excludes, plan_git, plan_settings
from barry.sandbox.gnupg import GnupgCopy, copy_public_part
from barry.sandbox.init import Launcher, StartFailed, start_init
from barry.sandbox.layout import Layout, lay_out
from barry.sandbox.preferences import Preferences
from barry.sandbox.rights import for_the_sandbox, is_within, restricts_network
from barry.sandbox.scan import ScanResult, scan_machine
from barry.sandbox.secret_files import SecretFiles, plan_masks
from barry.sandbox.watcher.plan import ProgramPlan, WatchPlan
from barry.sandbox.watcher.start import run_watcher
from barry.secrets.stand_ins import StandIns

_SSH_PROGRAMS = ("ssh", "scp", "sftp")
_STARTS = 3
_OWN_TMP = "/dev/shm"  # bubblewrap makes one for each sandbox

_CLOCK_TICK_SECONDS = 0.02


class SandboxRequest(NamedTuple):
    """What a session asks of its sandbox, beyond its policy."""

    sandbox_needs: SandboxNeeds = SandboxNeeds()
    published: tuple[int, ...] = ()
    nests: bool = False
    """Whether the harness starts a sandbox of its own inside."""


class Sandbox(NamedTuple):
    variables: dict[str, str]
    listeners: list[socket.socket]
    """The proxy's, and then one for each forwarded port. Empty if the session shares the host's network."""
    masked: list[str]
    tracked: list[str]
    stuck: list[str]
    """Configurations and tracked paths that git can't update, since this machine can't run the git watcher."""
    preferences: Preferences
    git_helpers: credentials.Helpers | None
    """The user's credential helpers, which the keeper must serve."""
    has_gpg: bool
    """Whether the keeper must serve gpg's agent."""
    with_stand_ins: list[str]
    secret_files: SecretFiles
    masks_listener: socket.socket | None
    """Where the watcher asks what must cover a new file, which the keeper must answer."""

    @property
    def unreadable(self) -> dict[str, str]:
        return self.secret_files.unreadable


class _Wrapper(NamedTuple):
    """One platform's way to confine the sandbox init."""

    launcher: Launcher
    variables: dict[str, str]
    listeners_outside: list[socket.socket]


@asynccontextmanager
async def open_sandbox(
    home: Home,
    session: str,
    policy: Policy,
    request: SandboxRequest,
    environment: Mapping[str, str],
    stand_ins: StandIns,
    programs: ProgramPlan | None = None,
) -> AsyncIterator[Sandbox]:
    """A start fails if another program removes a path between the scan and its mount, so a failure gets a new scan."""
    gnupg = copy_public_part(policy, environment, home.sessions / session)
    secret_files = SecretFiles(
        for_the_sandbox(policy), request.sandbox_needs, stand_ins, home.sessions / session, environment
    )
    async with AsyncExitStack() as stack:
        for retries_left in reversed(range(_STARTS)):
            try:
                sandbox = await stack.enter_async_context(
                    _scan_and_start(home, session, policy, request, environment, programs, gnupg, secret_files)
                )
                break
            except StartFailed:
                if not retries_left:
                    raise
        yield sandbox


@asynccontextmanager
async def _scan_and_start(
    home: Home,
    session: str,
    policy: Policy,
    request: SandboxRequest,
    environment: Mapping[str, str],
    programs: ProgramPlan | None,
    gnupg: GnupgCopy | None,
    secret_files: SecretFiles,
) -> AsyncIterator[Sandbox]:
    folder, control_socket = home.sessions / session, control_socket_of(home, session)
    has_landlock = landlock.is_available() and not request.nests  # under Landlock, nothing can mount
    began = time.time() - _CLOCK_TICK_SECONDS
    scan = scan_machine(
        policy, request.sandbox_needs, environment, folder, gnupg, secret_files, has_landlock=has_landlock
    )
    layout = lay_out(scan.machine, proxied=restricts_network(policy))
    forwarded, workspace = ports.to_forward(policy), Path(policy.workspace).resolve()
    excludes_file = folder / "excludes"
    answers = {_in_real_folder(path): keys for path, keys in request.sandbox_needs.answers.items() if programs}
    settings = plan_settings(policy, layout)
    masks = plan_masks(policy, scan.watched, home.mask_socket(session), began)
    git_plan = plan_git(layout, scan, settings, workspace, environment, excludes_file, is_needed=bool(answers or masks))
    unseen_by_git = [*scan.masked, *(path for path in scan.with_stand_ins if is_within(path, str(workspace)))]
    helpers = credentials.find_helpers(workspace, environment)
    git_settings = helpers.settings_inside(folder) if helpers else []
    if any(by_repository(unseen_by_git)) or (git_plan and git_plan.untracked):
        excludes_file.write_bytes(excludes(unseen_by_git, workspace, environment))
        git_settings.append(("core.excludesFile", str(excludes_file)))
    added_variables = {SANDBOXED: "1"} | variables.with_git_settings(environment, git_settings)
    preferences = Preferences(request.sandbox_needs, layout, folder)
    with ExitStack() as stack:
        ruleset = watcher = masks_listener = None
        if sys.platform == "darwin":
            dialled = [str(folder), policy.workspace, *scan.sockets]
            wrapper = _with_seatbelt(stack, layout, dialled, [*forwarded, *request.published])
        else:
            wrapper = _with_bubblewrap(stack, layout, forwarded, nests=request.nests)
            added_variables |= pnpm.store_variables(layout, workspace, Path(policy.user_home), environment)
            if not scan.may_write_tmp:
                added_variables["TMPDIR"] = _OWN_TMP
            if has_landlock:
                ruleset = stack.enter_context(_socket_ruleset(layout, scan, folder, workspace))
            if masks:
                masks_listener = stack.enter_context(listen(Path(masks.socket)))
                stack.callback(Path(masks.socket).unlink, missing_ok=True)
            if git_plan or programs:
                watcher = stack.enter_context(run_watcher(WatchPlan(str(folder), programs, git_plan, answers, masks)))
        published_ports = set(
            request.published if wrapper.launcher.ports_inside else ()
        )  # the host's network needs no relay
        published = [stack.enter_context(ports.open_published(port)) for port in published_ports]
        listeners_inside, watches_git = await start_init(
            stack, wrapper.launcher, control_socket, ruleset=ruleset, watcher=watcher, needs_watcher=bool(programs)
        )
        listeners = wrapper.listeners_outside + listeners_inside
        added_variables |= wrapper.variables
        added_arguments = {"bwrap": ["--unshare-user", bubblewrap.NO_NESTING]} if request.nests else {}
        if listeners:
            port = listeners[0].getsockname()[1]
            added_variables |= variables.through_proxy(port)
            added_arguments |= dict.fromkeys(_SSH_PROGRAMS, _ssh_through(port))
        if added_arguments:
            added_variables |= _wrap_programs(added_arguments, environment, folder)
        locked = set(scan.locked if watches_git else ())
        masked, tracked = sorted({*scan.masked, *locked}), [path for path in scan.tracked if path not in locked]
        stuck = [*git_plan.settings.files, *git_plan.liftable] if git_plan and not watches_git else []
        async with trio.open_nursery() as nursery:
            for listener in published:
                nursery.start_soon(ports.serve_published, listener, control_socket)
            yield Sandbox(
                added_variables,
                listeners,
                masked,
                tracked,
                stuck,
                preferences,
                helpers,
                gnupg is not None,
                scan.with_stand_ins,
                secret_files,
                masks_listener,
            )
            nursery.cancel_scope.cancel()


def _in_real_folder(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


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
    return _Wrapper(Launcher(command, [rules.fileno()], [0, *forwarded] if layout.proxied else []), {}, [])


def _socket_ruleset(layout: Layout, scan: ScanResult, folder: Path, workspace: Path) -> BinaryIO:
    # Landlock would stop a rename or a hard link into a folder that has a rule. Into a mount, both fail anyway.
    mounted_workspace = [mount.path for mount in layout.mounts if mount.path == str(workspace)]
    return landlock.ruleset([str(folder), *scan.sockets, *mounted_workspace])


def _with_seatbelt(stack: ExitStack, layout: Layout, dialled: Sequence[str], open_ports: Sequence[int]) -> _Wrapper:
    temporary = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))] if layout.proxied else []
    reachable = [*open_ports, *(listener.getsockname()[1] for listener in listeners)]
    profile = seatbelt.profile(layout, temporary=temporary, sockets=[*map(os.path.realpath, dialled)], ports=reachable)
    return _Wrapper(Launcher([SANDBOX_EXEC, "-p", profile], []), {"TMPDIR": temporary}, listeners)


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
