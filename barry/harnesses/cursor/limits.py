"""Cursor's denials. Cursor applies them to its own tools in every session, and Barry to Barry's tools."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from barry.harnesses import limits
from barry.harnesses.cursor.settings import SETTINGS, cursor_folder
from barry.harnesses.limits import READERS, WRITERS, Limits, LimitsRequest
from barry.importing.configurations import json_with_comments
from barry.protocol.policy import HarnessRule, HarnessRules


def read_limits(request: LimitsRequest) -> Limits:
    paths = (
        cursor_folder(request.policy, request.environment) / SETTINGS,
        Path(request.policy.workspace, ".cursor/cli.json"),
    )
    rules: list[HarnessRules] = []
    for path in filter(Path.is_file, paths):
        with suppress(OSError, ValueError, LookupError, TypeError):  # Cursor itself complains of such a file
            settings = json_with_comments(path.read_text(encoding="utf-8-sig"))
            denials = msgspec.convert(settings["permissions"]["deny"], list[str])
            rules += request.rules(path, (it for text in denials for it in _translated(text, request)), is_loaded=True)
    return Limits(tuple(rules))


def _translated(text: str, request: LimitsRequest) -> Iterator[HarnessRule]:
    tool, _, content = text.removesuffix(")").partition("(")
    first, _, second = content.partition(":")
    start = re.match(r"/|~/|", content)
    assert start
    folder = {"/": "/", "~/": request.policy.user_home, "": request.policy.workspace}[start[0]]
    path = limits.gitignore_regex(folder, content[start.end() :], at_any_depth="/" not in content)
    rules = {
        "Shell": HarnessRule("deny", "command", ("Bash",), limits.wildcard_regex(f"{first} {second or '*'}"), text),
        "Read": HarnessRule("deny", "read", READERS, path, text),
        "Write": HarnessRule("deny", "write", WRITERS, path, text),
        "WebFetch": HarnessRule("deny", "url", ("WebFetch",), limits.host_regex(content), text),
        "Mcp": HarnessRule(
            "deny", "server", (), f"{limits.name_regex(first)}/{limits.name_regex(second or '*')}", text
        ),
    }
    if tool in rules:
        yield rules[tool]
