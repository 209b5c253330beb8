"""`barry identity`: creates, shows and deletes identities, and edits parts of their files."""

import os
from typing import Any

import asyncclick as click

from barry.catalog import shims
from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call, confirm, identity_name
from barry.cli.shared.identities import commands_of, edit_identity, warn_about, write_shims
from barry.cli.shared.output import aligned, echo, notice, show_json, show_json_or_text, show_list, warn
from barry.home import Home
from barry.protocol import identities as messages
from barry.protocol.identities import AddEntry, IdentityInfo, RemoveEntry, SetAdapter, SetKeys
from barry.protocol.messages import Refusal
from barry.protocol.policy import DEFAULT_BOUNDS, SELF_BOUND


@click.group()
def identity() -> None:
    """Create and change identities.

    \b
      barry identity create "B. Goode"
    """


@identity.command()
@click.argument("title", metavar="NAME")
@click.option("--dir", "folder", metavar="DIR", help="Keep its files here, and not in Barry's home.", type=options.PATH)
@options.as_json
async def create(title: str, folder: str | None) -> None:
    """Create an identity, and a command with its name.

    \b
      barry identity create work --dir ~/repos/work-identity
    """
    info = await call(messages.CreateIdentity(title, folder and absolute_path(folder)))
    _announce("Created", info)
    if set(info.bounds) <= {SELF_BOUND}:
        notice(f"It has no bounds yet. For the default ones, add `bounds: [{', '.join(DEFAULT_BOUNDS)}]` to its file.")


@identity.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.as_json
async def add(folder: str) -> None:
    """Register a folder that holds an identity.yaml.

    \b
      barry identity add ~/repos/team-identity
    """
    _announce("Added", await call(messages.AddIdentity(absolute_path(folder))))


def _announce(verb: str, info: IdentityInfo) -> None:
    write_shims(info)
    warn_about(info)
    notice(f"{verb} `{info.name}`: {info.path}\n`barry use {info.name}` makes it your usual identity.")
    if options.current().json:
        show_json(info)


@identity.command("list")
@options.as_json
async def list_identities() -> None:
    """List the identities. A star marks the one that `barry use` selected.

    \b
      barry identity list --json
    """
    identities = await call(messages.ListIdentities())
    warn(info.problem for info in identities if info.problem)
    rows = [(it.name, "*" * it.selected, it.display_name, it.bounds, it.path) for it in identities]
    show_list(identities, ("name", "", "display name", "bounds", "file"), rows)


@identity.command()
@click.argument("name_argument", metavar="[NAME]", required=False, shell_complete=options.names("identities"))
@options.identity
@options.as_json
async def show(name_argument: str | None) -> None:
    """Show an identity, with all that it inherits.

    \b
      barry identity show work
    """
    info = await call(messages.ShowIdentity(name_argument or await identity_name()))
    warn(info.warnings)
    show_json_or_text(info, aligned(_fields(info)))
    if info.problem:
        raise Refusal(info.problem)


def _fields(info: IdentityInfo) -> dict[str, Any]:
    def settings(values: dict[str, Any] | None) -> list[str]:
        return [key if value is True else f"{key}: {value}" for key, value in (values or {}).items() if value]

    return {
        "name": info.name,
        "display name": info.display_name,
        "id": info.id,
        "file": info.path,
        "inherits": info.inherits,
        "aliases": info.aliases,
        "bags": info.bags,
        "traits": info.traits,
        "optional traits": info.optional_traits,
        "bounds": info.bounds,
        "optional bounds": info.optional_bounds,
        **{f"adapter {name}": settings(values) or "default settings" for name, values in info.adapters.items()},
        "secrets": [f"{name} (in {reference['in']})" for name, reference in info.secrets.items()],
        "vault": info.vault,
        "tool discovery": info.tool_discovery,
        "bag grant": info.bag_grant,
        "notifier": settings(info.status_notify),
        "github": settings(info.github),
        "ui": info.ui,
    }


@identity.command()
@click.argument("name_argument", metavar="[NAME]", required=False, shell_complete=options.names("identities"))
@options.identity
async def delete(name_argument: str | None) -> None:
    """Remove an identity and its commands. Its files are kept.

    \b
      barry identity delete work --yes
    """
    if not (name := name_argument or options.current().name):
        raise click.UsageError("name the identity to delete.")
    matches = [info for info in await call(messages.ListIdentities()) if info.name == name]
    if matches:
        confirm(f"Delete the identity `{name}`?")
    folder = await call(messages.DeleteIdentity(name))
    for command in (command for info in matches for command in commands_of(info)):
        shims.remove(command)
    notice(f"Deleted `{name}`. Its files are in {folder}.")


@identity.group("bound")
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
    """Stop requiring bounds. A bound that the identity itself defines becomes optional.

    \b
      barry identity bound unset safe-git
    """
    for name in names:
        info = await edit_identity(RemoveEntry("bounds", name))
        notice(f"`{info.name}` {'still inherits' if name in info.bounds else 'no longer requires'} `{name}`.")


@identity.group()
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
@click.option("--endpoint", metavar="URL", help="A model server with the harness's API.")
@options.identity
async def set_adapter(harness: str, **settings: str | bool | None) -> None:
    """Write one harness's settings.

    \b
      barry identity adapters set claude-code --default --model opus
    """
    info = await edit_identity(SetAdapter(harness, {key: value for key, value in settings.items() if value}))
    notice(f"Updated {info.path}.")


@identity.group()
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
    """Set the tool that sends notices, and its target.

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
    from barry.catalog.notifier import notify  # imports the guards, which are slow to load

    name = await identity_name()
    reply = await notify(call, Home.from_environment(), name, f"A test notice from Barry, for {name}.", os.getcwd())
    if reply is None:
        raise Refusal(f"`{name}` has no notifier. `barry identity notifier set TOOL` names one.")
    echo(reply)


@identity.group()
def github() -> None:
    """Tie the identity to a GitHub App.

    \b
      barry identity github set 12345678
    """


@github.command("set")
@click.argument("installation_id", type=click.IntRange(1, 2**53 - 1))
@options.identity
async def set_github(installation_id: int) -> None:
    """Set the App installation whose events the identity handles.

    \b
      barry identity github set 12345678
    """
    notice(f"Updated {(await edit_identity(SetKeys('github', {'installationId': installation_id}))).path}.")
