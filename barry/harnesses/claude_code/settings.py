"""Where Claude Code keeps its files, and what it needs of a sandbox."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.launching import user_folder
from barry.protocol.policy import Policy

_API = "https://api.anthropic.com"
_LOGIN = "https://platform.claude.com"
_BASE_URLS = tuple(f"ANTHROPIC_{provider}BASE_URL" for provider in ("", "BEDROCK_", "VERTEX_", "FOUNDRY_"))


def claude_folder(policy: Policy, environment: Mapping[str, str]) -> Path:
    return user_folder(policy, environment, "CLAUDE_CONFIG_DIR", ".claude")


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home, folder = Path(policy.user_home), claude_folder(policy, environment)
    models = [endpoint] if endpoint else [*_base_urls(environment, folder)] or [_API]
    return SandboxNeeds(
        state=(str(folder), str(home / ".cache/claude-cli-nodejs")),
        logins=(str(folder / ".credentials.json"),),
        # Claude Code rewrites this file at every start, but it lists MCP servers that a later session would run.
        copied=(str((folder if environment.get("CLAUDE_CONFIG_DIR") else home) / ".claude.json"),),
        urls=(*models, _LOGIN),
    )


def _base_urls(environment: Mapping[str, str], folder: Path) -> Iterator[str]:
    variables = dict(environment)
    with suppress(OSError, ValueError, LookupError, TypeError):
        variables |= json.loads((folder / "settings.json").read_bytes())["env"]
    yield from (str(variables[name]) for name in _BASE_URLS if variables.get(name))
