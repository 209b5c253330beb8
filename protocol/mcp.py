"""Messages for `mcp.server`, which serves the bags' tools to sessions."""

from typing import Any, Literal

from barry.protocol.messages import Request
from barry.protocol.policy import OAuthClient, PackedBag, Role, Tool, Value

ADDRESS = "mcp.server"

REMOTE_VARIABLE = "BARRY_REMOTE"


class ToolSpec(Value):
    """A tool as its bag describes it."""

    namespace: str
    name: str
    description: str
    access: Literal["read", "write"]
    input_schema: dict[str, Any]
    roles: dict[str, Role] | None = {}
    """The arguments that the guards must judge, and as what. None means that their names decide."""
    server: str | None = None
    """None for a Python tool."""
    relayed: dict[str, Any] = {}
    """The rest of an upstream's description, such as `outputSchema`."""


class Login(Value):
    """Where an identity's OAuth tokens are, and the key to them."""

    folder: str
    key: str
    command: str


class Remote(Value):
    url: str
    headers: dict[str, str]
    login: Login | None
    client: OAuthClient | None


class Problem(Value):
    server: str | None
    cause: str
    is_fatal: bool = True
    """If not, one tool is left out, and the others work."""


class ToolDescriptions(Value):
    tools: list[ToolSpec]
    problems: list[Problem]


class DescribeTools(Request[ToolDescriptions], tag="mcp.describe_tools"):
    timeout = 120
    bag: PackedBag
    identity: str
    """Empty for a bag that is only being examined, which is given no secret."""
    workspace: str


class FindTool(Request[Tool | None], tag="mcp.find_tool"):
    """The tool that a session knows by this name."""

    session: str
    name: str


class ToolOutput(Value):
    text: str
    failed: bool


class CallTool(Request[ToolOutput], tag="mcp.call_tool"):
    """Runs a tool on the owner's authority, outside any session."""

    timeout = 60
    bag: PackedBag
    identity: str
    name: str
    arguments: dict[str, Any]
    workspace: str
    server: str | None = None
