"""`barry vault`: encrypted credentials, and the vault that each identity uses."""

from typing import get_args

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, confirm, identity_name
from barry.cli.shared.identities import edit_identity
from barry.cli.shared.output import notice, show_list
from barry.cli.shared.secret_values import TAKES_STRAY_WORDS, read_value, refuse_a_value_in_arguments, reveal
from barry.protocol import secrets as messages
from barry.protocol.identities import AssignVault, IdentityInfo, ListIdentities, ShowIdentity
from barry.protocol.messages import Refusal
from barry.protocol.secrets import VaultField
from barry.wording import listed, suggest

_FIELD = click.Choice(get_args(VaultField))
_vault_option = click.option("--vault", "vault_name", metavar="NAME", help="Use this vault, not the identity's.")


@click.group()
def vault() -> None:
    """Keep credentials in an encrypted vault.

    \b
      barry --name work vault create
    """


async def _identity() -> IdentityInfo:
    return await call(ShowIdentity(await identity_name()))


async def _chosen_vault(vault_name: str | None) -> str:
    if vault_name:
        return await _existing_vault(vault_name)
    if not (identity := await _identity()).vault:
        raise Refusal(f"`{identity.name}` has no vault. Run `vault create` or `vault assign NAME`, or give --vault.")
    return identity.vault


async def _existing_vault(name: str) -> str:
    if name not in (names := [it.name for it in await call(messages.ListVaults())]):
        raise Refusal(f"there is no vault `{name}`.{suggest(name, names) or ' `barry vault create` makes one.'}")
    return name


@vault.command()
@click.argument("vault_name", metavar="[NAME]", required=False)
@options.identity
async def create(vault_name: str | None) -> None:
    """Make a vault, named for the identity by default. An identity with no vault starts to use this one.

    \b
      barry --name work vault create
    """
    identity = await _identity()
    name = vault_name or identity.vault or identity.name.replace("_", "-").replace(".", "-")
    await call(messages.CreateVault(name))
    notice(f"Created the vault `{name}`.")
    if not identity.vault and not (vault_name and identity.name == "base"):
        notice(f"`{(await edit_identity(AssignVault(name))).name}` now uses it.")


@vault.command()
@click.argument("vault_name", metavar="NAME")
@options.identity
async def assign(vault_name: str) -> None:
    """Make the identity use a vault. Several identities may share one.

    \b
      barry --name work vault assign team
    """
    info = await edit_identity(AssignVault(await _existing_vault(vault_name)))
    notice(f"`{info.name}` now uses the vault `{vault_name}`.")


@vault.command("set", context_settings=TAKES_STRAY_WORDS)
@click.argument("item")
@click.option("--field", type=_FIELD, default="password", show_default=True, help="Which field.")
@_vault_option
@options.identity
async def set_item(item: str, field: VaultField, vault_name: str | None) -> None:
    """Store one field of an item, from standard input.

    \b
      barry vault set GITHUB_TOKEN < token.txt
    """
    refuse_a_value_in_arguments(item)
    name = await _chosen_vault(vault_name)
    await call(messages.SetItem(name, item, field, await read_value()))
    notice(f"Stored the {field} of `{item}` in the vault `{name}`.")


@vault.command("get")
@click.argument("item")
@click.option("--field", type=_FIELD, default="password", show_default=True, help="Which field.")
@_vault_option
@options.identity
@options.as_json
async def get_item(item: str, field: VaultField, vault_name: str | None) -> None:
    """Print one field of an item.

    \b
      barry vault get GITHUB_TOKEN --field username
    """
    reveal(await call(messages.GetItem(await _chosen_vault(vault_name), item, field)))


@vault.command("list")
@options.identity
@options.as_json
async def list_vaults() -> None:
    """List the vaults and their items. With --name, only that identity's. No value is shown.

    \b
      barry vault list
    """
    vaults, identities = await call(messages.ListVaults()), await call(ListIdentities())
    if options.current().name:
        own = (await _identity()).vault
        vaults = [it for it in vaults if it.name == own]
    users = {it.name: [identity.name for identity in identities if identity.vault == it.name] for it in vaults}
    rows = [(it.name, users[it.name], *entry) for it in vaults for entry in it.items.items() or [("", [])]]
    show_list(
        [{"name": it.name, "identities": users[it.name], "items": it.items} for it in vaults],
        ("vault", "used by", "item", "fields"),
        rows,
        if_empty="No vault. `barry vault create` makes one.",
    )


@vault.command("delete")
@click.argument("item", required=False)
@click.option("--field", type=_FIELD, help="Only this field.")
@_vault_option
@options.identity
async def delete(item: str | None, field: VaultField | None, vault_name: str | None) -> None:
    """Delete an item, or with --vault and no item a whole vault that no identity uses.

    \b
      barry vault delete OLD_TOKEN
    """
    if not item and (field or not vault_name):
        raise click.UsageError("name an item, or a whole vault with --vault.")
    name = await _chosen_vault(vault_name)
    if not item and (users := [it.name for it in await call(ListIdentities()) if it.vault == name]):
        raise Refusal(f"the vault `{name}` is in use by {listed(users)}. Assign another first.")
    subject = f"the {field} of `{item}`" if field else f"`{item}`" if item else f"the vault `{name}`"
    confirm(f"Delete {subject} for good?")
    await call(messages.DeleteItem(name, item, field) if item else messages.DeleteVault(name))
    notice(f"Deleted {subject}.")
