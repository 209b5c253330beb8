"""pi's own tools, and what a call to each touches. The extension sends each `path` as pi will open it."""

from functools import partial

from barry.harnesses import native_tools
from barry.harnesses.adapter import SERVER
from barry.harnesses.native_tools import NativeTool, NativeTools
from barry.policy import tools

BARRY_PREFIX = f"mcp__{SERVER}__"
UNREADABLE_SHELL = "powershell"
"""Left out of the table, and so denied under a bound, as the guards read only a POSIX shell's commands."""
SEARCHES = ("grep", "find", "ls")
"""Off by default, since pi searches with its shell."""

# Under a bound these reach Barry's server alone, which judges them.
_RESOURCES = ("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource")


# Unlike some harnesses, pi keeps the white space around a path.
_opens = partial(native_tools.opens, "path", spellings=lambda path: [path])

TOOLS = NativeTools(
    {
        "bash": NativeTool(tools.SHELL, native_tools.runs("command")),
        "read": NativeTool(tools.READ, _opens("read")),
        "write": NativeTool(tools.WRITE, _opens("write")),
        "edit": NativeTool(tools.EDIT, _opens("write")),
        "grep": NativeTool(tools.GREP, native_tools.searches("path", "glob", resolve=str)),
        "find": NativeTool(tools.GLOB),
        "ls": NativeTool(tools.GLOB),
        **dict.fromkeys(_RESOURCES, NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)
