"""`exec`: any program as a session."""

import os
import shlex
import shutil

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, current_selection, daemon
from barry.cli.shared.output import EXIT_STATUS, notice, warn
from barry.harnesses import exec_adapter
from barry.harnesses.adapter import SandboxNeeds
from barry.home import Home
from barry.keeper.processes import Exit, run_attached, run_copying_errors
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.messages import Unavailable
from barry.protocol.policy import Decision
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, Outcome, ResolveSession
from barry.sandbox.choice import choose, probe
from barry.sandbox.start import request_for
from barry.system.notes import has_notes

_NOT_FOUND = 127


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@options.sandbox
@options.publish
@options.selection
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
async def exec(command: tuple[str, ...], sandbox: str, published: tuple[int, ...]) -> int:
    """Run a command under a policy, in that policy's sandbox.

    Exits with 3 if the command is denied, and otherwise with the command's own status.

    \b
      barry exec --bound no-secrets --bound workspace-only -- npm test
      barry exec --bound no-network --publish 8000 -- python -m http.server
    """
    return await _run_as_a_session(await current_selection(), command, sandbox, published)


async def run_setup(selection: Selection, command: str, sandbox: str) -> int:
    """Prepares a session's new worktree. Its output goes to standard error, since standard output is the agent's."""
    return await _run_as_a_session(selection, ("bash", "-c", f"exec >&2 </dev/null\n{command}"), sandbox, ())


async def _run_as_a_session(
    selection: Selection, command: tuple[str, ...], sandbox: str, published: tuple[int, ...]
) -> int:
    workspace, granted = selection.workspace, await call(ResolveSession(selection))
    choice = choose(granted.resolved.policy, sandbox, probe)
    program = shutil.which(os.path.join(workspace, command[0]) if os.sep in command[0] else command[0])
    named = tuple(filter(os.path.isfile, filter(os.path.isabs, (program or "", *command[1:]))))
    sandbox_request = request_for(choice, SandboxNeeds(programs=named), published)
    spec = SessionSpec(selection=selection, granted=granted, launch=Launch(harness=exec_adapter.HARNESS, mode="exec"))
    keeper = Keeper(Home.from_environment(), spec, notice)
    async with keeper.open_session(await daemon(), os.environ, sandbox_request):
        warn(keeper.resolved.warnings)
        if keeper.resolved.dropped:
            warn([f"this session lacks {keeper.resolved.dropped}."])
        warn(keeper.warnings_for_a_command(choice))
        try:
            decision = await exec_adapter.authorize_command(
                shlex.join(command), keeper.gate_command, keeper.environment
            )
        except Unavailable as error:
            decision = Decision("deny", str(error))
        if decision.verdict != "allow":
            keeper.outcome = Outcome("failed", decision.reason)
            notice(decision.reason)
            return EXIT_STATUS["deny"]
        if program or os.path.exists(os.path.join(workspace, command[0])):
            ended = await _run(command, keeper, workspace)
        else:
            notice(f"barry: there is no program `{command[0]}`.")
            ended = Exit(_NOT_FOUND)
        keeper.outcome = Outcome.of_exit(*ended)
    return ended.status


async def _run(command: tuple[str, ...], keeper: Keeper, workspace: str) -> Exit:
    """A command keeps a terminal to itself. Errors that go elsewhere are read, to explain what the sandbox stopped."""
    wrapped, terminal = keeper.wrap_in_sandbox(command), any(map(os.isatty, range(3)))
    if not keeper.sandbox or os.isatty(2):
        ended, errors = await run_attached(wrapped, keeper.environment, workspace, terminal=terminal), b""
    else:
        ended, errors = await run_copying_errors(wrapped, keeper.environment, workspace, terminal=terminal)
    names_a_secret = any(swap.name in word for swap in keeper.session_secrets.swaps for word in command)
    if errors or names_a_secret or has_notes(keeper.folder):
        line = shlex.join(command)
        if note := await exec_adapter.explain_failure(line, errors, keeper.gate_command, keeper.environment):
            notice(note)
    return ended
