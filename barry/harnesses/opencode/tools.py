"""opencode's own tools, and what a call to each touches."""

import posixpath
import re
from functools import partial

from barry.harnesses import native_tools
from barry.harnesses.adapter import SERVER
from barry.harnesses.native_tools import Arguments, NativeTool, NativeTools, text_argument
from barry.policy import tools
from barry.protocol.policy import Call, FileUse

BARRY_PREFIX = f"{SERVER}_"

# `invalid` stands in for a call to a tool that isn't offered, and only says so.
_CONVERSATION_TOOLS = """
    todowrite skill question plan_exit invalid list_mcp_resources list_mcp_resource_templates
""".split()
_PATCH_HEADING = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)", re.MULTILINE)
# What JavaScript's `trim` removes, which is not what Python's `strip` does.
_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


def _literal(path: str) -> str:
    """To opencode `~` and `file:` are names like any other, so `~/../x` is in the workspace."""
    return posixpath.join(".", path)


def _bash(arguments: Arguments) -> Call:
    folder = text_argument(arguments, "workdir", "")
    return Call(
        commands=(text_argument(arguments, "command", ""),),
        cwd=_literal(posixpath.normpath(folder)) if folder else None,
    )


def _patch(arguments: Arguments) -> Call:
    paths = (path.strip(_SPACE) for path in _PATCH_HEADING.findall(text_argument(arguments, "patchText")))
    return Call(files=tuple(FileUse(_literal(path), "write") for path in dict.fromkeys(paths)))


_opens = partial(native_tools.opens, "filePath", spellings=lambda path: [_literal(path)])
TOOLS = NativeTools(
    {
        "bash": NativeTool(tools.SHELL, _bash),
        "read": NativeTool(tools.READ, _opens("read")),
        "lsp": NativeTool(tools.READ, _opens("read")),
        "write": NativeTool(tools.WRITE, _opens("write")),
        "edit": NativeTool(tools.EDIT, _opens("write")),
        "apply_patch": NativeTool(native_tools.PATCH, _patch),
        "glob": NativeTool(tools.GLOB),
        "grep": NativeTool(tools.GREP, native_tools.searches("path", "include", resolve=_literal)),
        "webfetch": NativeTool(tools.FETCH, native_tools.fetches("url")),
        "websearch": NativeTool(tools.SEARCH),
        "task": NativeTool(native_tools.SUBAGENT),
        "read_mcp_resource": NativeTool(native_tools.CONVERSATION_ONLY, native_tools.reads_resource("uri")),
        **dict.fromkeys(_CONVERSATION_TOOLS, NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)
