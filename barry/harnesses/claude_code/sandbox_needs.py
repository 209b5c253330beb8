"""What Claude Code itself needs of a sandbox."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.protocol.policy import Policy

_API = "https://api.anthropic.com"
_LOGIN = "https://platform.claude.com"
_BASE_URLS = tuple(f"ANTHROPIC_{provider}BASE_URL" for provider in ("", "BEDROCK_", "VERTEX_", "FOUNDRY_"))


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home, moved = Path(policy.user_home), environment.get("CLAUDE_CONFIG_DIR")
    folder = Path(policy.workspace, moved) if moved else home / ".claude"
    models = [endpoint] if endpoint else [*_base_urls(environment, folder)] or [_API]
    return SandboxNeeds(
        state=(str(folder), str(home / ".cache/claude-cli-nodejs")),
        logins=(str(folder / ".credentials.json"),),
        # It rewrites this at every start, but it also lists MCP servers, which a later session would run.
        copied=(str((folder if moved else home) / ".claude.json"),),
        urls=(*models, _LOGIN),
    )


def _base_urls(environment: Mapping[str, str], folder: Path) -> Iterator[str]:
    variables = dict(environment)
    with suppress(OSError, ValueError, LookupError, TypeError):
        variables |= json.loads((folder / "settings.json").read_bytes())["env"]
    yield from (str(variables[name]) for name in _BASE_URLS if variables.get(name))
