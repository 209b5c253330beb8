"""What a bag's author uses. Every `barry` command imports this, so it imports almost nothing."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Protocol, TypeVar, overload

if TYPE_CHECKING:
    import sqlite3
    from contextlib import AbstractContextManager

F = TypeVar("F", bound=Callable[..., Any])
ACCESS_ATTRIBUTE = "__barry_access__"


class JudgedArgument(NamedTuple):
    """Marks an argument that the guards judge before the tool runs."""

    role: Literal["read", "write", "shell", "url"]


ReadPath = Annotated[Path, JudgedArgument("read")]
"""A file that the tool reads. It arrives as the absolute path that was judged."""
WritePath = Annotated[Path, JudgedArgument("write")]
"""A file that the tool creates, changes or removes. It arrives as the absolute path that was judged."""
ShellCommand = Annotated[str, JudgedArgument("shell")]
"""A command for bash, judged as if it ran in the workspace."""
Url = Annotated[str, JudgedArgument("url")]
"""A URL that the tool connects to."""


class ToolError(Exception):
    """Fails the call, with this message for the agent."""


class CheckResult(NamedTuple):
    allowed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.allowed


class BagDatabase(Protocol):
    """One of the bag's SQLite databases, with its migrations applied."""

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Run one statement, as a transaction of its own, and return its rows."""

    def transaction(self) -> "AbstractContextManager[sqlite3.Connection]":
        """Commits at the end of the block, or rolls back on an exception."""


class Context(Protocol):
    """Annotate a tool's parameter with this to learn about the call. The agent doesn't see that parameter."""

    @property
    def session(self) -> str | None:
        """The calling session's id, or None when Barry itself calls."""

    @property
    def identity(self) -> str: ...

    @property
    def workspace(self) -> Path: ...

    @property
    def secrets(self) -> Mapping[str, str]:
        """Those that the bag declares. They are in its environment too."""

    @property
    def stores(self) -> Mapping[str, BagDatabase]: ...

    def check(self, call: Mapping[str, str | Path]) -> CheckResult:
        """Ask the guards about one `read` or `write` path, `shell` command, or URL to fetch (`url`) or `send` to.

        A `url` may come with the `address` that its host leads to.
        """

    def check_all(self, calls: Iterable[Mapping[str, str | Path]]) -> list[CheckResult]:
        """`check`, for many calls in one round trip."""

    def call(self, message: Mapping[str, Any]) -> Any:
        """Ask Barry, with the calling session's authority: `{"type": "sessions.list"}`. Raises `ToolError`."""

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None: ...


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, access: Literal["read", "write"] = "write") -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, access: Literal["read", "write"] = "write") -> F | Callable[[F], F]:
    """Offer a function, sync or async, as a tool. Its annotations are the schema; its docstring describes it."""
    if access not in ("read", "write"):
        raise ValueError(f'a tool\'s access is "read" or "write", not {access!r}')

    def mark(marked: F) -> F:
        setattr(marked, ACCESS_ATTRIBUTE, access)
        return marked

    return mark(function) if function else mark
