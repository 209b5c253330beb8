"""`GET /api/events`: a line for each topic that has changed, and an empty line as a sign of life.

Each service commits to its own store, in whatever process it runs, so the stores' files are what is watched.
"""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

import trio

from barry.actors.runtime.router import Router
from barry.home import Home
from barry.protocol.daemon import GetStatus
from barry.protocol.gate import ListWaiting
from barry.protocol.messages import Refusal, Sender

_LOOK_SECONDS = 0.2
_LOOKS_PER_BEAT = 10
_ANSWER_SECONDS = 2
_STORES = ("audit", "runs", "schedules", "sessions")


async def changed_topics(
    router: Router, home: Home, identify: Callable[[], Awaitable[Sender]]
) -> AsyncGenerator[str, None]:
    """It ends once the credential has expired or been revoked, or the daemon's services don't answer."""
    before: dict[str, object] = {}
    with suppress(Refusal, trio.TooSlowError):
        while True:
            with trio.fail_after(_ANSWER_SECONDS):
                sender = await identify()
                services = [
                    (it.name, it.state, it.health, it.restarts) for it in (await router.call(GetStatus())).services
                ]
            for look in range(_LOOKS_PER_BEAT):
                now = {"approvals": await _waiting(router, sender)}
                now |= (
                    {"status": services, **_stamps(home)} if "read" in sender.scopes or sender.kind == "owner" else {}
                )
                changed, before = [topic for topic, stamp in now.items() if before.get(topic, ()) != stamp], now
                if changed or not look:
                    yield "".join(f"{topic}\n" for topic in changed) or "\n"
                await trio.sleep(_LOOK_SECONDS)


async def _waiting(router: Router, sender: Sender) -> object:
    """Asking as the sender also tells the gate that someone stands by to answer."""
    with suppress(Refusal), trio.move_on_after(_ANSWER_SECONDS):
        return [it.id for it in await router.call(ListWaiting(), sender=sender)] if sender.may_send(ListWaiting) else []
    return None


def _stamps(home: Home) -> dict[str, object]:
    files = {name: [home.stores / f"{name}.db-wal"] for name in _STORES}
    files["audit"] += home.spool.glob("*")
    files["policy"] = [home.registry, *home.identities.glob("*/*.yaml")]
    return {topic: [*map(_stamp, paths)] for topic, paths in files.items()}


def _stamp(path: os.PathLike[str]) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None
