"""Reads and writes `registry.json`, which has what no manifest says: the installed bags and the user's choices."""

import msgspec

from barry.home import Home, write_atomically
from barry.protocol.identities import Allowance, GitSource
from barry.protocol.messages import Refusal

FORMAT = 2
"""Since format 2, Barry never leaves an identity's file empty."""
_REPAIR = (
    "Restore it from a backup. Or delete it and then run `barry use NAME`, without which sessions start as `base`, "
    "`barry install` for each bag, and `barry identity add` for each identity outside the home."
)


class TrustAnswers(msgspec.Struct):
    """What the owner has said of one repository. Digests add up, so that switching branches asks nothing twice."""

    is_trusted: bool = False
    trusted: list[str] = []
    declined: list[str] = []


class Registry(msgspec.Struct):
    format: int = FORMAT
    bags: dict[str, str] = {}
    """Each installed bag's folder."""
    sources: dict[str, GitSource] = {}
    """Where each bag that was installed from git came from."""
    identities: list[str] = []
    """The folders of identities that live outside the home."""
    selected: str | None = None
    confirmed: dict[str, list[str]] = {}
    """By `<identity> <repository>`: the bounds that its `.barry` file has been allowed to drop."""
    confirmed_secrets: dict[str, list[str]] = {}
    """By the same key: the secrets and logins that it has been allowed to gain."""
    allowances: list[Allowance] = []
    trust: dict[str, TrustAnswers] = {}
    """By repository."""

    @classmethod
    def load(cls, home: Home) -> "Registry":
        try:
            registry = msgspec.json.decode(home.registry.read_text("utf-8-sig"), type=cls)
        except FileNotFoundError:
            # Since format 2 the daemon saves a registry before it makes this store, so the store alone means format 1.
            return cls(format=1 if (home.stores / "sessions.db").exists() else FORMAT)
        except ValueError as error:
            raise Refusal(f"{home.registry} is damaged ({error}). {_REPAIR}") from None
        if registry.format > FORMAT:
            raise Refusal(f"{home.registry} was written by a newer Barry; install that version.")
        return registry

    def save(self, home: Home) -> None:
        write_atomically(home.registry, msgspec.json.format(msgspec.json.encode(self, enc_hook=str)) + b"\n")
