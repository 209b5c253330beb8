"""Where Antigravity keeps its files, and what it needs of a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.protocol.policy import Policy

_HOSTS = """
    accounts.google.com oauth2.googleapis.com www.googleapis.com cloudcode-pa.googleapis.com
    daily-cloudcode-pa.googleapis.com generativelanguage.googleapis.com
""".split()


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    folder = Path(policy.user_home, ".gemini")
    urls = tuple(f"https://{host}" for host in _HOSTS)
    return SandboxNeeds(state=(str(folder),), logins=(str(folder / "oauth_creds.json"),), urls=urls)
