"""Codex skips, without a word, any hook that isn't trusted by its hash. So Barry vouches for its own, and checks."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from barry.bags.arguments import snake_case
from barry.harnesses.codex.inquiry import CodexReport
from barry.harnesses.codex.settings import Settings
from barry.protocol.messages import Refusal

Hooks = dict[str, list[dict[str, Any]]]
"""The handlers of each event."""


def with_trusted(
    hooks: Hooks, settings: Settings, inquire: Callable[[Settings], CodexReport]
) -> tuple[Settings, CodexReport]:
    """The settings with those hooks added, once Codex has said that it will run every one."""
    settings = settings | {f"hooks.{event}": [{"hooks": [it]} for it in handlers] for event, handlers in hooks.items()}
    hashes = {
        f"/<session-flags>/config.toml:{snake_case(event)}:{place}:0": _hash(event, handler)
        for event, handlers in hooks.items()
        for place, handler in enumerate(handlers)
    }
    expected = len(hashes)
    # The recipe for a hash only saves a second inquiry. If a release changes it, Codex's own figures are used.
    for _ in range(2):
        state = {key: {"enabled": True, "trusted_hash": hash} for key, hash in hashes.items()}
        trusting = settings | {"features.hooks": True, "hooks.state": state}
        report = inquire(trusting)
        ours = [hook for hook in report.hooks if hook.source == "sessionFlags"]
        if sum(hook.enabled and hook.trust_status == "trusted" for hook in ours) == expected:
            return trusting, report
        hashes = {hook.key: hook.current_hash for hook in ours}
    raise Refusal(
        "Codex would not run Barry's gate, so it was not started. Update Barry, and check Codex's managed settings."
    )


def _hash(event: str, handler: dict[str, Any]) -> str:
    described = {"event_name": snake_case(event), "hooks": [handler | {"async": False}]}
    text = json.dumps(described, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
