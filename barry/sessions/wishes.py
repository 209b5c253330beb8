"""From what was asked for, and the identity's settings, to how a session is launched and shown."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from barry.manifests.harnesses import harness_id
from barry.manifests.identity import URL_WITH_PASSWORD
from barry.wording import suggest
from protocol.messages import Refusal
from protocol.resolver import HarnessSettings, Mode, Resolved
from protocol.sessions import Launch

_RENDERERS = {
    **{name: name for name in ("btui", "web", "app", "raw", "none")},
    "browser": "web",
    "desktop": "app",
    "readline": "raw",
    "terminal": "btui",
    "no-ui": "none",
}
NO_ENDPOINT = "anthropic"
"""Stands for the harness's own provider, whatever the identity says."""
_NAMED_ENDPOINTS = {"ollama": "http://127.0.0.1:11434", NO_ENDPOINT: None}


class Wishes(NamedTuple):
    """What a command or a schedule asked for."""

    harness: str | None = None
    model: str | None = None
    endpoint: str | None = None
    mode: Mode | None = None
    sandbox: str = "auto"
    published: tuple[int, ...] = ()
    allow_unenforced: bool = False


def choose_renderer(flag: str | None, of_identity: str | None, *, has_terminal: bool) -> str:
    ui = flag or os.environ.get("BARRY_UI") or of_identity
    if ui and ui not in _RENDERERS:
        raise Refusal(f"`{ui}` is not a value of `ui`.{suggest(ui, _RENDERERS)}")
    if ui or not has_terminal:
        return _RENDERERS[ui or "none"]
    return "raw" if os.environ.get("TERM", "dumb") == "dumb" else "btui"


def choose_launch(wishes: Wishes, resolved: Resolved, renderer: str, *, has_terminal: bool) -> Launch:
    """Unless it is hosted, a harness draws its own interface, so any renderer but `none` means that one."""
    harness = harness_id(wishes.harness) if wishes.harness else resolved.harness
    settings = resolved.adapters.get(harness, HarnessSettings())
    mode = wishes.mode or settings.mode or "instrumented"
    return Launch(
        harness=harness,
        mode=mode,
        interactive=has_terminal and mode != "hosted" and renderer != "none",
        model=wishes.model or settings.model,
        endpoint=_endpoint(wishes.endpoint or settings.endpoint),
        sandbox=wishes.sandbox,
        published=wishes.published,
        allow_unenforced=wishes.allow_unenforced,
    )


def _endpoint(given: str | None) -> str | None:
    if given is None or given in _NAMED_ENDPOINTS:
        return _NAMED_ENDPOINTS.get(given or "")
    if URL_WITH_PASSWORD.match(given):
        raise Refusal("the endpoint has a password, which Barry would store. Put the key in BARRY_ENDPOINT_KEY.")
    try:
        parts = urlsplit(given)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Refusal(f"the endpoint `{given}` is not a base URL, such as http://127.0.0.1:11434.")
    return given.rstrip("/").removesuffix("/v1")
