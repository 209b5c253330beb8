"""What Codex itself needs of a sandbox."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.codex.history import codex_home
from barry.protocol.policy import Policy

_API = "https://api.openai.com"
_CHATGPT = "https://chatgpt.com"
_LOGIN = "https://auth.openai.com"


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home = codex_home(environment, policy.workspace)
    config: dict[str, Any] = {}
    with suppress(OSError, ValueError):  # Codex will say what is wrong with it
        config = tomllib.loads((home / "config.toml").read_text(encoding="utf-8"))
    moved = (config.get("sqlite_home") or environment.get("CODEX_SQLITE_HOME"), config.get("log_dir"))
    return SandboxNeeds(
        state=(str(home), *(folder for folder in moved if isinstance(folder, str) and folder.startswith("/"))),
        logins=(str(home / "auth.json"),),
        urls=(endpoint,) if endpoint else _urls(config),
    )


def _urls(config: dict[str, Any]) -> tuple[str, ...]:
    login = (str(config.get("chatgpt_base_url", _CHATGPT)), _LOGIN)
    with suppress(LookupError, TypeError):
        provider = config["model_providers"][config["model_provider"]]
        return (str(provider["base_url"]), *(login if provider.get("requires_openai_auth") else ()))
    return (str(config.get("openai_base_url", _API)), *login)
