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
from barry.home import SANDBOXED, SESSION_TOKEN, Home
from barry.ipc.wire import listen
from barry.policy.patterns import git_folders_of, places_of, working_folders
from barry.policy.tracked import by_repository
from barry.protocol.policy import Policy
from barry.sandbox import bubblewrap, landlock, moved_files, pnpm, ports, variables, wrappers
from barry.sandbox.choice import SandboxChoice
from barry.sandbox.control import control_socket_of
from barry.sandbox.fixed_places import Means
from barry.sandbox.git import credentials
from barry.sandbox.git.start import excludes, plan_git, plan_settings
from barry.sandbox.git.user_settings import GitSettings
from barry.sandbox.gnupg import GnupgCopy, copy_public_part
from barry.sandbox.init import StartFailed, open_without_sandbox, start_init
from barry.sandbox.layout import Layout, Mount, lay_out
from barry.sandbox.preferences import Preferences
from barry.sandbox.rights import for_the_sandbox, forget_compiled_rules, restricts_network
from barry.sandbox.scan import ScanResult, scan_machine
from barry.sandbox.secret_files import SecretFiles, plan_masks
from barry.sandbox.watcher.plan import ProgramPlan, WatchPlan
from barry.sandbox.watcher.start import run_watcher
from barry.secrets.stand_ins import StandIns
from barry.system.paths import is_within
from barry.system.repositories import repository_root
from barry.system.worktree_copies import copies_in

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
    landlocked: bool = False
    """Whether Landlock must do in the sandbox's place."""

    @property
    def has_mounts(self) -> bool:
        return sys.platform == "linux" and not self.landlocked


def request_for(
    choice: SandboxChoice,
    needs: SandboxNeeds | None = None,
    published: tuple[int, ...] = (),
    *,
    nests: bool = False,
) -> SandboxRequest | None:
    return SandboxRequest(needs or SandboxNeeds(), published, nests, choice.landlocked) if choice.is_confined else None


class Sandbox(NamedTuple):
    variables: dict[str, str]
    preferences: Preferences
    git_settings: GitSettings
    git_helpers: credentials.Helpers | None
    """The user's credential helpers, which the keeper must serve."""
    has_gpg: bool
    """Whether the keeper must serve gpg's agent."""
    with_stand_ins: list[str]
    secret_files: SecretFiles
    searched: set[str]
    """Each path at which a file pattern may begin to match."""
    listeners: Sequence[socket.socket] = ()
    """The proxy's, and then one for each forwarded port. Empty if the session shares the host's network."""
    masked: Sequence[str] = ()
    tracked: Sequence[str] = ()
    edited: Sequence[str] = ()
    """The tracked files whose uncommitted edits are hidden."""
    stuck: Sequence[str] = ()
    """Configurations and tracked paths that git can't update, since this machine can't run the git watcher."""
    masks_listener: socket.socket | None = None
    """Where the watcher asks what must cover a new file, which the keeper must answer."""

    @property
    def unreadable(self) -> dict[str, str]:
        return self.secret_files.unreadable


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
    needs, folder = request.sandbox_needs, home.sessions / session
    secret_files = SecretFiles(
        for_the_sandbox(policy), needs, stand_ins, folder, environment, has_mounts=request.has_mounts
    )
    start = _scan_and_landlock if request.landlocked else _scan_and_start
    async with AsyncExitStack() as stack:
        stack.callback(secret_files.restore_submodules_logins)  # last, when none of the session's programs is left
        for retries_left in reversed(range(_STARTS)):
            try:
                sandbox = await stack.enter_async_context(
                    start(home, session, policy, request, environment, programs, gnupg, secret_files)
                )
                break
            except StartFailed:
                forget_compiled_rules()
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
    has_landlock = landlock.can_hold_sockets() and not request.nests  # under Landlock, nothing can mount
    began = time.time() - _CLOCK_TICK_SECONDS
    means, workspace = Means(request.has_mounts, has_landlock), Path(policy.workspace).resolve()
    git_settings = GitSettings(workspace, environment)
    scan = scan_machine(
        policy, request.sandbox_needs, environment, folder, gnupg, secret_files, means, git_settings.files
    )
    layout = lay_out(scan.machine, proxied=restricts_network(policy))
    forwarded, excludes_file = ports.to_forward(policy), folder / "excludes"
    answers = {_in_real_folder(path): keys for path, keys in request.sandbox_needs.answers.items() if programs}
    settings = plan_settings(policy, layout)
    masks = plan_masks(policy, scan.watched, home.mask_socket(session), began)
    git_plan = plan_git(layout, scan, settings, workspace, environment, excludes_file, is_needed=bool(answers or masks))
    checkout = str(repository_root(workspace) or workspace)
    unseen_by_git = [*scan.masked, *(path for path in scan.with_stand_ins if is_within(path, checkout))]
    unseen_by_git += [*scan.to_ignore, *copies_in(checkout)]
    helpers = credentials.find_helpers(git_settings)
    added_settings = helpers.settings_inside(folder) if helpers else []
    if any(by_repository(unseen_by_git)) or (git_plan and git_plan.untracked):
        excludes_file.write_bytes(excludes(unseen_by_git, git_settings, environment))
        added_settings.append(("core.excludesFile", str(excludes_file)))
    added_variables = {SANDBOXED: "1"} | variables.with_git_settings(environment, added_settings)
    preferences = Preferences(request.sandbox_needs, layout, folder, in_place=not request.has_mounts)
    with ExitStack() as stack:
        ruleset = watcher = masks_listener = None
        if sys.platform == "darwin":
            layout, scratch, moved = without_mounts(stack, layout, policy, folder, gnupg, environment)
            added_variables |= moved | variables.for_temporary_files(scratch)
            dialled = [str(folder), scratch, policy.workspace, *scan.sockets]
            wrapper = wrappers.with_seatbelt(
                stack, layout, dialled, [*ports.allowed_on_loopback(policy), *request.published]
            )
        else:
            wrapper = wrappers.with_bubblewrap(stack, layout, forwarded, nests=request.nests)
            added_variables |= pnpm.store_variables(layout, workspace, Path(policy.user_home), environment)
            added_variables |= variables.for_own_build_daemons(environment, _OWN_TMP)
            if not scan.may_write_tmp:
                added_variables |= variables.for_temporary_files(_OWN_TMP)
            if has_landlock:
                ruleset = stack.enter_context(_socket_ruleset(layout, scan, folder, workspace))
            if masks:
                masks_listener = stack.enter_context(listen(Path(masks.socket)))
                stack.callback(Path(masks.socket).unlink, missing_ok=True)
            if git_plan or programs:
                plan = WatchPlan(str(folder), programs, git_plan, answers, masks, environment.get(SESSION_TOKEN, ""))
                watcher = stack.enter_context(run_watcher(plan))
        published_ports = set(
            request.published if wrapper.launcher.ports_inside else ()
        )  # the host's network needs no relay
        published = [stack.enter_context(ports.open_published(port)) for port in published_ports]
        listeners_inside, watches_git = await start_init(
            stack, wrapper.launcher, control_socket, ruleset=ruleset, watcher=watcher, needs_watcher=bool(programs)
        )
        listeners = wrapper.listeners_outside + listeners_inside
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
                preferences,
                git_settings,
                helpers,
                has_gpg=gnupg is not None,
                with_stand_ins=scan.with_stand_ins,
                secret_files=secret_files,
                searched=scan.searched,
                listeners=listeners,
                masked=masked,
                tracked=tracked,
                edited=scan.edited,
                stuck=stuck,
                masks_listener=masks_listener,
            )
            nursery.cancel_scope.cancel()


