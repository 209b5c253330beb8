"""`barry init`: creates and selects a first identity."""

import shutil
import sys

import asyncclick as click
from msgspec.structs import replace

from barry.catalog.changes import name_for
from barry.cli.doctor import check_harnesses, check_sandbox
from barry.cli.import_ import DEFAULT_BAG, HARNESSES, find_servers, pack_servers
from barry.cli.shared import options
from barry.cli.shared.context import call, selection_for
from barry.cli.shared.identities import write_shims
from barry.cli.shared.output import echo, notice, warn
from barry.harnesses.registry import adapter_for
from barry.manifests.harnesses import BUILT_IN, DEFAULT_HARNESS
from barry.protocol import identities
from barry.protocol.messages import Refusal
from barry.protocol.policy import DEFAULT_BOUNDS, DEFAULT_LOGINS
from barry.protocol.resolver import CheckCalls, Probe
from barry.protocol.schedules import MoveFromBase
from barry.system.paths import is_within
from barry.wording import listed

_FIRST_NAME = "personal"
_SAMPLES = ("git status", "cat .env", "git push --force", "rm -rf ~/Documents", "npm publish")


@click.command()
@click.option("--no-import", is_flag=True, help="Leave your harnesses' MCP servers out.")
@options.identity
@options.bounds
async def init(no_import: bool) -> None:
    """Create and select your first identity.

    It is called `personal` unless --name says otherwise, and carries `no-secrets`, `safe-git`, `workspace-only` and
    `ask-irreversible` unless --bound names others. If it exists already, it only gains the bounds that you name.
    A new identity gets your own MCP servers, but not one project's. Schedules that were packed on `base` move to it.

    \b
      barry init --bound no-secrets --bound ask-push
    """
    title, bounds = options.current().name or _FIRST_NAME, tuple(options.current().bounds)
    for diagnosis in check_harnesses():
        notice(diagnosis.text)
    name = name_for(title)
    if existed := any(info.name == name for info in await call(identities.ListIdentities())):
        for bound in bounds:
            await call(identities.EditIdentity(name, identities.AddEntry("bounds", bound)))
    else:
        created = await call(identities.CreateIdentity(title, bounds=bounds or DEFAULT_BOUNDS, logins=DEFAULT_LOGINS))
        if not created.harness and (harness := _first_harness_on_path()) != DEFAULT_HARNESS:
            await call(identities.EditIdentity(name, identities.SetAdapter(harness, {"default": True})))
            notice(f"Sessions will run {harness}. `barry identity adapters set HARNESS --default` changes that.")
    info = await call(identities.UseIdentity(name))
    write_shims(info)
    notice(f"Your usual identity is `{name}`, with {listed(info.bounds)}. Its file is {info.path}.\n")
    await _move_schedules_to(name)
    probes = [Probe(shell=command) for command in _SAMPLES]
    selection = selection_for(name)
    if is_within(selection.user_home, selection.workspace):  # the samples show what holds in a project
        selection = replace(selection, workspace=f"{selection.user_home}/project")
    for command, decision in zip(_SAMPLES, await call(CheckCalls(selection, probes)), strict=True):
        echo(command + (f"  ({', '.join(decision.bounds)})" if decision.bounds else ""), label=decision.verdict)
    if (sandbox := check_sandbox()).status != "ok":
        notice("")
        warn([f"{sandbox.text} Until there is one, no agent runs unattended under a bound on files or the network."])
    elif "no-secrets" in info.bounds and sys.platform == "linux":
        notice("\nIn a session's sandbox, `cat .env` works: it shows a stand-in in place of each secret.")
    if not (existed or no_import):
        await _import_servers(info)
    notice("\nRun `barry` in a project to start a session. `barry bound list` shows what else you can add.")


async def _import_servers(identity: identities.IdentityInfo) -> None:
    """A project's servers wait for `barry trust`, since an imported one is in every project, outside the sandbox."""
    if not (imported := find_servers(HARNESSES, identity, with_repository=False)).servers:
        return
    taken = {bag.name for bag in await call(identities.ListBags())}
    name = f"{DEFAULT_BAG}-{identity.name}" if DEFAULT_BAG in taken else DEFAULT_BAG
    try:
        bag = await pack_servers(imported, identity, name)
        await call(identities.EditIdentity(identity.name, identities.AddEntry("traits", name)))
    except Refusal as error:
        warn([f"your MCP servers were not imported: {error} `barry import` tries again."])
    else:
        notice(f"Those MCP servers of yours are in every session, under this policy. They are in {bag.path}/bag.yaml.")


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
