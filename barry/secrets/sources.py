"""Reads and writes an identity's secrets at their sources: a `.env` file, the keychain or the vault."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import trio

from barry.manifests.inheritance import Identity
from barry.protocol.messages import Refusal
from barry.protocol.secrets import LONGEST_VALUE, RevealedSecrets
from barry.secrets import env_file, keychain
from barry.secrets.vault import Vaults


def place_of(identity: Identity, name: str) -> str:
    reference = identity.secrets[name].reference
    match reference.source:
        case ".env":
            return f"`{reference.key or name}` in {_env_file(identity, name)}"
        case "keychain":
            return f"the keychain item `{reference.item}`" + (f" of `{reference.account}`" * bool(reference.account))
        case "vault":
            vault = f"the vault `{identity.vault}`" if identity.vault else "its vault"
            return f"the {reference.field} of `{reference.item}` in {vault}"


def check_value(value: str) -> None:
    if "\0" in value or len(value.encode()) > LONGEST_VALUE:
        raise Refusal("a secret must fit in an environment variable: no NUL character, and at most 64 KiB.")


async def reveal(identity: Identity, names: Iterable[str], vaults: Vaults) -> RevealedSecrets:
    """One source's failure doesn't hide another's values."""
    requested, revealed = list(names), RevealedSecrets({}, {})
    in_keychain = await _from_keychain(identity, requested)
    for name in requested:
        if name not in identity.secrets:
            revealed.problems[name] = str(undeclared(identity.name, name))
            continue
        subject = f"the secret `{name}` ({place_of(identity, name)})"
        try:
            value = in_keychain[name] if name in in_keychain else await _read(identity, name, vaults)
            if isinstance(value, Refusal):
                raise value
            check_value(value or "")
        except Refusal as error:
            revealed.problems[name] = f"{subject} can't be read: {error}"
        else:
            if value is None:
                revealed.problems[name] = f"{subject} is not set. Set it with `{_command_to_set(identity, name)}`."
            else:
                revealed.values[str(name)] = value
    return revealed


async def store(identity: Identity, name: str, value: str, vaults: Vaults) -> None:
    if name not in identity.secrets:
        raise undeclared(identity.name, name)
    check_value(value)
    reference = identity.secrets[name].reference
    match reference.source:
        case ".env":
            await trio.to_thread.run_sync(env_file.write, _env_file(identity, name), reference.key or name, value)
        case "keychain":
            await keychain.ask([_keychain_item(identity, name, value)])
        case "vault":
            await vaults.set(_vault_of(identity), str(reference.item), str(reference.field), value)


async def _from_keychain(identity: Identity, requested: list[str]) -> dict[str, str | Refusal | None]:
    """Reads all the keychain's items in one request, so that a locked keychain is waited for once."""
    names = [
        name for name, secret in identity.secrets.items() if secret.reference.source == "keychain" and name in requested
    ]
    try:
        values = await keychain.ask([_keychain_item(identity, name) for name in names]) if names else []
    except Refusal as error:
        return dict.fromkeys(names, error)
    return dict(zip(names, values, strict=True))


async def _read(identity: Identity, name: str, vaults: Vaults) -> str | None:
    reference = identity.secrets[name].reference
    if reference.source == ".env":
        return await trio.to_thread.run_sync(env_file.read, _env_file(identity, name), reference.key or name)
    return await vaults.get(_vault_of(identity), str(reference.item), str(reference.field))


def _env_file(identity: Identity, name: str) -> Path:
    return identity.secrets[name].folder / ".env"


def _keychain_item(identity: Identity, name: str, new_value: str | None = None) -> keychain.Item:
    reference = identity.secrets[name].reference
    return keychain.Item(str(reference.item), reference.account and str(reference.account), new_value)


def _vault_of(identity: Identity) -> str:
    if not identity.vault:
        fix = f"`barry --name {identity.name} vault create` makes one, and `vault assign` shares one"
        raise Refusal(f"`{identity.name}` has no vault, and a parent's is never inherited. {fix}.")
    return str(identity.vault)


def undeclared(identity: str, name: str) -> Refusal:
    fix = f"Add `{name}: {{in: .env}}` under its `secrets`, and run `barry --name {identity} secret set {name}`"
    return Refusal(f"the identity `{identity}` declares no secret `{name}`. {fix}.")


def _command_to_set(identity: Identity, name: str) -> str:
    reference = identity.secrets[name].reference
    if reference.source == "vault":
        return shlex.join(
            ["barry", "--name", identity.name, "vault", "set", str(reference.item), "--field", str(reference.field)]
        )
    return f"barry --name {identity.name} secret set {name}"
