"""Compares two editions of a JSON or TOML settings file, key by key. The watcher loads this too."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

Key = tuple[str, ...]
MISSING: Any = object()


def parse_settings(name: str, content: bytes) -> dict[str, Any]:
    """Raises `ValueError`."""
    text = content.decode("utf-8-sig")
    try:
        settings = tomllib.loads(text) if name.endswith(".toml") else json.loads(text.strip() or "{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(settings, dict):
        raise ValueError("it is not a table of settings")
    return settings


def changed_settings(before: Any, after: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Each innermost key that differs, with its new value, or with `MISSING`."""
    old, new = (dict[str, Any]() if it is MISSING else it for it in (before, after))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys((*old, *new)):
            yield from changed_settings(old.get(name, MISSING), new.get(name, MISSING), (*key, name))
    elif before != after:
        yield key, after


def value_at(settings: Any, key: Key | str) -> Any:
    """None if it is missing. A key in one string has dots between its levels."""
    for name in key.split(".") if isinstance(key, str) else key:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings


def is_among(key: Key, patterns: str) -> bool:
    """Each word of `patterns` is a key, with dots between its levels, and covers all beneath it. `*` is any text."""
    return any(
        len(levels := pattern.split(".")) <= len(key)
        and all(re.fullmatch(level.replace("*", ".*"), name) for level, name in zip(levels, key, strict=False))
        for pattern in patterns.split()
    )
