"""The names that a shell can complete. They are read from the home's files, so no daemon is started."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from asyncclick.shell_completion import BashComplete, CompletionItem, add_completion_class

from barry.catalog.actions import ActionCatalog
from barry.catalog.choice import choose_identity
from barry.catalog.definitions import Definitions
from barry.catalog.library import Library
from barry.catalog.policies import definitions_for
from barry.cli.shared.options import GlobalOptions, Names
from barry.home import SESSION_IDENTITY, Home
from barry.maintenance.snapshots import list_snapshots
from barry.manifests import harnesses
from barry.protocol.messages import Refusal

_NEEDS_NO_QUOTES = re.compile(r"[\w.:/-]+")  # bash puts a name on the line without quoting it


class _Sources:
    """What the names are read from. The identity is loaded only for the kinds of name that depend on it."""

    def __init__(self, shared: GlobalOptions) -> None:
        self.library, self._shared = Library(Home.from_environment()), shared

    @property
    def definitions(self) -> Definitions:
        chosen = choose_identity(
            self.library, self._shared.name or os.environ.get(SESSION_IDENTITY), Path(self._shared.cwd)
        )
        return definitions_for(self.library, self.library.identity(chosen.name))[1]


_NAMES: dict[Names, Callable[[_Sources], Iterable[str]]] = {
    "identities": lambda it: it.library.identity_names,
    "bags": lambda it: it.library.bag_folders,
    "installed bags": lambda it: it.library.registry.bags,
    "packed bags": lambda it: it.definitions.bags,
    "traits": lambda it: it.definitions.traits,
    "bounds": lambda it: it.definitions.bounds,
    "actions": lambda it: (entry.name for entry in ActionCatalog(it.library, it.definitions.bags).index()),
    "schedules": lambda it: (
        f"{bag.name}/{name}" for bag in it.definitions.bags.values() for name in bag.file.schedules
    ),
    "harnesses": lambda it: harnesses.installed(),
    "services": lambda it: (log.stem for log in it.library.home.logs.glob("*.*.log")),
    "snapshots": lambda it: (snapshot.id for snapshot in list_snapshots(it.library.home)),
}


def matching(kind: Names, shared: GlobalOptions, typed: str) -> list[str]:
    """Completes the last name in a comma-separated list. A broken file gives no names: the command will report it."""
    earlier, comma, last = typed.rpartition(",")
    try:
        names = sorted(set(_NAMES[kind](_Sources(shared))))
    except (Refusal, OSError):
        return []
    return [f"{earlier}{comma}{name}" for name in names if name.startswith(last) and _NEEDS_NO_QUOTES.fullmatch(name)]


@add_completion_class
class _Bash(BashComplete):
    """Bash splits `bag:name` and `--name=work` into three words, and a completion replaces only the last word."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, last = super().get_completion_args()
        *before, last = re.sub(r"\n([:=])(\n|\Z)", r"\1", "\n".join(["", *before, last])).split("\n")[1:]
        self._prefix_length = last.partition("=")[2].rfind(":") + 1 if "=" in last else last.rfind(":") + 1
        return before, last

    def format_completion(self, item: CompletionItem[str]) -> str:
        return f"{item.type},{item.value[self._prefix_length :]}"
