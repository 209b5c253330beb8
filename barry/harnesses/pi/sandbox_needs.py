"""What pi itself needs of a sandbox."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.pi.profile import Profile
from barry.harnesses.pi.providers import provider_urls
from barry.protocol.policy import Policy

# Each can name a program, or trust one, that a later session would run.
_SETTINGS = ("settings.json", "models.json", "mcp.json", "trust.json")


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    profile = Profile(policy, environment)
    return SandboxNeeds(
        programs=tuple(_installation(environment.get("PATH"))),
        state=(str(profile.folder), str(profile.conversations())),
        logins=tuple(str(profile.folder / name) for name in ("auth.json", "mcp-auth.json")),
        copied=tuple(str(profile.folder / name) for name in _SETTINGS),
        urls=(endpoint,) if endpoint else provider_urls(profile, environment),
    )


def _installation(path: str | None) -> Iterator[str]:
    yield from filter(None, [shutil.which("node", path=path)])
    if program := shutil.which("pi", path=path):
        yield from (str(folder) for folder in Path(program).resolve().parents if folder.name == "node_modules")
