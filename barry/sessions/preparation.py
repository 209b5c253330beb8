"""Settles how a session will run, or refuses it, before anything is started or recorded."""

import os
import shutil
from typing import NamedTuple
from urllib.parse import urlsplit

from barry.harnesses.adapter import Adapter
from barry.harnesses.names import PROGRAMS, harness_id
from barry.harnesses.registry import adapter_for
from barry.manifests.identity import URL_WITH_PASSWORD
from barry.policy.decide import is_restricted
from barry.sandbox.choice import Choice, choose, probe
from barry.sandbox.opening import Confinement
from barry.wording import suggest
from protocol.messages import Refusal
from protocol.resolver import HarnessSettings, Resolved

_RENDERERS = {
    **{name: name for name in ("btui", "web", "app", "raw", "none")},
    "browser": "web",
    "desktop": "app",
    "readline": "raw",
    "terminal": "btui",
    "no-ui": "none",
}
_NAMED_ENDPOINTS = {"ollama": "http://127.0.0.1:11434", "anthropic": None}


class Wishes(NamedTuple):
    """What the command line asked for."""

    harness: str | None = None
    model: str | None = None
    endpoint: str | None = None
    mode: str | None = None
    sandbox: str = "auto"
    published: tuple[int, ...] = ()
    ui: str | None = None
    prompt: str | None = None
    arguments: tuple[str, ...] = ()


class Settled(NamedTuple):
    harness: str
    adapter: Adapter
    program: str
    mode: str
    interactive: bool
    model: str | None
    endpoint: str | None
    sandbox: Choice
    confinement: Confinement | None


def settle(wishes: Wishes, resolved: Resolved, *, has_terminal: bool) -> Settled:
    harness = harness_id(wishes.harness) if wishes.harness else resolved.harness
    settings = resolved.adapters.get(harness, HarnessSettings())
    interactive = _is_interactive(wishes, resolved, has_terminal)
    adapter = adapter_for(harness)
    mode = wishes.mode or settings.mode or "instrumented"
    if mode != "instrumented":
        raise Refusal(f"this version of Barry has no `{mode}` mode. Use `--mode instrumented`.")
    sandbox = choose(resolved.policy, wishes.sandbox, probe)
    adapter.check_arguments(wishes.arguments, restricted=is_restricted(resolved.policy))
    endpoint = _endpoint(wishes.endpoint or settings.endpoint)
    if not (program := shutil.which(PROGRAMS[harness])):
        raise Refusal(f"`{PROGRAMS[harness]}` is not on your PATH. Install it with: {adapter.INSTALL_HINT}")
    program, model = os.path.abspath(program), wishes.model or settings.model
    footprint = adapter.footprint(resolved.policy, os.environ, endpoint)._replace(programs=(program,))
    confinement = Confinement(footprint, wishes.published) if sandbox.sandboxed else None
    return Settled(harness, adapter, program, mode, interactive, model, endpoint, sandbox, confinement)


def _is_interactive(wishes: Wishes, resolved: Resolved, has_terminal: bool) -> bool:
    """In `instrumented` mode the harness draws its own interface, so any renderer but `none` means that one."""
    ui = wishes.ui or os.environ.get("BARRY_UI") or resolved.ui
    if ui and ui not in _RENDERERS:
        raise Refusal(f"`{ui}` is not a value of `ui`.{suggest(ui, _RENDERERS)}")
    interactive = has_terminal and _RENDERERS.get(ui or "") != "none"
    if not interactive and not (wishes.prompt or "").strip():
        raise Refusal("a session with no interface, or no terminal, needs `--prompt`.")
    return interactive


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
