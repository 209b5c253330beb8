"""From what a command or a schedule asks for, and the identity's settings, to the `SessionSpec` that a keeper runs."""

import os
import uuid
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from barry.manifests.harnesses import harness_id
from barry.manifests.identity import URL_WITH_PASSWORD
from barry.protocol.messages import Refusal
from barry.protocol.policy import Limit
from barry.protocol.resolver import HarnessSettings, Mode, ResolvedPolicy, Selection
from barry.protocol.sessions import Launch, SessionGrant
from barry.wording import suggest

_RENDERERS = {
    **{name: name for name in ("btui", "web", "app", "raw", "none")},
    "browser": "web",
    "desktop": "app",
    "readline": "raw",
    "terminal": "btui",
    "no-ui": "none",
}
OWN_PROVIDER = "anthropic"
"""Stands for the harness's own provider, whatever the identity says."""
_NAMED_ENDPOINTS = {"ollama": "http://127.0.0.1:11434", OWN_PROVIDER: None}


class LaunchRequest(NamedTuple):
    """What a command or a schedule asked for."""

    harness: str | None = None
    model: str | None = None
    endpoint: str | None = None
    mode: Mode | None = None
    sandbox: str = "auto"
    published: tuple[int, ...] = ()
    allow_unenforced: bool = False
    budget: Limit = Limit()


class SessionSpec(msgspec.Struct, frozen=True, kw_only=True):
    """All that a keeper needs in order to open a session."""

    id: str = msgspec.field(default_factory=lambda: str(uuid.uuid4()))
    selection: Selection
    granted: SessionGrant
    launch: Launch
    why: str = ""
    """How the identity was chosen, for the summary."""
    title: str | None = None
    arguments: tuple[str, ...] = ()
    """The user's own arguments for the harness."""
    resumes: bool = False
    conversation: str | None = None
    """The harness's own id for the conversation to resume."""


def choose_renderer(flag: str | None, of_identity: str | None, *, has_terminal: bool) -> str:
    ui = flag or os.environ.get("BARRY_UI") or of_identity
    if ui and ui not in _RENDERERS:
        raise Refusal(f"`{ui}` is not a value of `ui`.{suggest(ui, _RENDERERS)}")
    if ui or not has_terminal:
        return _RENDERERS[ui or "none"]
    return "raw" if os.environ.get("TERM", "dumb") == "dumb" else "btui"


def choose_launch(request: LaunchRequest, resolved: ResolvedPolicy, renderer: str, *, has_terminal: bool) -> Launch:
    """Outside a hosted session, any renderer but `none` means the harness's own interface."""
    harness = harness_id(request.harness) if request.harness else resolved.harness
    settings = resolved.adapters.get(harness, HarnessSettings())
    mode = request.mode or settings.mode or "instrumented"
    return Launch(
        harness=harness,
        mode=mode,
        interactive=has_terminal and mode != "hosted" and renderer != "none",
        model=request.model or settings.model,
        endpoint=_endpoint(request.endpoint or settings.endpoint),
        sandbox=request.sandbox,
        published=request.published,
        allow_unenforced=request.allow_unenforced,
        budget=request.budget,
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
