"""Messages for `mcp.server`, which serves the bags' tools to sessions."""

from typing import Any, Literal

from protocol.messages import Request
from protocol.policy import PackedBag, Value

ADDRESS = "mcp.server"

Role = Literal["read", "write", "shell", "url"]


class ToolSpec(Value):
    """A tool as its bag describes it."""

    namespace: str
    name: str
    description: str
    access: Literal["read", "write"]
    input_schema: dict[str, Any]
    roles: dict[str, Role] = {}
    """The arguments that the guards must judge, and as what."""


class DescribeTools(Request[list[ToolSpec]], tag="mcp.describe_tools"):
    to = ADDRESS
    timeout = 60
    bag: PackedBag
    identity: str


class ToolOutput(Value):
    text: str
    failed: bool


class CallTool(Request[ToolOutput], tag="mcp.call_tool"):
    """Runs a tool on the owner's authority, outside any session."""

    to = ADDRESS
    timeout = 60
    bag: PackedBag
    identity: str
    name: str
    arguments: dict[str, Any]
    workspace: str
