"""The groups under `identity` that change one part of its file."""

import os

import asyncclick as click

from barry.cli import options
from barry.cli.context import call, identity_name
from barry.cli.identities import edit_identity
from barry.cli.output import notice, say
from barry.home import Home
from barry.protocol.identities import AddEntry, RemoveEntry, SetAdapter, SetKeys
from barry.protocol.messages import Refusal


@click.group("bound")
def identity_bound() -> None:
    """Choose the bounds that every session carries.

    \b
      barry identity bound set readonly
    """


@identity_bound.command("set")
@click.argument("names", nargs=-1, required=True, shell_complete=options.names("bounds"))
@options.identity
async def set_bound(names: tuple[str, ...]) -> None:
    """Add bounds to those that every session carries.

    \b
      barry identity bound set no-secrets safe-git
    """
    for name in names:
        notice(f"Every session of `{(await edit_identity(AddEntry('bounds', name))).name}` now carries `{name}`.")


@identity_bound.command("unset")
@click.argument("names", nargs=-1, required=True, shell_complete=options.names("bounds"))
@options.identity
async def unset_bound(names: tuple[str, ...]) -> None:
    """Stop requiring bounds. One that the identity defines stays, as optional.

    \b
      barry identity bound unset safe-git
    """
    for name in names:
        info = await edit_identity(RemoveEntry("bounds", name))
        still = name in info.bounds
        notice(f"`{info.name}` still inherits `{name}`." if still else f"`{info.name}` no longer requires `{name}`.")


@click.group()
def adapters() -> None:
    """Configure the harnesses.

    \b
      barry identity adapters set claude-code --model opus
    """


@adapters.command("set")
@click.argument("harness", shell_complete=options.names("harnesses"))
@click.option("--default", is_flag=True, help="Use this harness when no flag picks one.")
@click.option("-m", "--model", help="The model that it runs.")
@click.option(
    "--mode", type=click.Choice(["instrumented", "hosted", "guest"]), help="The mode that its sessions start in."
)
@click.option("--endpoint", metavar="URL", help="A model server that speaks its API.")
@options.identity
async def set_adapter(harness: str, **settings: str | bool | None) -> None:
    """Write one harness's settings.

    \b
      barry identity adapters set claude-code --default --model opus
    """
    info = await edit_identity(SetAdapter(harness, {key: value for key, value in settings.items() if value}))
    notice(f"Updated {info.path}.")


@click.group()
def notifier() -> None:
    """Choose the tool that delivers status notices.

    \b
      barry identity notifier test
    """


@notifier.command("set")
@click.argument("tool")
@click.option("--target", help="Where notices go, such as a channel.")
@options.identity
async def set_notifier(tool: str, target: str | None) -> None:
    """Name the tool, and where it sends.

    \b
      barry identity notifier set send_message --target '#builds'
    """
    info = await edit_identity(SetKeys("status_notify", {"tool": tool, **({"target": target} if target else {})}))
    notice(f"Updated {info.path}.")


@notifier.command("test")
@options.identity
async def test_notifier() -> None:
    """Send a notice now.

    \b
      barry identity notifier test
    """
    from barry.catalog.notifier import notify  # which loads the guards

    name = await identity_name()
    said = await notify(call, Home.from_environment(), name, f"A test notice from Barry, for {name}.", os.getcwd())
    if said is None:
        raise Refusal(f"`{name}` has no notifier. `barry identity notifier set TOOL` names one.")
    say(said)


@click.group()
def github() -> None:
    """Tie the identity to a GitHub App.

    \b
      barry identity github set 12345678
    """


@github.command("set")
@click.argument("installation_id", type=click.IntRange(1, 2**53 - 1))
@options.identity
async def set_github(installation_id: int) -> None:
    """Name the App installation that the identity answers for.

    \b
      barry identity github set 12345678
    """
    notice(f"Updated {(await edit_identity(SetKeys('github', {'installationId': installation_id}))).path}.")
