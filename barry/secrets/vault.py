"""The vault's client, which its owner runs.

The owner holds one key, and derives from it a token for each vault and one for managing them. The vault's process
stores no key: a vault's token both admits a request and unlocks that vault's items, and no other vault's.
"""

import hashlib
import hmac
import json
import re
import secrets
from pathlib import Path
from typing import Any

import msgspec
import trio

from barry.home import Home, socket_address, write_atomically
from barry.protocol.messages import Refusal
from barry.protocol.secrets import VaultInfo
from barry.secrets import keychain
from barry.secrets.tokens import token_hash
from barry.wording import suggest

KEYCHAIN_SERVICE = "barry-vault"
_ANSWER_SECONDS = 10
_MANAGER = "*"  # no vault can have this name


class SystemVault(msgspec.Struct):
    """Written by `barry setup --system`."""

    socket: str
    user: str

    @classmethod
    def of(cls, home: Home) -> "SystemVault | None":
        try:
            return msgspec.json.decode(home.system_vault.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            fix = "Delete it, and run `sudo barry setup --system`."
            raise Refusal(f"{home.system_vault} can't be read. {fix}") from None


async def ask_vault(home: Home, **request: str | None) -> Any:
    system = SystemVault.of(home)
    fix = "`sudo barry setup --system` starts it." if system else "`barry service start vault` starts it."
    try:
        with (
            trio.fail_after(_ANSWER_SECONDS),
            socket_address(system.socket if system else home.vault_socket) as address,
        ):
            async with await trio.open_unix_socket(address) as stream:
                await stream.send_all(json.dumps(request).encode() + b"\n")
                answer = json.loads(b"".join([chunk async for chunk in stream]))
    except (OSError, ValueError, trio.BrokenResourceError, trio.TooSlowError):
        raise Refusal(f"the vault doesn't answer. {fix}") from None
    if "refusal" in answer:
        raise Refusal(answer["refusal"])
    return answer["result"]


class Vaults:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._key_from_keychain: str | None = None
        self._key_lock, self._create_lock = trio.Lock(), trio.Lock()

    async def names(self) -> list[str]:
        """Doesn't touch the keychain if no vault was ever made."""
        in_use = (await ask_vault(self._home, op="ping"))["in_use"]
        return list(await self._ask("vaults", _MANAGER)) if in_use else []

    async def describe(self) -> list[VaultInfo]:
        return [VaultInfo(name, await self._ask("items", name)) for name in await self.names()]

    async def create(self, vault: str) -> None:
        if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9-]{0,63}", vault):
            raise Refusal("a vault's name is up to 64 letters, digits and dashes, and doesn't start with a dash.")
        await self._ask("create", _MANAGER, name=vault, verifier=token_hash(await self.token(vault)))

    async def drop(self, vault: str) -> None:
        await self._check_exists(vault)
        await self._ask("drop", _MANAGER, name=vault)

    async def get(self, vault: str, item: str, field: str) -> str | None:
        if vault not in await self.names():
            return None
        value: str | None = await self._ask("get", vault, item=item, field=field)
        return value

    async def set(self, vault: str, item: str, field: str, value: str) -> None:
        """A vault that an identity's file names is made by its first item."""
        async with self._create_lock:
            if vault not in await self.names():
                await self.create(vault)
        await self._ask("set", vault, item=item, field=field, value=value)

    async def delete(self, vault: str, item: str, field: str | None) -> None:
        await self._check_exists(vault)
        await self._ask("delete", vault, item=item, field=field)

    async def _check_exists(self, vault: str) -> None:
        if vault not in (names := await self.names()):
            raise Refusal(f"there is no vault `{vault}`.{suggest(vault, names)}")

    async def _ask(self, op: str, vault: str, **arguments: str | None) -> Any:
        return await ask_vault(self._home, op=op, vault=vault, token=await self.token(vault), **arguments)

    async def token(self, vault: str) -> str:
        """A vault's token. With a name that no vault can have, it gives a key for other data, such as OAuth logins."""
        async with self._key_lock:
            key = await self._stored_key() or await self._new_key()
        return hmac.new(key.encode(), vault.encode(), hashlib.sha256).hexdigest()

    async def _stored_key(self) -> str | None:
        home = self._home
        if key := read_key_file(home.vault_key):
            return key
        if account := read_key_file(home.vault_account):
            if not self._key_from_keychain:
                [self._key_from_keychain] = await keychain.ask([keychain.Item(KEYCHAIN_SERVICE, account)])
            if not self._key_from_keychain:
                raise Refusal(f"the vault's key is gone from the keychain; restore `{KEYCHAIN_SERVICE}`, `{account}`.")
            return self._key_from_keychain
        if (await ask_vault(home, op="ping"))["in_use"]:
            raise Refusal(f"the vault's key is gone; restore {home.vault_key} or {home.vault_account}.")
        return None

    async def _new_key(self) -> str:
        key, account = secrets.token_hex(32), secrets.token_hex(8)
        try:
            is_in_keychain = await keychain.ask([keychain.Item(KEYCHAIN_SERVICE, account, key)]) == [key]
        except keychain.NoKeychain:
            is_in_keychain = False
        path, content = (self._home.vault_account, account) if is_in_keychain else (self._home.vault_key, key)
        try:
            write_atomically(path, f"{content}\n".encode())
        except OSError as error:
            raise Refusal(f"{path} can't be written: {error.strerror}.") from None
        return key


def read_key_file(path: Path) -> str:
    """The key, or the name of its keychain account. Empty if there is no such file."""
    try:
        content = path.read_text("utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Refusal(f"{path} can't be read: {error.strerror}.") from None
    if not re.fullmatch(f"[0-9a-f]{{{64 if path.name == 'key' else 16}}}", content):
        raise Refusal(
            f"{path} is damaged, so the vault's key is gone. Restore the file from a backup. Or delete it and the "
            "vault's `vault.db`, and then set each item and log in to each server again."
        )
    return content
