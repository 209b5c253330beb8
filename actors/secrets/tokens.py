"""Scoped tokens, and the one-time codes by which a device or a browser gets one."""

import json
import re
import secrets
import time
from typing import NamedTuple

from barry.manifests.bounds import NAME
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal, Scope, Sender
from barry.protocol.secrets import OfferCode, Paired, TokenInfo
from barry.secrets import tokens
from barry.stores.store import Store

_CODE_SECONDS = 600
_CONSOLE_SECONDS = 7 * 86400
_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that look alike
_GROUPS = 4  # of four letters: 79 bits


class _Offer(NamedTuple):
    wanted: OfferCode
    expires: float


class Tokens:
    """Each is looked up by its hash, so timing says nothing about any of them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._offers: dict[str, _Offer] = {}

    async def issue(
        self, name: str, scopes: list[Scope], *, is_device: bool = False, expires: float | None = None
    ) -> str:
        await self._check_free(name)
        token = tokens.new_token()
        row = (name, tokens.token_hash(token), json.dumps(sorted(set(scopes))), time.time(), is_device, expires)
        await self._store.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", *row)
        return token

    async def offer(self, wanted: OfferCode) -> str:
        if wanted.name is not None:
            await self._check_free(wanted.name)
        code = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(_GROUPS))
        self._offers = {key: it for key, it in self._offers.items() if it.expires > time.time()}
        self._offers[_key_of(code)] = _Offer(wanted, time.time() + _CODE_SECONDS)
        return code

    async def redeem(self, code: str) -> Paired:
        if not (offer := self._offers.pop(_key_of(code), None)) or offer.expires < time.time():
            raise Refusal("this code is wrong, used or expired. `barry console` or `barry device pair` makes another.")
        wanted = offer.wanted
        name = wanted.name or f"{'console' if wanted.for_console else 'device'}-{secrets.token_hex(3)}"
        expires = time.time() + _CONSOLE_SECONDS if wanted.for_console else None
        return Paired(name, await self.issue(name, wanted.scopes, is_device=True, expires=expires), wanted.scopes)

    async def every(self, *, devices: bool) -> list[TokenInfo]:
        await self._forget_expired()
        query = "SELECT name, scopes, created, expires FROM tokens WHERE is_device = ? ORDER BY name"
        return [
            TokenInfo(name, json.loads(scopes), timestamp(created), expires and timestamp(expires))
            for name, scopes, created, expires in await self._store.query(query, devices)
        ]

    async def revoke(self, name: str) -> str:
        """Returns the id that it gave as a sender. A code that waits under that name goes too."""
        waiting = [key for key, it in self._offers.items() if it.wanted.name == name]
        for key in waiting:
            del self._offers[key]
        rows = await self._store.query("DELETE FROM tokens WHERE name = ? RETURNING hash", name)
        if not (rows or waiting):
            raise Refusal(f"there is no token `{name}`. `barry token list` and `barry device list` show them.")
        return str(rows[0][0]) if rows else ""

    async def unpair(self, id: str) -> None:
        if not await self._store.query("DELETE FROM tokens WHERE hash = ? AND is_device RETURNING name", id):
            raise Refusal("only a paired device or a browser signs out. `barry token revoke` ends any other token.")

    async def holder(self, token: str) -> Sender | None:
        query = "SELECT scopes FROM tokens WHERE hash = ? AND (expires IS NULL OR expires > ?)"
        rows = await self._store.query(query, hashed := tokens.token_hash(token), time.time())
        return Sender("token", hashed, tuple(json.loads(rows[0][0]))) if rows else None

    async def _check_free(self, name: str) -> None:
        if not re.fullmatch(NAME, name):
            raise Refusal("a token's name is up to 64 letters, digits, dashes, underscores and dots.")
        await self._forget_expired()
        if await self._store.query("SELECT 1 FROM tokens WHERE name = ?", name):
            raise Refusal(f"a token named `{name}` exists already. Revoke it, or choose another name.")

    async def _forget_expired(self) -> None:
        await self._store.execute("DELETE FROM tokens WHERE expires < ?", time.time())


def _key_of(code: str) -> str:
    """However it was typed."""
    return tokens.token_hash(re.sub("[^0-9A-Z]", "", code.upper()))
