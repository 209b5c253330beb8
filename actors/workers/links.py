"""The linked workers. They are kept beside the vault, where no restore revives one."""

import msgspec

from barry.actors.daemon.listening import Endpoint
from barry.home import Home, write_atomically
from barry.protocol.messages import Refusal


class LinkedWorker(msgspec.Struct):
    token_hash: str
    time: float
    listen: Endpoint


def read_links(home: Home) -> dict[str, LinkedWorker]:
    try:
        return msgspec.json.decode(home.links.read_bytes(), type=dict[str, LinkedWorker])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise Refusal(f"{home.links} is damaged. Delete it, and link your workers again.") from None


def save_links(home: Home, links: dict[str, LinkedWorker]) -> None:
    try:
        write_atomically(home.links, msgspec.json.encode(links))
    except OSError as error:
        raise Refusal(f"{home.links} can't be written: {error.strerror}.") from None
