"""Which account a harness is signed in to, as far as its own files say. No credential is returned."""

import base64
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any


def _email_in_token(login: Any) -> str:
    claims = login["tokens"]["id_token"].split(".")[1]
    return str(json.loads(base64.urlsafe_b64decode(claims + "=="))["email"])


_ACCOUNTS: dict[str, tuple[str, str, str, Callable[[Any], str]]] = {
    "claude-code": ("CLAUDE_CONFIG_DIR", "", ".claude.json", lambda it: str(it["oauthAccount"]["emailAddress"])),
    "codex": (
        "CODEX_HOME",
        ".codex",
        "auth.json",
        lambda it: _email_in_token(it) if it.get("tokens") else "an API key",
    ),
    "opencode": ("XDG_DATA_HOME", ".local/share", "opencode/auth.json", ", ".join),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", "auth.json", ", ".join),
}
"""The variable that moves each harness's folder, the usual folder, the file in it, and how to read that."""


def profile_variables(harness: str, folder: str | None) -> dict[str, str]:
    """What gives the harness a login and a history of its own, in `folder`."""
    return {_ACCOUNTS[harness][0]: folder} if folder else {}


def account_of(harness: str, environment: Mapping[str, str]) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        variable, usual, name, read = _ACCOUNTS[harness]
        return read(json.loads(Path(environment.get(variable) or Path.home() / usual, name).read_bytes())) or None
    return None
