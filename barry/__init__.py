"""Barry's public Python API: what a bag's tools are written with. Nothing else in the package is public."""

from barry.bags.api import Context, ReadPath, ShellCommand, ToolError, Url, WritePath, tool

__all__ = ["Context", "ReadPath", "ShellCommand", "ToolError", "Url", "WritePath", "tool"]
