"""What a repository holds for the harnesses to load, and a digest of each part of it that runs code."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from barry.importing.configurations import read_document
from barry.policy.tracked import run_git
from barry.protocol.identities import RepositoryPart
from barry.protocol.messages import Refusal
from barry.system.repositories import repository_root


class _Location(NamedTuple):
    harnesses: str
    kind: str
    names: str


_LOCATIONS = (
    _Location("claude-code", "settings", ".claude/settings.json .claude/settings.local.json"),
    _Location("claude-code", "MCP servers", ".mcp.json"),
    _Location("claude-code", "hooks", ".claude/hooks"),
    _Location("claude-code", "plugins", ".claude/plugins"),
    _Location("claude-code", "commands", ".claude/commands"),
    _Location("claude-code", "agents", ".claude/agents"),
    _Location("claude-code", "rules", ".claude/rules .claude/output-styles"),
    _Location("claude-code opencode", "skills", ".claude/skills"),
    _Location("codex opencode pi", "skills", ".agents/skills"),
    _Location("codex", "settings", ".codex/config.toml .codex/hooks.json"),
    _Location("codex", "hooks", ".codex/hooks"),
    _Location("codex", "plugins", ".agents/plugins"),
    _Location("codex", "agents", ".codex/agents"),
    _Location("codex", "rules", ".codex/rules"),
    _Location("opencode", "settings", "opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc"),
    _Location("opencode", "settings", "tui.json tui.jsonc .opencode/tui.json .opencode/tui.jsonc"),
    _Location("opencode", "plugins", ".opencode/plugin .opencode/plugins .opencode/tool .opencode/tools"),
    _Location("opencode", "packages", ".opencode/package.json"),
    _Location("opencode", "commands", ".opencode/command .opencode/commands"),
    _Location("opencode", "agents", ".opencode/agent .opencode/agents .opencode/mode .opencode/modes"),
    _Location("opencode", "skills", ".opencode/skill .opencode/skills"),
    _Location("pi", "settings", ".pi/settings.json"),
    _Location("pi", "MCP servers", ".pi/mcp.json"),
    _Location("pi", "plugins", ".pi/extensions"),
    _Location("pi", "commands", ".pi/prompts"),
    _Location("pi", "skills", ".pi/skills"),
    _Location("pi", "rules", ".pi/SYSTEM.md .pi/APPEND_SYSTEM.md .pi/themes"),
)
_DOCUMENTS, _CODE = ("settings", "MCP servers", "packages"), ("hooks", "plugins")
_INERT_SETTINGS = frozenset(
    """
    $schema permissions permission model theme outputStyle effortLevel model_reasoning_effort spinnerTipsEnabled
    includeCoAuthoredBy attribution defaultModel defaultThinkingLevel enabledMcpjsonServers disabledMcpjsonServers
    enableAllProjectMcpServers
    """.split()
)
"""Any other key counts as code, since each release of a harness brings new ways to name a program."""
_OPENCODES_OWN_PACKAGE = "@opencode-ai/plugin"
_CODE_IN_TEXT = re.compile(rb"!`|```!|(?m:^\s*[\"']?(hooks|mcpServers|mcp_servers)\b)|\[+(hooks|mcp_servers)\b")
"""A command, a skill or an agent can run a shell as it loads, and can bring hooks and servers of its own."""
_SCRIPTS_NAME = re.compile(rb"(?<![\w./-])[\w./-]{1,200}\.(?:\w{0,2}sh|py|[cm]?js|rb|pl)\b")
_TEXT_SUFFIXES = (".md", ".toml", ".json")
_FOLDER_VARIABLE = re.compile(r"\A(\$\{?\w+\}?|\$\(git rev-parse --show-toplevel\))/")
_NOT_ENTERED = ("node_modules", "__pycache__", ".git", ".venv")
_MOST_FILES, _LARGEST_TEXT = 10_000, 4 << 20
_NESTED_INSTRUCTIONS = {"claude-code": "CLAUDE.md", "opencode": "AGENTS.md"}


def repository_parts(workspace: str, user_home: str) -> list[RepositoryPart]:
    """Those in the workspace and the folders above it, but not the user's own. Raises `Refusal`."""
    folders = (Path(workspace), *Path(workspace).parents)
    return [
        _part(location, folder, name, workspace)
        for folder in folders
        if not Path(user_home).is_relative_to(folder)
        for location in _LOCATIONS
        for name in location.names.split()
        if os.path.exists(folder / name)
    ]


def nested_instructions(workspace: str) -> list[RepositoryPart]:
    """The tracked instruction files of subfolders, which a harness loads once it works there."""
    harnesses = {name: harness for harness, name in _NESTED_INSTRUCTIONS.items()}
    listing = b""
    with suppress(Refusal):
        if repository_root(Path(workspace)):
            listing = run_git(Path(workspace), os.environ, "ls-files", "-z", *(f"*/{it}" for it in harnesses)) or b""
    paths = (path for path in os.fsdecode(listing).split("\0") if path and path != ".claude/CLAUDE.md")
    return [RepositoryPart(path, "instructions", (harnesses[os.path.basename(path)],)) for path in paths]


