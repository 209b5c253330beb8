"""The closed unions of every request and event. Only the daemon needs them all."""

import functools
import operator
from typing import Any

from barry.protocol import (
    audit,
    checkpoints,
    daemon,
    gate,
    http,
    identities,
    mcp,
    report,
    resolver,
    runs,
    schedules,
    secrets,
    sessions,
    workers,
)
from barry.protocol.messages import Event, Request

_MODULES = (
    audit,
    checkpoints,
    daemon,
    gate,
    http,
    identities,
    mcp,
    report,
    resolver,
    runs,
    schedules,
    secrets,
    sessions,
    workers,
)


def _kinds_of(base: type) -> list[Any]:
    members = dict.fromkeys(kind for module in _MODULES for kind in vars(module).values() if isinstance(kind, type))
    return [kind for kind in members if issubclass(kind, base) and kind is not base]


REQUEST_KINDS: list[type[Request[Any]]] = _kinds_of(Request)
REQUESTS: Any = functools.reduce(operator.or_, REQUEST_KINDS)
EVENTS: Any = functools.reduce(operator.or_, _kinds_of(Event))
