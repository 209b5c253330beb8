"""`identity` and `use`."""

from typing import Any

import asyncclick as click

from barry.catalog import shims
from barry.cli import options
from barry.cli.context import absolute, call, confirm, has_terminal, identity_name
from barry.cli.identities import commands_of, warn_about, write_shims
from barry.cli.identity_settings import adapters, github, identity_bound, notifier
from barry.cli.output import aligned, notice, say, show_json, show_table, warn
from barry.protocol import identities as messages
from barry.protocol.identities import IdentityInfo
from barry.protocol.messages import Refusal


@click.group(commands=[adapters, github, identity_bound, notifier])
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
    _announce("Created", await call(messages.CreateIdentity(title, folder and absolute(folder))))


@identity.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.as_json
async def add(folder: str) -> None:
    """Register a folder that holds an identity.yaml.

    \b
      barry identity add ~/repos/team-identity
    """
    _announce("Added", await call(messages.AddIdentity(absolute(folder))))


def _announce(verb: str, info: IdentityInfo) -> None:
    write_shims(info)
    warn_about(info)
    notice(f"{verb} `{info.name}`: {info.path}\n`barry use {info.name}` makes it your usual identity.")
    if options.given().json:
        show_json(info)


@identity.command("list")
@options.as_json
async def list_identities() -> None:
    """List the identities. A star marks the one that `barry use` selected.

    \b
      barry identity list --json
    """
    every = await call(messages.ListIdentities())
    warn(info.problem for info in every if info.problem)
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, "*" * it.selected, it.display_name, it.bounds, it.path) for it in every]
        show_table(("name", "", "display name", "bounds", "file"), rows)


@identity.command()
@click.argument("which", metavar="[NAME]", required=False, shell_complete=options.names("identities"))
@options.identity
@options.as_json
async def show(which: str | None) -> None:
    """Show an identity, with all that it inherits.

    \b
      barry identity show work
    """
    info = await call(messages.ShowIdentity(which or await identity_name()))
    warn(info.warnings)
    if options.given().json:
        show_json(info)
    else:
        say(aligned(_fields(info)))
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
@click.argument("which", metavar="[NAME]", required=False, shell_complete=options.names("identities"))
@options.identity
async def delete(which: str | None) -> None:
    """Remove an identity and its commands. Its files are kept.

    \b
      barry identity delete work --yes
    """
    if not (name := which or options.given().name):
        raise click.UsageError("name the identity to delete.")
    known = [info for info in await call(messages.ListIdentities()) if info.name == name]
    if known:
        confirm(f"Delete the identity `{name}`?")
    kept_in = await call(messages.DeleteIdentity(name))
    for command in (command for info in known for command in commands_of(info)):
        shims.remove(command)
    notice(f"Deleted `{name}`. Its files are in {kept_in}.")


@click.command()
@click.argument("name", required=False, shell_complete=options.names("identities"))
async def use(name: str | None) -> None:
    """Select your usual identity. With no name, choose from a list.

    \b
      barry use work
    """
    if not (name := name or options.given().name):
        every = await call(messages.ListIdentities())
        names = [info.name for info in every]
        if not has_terminal():
            raise click.UsageError(f"name an identity: {', '.join(names)}.")
        usual = next((info.name for info in every if info.selected), None)
        name = await click.prompt("Identity", type=click.Choice(names), default=usual, err=True)
    info = await call(messages.UseIdentity(name))
    warn_about(info)
    notice(f"Your usual identity is `{info.name}`.")
