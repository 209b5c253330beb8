"""Settings as Codex's `-c` flags, which outrank its files and are merged with them table by table."""

import json
from typing import Any

Settings = dict[str, Any]
"""By dotted key. Codex splits a key at every dot, so a name that may hold one goes in a table as the value."""


def as_flags(settings: Settings) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    match value:
        case dict():
            return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
