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

_RESOURCE_LISTS = ("list_mcp_resources", "list_mcp_resource_templates")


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
        "read_mcp_resource": NativeTool(native_tools.CONVERSATION_ONLY, native_tools.reads_resource("uri")),
        **dict.fromkeys(_RESOURCE_LISTS, NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)
