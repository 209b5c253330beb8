"""Where Antigravity keeps its files, and what it needs of a sandbox."""

import sys
from collections.abc import Mapping
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.launching import macos_keychain
from barry.protocol.policy import Policy

_HOSTS = """
    accounts.google.com oauth2.googleapis.com www.googleapis.com cloudcode-pa.googleapis.com
    daily-cloudcode-pa.googleapis.com generativelanguage.googleapis.com
""".split()
_LOGIN = "antigravity-cli/antigravity-oauth-token"


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    folder = Path(policy.user_home, ".gemini")
    urls = tuple(f"https://{host}" for host in _HOSTS)
    return SandboxNeeds(state=(str(folder), *macos_keychain(policy)), logins=(str(folder / _LOGIN),), urls=urls)


def login_variables(policy: Policy) -> dict[str, str]:
    """A Linux sandbox hides the keyring. Over ssh, Antigravity keeps its login in a file instead."""
    return {"SSH_CONNECTION": "127.0.0.1 0 127.0.0.1 0"} if policy.sandboxed and sys.platform == "linux" else {}


def login_notices(policy: Policy) -> list[str]:
    is_missing = login_variables(policy) and not Path(policy.user_home, ".gemini", _LOGIN).exists()
    return ["the sandbox hides the keyring, so Antigravity asks you to sign in once more"] if is_missing else []
