"""`secret`, `vault` and `token`. A value comes from standard input, and never from the command line."""

import os
import re
import sys
from typing import get_args

import asyncclick as click

from barry.cli import options
from barry.cli.context import call, confirm, identity_name
from barry.cli.identity import edit_identity
from barry.cli.output import notice, say, show_json, show_table, warn
from barry.home import Home
from barry.wording import listed, suggest
from protocol import secrets as messages
from protocol.identities import AssignVault, IdentityInfo, ListIdentities, ShowIdentity
from protocol.messages import Refusal, Scope
from protocol.secrets import LONGEST_VALUE, VaultField

_FIELD = click.Choice(get_args(VaultField))
_which_vault = click.option("--vault", "named", metavar="NAME", help="This vault, and not the identity's.")


_TAKES_STRAY_WORDS = {"allow_extra_args": True, "ignore_unknown_options": True}


def _refuse_a_value_in_arguments(name: str) -> None:
    """Without repeating it, as the usual complaint would."""
    context = click.get_current_context()
    if context.args or name.startswith("-") or re.match("[A-Z][A-Z0-9_]*=.", name):
        cause = "this takes one name, and only the options in its help."
        raise click.UsageError(f"{cause} Give the value on standard input, or type it when asked.", context)


async def _read_value() -> str:
    if sys.stdin.isatty():
        typed: str = await click.prompt("Value", hide_input=True, err=True)
        return typed
    data = sys.stdin.buffer.read(LONGEST_VALUE + 3)
    if len(data) > LONGEST_VALUE + 2:
        raise Refusal("the value is over the limit of 64 KiB.")
    try:
        value = data.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise Refusal("the value is not UTF-8 text. Encode a binary one first, as with `base64`.") from None
    if not value:
        raise Refusal("no value came on standard input, so nothing was changed.")
    return value


def _reveal(value: str) -> None:
    if options.given().json:
        show_json({"value": value})
    elif sys.stdout.isatty():
        say(value)
    else:
        print(value)


@click.group()
def secret() -> None:
    """An identity's secrets, and Barry's own.

    \b
      barry secret list
    """


@secret.command("list")
@options.identity
@options.as_json
async def list_secrets() -> None:
    """List the identity's secrets, and whether each can be read. No value is shown.

    \b
      barry --name work secret list
    """
    every = await call(messages.ListSecrets(await identity_name()))
    warn(it.problem for it in every if it.problem)
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, "problem" if it.problem else "ok", it.place) for it in every]
        show_table(("name", "status", "from"), rows, if_empty="This identity declares no `secrets`.")


@secret.command("set", context_settings=_TAKES_STRAY_WORDS)
@click.argument("which", metavar="NAME")
@options.identity
async def set_secret(which: str) -> None:
    """Store a declared secret's value in its source.

    \b
      barry secret set GITHUB_TOKEN < token.txt
    """
    _refuse_a_value_in_arguments(which)
    stored = await call(messages.SetSecret(await identity_name(), which, await _read_value()))
    notice(f"Stored {stored.place}. New sessions get it.")


@secret.command()
@options.as_json
async def show() -> None:
    """Print the instance secret, which carries the owner's full authority.

    \b
      barry secret show
    """
    await call(messages.ListTokens())  # which only the owner may ask
    _reveal(Home.from_environment().secret())


@secret.command()
@options.yes
async def rotate() -> None:
    """Replace the instance secret. The old one fails from the next request; live sessions go on.

    \b
      barry secret rotate
    """
    await call(messages.RotateSecret())
    notice("The instance secret is new." + " Update BARRY_SECRET." * ("BARRY_SECRET" in os.environ))


@click.group()
def vault() -> None:
    """Keep credentials encrypted.

    \b
      barry --name work vault create
    """


async def _identity() -> IdentityInfo:
    return await call(ShowIdentity(await identity_name()))


async def _vault(named: str | None) -> str:
    if named:
        return await _existing(named)
    if not (identity := await _identity()).vault:
        raise Refusal(f"`{identity.name}` has no vault. Run `vault create` or `vault assign NAME`, or give --vault.")
    return identity.vault


async def _existing(name: str) -> str:
    if name not in (names := [it.name for it in await call(messages.ListVaults())]):
        raise Refusal(f"there is no vault `{name}`.{suggest(name, names) or ' `barry vault create` makes one.'}")
    return name


