"""The harnesses that an identity may name. Knowing their names loads none of their adapters."""

import functools

from barry.manifests.reader import ManifestError, origin_of
from barry.wording import listed

DEFAULT_HARNESS = "claude-code"
BUILT_IN = {
    "claude-code": "barry.harnesses.claude_code:ADAPTER",
    "codex": "barry.harnesses.codex:ADAPTER",
    "opencode": "barry.harnesses.opencode:ADAPTER",
    "pi": "barry.harnesses.pi:ADAPTER",
    "cursor": "barry.harnesses.cursor:ADAPTER",
    "antigravity": "barry.harnesses.antigravity:ADAPTER",
}
ALIASES = {"claude": "claude-code", "cursor-agent": "cursor", "agy": "antigravity"}
ENTRY_POINTS = "barry.harnesses"


@functools.cache
def installed() -> dict[str, str]:
    """Where each harness's adapter is, by id. Another package can't replace a built-in one."""
    from importlib.metadata import entry_points  # slow to import, and a built-in name doesn't need it

    added = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
    return BUILT_IN | {name: location for name, location in added.items() if name not in BUILT_IN | ALIASES}


def harness_id(name: str) -> str:
    id = ALIASES.get(name, name)
    if id not in BUILT_IN and id not in installed():
        raise ManifestError(origin_of(name), f"there is no harness `{name}`. Choose from {listed(installed())}.")
    return str(id)
