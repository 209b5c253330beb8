"""Where Claude Code keeps its files, and what it needs of a sandbox."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import Copy, SandboxNeeds, SettingsVariables
from barry.harnesses.launching import macos_keychain, user_folder
from barry.harnesses.repository_parts import commands_in
from barry.importing.configurations import read_document, table_at
from barry.policy.patterns import quoted
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.system.repositories import main_checkout

API = "https://api.anthropic.com"
_LOGIN = "https://platform.claude.com"
_BASE_URLS = tuple(f"ANTHROPIC_{provider}BASE_URL" for provider in ("", "BEDROCK_", "VERTEX_", "FOUNDRY_"))
_LOADED = "{CLAUDE.md,agents,commands,skills,rules,output-styles,scripts,local,*.sh,*.py,*.js,*.mjs,*.ts}"
_PREFERENCES = """
    theme editorMode verbose preferredNotifChannel diffTool autoCompactEnabled showExpandedTodos numStartups tipsHistory
    hasCompletedOnboarding lastOnboardingVersion lastReleaseNotesSeen firstStart* machineID userID seenNotifications
    hasSeen* hasUsed* hasReset* hasShown* has*Nudge* *Count *Dismissed *KeyBindingInstalled skillUsage pluginUsage
    oauthAccount primaryApiKey customApiKeyResponses projects.*.last* projects.*.hasCompletedProjectOnboarding
    projects.*.projectOnboardingSeenCount projects.*.exampleFiles*
"""
_LOOSENING = """
    mcpServers env apiKeyHelper *Accepted allowedTools projects.*.mcpServers projects.*.allowedTools
    projects.*.*Mcp* projects.*.*Accepted projects.*.*Approved
"""
_ANSWERS = """
    $schema model effortLevel theme outputStyle language editorMode verbose tui viewMode alwaysThinkingEnabled fastMode
    spinnerTipsEnabled prefersReducedMotion autoMemoryEnabled autoCompactEnabled skip*PermissionPrompt
    permissions.allow permissions.deny permissions.ask permissions.additionalDirectories permissions.defaultMode
    enabledMcpjsonServers disabledMcpjsonServers enableAllProjectMcpServers
"""
_LOCAL_SETTINGS = ".claude/settings.local.json"


def claude_folder(policy: Policy, environment: Mapping[str, str]) -> Path:
    return user_folder(policy, environment, "CLAUDE_CONFIG_DIR", ".claude")


def read_settings(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or broken, which is for Claude Code to report."""
    with suppress(Refusal):
        return read_document(path) if path.is_file() else {}
    return {}


def variables_in(settings: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in table_at(settings, "env").items()}


def settings_variables(policy: Policy, environment: Mapping[str, str]) -> SettingsVariables:
    workspace = Path(policy.workspace)
    files = (workspace / ".claude/settings.json", *(it / _LOCAL_SETTINGS for it in _projects(policy)[::-1]))
    return SettingsVariables(
        variables_in(read_settings(claude_folder(policy, environment) / "settings.json")),
        {name: value for file in files for name, value in variables_in(read_settings(file)).items()},
    )


def _projects(policy: Policy) -> list[Path]:
    """The workspace, and its main checkout if that is another folder."""
    workspace = Path(policy.workspace)
    return list(dict.fromkeys((workspace, main_checkout(workspace) or workspace)))


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    home, folder = Path(policy.user_home), claude_folder(policy, environment)
    settings = read_settings(folder / "settings.json")
    variables = {**environment, **variables_in(settings)}
    models = [endpoint] if endpoint else [variables[name] for name in _BASE_URLS if variables.get(name)] or [API]
    projects = list(map(str, _projects(policy)))
    scripts = (path for command in commands_in(settings) for path in files_named_in(command, policy))
    return SandboxNeeds(
        state=(str(folder), str(home / ".cache/claude-cli-nodejs"), *macos_keychain(policy)),
        logins=(str(folder / ".credentials.json"),),
        copied=(
            # Claude Code rewrites this file at every start, but it lists MCP servers that a later session would run.
            Copy(
                str((folder if environment.get("CLAUDE_CONFIG_DIR") else home) / ".claude.json"),
                _PREFERENCES,
                tuple(("projects", project, "hasTrustDialogAccepted") for project in projects),
                _LOOSENING,
            ),
        ),
        answers=dict.fromkeys((f"{folder}/settings.json", *(f"{it}/{_LOCAL_SETTINGS}" for it in projects)), _ANSWERS),
        loaded=(f"{quoted(folder)}/{_LOADED}", *(quoted(it) for it in scripts if it.is_relative_to(folder))),
        ignored=(f"**/{_LOCAL_SETTINGS}",),
        urls=(*models, _LOGIN),
    )


def files_named_in(command: str, policy: Policy) -> Iterator[Path]:
    """The files that one of the user's own commands names by their whole path."""
    with suppress(ValueError):
        for word in shlex.split(command):
            for start in ("~", "$HOME", "${HOME}"):
                word = policy.user_home + word.removeprefix(start) if word.startswith(f"{start}/") else word
            if os.path.isabs(word) and os.path.isfile(word):
                yield Path(word)


def key_files(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    """Where the user's own MCP servers are, which only a trusted session starts."""
    folder = claude_folder(policy, environment) if environment.get("CLAUDE_CONFIG_DIR") else Path(policy.user_home)
    return [folder / ".claude.json"] if policy.trust.is_given else []
