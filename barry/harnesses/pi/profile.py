"""The user's own pi folder, which Barry only reads."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.importing.configurations import json_with_comments
from barry.protocol.policy import Policy


class Profile:
    def __init__(self, policy: Policy, environment: Mapping[str, str]) -> None:
        self._policy, self._environment = policy, environment
        self.folder = self._locate(environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")

    def read(self, name: str | Path) -> dict[str, Any]:
        """Empty if the file is missing or broken, which is for pi to report. pi allows comments."""
        with suppress(OSError, ValueError):
            path = self.folder / name
            written = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
            if isinstance(content := json_with_comments(written), dict):
                return content
        return {}

    def file_with_server(self, name: str) -> Path | None:
        """The user's or the repository's, if either has an MCP server of that name."""
        for path in (self.folder / "mcp.json", Path(self._policy.workspace, ".pi/mcp.json")):
            if isinstance(servers := self.read(path).get("mcpServers"), dict) and name in servers:
                return path
        return None

    def conversations(self) -> Path:
        """Where pi saves those of this workspace, unless the repository says otherwise."""
        if moved := self._environment.get("PI_CODING_AGENT_SESSION_DIR") or self.read("settings.json").get(
            "sessionDir"
        ):
            return self._locate(str(moved))
        name = re.sub(r"[/\\:]", "-", self._policy.workspace.removeprefix("/"))
        return self.folder / "sessions" / f"--{name}--"

    def _locate(self, path: str) -> Path:
        in_home = path == "~" or path.startswith("~/")
        return Path(self._policy.workspace, self._policy.user_home + path[1:] if in_home else path)