def _part(location: _Location, folder: Path, name: str, workspace: str) -> RepositoryPart:
    path, commands, code = folder / name, [], dict[str, bytes]()
    if location.kind in _DOCUMENTS:
        if settings := _settings_with_code(path):
            commands = list(dict.fromkeys(commands_in(settings)))
            code = {name: json.dumps(settings, sort_keys=True, default=str).encode()}
            scripts = (script for command in commands for script in _files_named(command, folder))
            code |= {str(script.relative_to(folder)): _digest_of(script) for script in scripts}
    else:
        files = [file for file in _files_in(path) if location.kind in _CODE or _holds_code(file)]
        files += [script for file in files if location.kind in _CODE for script in _scripts_named_in(file, folder)]
        code = {str(file.relative_to(folder)): _digest_of(file) for file in files}
    digest = hashlib.sha256(repr(sorted(code.items())).encode()).hexdigest() if code else None
    harnesses = tuple(location.harnesses.split())
    return RepositoryPart(os.path.relpath(path, workspace), location.kind, harnesses, tuple(commands), digest)


def _settings_with_code(path: Path) -> dict[str, Any]:
    try:
        document = read_document(path) if path.is_file() else {}
    except Refusal:  # the harness may make more of it
        return {"unreadable": _digest_of(path)}
    if isinstance(packages := document.get("dependencies"), dict):
        document["dependencies"] = {name: it for name, it in packages.items() if name != _OPENCODES_OWN_PACKAGE}
    return {key: value for key, value in document.items() if key not in _INERT_SETTINGS and value not in ({}, [])}


def commands_in(value: Any) -> Iterator[str]:
    """Each program, plugin or server that the settings name."""
    pending = [value]
    for item in pending:
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
            if words := _texts(item.get("command")):
                arguments = words[1:] + _texts(item.get("args"))
                yield shlex.join([words[0], *arguments]) if arguments else words[0]
            for key in ("url", "apiKeyHelper", "plugin", "extensions", "packages", "notify"):
                yield from _texts(item.get(key))


def _texts(value: Any) -> list[str]:
    return [it for it in (value if isinstance(value, list) else [value]) if isinstance(it, str)]


def _files_named(command: str, folder: Path) -> Iterator[Path]:
    """The scripts in the repository that a command names."""
    words = [command]
    with suppress(ValueError):
        reader = shlex.shlex(command, posix=True, punctuation_chars=True)
        reader.whitespace_split, reader.commenters = True, ""
        words = [part for word in reader for part in dict.fromkeys((word, *re.split(r"[\s;&|]+", word)))]
    names = [_FOLDER_VARIABLE.sub("", word.removeprefix("file://")) for word in words]
    starts = [folder, *(folder / name for before, name in pairwise(names) if before in ("cd", "-C"))]
    for path in (Path(os.path.normpath(start / name)) for start in starts for name in names):
        is_installed = not set(path.parts).isdisjoint(_NOT_ENTERED)
        if path.is_relative_to(folder) and not is_installed and os.path.isfile(path) and _is_a_script(path):
            yield path


def _scripts_named_in(plugin: Path, folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        names = _SCRIPTS_NAME.findall(plugin.read_bytes()) if plugin.stat().st_size <= _LARGEST_TEXT else []
        yield from _files_named(shlex.join(os.fsdecode(name).lstrip("/") for name in names), folder)


def _is_a_script(path: Path) -> bool:
    """A command may name its data too, such as a database, which changes all the time."""
    return os.access(path, os.X_OK) or bool(re.fullmatch(r"|\.(\w*sh|py|[cm]?[jt]s|rb|pl|php|go)", path.suffix))


def _files_in(path: Path) -> list[Path]:
    def walk() -> Iterator[Path]:
        for folder, folders, names in os.walk(path, followlinks=True):
            folders[:] = [name for name in folders if name not in _NOT_ENTERED]
            yield from (Path(folder, name) for name in (*folders, *names))

    if len(paths := [path, *islice(walk(), _MOST_FILES)]) > _MOST_FILES:
        raise Refusal(f"{path} has more than {_MOST_FILES:,} files, so Barry can't tell whether its code has changed.")
    return list(filter(os.path.isfile, paths))


def _holds_code(path: Path) -> bool:
    if path.suffix not in _TEXT_SUFFIXES:
        return False
    with suppress(OSError):
        return path.stat().st_size > _LARGEST_TEXT or bool(_CODE_IN_TEXT.search(path.read_bytes()))
    return False


def _digest_of(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return b""
