"""`registry.json`: what a home knows that no manifest says."""

import msgspec

from barry.home import Home, write_atomically
from protocol.identities import GitSource
from protocol.messages import Refusal

FORMAT = 1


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

    @classmethod
    def load(cls, home: Home) -> "Registry":
        try:
            registry = msgspec.json.decode(home.registry.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except msgspec.DecodeError as error:
            raise Refusal(f"{home.registry} is damaged ({error}). Mend it, or remove it and install again.") from None
        if registry.format > FORMAT:
            raise Refusal(f"{home.registry} was written by a newer Barry; install that version.")
        return registry

    def save(self, home: Home) -> None:
        write_atomically(home.registry, msgspec.json.format(msgspec.json.encode(self, enc_hook=str)) + b"\n")
