"""Scoped tokens, and the one-time codes by which a device or a browser gets one."""

import json
import re
import secrets
import time
from typing import NamedTuple

from barry.manifests.bounds import NAME
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal, Scope, Sender
from barry.protocol.secrets import DeviceToken, OfferCode, TokenInfo
from barry.secrets import tokens
from barry.stores.store import Store

_CODE_SECONDS = 600
_CONSOLE_SECONDS = 7 * 86400
_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # none that look alike
_GROUPS = 4  # groups of four letters, which make 79 bits


class _Offer(NamedTuple):
    request: OfferCode
    expires: float


class Tokens:
    """Tokens and codes are looked up by hash, so the time that a look-up takes reveals nothing about them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._offers: dict[str, _Offer] = {}

    async def issue(
        self, name: str, scopes: list[Scope], *, is_device: bool = False, expires: float | None = None
    ) -> str:
        await self._check_name_is_free(name)
        token = tokens.new_token()
        row = (name, tokens.token_hash(token), json.dumps(sorted(set(scopes))), time.time(), is_device, expires)
        await self._store.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", *row)
        return token

    async def offer(self, request: OfferCode) -> str:
        if request.name is not None:
            await self._check_name_is_free(request.name)
        code = "-".join("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(_GROUPS))
        self._offers = {key: offer for key, offer in self._offers.items() if offer.expires > time.time()}
        self._offers[_key_of(code)] = _Offer(request, time.time() + _CODE_SECONDS)
        return code

    async def redeem(self, code: str) -> DeviceToken:
        if not (offer := self._offers.pop(_key_of(code), None)) or offer.expires < time.time():
            raise Refusal("this code is wrong, used or expired. `barry console` or `barry device pair` makes another.")
        request = offer.request
        name = request.name or f"{'console' if request.for_console else 'device'}-{secrets.token_hex(3)}"
        expires = time.time() + _CONSOLE_SECONDS if request.for_console else None
        return DeviceToken(
            name, await self.issue(name, request.scopes, is_device=True, expires=expires), request.scopes, request.place
        )

    async def list_tokens(self, *, devices: bool) -> list[TokenInfo]:
        await self._forget_expired()
        query = "SELECT name, scopes, created, expires FROM tokens WHERE is_device = ? ORDER BY name"
        return [
            TokenInfo(name, json.loads(scopes), timestamp(created), expires and timestamp(expires))
            for name, scopes, created, expires in await self._store.query(query, devices)
        ]

    async def revoke(self, name: str) -> str:
        """Returns the token's `Sender.id`. An unused code that was offered under this name is cancelled too."""
        unused_codes = [key for key, offer in self._offers.items() if offer.request.name == name]
        for key in unused_codes:
            del self._offers[key]
        rows = await self._store.query("DELETE FROM tokens WHERE name = ? RETURNING hash", name)
        if not (rows or unused_codes):
            raise Refusal(f"there is no token `{name}`. `barry token list` and `barry device list` show them.")
        return str(rows[0][0]) if rows else ""

    async def unpair(self, id: str) -> None:
        if not await self._store.query("DELETE FROM tokens WHERE hash = ? AND is_device RETURNING name", id):
            raise Refusal("only a paired device or a browser signs out. `barry token revoke` ends any other token.")

    async def holder(self, token: str) -> Sender | None:
        query = "SELECT scopes, name FROM tokens WHERE hash = ? AND (expires IS NULL OR expires > ?)"
        rows = await self._store.query(query, hashed := tokens.token_hash(token), time.time())
        return Sender("token", hashed, tuple(json.loads(rows[0][0])), name=rows[0][1]) if rows else None

    async def _check_name_is_free(self, name: str) -> None:
        if not re.fullmatch(NAME, name):
            raise Refusal("a token's name is up to 64 letters, digits, dashes, underscores and dots.")
        await self._forget_expired()
        if await self._store.query("SELECT 1 FROM tokens WHERE name = ?", name):
            raise Refusal(f"a token named `{name}` exists already. Revoke it, or choose another name.")

    async def _forget_expired(self) -> None:
        await self._store.execute("DELETE FROM tokens WHERE expires < ?", time.time())


def _key_of(code: str) -> str:
    """The same key for a code in any case, with or without its dashes."""
    return tokens.token_hash(re.sub("[^0-9A-Z]", "", code.upper()))
