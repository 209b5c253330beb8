"""The harnesses that an identity may name."""

from barry.manifests.reader import ManifestError, origin_of
from barry.wording import suggest

DEFAULT_HARNESS = "claude-code"
PROGRAMS = {
    "claude-code": "claude",
    "codex": "codex",
    "opencode": "opencode",
    "pi": "pi",
    "cursor": "cursor-agent",
    "antigravity": "agy",
}
_IDS = {spelling: id for id, program in PROGRAMS.items() for spelling in (id, program)}


def harness_id(name: str) -> str:
    """A harness answers to its program's name as well."""
    if name not in _IDS:
        raise ManifestError(origin_of(name), f"there is no harness `{name}`.{suggest(name, PROGRAMS)}")
    return _IDS[name]
