"""Judges a tool that another MCP server or a plugin has added to a harness, as an upstream server's tool is judged."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from barry.bags.arguments import Folders, effects_of
from barry.protocol.mcp import ToolSpec
from barry.protocol.policy import Call, Tool
from barry.wording import snake_case

_MCP_NAME = re.compile(r"mcp__(.+?)__(.+)")
_READING = re.compile(
    r"(\w+_)?(get|list|read|search|find|fetch|view|show|describe|info|tree|stat|status|diff|log|navigate)(_\w+)?"
)
_WRITING = re.compile(r"(\A|_)(write|create|update|delete|remove|move|edit|replace|set|save|append|put|post)(_|\Z)")


class AddedTool(NamedTuple):
    server: str
    """`plugin` for a tool that no MCP server provides."""
    name: str

    @classmethod
    def of_mcp(cls, name: str) -> "AddedTool | None":
        return cls(*match.groups()) if (match := _MCP_NAME.fullmatch(name)) else None

    def call(self, arguments: Mapping[str, Any], workspace: str) -> Call:
        """A hook isn't told which tools are read-only, so each is a write tool.

        Only what it does with a path or a URL goes by its name, or a tool that reads would be kept from any file
        outside the workspace.
        """
        words = snake_case(self.name)
        only_reads = _READING.fullmatch(words) and not _WRITING.search(words)
        spec = ToolSpec(self.server, self.name, "", "read" if only_reads else "write", {}, roles=None)
        # A harness writes `my-db` as `my_db`, and a rule may have either.
        spellings = (f"{self.server}:{self.name}", self.name)
        kinds = tuple(dict.fromkeys(form for it in spellings for form in (it, it.replace("_", "-"))))
        tool = Tool(spellings[0], kinds=kinds, server_names=(self.server,))
        return replace(effects_of(spec, arguments, Folders(workspace)), tool=tool)
