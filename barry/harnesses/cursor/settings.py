"""Where Cursor keeps its files, and what it needs of a sandbox."""

from collections.abc import Mapping
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.launching import macos_keychain, user_folder
from barry.protocol.policy import Policy

CONFIG_FOLDER = "CURSOR_CONFIG_DIR"
SETTINGS = "cli-config.json"
_HOSTS = (
    "cursor.com",
    *(f"{name}.cursor.sh" for name in "api2 api3 api5 authenticate authentication prod.authentication".split()),
    *(f"{name}.{region}api5.cursor.sh" for name in ("agent", "agentn") for region in ("", "us.", "global.")),
)


def cursor_folder(policy: Policy, environment: Mapping[str, str]) -> Path:
    return user_folder(policy, environment, CONFIG_FOLDER, ".cursor")


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home = Path(policy.user_home)
    return SandboxNeeds(
        state=(str(home / ".cursor"), str(cursor_folder(policy, environment)), *macos_keychain(policy)),
        logins=(str(home / ".config/cursor/auth.json"),),
        urls=tuple(f"https://{host}" for host in _HOSTS),
    )
