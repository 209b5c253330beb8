"""Barry's public Python API: what a bag's tools are written and tested with. Nothing else in the package is public."""

from typing import TYPE_CHECKING, Any

from barry.bags.api import Context, ReadPath, ShellCommand, ToolError, Url, WritePath, tool

if TYPE_CHECKING:
    from barry.testing import BagTester

__all__ = ["BagTester", "Context", "ReadPath", "ShellCommand", "ToolError", "Url", "WritePath", "tool"]


def __getattr__(name: str) -> Any:
    """`BagTester` loads the guards, which no command or tool should wait for."""
    if name != "BagTester":
        raise AttributeError(name)
    from barry.testing import BagTester

    return BagTester
