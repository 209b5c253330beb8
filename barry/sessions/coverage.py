"""What enforces each kind of rule, on each route that an agent's work can take."""

from typing import NamedTuple

from protocol.policy import Bound


class Coverage(NamedTuple):
    """None where nothing does."""

    barry_tools: str | None
    native_tools: str | None
    child_processes: str | None


_BY_GUARDS = Coverage("guards", "gate", None)
_KINDS = {
    "deniedTools": Coverage("tool filter", "ceiling and gate", None),
    "askTools": _BY_GUARDS,
    "deniedAccess": Coverage("tool filter and guards", "ceiling and gate", None),
    "files": _BY_GUARDS,
    "shell": _BY_GUARDS,
    "network": _BY_GUARDS,
    "secrets": Coverage("environment", "environment", "environment"),
}


def coverage_of(bound: Bound, *, gated: bool) -> dict[str, Coverage]:
    """By kind of rule. `gated` says whether the harness's own tools come to the gate."""
    kinds = {kind: _KINDS[kind] for kind in (field.partition(".")[0] for field in bound.rules)}
    return {
        kind: points if gated or kind == "secrets" else points._replace(native_tools=None)
        for kind, points in kinds.items()
    }
