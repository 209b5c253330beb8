"""`barry init`: creates and selects a first identity."""

import shutil

import asyncclick as click

from barry.catalog.changes import name_for
from barry.cli.doctor import check_harnesses, check_sandbox
from barry.cli.import_ import HARNESSES, find_servers
from barry.cli.shared import options
from barry.cli.shared.context import call, selection_for
from barry.cli.shared.identities import write_shims
from barry.cli.shared.output import echo, notice, warn
from barry.harnesses.registry import adapter_for
from barry.manifests.harnesses import BUILT_IN, DEFAULT_HARNESS
from barry.protocol import identities
from barry.protocol.messages import Refusal
from barry.protocol.policy import DEFAULT_BOUNDS
from barry.protocol.resolver import CheckCalls, Probe
from barry.protocol.schedules import MoveFromBase
from barry.wording import listed

_FIRST_NAME = "personal"
_SAMPLES = ("git status", "cat .env", "git push --force", "rm -rf ~/Documents", "npm publish")


@click.command()
@options.identity
@options.bounds
async def init() -> None:
    """Create and select your first identity.

    It is called `personal` unless --name says otherwise, and carries `no-secrets`, `safe-git`, `workspace-only` and
    `ask-irreversible` unless --bound names others. If it exists already, it only gains the bounds that you name.
    Schedules that were packed on `base` move to it. Sample verdicts show its policy.

    \b
      barry init --bound no-secrets --bound ask-push
    """
    title, bounds = options.current().name or _FIRST_NAME, tuple(options.current().bounds)
    for diagnosis in check_harnesses():
        notice(diagnosis.text)
    name = name_for(title)
    if any(info.name == name for info in await call(identities.ListIdentities())):
        for bound in bounds:
            await call(identities.EditIdentity(name, identities.AddEntry("bounds", bound)))
    else:
        created = await call(identities.CreateIdentity(title, bounds=bounds or DEFAULT_BOUNDS))
        if not created.harness and (harness := _first_harness_on_path()) != DEFAULT_HARNESS:
            await call(identities.EditIdentity(name, identities.SetAdapter(harness, {"default": True})))
            notice(f"Sessions will run {harness}. `barry identity adapters set HARNESS --default` changes that.")
    info = await call(identities.UseIdentity(name))
    write_shims(info)
    notice(f"Your usual identity is `{name}`, with {listed(info.bounds)}. Its file is {info.path}.\n")
    await _move_schedules_to(name)
    probes = [Probe(shell=command) for command in _SAMPLES]
    for command, decision in zip(_SAMPLES, await call(CheckCalls(selection_for(name), probes)), strict=True):
        echo(command + (f"  ({', '.join(decision.bounds)})" if decision.bounds else ""), label=decision.verdict)
    if (sandbox := check_sandbox()).status != "ok":
        notice("")
        warn([f"{sandbox.text} Until there is one, no agent runs unattended under a bound on files or the network."])
    if servers := find_servers(HARNESSES).servers:
        notice(
            f"\nYou have MCP servers set up elsewhere: {listed(servers)}. `barry import` puts them under this policy."
        )
    notice("\nRun `barry` in a project to start a session. `barry bound list` shows what else you can add.")


async def _move_schedules_to(name: str) -> None:
    """A bag packed before the first identity existed is on `base`, where its schedules would run with no bounds."""
    try:
        schedules = await call(MoveFromBase(name))
    except Refusal as error:
        warn([f"no schedule was moved from `base`, which has no bounds: {error} Then run `barry init` again."])
        return
    for id in schedules.moved:
        notice(f"The schedule `{id}` now runs as `{name}`. `barry schedule assign {id} base` moves it back.")
    warn(f"the schedule `{id}` still runs as `base`, since `{name}` doesn't have its bag." for id in schedules.left)


def _first_harness_on_path() -> str:
    """The harness for a new identity, so that a bare `barry` starts one that the user has installed."""
    return next((id for id in BUILT_IN if shutil.which(adapter_for(id).program)), DEFAULT_HARNESS)
