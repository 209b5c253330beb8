"""`vault`: encrypted credentials, and which identity uses which."""

from typing import get_args

import asyncclick as click

from barry.cli import options
from barry.cli.context import call, confirm, identity_name
from barry.cli.identities import edit_identity
from barry.cli.output import notice, show_json, show_table
from barry.cli.secret_values import TAKES_STRAY_WORDS, read_value, refuse_a_value_in_arguments, reveal
from barry.protocol import secrets as messages
from barry.protocol.identities import AssignVault, IdentityInfo, ListIdentities, ShowIdentity
from barry.protocol.messages import Refusal
from barry.protocol.secrets import VaultField
from barry.wording import listed, suggest

_FIELD = click.Choice(get_args(VaultField))
_which_vault = click.option("--vault", "named", metavar="NAME", help="This vault, and not the identity's.")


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


@vault.command("set", context_settings=TAKES_STRAY_WORDS)
@click.argument("item")
@click.option("--field", type=_FIELD, default="password", show_default=True, help="Which field.")
@_which_vault
@options.identity
async def set_item(item: str, field: VaultField, named: str | None) -> None:
    """Store one field of an item, from standard input.

    \b
      barry vault set GITHUB_TOKEN < token.txt
    """
    refuse_a_value_in_arguments(item)
    name = await _vault(named)
    await call(messages.SetItem(name, item, field, await read_value()))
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
    reveal(await call(messages.GetItem(await _vault(named), item, field)))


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
