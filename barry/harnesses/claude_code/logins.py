"""Claude Code's logins that need what a sandbox hides, and the settings that send it to a relay instead."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from barry.harnesses.adapter import OutsideLogin
from barry.harnesses.claude_code.settings import API, claude_folder, files_named_in, read_settings, variables_in
from barry.harnesses.launching import ENDPOINT_KEY
from barry.protocol.policy import Policy

_CLOUDS: tuple[Literal["bedrock", "vertex", "foundry"], ...] = ("bedrock", "vertex", "foundry")
_OUTRANK_THE_HELPER = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", ENDPOINT_KEY)
_CHOSEN_BY_A_REPOSITORY = re.compile(r"CLAUDE_CODE_USE_\w+|AWS_(REGION|PROFILE)|ANTHROPIC_FOUNDRY_RESOURCE")
"""The relay runs outside the sandbox, so a trusted repository may choose a cloud, but no address, file or program."""
_LARGEST_SCRIPT = 64 << 10


def outside_login(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> OutsideLogin | None:
    settings = read_settings(claude_folder(policy, environment) / "settings.json")
    variables = {**environment, **variables_in(settings), **_chosen_by_the_repository(policy)}
    for cloud in () if endpoint else _CLOUDS:
        if _is_on(variables.get(f"CLAUDE_CODE_USE_{cloud.upper()}")):
            if _is_on(variables.get(f"CLAUDE_CODE_SKIP_{cloud.upper()}_AUTH")) or _works_inside(cloud, variables):
                return None
            command = settings.get("awsCredentialExport") if cloud == "bedrock" else None
            login = OutsideLogin(cloud, variables, variables.get(f"ANTHROPIC_{cloud.upper()}_BASE_URL"), command)
            return login._replace(files=_files_of(login, policy))
    if not isinstance(helper := settings.get("apiKeyHelper"), str) or any(map(variables.get, _OUTRANK_THE_HELPER)):
        return None
    login = OutsideLogin("helper", variables, endpoint or variables.get("ANTHROPIC_BASE_URL") or API, helper)
    return login._replace(files=_files_of(login, policy))


def through_relay(login: OutsideLogin, url: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The variables and the settings that send Claude Code to the relay, with no credential of its own."""
    if login.kind == "helper":
        return {"ANTHROPIC_BASE_URL": url}, {"apiKeyHelper": "echo added-by-barry"}
    cloud = login.kind.upper()
    variables = {f"ANTHROPIC_{cloud}_BASE_URL": url, f"CLAUDE_CODE_SKIP_{cloud}_AUTH": "1"}
    emptied = ("AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_RESOURCE")
    return variables | {name: "" for name in emptied if login.environment.get(name)}, {}


def _is_on(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


def _works_inside(cloud: str, variables: Mapping[str, str]) -> bool:
    """Of Azure's logins, only that of its CLI needs a file. A service principal's needs variables, or a network."""
    uses_the_cli = shutil.which("az", path=variables.get("PATH")) and not variables.get("AZURE_CLIENT_ID")
    return cloud == "foundry" and not (uses_the_cli or variables.get("ANTHROPIC_FOUNDRY_API_KEY"))


def _chosen_by_the_repository(policy: Policy) -> dict[str, str]:
    files = (Path(policy.workspace, ".claude", name) for name in ("settings.json", "settings.local.json"))
    chosen = (item for path in files if policy.trust.is_given for item in variables_in(read_settings(path)).items())
    return {name: it for name, it in chosen if _CHOSEN_BY_A_REPOSITORY.fullmatch(name) and re.fullmatch(r"[\w-]*", it)}


def _files_of(login: OutsideLogin, policy: Policy) -> tuple[str, ...]:
    """The user's own files that hold the login or its script, which must be neither read nor changed from inside."""
    named = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR")
    paths = [os.path.abspath(path) for name in named if (path := login.environment.get(name))]
    for file in files_named_in(login.command or "", policy):
        is_a_program = file.stat().st_size > _LARGEST_SCRIPT or file.resolve().is_relative_to("/usr")
        paths += [] if is_a_program else [str(file)]
    return tuple(paths)
