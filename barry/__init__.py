"""Barry's public Python API: what a bag's tools are written and tested with. Nothing else in the package is public."""

TYPE_CHECKING = False  # not `typing`'s, since every process of Barry's imports this file and many need nothing else
if TYPE_CHECKING:
    from barry.bags.api import Context, ReadPath, ShellCommand, ToolError, Url, WritePath, tool
    from barry.testing import BagTester

__all__ = ["BagTester", "Context", "ReadPath", "ShellCommand", "ToolError", "Url", "WritePath", "tool"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    from importlib import import_module

    return getattr(import_module("barry.testing" if name == "BagTester" else "barry.bags.api"), name)