@asynccontextmanager
async def _scan_and_landlock(
    home: Home,
    session: str,
    policy: Policy,
    request: SandboxRequest,
    environment: Mapping[str, str],
    programs: ProgramPlan | None,
    gnupg: GnupgCopy | None,
    secret_files: SecretFiles,
) -> AsyncIterator[Sandbox]:
    folder, needs = home.sessions / session, request.sandbox_needs
    scan = scan_machine(policy, needs, environment, folder, gnupg, secret_files, Means(False, True))
    homes = [os.path.realpath(path) for path in (policy.user_home, home.root)]
    temporary = [os.path.realpath(path) for path in policy.places.get("tmp", ())]
    workspaces = working_folders(places_of(policy))
    worked_in = [*map(os.path.realpath, (*workspaces, *git_folders_of(policy.places), *needs.state)), *temporary]
    layout = landlock.held_part(lay_out(scan.machine, proxied=False), worked_in, homes)
    git_settings = GitSettings(Path(policy.workspace), environment)
    helpers = credentials.find_helpers(git_settings)
    preferences = Preferences(needs, layout, folder, in_place=True)
    with ExitStack() as stack:
        layout, scratch, added = without_mounts(stack, layout, policy, folder, gnupg, environment)
        added |= {SANDBOXED: "1"} | variables.with_git_settings(
            environment, helpers.settings_inside(folder) if helpers else []
        )
        if not scan.may_write_tmp or any(is_within(it, path) for it in homes for path in temporary):
            added |= variables.for_temporary_files(scratch)
        dialled = [os.path.realpath(folder), *scan.sockets]  # a rule on the workspace would stop renames into it
        ruleset = stack.enter_context(landlock.file_ruleset(layout, dialled))
        async with open_without_sandbox(home, session, programs, ruleset):
            has_gpg = gnupg is not None
            yield Sandbox(
                added, preferences, git_settings, helpers, has_gpg, scan.with_stand_ins, secret_files, scan.searched
            )


def _in_real_folder(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _socket_ruleset(layout: Layout, scan: ScanResult, folder: Path, workspace: Path) -> BinaryIO:
    # Landlock would stop a rename or a hard link into a folder that has a rule. Into a mount, both fail anyway.
    mounted_workspace = [mount.path for mount in layout.mounts if mount.path == str(workspace)]
    return landlock.socket_ruleset([str(folder), *scan.sockets, *mounted_workspace])


def without_mounts(
    stack: ExitStack,
    layout: Layout,
    policy: Policy,
    folder: Path,
    gnupg: GnupgCopy | None,
    environment: Mapping[str, str],
) -> tuple[Layout, str, dict[str, str]]:
    """Adds a scratch folder to the layout. Returns that too, and the variables that lead programs to their copies."""
    # Under /tmp, since TMPDIR is long on macOS, and sockets go beneath this folder.
    scratch = os.path.realpath(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
    moved = moved_files.variables_for(layout, policy, folder) | ({"GNUPGHOME": gnupg.copy} if gnupg else {})
    moved |= variables.for_own_build_daemons(environment, scratch)
    return layout._replace(mounts=(*layout.mounts, Mount(scratch, "write"))), scratch, moved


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
