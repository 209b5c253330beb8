"""Where opencode keeps its files, and what the user's settings say."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from barry.importing.configurations import json_with_comments
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy

Json = dict[str, Any]

INLINE = "OPENCODE_CONFIG_CONTENT"
_FILES = ("opencode.json", "opencode.jsonc")
_JOINED = ("plugin", "instructions")


class OpencodeSettings:
    def __init__(self, policy: Policy, environment: Mapping[str, str]) -> None:
        self._environment, self._workspace, self._home = environment, Path(policy.workspace), Path(policy.user_home)
        self.config = self._xdg("CONFIG", ".config")
        self.data = self._xdg("DATA", ".local/share")
        self.state = self._xdg("STATE", ".local/state")
        self.cache = self._xdg("CACHE", ".cache")
        self.folders = [self.config, self._home / ".opencode", *self._named("OPENCODE_CONFIG_DIR")]
        """Those that hold the user's own settings, plugins and tools."""

    def is_on(self, variable: str) -> bool:
        return self._environment.get(variable, "").lower() in ("1", "true")

    def inline(self) -> Json:
        try:
            return dict(json_with_comments(self._environment.get(INLINE, "")))
        except (ValueError, TypeError, RecursionError) as error:
            raise Refusal(f"{INLINE} is not a JSON object ({error}), so Barry can't add to it.") from None

    def read(self, *, with_repository: bool) -> Json:
        """All of them, in opencode's order. What it fetches from an organisation's server is missing."""
        paths = [*(self.config / name for name in ("config.json", *_FILES)), *self._named("OPENCODE_CONFIG")]
        paths += self.repository_files() if with_repository else []
        paths += [folder / name for folder in self.folders[1:] for name in _FILES]
        config = reduce(merged, [*map(self.load, paths), self.inline()])
        with suppress(KeyError, ValueError, RecursionError):  # opencode skips one that isn't JSON too
            config = merged(config, {"permission": json.loads(self._environment["OPENCODE_PERMISSION"])})
        return config

    def repository(self) -> Json:
        """The repository's settings alone. Raises `Refusal`."""
        return reduce(merged, map(self.parse, self.repository_files()), {})

    def repository_files(self) -> list[Path]:
        above = [] if self.is_on("OPENCODE_DISABLE_PROJECT_CONFIG") else list(self._up_to_the_repository())
        folders = [*reversed(above), *(folder / ".opencode" for folder in above)]
        return [
            folder / name
            for folder in folders
            if folder not in self.folders
            for name in _FILES
            if (folder / name).is_file()
        ]

    def load(self, path: Path) -> Json:
        """opencode itself complains of a file that can't be read, if it loads that file."""
        with suppress(Refusal):
            return self.parse(path)
        return {}

    def parse(self, path: Path) -> Json:
        try:
            text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
            filled = re.sub(r"\{env:([^}]+)\}", lambda found: self._environment.get(found[1], ""), text)
            return dict(json_with_comments(filled))
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise Refusal(f"{path} can't be read ({error}), so Barry can't hold opencode to its rules.") from None

    def _xdg(self, kind: str, default: str) -> Path:
        return next(iter(self._named(f"XDG_{kind}_HOME")), self._home / default) / "opencode"

    def _named(self, variable: str) -> list[Path]:
        return [self._workspace / path] if (path := self._environment.get(variable)) else []

    def _up_to_the_repository(self) -> Iterator[Path]:
        for folder in (self._workspace, *self._workspace.parents):
            yield folder
            if (folder / ".git").exists():
                return


def merged(earlier: Json, later: Json) -> Json:
    result = dict(earlier)
    for key, value in later.items():
        match result.get(key), value:
            case dict(old), dict():
                result[key] = merged(old, value)
            case list(old), list() if key in _JOINED:
                result[key] = old + value
            case _:
                result[key] = value
    return result
