"""Messages for `secrets.broker`: identities' secrets, the vault, and Barry's own credentials."""

from typing import Literal

from barry.protocol.mcp import Login
from barry.protocol.messages import Event, Request, Scope, Sender
from barry.protocol.policy import Value

ADDRESS = "secrets.broker"
LONGEST_VALUE = 64 << 10  # bytes; the kernel passes no variable of more than 128 KiB

VaultField = Literal["username", "password", "notes", "uri"]
_SLOW = 45  # seconds: room for the keychain to time out, for an item and then for the vault's key


class RevealedSecrets(Value):
    values: dict[str, str]
    problems: dict[str, str]
    """For each secret that couldn't be read: why, and the fix."""


class RevealSecrets(Request[RevealedSecrets], tag="secrets.reveal"):
    timeout = _SLOW
    identity: str
    names: tuple[str, ...] | None = None
    """By default, all the secrets that the identity declares."""
    session: str | None = None
    """If set, the secrets are read once for this session, and kept in memory until it ends."""


class SecretInfo(Value):
    name: str
    source: str
    place: str
    problem: str | None


class ListSecrets(Request[list[SecretInfo]], tag="secrets.list"):
    timeout = _SLOW
    identity: str


class SetSecret(Request[SecretInfo], tag="secrets.set"):
    """Writes to whichever source the identity names."""

    timeout = _SLOW
    identity: str
    name: str
    value: str


class VaultInfo(Value):
    name: str
    items: dict[str, list[str]]
    """The fields that each item has."""


class ListVaults(Request[list[VaultInfo]], tag="secrets.list_vaults"):
    timeout = _SLOW


class CreateVault(Request[None], tag="secrets.create_vault"):
    timeout = _SLOW
    vault: str


class DeleteVault(Request[None], tag="secrets.delete_vault"):
    timeout = _SLOW
    vault: str


class SetItem(Request[None], tag="secrets.set_item"):
    timeout = _SLOW
    vault: str
    item: str
    field: VaultField
    value: str


class GetItem(Request[str], tag="secrets.get_item"):
    timeout = _SLOW
    vault: str
    item: str
    field: VaultField


class DeleteItem(Request[None], tag="secrets.delete_item"):
    timeout = _SLOW
    vault: str
    item: str
    field: VaultField | None = None


class FindLogin(Request[Login], tag="secrets.find_login"):
    timeout = _SLOW
    identity: str
    bag: str


class RotateSecret(Request[None], tag="secrets.rotate"):
    pass


class TokenInfo(Value):
    name: str
    scopes: list[Scope]
    created: str
    expires: str | None = None


class IssueToken(Request[str], tag="secrets.issue_token"):
    name: str
    scopes: list[Scope]


class ListTokens(Request[list[TokenInfo]], tag="secrets.list_tokens"):
    devices: bool = False
    """List the tokens of paired devices, in place of the tokens from `barry token create`."""


class Place(Value):
    """Where `barry console` ran, so that the console can judge a call as that shell would."""

    workspace: str | None = None
    environment: dict[str, str] = {}


class OfferCode(Request[str], tag="secrets.offer_code"):
    """Makes a short-lived code that can be exchanged once for a device's token."""

    scopes: list[Scope]
    name: str | None = None
    for_console: bool = False
    """For a browser on this machine, whose token expires."""
    place: Place = Place()


class DeviceToken(Value):
    name: str
    token: str
    scopes: list[Scope]
    place: Place = Place()


class RedeemCode(Request[DeviceToken], tag="secrets.redeem_code"):
    code: str


class RevokeToken(Request[None], tag="secrets.revoke_token"):
    name: str


class SignOut(Request[None], tag="secrets.sign_out"):
    """A device ends its own token."""

    open_to = frozenset({"read", "approve", "steer"})


class FindToken(Request[Sender | None], tag="secrets.find_token"):
    token: str


class Revoked(Event, tag="secrets.revoked"):
    """A token is no longer valid: the owner revoked it, or its session ended."""

    topic = "revocations"
    holder: str
    """The `Sender.id` of the token's holder."""
