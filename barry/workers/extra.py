"""Loads Temporal's SDK, which is in the optional `workers` extra and is slow to import."""

import importlib.util
import pkgutil
from typing import TYPE_CHECKING

import trio

from barry.protocol.messages import Refusal

if TYPE_CHECKING:
    from barry.workers.temporal import Temporal


def require_extra() -> None:
    if not importlib.util.find_spec("temporalio"):
        raise Refusal("workers need Barry's `workers` extra. In a clone: `pipx install --force '.[workers]'`.")


async def load_temporal() -> "type[Temporal]":
    require_extra()
    loaded: type[Temporal] = await trio.to_thread.run_sync(pkgutil.resolve_name, "barry.workers.temporal:Temporal")
    return loaded