@vault.command()
@click.argument("which", metavar="[NAME]", required=False)
@options.identity
async def create(which: str | None) -> None:
    """Make a vault, named for the identity by default. An identity that has none is given it.

    \b
      barry --name work vault create
    """
    identity = await _identity()
    name = which or identity.vault or identity.name.replace("_", "-").replace(".", "-")
    await call(messages.CreateVault(name))
    notice(f"Created the vault `{name}`.")
    if not identity.vault and not (which and identity.name == "base"):
        notice(f"`{(await edit_identity(AssignVault(name))).name}` now uses it.")


@vault.command()
@click.argument("which", metavar="NAME")
@options.identity
async def assign(which: str) -> None:
    """Point the identity at a vault. Several may share one.

    \b
      barry --name work vault assign team
    """
    notice(f"`{(await edit_identity(AssignVault(await _existing(which)))).name}` now uses the vault `{which}`.")


@vault.command("set", context_settings=_TAKES_STRAY_WORDS)
@click.argument("item")
@click.option("--field", type=_FIELD, default="password", show_default=True, help="Which field.")
@_which_vault
@options.identity
async def set_item(item: str, field: VaultField, named: str | None) -> None:
    """Store one field of an item, from standard input.

    \b
      barry vault set GITHUB_TOKEN < token.txt
    """
    _refuse_a_value_in_arguments(item)
    name = await _vault(named)
    await call(messages.SetItem(name, item, field, await _read_value()))
    notice(f"Stored the {field} of `{item}` in the vault `{name}`.")


@vault.command("get")
@click.argument("item")
@click.option("--field", type=_FIELD, default="password", show_default=True, help="Which field.")
@_which_vault
@options.identity
@options.as_json
async def get_item(item: str, field: VaultField, named: str | None) -> None:
    """Print one field of an item.

    \b
      barry vault get GITHUB_TOKEN --field username
    """
    _reveal(await call(messages.GetItem(await _vault(named), item, field)))


@vault.command("list")
@options.identity
@options.as_json
async def list_vaults() -> None:
    """List the vaults and their items. With --name, only that identity's. No value is shown.

    \b
      barry vault list
    """
    every, identities = await call(messages.ListVaults()), await call(ListIdentities())
    if options.given().name:
        own = (await _identity()).vault
        every = [it for it in every if it.name == own]
    users = {it.name: [identity.name for identity in identities if identity.vault == it.name] for it in every}
    if options.given().json:
        show_json([{"name": it.name, "identities": users[it.name], "items": it.items} for it in every])
    else:
        rows = [(it.name, users[it.name], *entry) for it in every for entry in it.items.items() or [("", [])]]
        show_table(("vault", "used by", "item", "fields"), rows, if_empty="No vault. `barry vault create` makes one.")


@vault.command("delete")
@click.argument("item", required=False)
@click.option("--field", type=_FIELD, help="Only this field.")
@_which_vault
@options.identity
async def delete(item: str | None, field: VaultField | None, named: str | None) -> None:
    """Delete an item, or with --vault and no item a whole vault that no identity uses.

    \b
      barry vault delete OLD_TOKEN
    """
    if not item and (field or not named):
        raise click.UsageError("name an item, or a whole vault with --vault.")
    name = await _vault(named)
    if not item and (users := [it.name for it in await call(ListIdentities()) if it.vault == name]):
        raise Refusal(f"the vault `{name}` is in use by {listed(users)}. Assign another first.")
    what = f"the {field} of `{item}`" if field else f"`{item}`" if item else f"the vault `{name}`"
    confirm(f"Delete {what} for good?")
    await call(messages.DeleteItem(name, item, field) if item else messages.DeleteVault(name))
    notice(f"Deleted {what}.")


@click.group()
def token() -> None:
    """Credentials that open less than the instance secret.

    \b
      barry token create dashboard --scope read
    """


@token.command("create")
@click.argument("which", metavar="NAME")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(get_args(Scope)),
    multiple=True,
    required=True,
    help="What it opens. May be repeated.",
)
@options.as_json
async def create_token(which: str, scopes: tuple[Scope, ...]) -> None:
    """Print a new token, once. `read` sees all; `approve` answers waiting calls; `steer` prompts and stops agents.

    \b
      barry token create dashboard --scope read
    """
    _reveal(await call(messages.IssueToken(which, list(scopes))))


@token.command("list")
@options.as_json
async def list_tokens() -> None:
    """List the tokens and their scopes.

    \b
      barry token list
    """
    every = await call(messages.ListTokens())
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, it.scopes, it.created) for it in every]
        show_table(("name", "scopes", "created"), rows, if_empty="No tokens. `barry token create` makes one.")


@token.command()
@click.argument("which", metavar="NAME")
async def revoke(which: str) -> None:
    """End a token, from its next request.

    \b
      barry token revoke dashboard
    """
    await call(messages.RevokeToken(which))
    notice(f"Revoked `{which}`.")
