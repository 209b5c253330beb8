"""Where Codex keeps its files, what it needs of a sandbox, and how settings are passed on its command line."""

import glob
import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.launching import macos_keychain
from barry.policy.patterns import quoted
from barry.protocol.policy import Policy

Settings = dict[str, Any]
"""By dotted key. Codex splits a key at every dot, so a name that may hold one goes in a table as the value."""

_API = "https://api.openai.com"
_CHATGPT = "https://chatgpt.com"
_LOGIN = "https://auth.openai.com"
_ANSWERS = """
    model model_reasoning_effort plan_mode_reasoning_effort service_tier personality tui notice approvals_reviewer
    projects.*.trust_level hooks.state mcp_servers.*.tools.*.approval_mode
"""


def codex_home(environment: Mapping[str, str], workspace: str = "") -> Path:
    return Path(workspace, environment.get("CODEX_HOME") or Path(environment.get("HOME") or Path.home(), ".codex"))


def saved_lines_with(text: str, home: Path, conversation: str) -> Iterator[bytes]:
    """The lines of a saved conversation that contain `text`."""
    needle = text.encode()
    for path in home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(conversation)}.jsonl"):
        with suppress(OSError), path.open("rb") as file:
            yield from (line for line in file if needle in line)


def as_flags(settings: Settings) -> list[str]:
    """`-c` flags outrank Codex's files, and are merged with them table by table."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    match value:
        case dict():
            return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home = codex_home(environment, policy.workspace)
    config: dict[str, Any] = {}
    with suppress(OSError, ValueError):  # Codex reports a broken file itself
        config = tomllib.loads((home / "config.toml").read_text(encoding="utf-8"))
    moved = (config.get("sqlite_home") or environment.get("CODEX_SQLITE_HOME"), config.get("log_dir"))
    keychain = macos_keychain(policy) if config.get("cli_auth_credentials_store", "file") != "file" else []
    return SandboxNeeds(
        state=(str(home), *(it for it in moved if isinstance(it, str) and it.startswith("/")), *keychain),
        logins=(str(home / "auth.json"),),
        answers={str(home / "config.toml"): _ANSWERS, str(home / "rules/default.rules"): ""},
        loaded=(f"{quoted(home)}/{{AGENTS.md,AGENTS.override.md,prompts}}", f"{quoted(home)}/skills/[!.]*"),
        urls=(endpoint,) if endpoint else _urls(config),
    )


def _urls(config: dict[str, Any]) -> tuple[str, ...]:
    login = (str(config.get("chatgpt_base_url", _CHATGPT)), _LOGIN)
    with suppress(LookupError, TypeError):
        provider = config["model_providers"][config["model_provider"]]
        return (str(provider["base_url"]), *(login if provider.get("requires_openai_auth") else ()))
    return (str(config.get("openai_base_url", _API)), *login)


def key_files(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    return [codex_home(environment, policy.workspace) / "config.toml"]
