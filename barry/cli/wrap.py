"""`wrap`: a harness that an editor, an SDK or a shell launches, under the policy."""

import os
import re
import shutil

import asyncclick as click
from msgspec.structs import replace

from barry.cli.shared import options
from barry.cli.shared.context import call, chosen_identity, daemon, has_terminal, selection_for
from barry.cli.shared.output import aligned, notice, warn
from barry.cli.trust import offer_trust
from barry.harnesses.adapter import Adapter
from barry.harnesses.registry import adapter_for
from barry.ipc import commands
from barry.keeper.agent import open_agent
from barry.launch.prepare import open_profile
from barry.launch.request import LaunchRequest, SessionSpec, choose_launch
from barry.manifests.harnesses import BUILT_IN, harness_id
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Resolve
from barry.protocol.sessions import ResolveSession

_QUESTIONS = (("--help",), ("-h",), ("--version",))


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@click.option("--harness", help="Which it is, if its name doesn't say.", shell_complete=options.names("harnesses"))
@options.model
@options.sandbox
@options.selection
@click.argument("command", metavar="PROGRAM [ARGUMENTS]...", nargs=-1, required=True, type=click.UNPROCESSED)
async def wrap(
    command: tuple[str, ...], harness: str | None, model: str | None, endpoint: str | None, sandbox: str
) -> int:
    """Run a harness under the policy, with its own arguments and streams.

    Exits with the harness's own status.

    \b
      barry wrap -- claude -p 'Review the last commit'
    """
    adapter_id, arguments = harness_id(harness) if harness else _harness_named(command[0]), command[1:]
    adapter, program = adapter_for(adapter_id), shutil.which(command[0])
    if not program:
        raise Refusal(f"there is no program `{command[0]}`. Install it with: {adapter.install_hint}")
    if _starts_no_agent(adapter, arguments):
        await _become(program, arguments, adapter_id)
    chosen = await chosen_identity()
    granted = await call(ResolveSession(selection := selection_for(chosen.name)))
    if has_terminal() and await offer_trust(granted.resolved.policy, adapter_id):
        granted = await call(ResolveSession(selection))
    request = LaunchRequest(adapter_id, model, endpoint, "instrumented", sandbox)
    # Whatever launched it is its interface, and shows its prompts.
    launch = replace(
        choose_launch(request, granted.resolved, "raw", has_terminal=True), wrapped=os.path.abspath(program)
    )
    spec = SessionSpec(selection=selection, granted=granted, launch=launch, why=chosen.why, arguments=arguments)
    async with open_agent(await daemon(), spec, notice if os.isatty(2) else None) as agent:
        plan = await agent.plan(None)
        if os.isatty(2):
            warn(agent.keeper.resolved.warnings)
            notice(aligned(agent.summary(plan)))
        await agent.run_in_terminal(plan)
    return agent.status


def _harness_named(program: str) -> str:
    name = os.path.basename(program)
    for id in BUILT_IN:
        if re.fullmatch(rf"{re.escape(adapter_for(id).program)}(\W.*)?", name):
            return id
    raise click.UsageError(f"`{name}` is not the name of a harness's program. Say which it is with --harness.")


def _starts_no_agent(adapter: Adapter, arguments: tuple[str, ...]) -> bool:
    if not adapter.wrapping:
        raise Refusal(f"Barry can't wrap {adapter.title}. Start it with `barry --harness`.")
    # After an option, such a word may be that option's value.
    asks_of_a_subcommand = arguments[-1:] in _QUESTIONS and not any(it.startswith("-") for it in arguments[:-1])
    is_a_question = asks_of_a_subcommand or arguments in (("-v",), ("-V",))
    return is_a_question or bool(
        re.match(rf"(?:{adapter.wrapping.upkeep})(?: |\Z)", " ".join(it.replace(" ", "_") for it in arguments))
    )


async def _become(program: str, arguments: tuple[str, ...], harness: str) -> None:
    """With the identity's own profile, so that a login goes where its sessions look."""
    commands.need_own_process()
    variables = {}
    if not arguments[0].startswith("-"):
        resolved = await call(Resolve(selection_for((await chosen_identity()).name)))
        variables = open_profile(harness, resolved)
    os.execve(program, [program, *arguments], os.environ | variables)
