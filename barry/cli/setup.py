"""`init` and `setup`."""

import os
import pwd
import shutil
from pathlib import Path

import asyncclick as click

from barry.catalog import shims
from barry.catalog.changes import name_for
from barry.cli import options
from barry.cli.context import call, selection_for
from barry.cli.doctor import find_harnesses, find_sandbox
from barry.cli.identities import write_shims
from barry.cli.importing import HARNESSES, find_servers
from barry.cli.output import notice, say, warn
from barry.harnesses.registry import adapter_for
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session, stop_daemon
from barry.manifests.harnesses import BUILT_IN, DEFAULT_HARNESS
from barry.protocol import identities
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.protocol.resolver import CheckCalls, Probe
from barry.protocol.schedules import MoveFromBase
from barry.secrets import system_vault
from barry.wording import listed

_FIRST_NAME = "personal"
_FIRST_BOUNDS = ("no-secrets", "safe-git")
_SAMPLES = ("git status", "cat .env", "git push --force")


@click.command()
@options.identity
@options.bounds
async def init() -> None:
    """Create and select a first identity, and show three verdicts under it.

    It is called `personal` unless --name says otherwise, and carries `no-secrets` and `safe-git` unless --bound names
    others. If it exists already, it only gains the bounds that you name.
    Schedules that were packed on `base` move to it.

    \b
      barry init --bound no-secrets --bound ask-push
    """
    title, bounds = options.given().name or _FIRST_NAME, tuple(options.given().bounds)
    for finding in find_harnesses():
        notice(finding.text)
    name = name_for(title)
    if any(info.name == name for info in await call(identities.ListIdentities())):
        for bound in bounds:
            await call(identities.EditIdentity(name, identities.AddEntry("bounds", bound)))
    else:
        made = await call(identities.CreateIdentity(title, bounds=bounds or _FIRST_BOUNDS))
        if not made.harness and (harness := _first_harness_on_path()) != DEFAULT_HARNESS:
            await call(identities.EditIdentity(name, identities.SetAdapter(harness, {"default": True})))
            notice(f"Sessions will run {harness}. `barry identity adapters set HARNESS --default` changes that.")
    info = await call(identities.UseIdentity(name))
    write_shims(info)
    notice(f"Your usual identity is `{name}`, with {listed(info.bounds)}. Its file is {info.path}.\n")
    await _move_schedules_to(name)
    probes = [Probe(shell=command) for command in _SAMPLES]
    for command, decision in zip(_SAMPLES, await call(CheckCalls(selection_for(name), probes)), strict=True):
        say(command + (f"  ({', '.join(decision.bounds)})" if decision.bounds else ""), label=decision.verdict)
    if (sandbox := find_sandbox()).status != "ok":
        notice("")
        warn([f"{sandbox.text} Until there is one, no agent runs unattended under a bound on files or the network."])
    if servers := find_servers(HARNESSES).servers:
        notice(
            f"\nYou have MCP servers set up elsewhere: {listed(servers)}. `barry import` puts them under this policy."
        )
    notice("\nRun `barry` in a project to start a session. `barry bound list` shows what else you can add.")


async def _move_schedules_to(name: str) -> None:
    """A bag that was packed before there was an identity went to `base`, which has no bounds."""
    try:
        schedules = await call(MoveFromBase(name))
    except Refusal as error:
        warn([f"no schedule was moved from `base`, which has no bounds: {error} Then run `barry init` again."])
        return
    for id in schedules.moved:
        notice(f"The schedule `{id}` now runs as `{name}`. `barry schedule assign {id} base` moves it back.")
    warn(f"the schedule `{id}` still runs as `base`, since `{name}` doesn't have its bag." for id in schedules.left)


def _first_harness_on_path() -> str:
    """So that a bare `barry` starts something that the user has."""
    return next((id for id in BUILT_IN if shutil.which(adapter_for(id).program)), DEFAULT_HARNESS)


@click.command()
@click.option("--system", is_flag=True, help="Run the vault under an OS account of its own. Needs sudo.")
async def setup(system: bool) -> None:
    """Prepare Barry's home, or with --system move the vault to its own OS account.

    \b
      sudo "$(command -v barry)" setup --system
    """
    if not system:
        await call(GetStatus())
        notice(f"Barry is up, in {Home.from_environment().root}. `barry init` makes a first identity.")
        return
    refuse_in_a_session("set Barry up")
    if os.geteuid():
        raise Refusal(f"this makes an OS account, so it needs root: sudo {shims.barry_command()} setup --system")
    owner = pwd.getpwuid(int(os.environ.get("SUDO_UID", 0)))
    is_default = "SUDO_UID" in os.environ and not os.environ.get("BARRY_HOME")
    home = Home(Path(owner.pw_dir, ".barry")) if is_default else Home.from_environment()
    job = system_vault.prepare(owner)
    with system_vault.acting_as(owner):
        home.create()
        await stop_daemon(home)
    if complaint := system_vault.switch_over(job, owner, home):
        warn([f"the service manager didn't start it ({complaint}), so run this again after a reboot."])
    notice(f"The vault of {home.root} now runs as `{system_vault.ACCOUNT}`. Run `barry up`, without sudo.")
