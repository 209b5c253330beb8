"""The names that a shell can complete. They are read from the home's files, so no daemon is started."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from asyncclick.shell_completion import BashComplete, CompletionItem, add_completion_class

from barry.catalog.actions import Catalog
from barry.catalog.choice import choose
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.catalog.policies import definitions_for
from barry.cli.options import GlobalOptions, Names
from barry.home import SESSION_IDENTITY, Home
from barry.maintenance.snapshots import list_snapshots
from barry.manifests import harnesses
from barry.manifests.identity import BASE
from barry.protocol.messages import Refusal

_PLAIN = re.compile(r"[\w.:/-]+")  # bash puts a name on the line as it is, without quotes


class _Known:
    def __init__(self, given: GlobalOptions) -> None:
        self.library, self._given = Library(Home.from_environment()), given

    def _packed(self) -> tuple[dict[str, Bag], Definitions]:
        chosen = choose(self.library, self._given.name or os.environ.get(SESSION_IDENTITY), Path(self._given.cwd))
        return definitions_for(self.library, self.library.identity(chosen.name))

    @property
    def bags(self) -> dict[str, Bag]:
        return self._packed()[0]

    @property
    def definitions(self) -> Definitions:
        return self._packed()[1]


_NAMES: dict[Names, Callable[[_Known], Iterable[str]]] = {
    "identities": lambda known: [BASE, *(found.name for found in known.library.identities)],
    "bags": lambda known: known.library.bag_folders,
    "installed bags": lambda known: known.library.registry.bags,
    "packed bags": lambda known: known.bags,
    "traits": lambda known: known.definitions.traits,
    "bounds": lambda known: known.definitions.bounds,
    "actions": lambda known: (entry.name for entry in Catalog(known.library, known.bags).index()),
    "schedules": lambda known: (f"{bag.name}/{name}" for bag in known.bags.values() for name in bag.file.schedules),
    "harnesses": lambda known: harnesses.installed(),
    "services": lambda known: (log.stem for log in known.library.home.logs.glob("*.*.log")),
    "snapshots": lambda known: (snapshot.id for snapshot in list_snapshots(known.library.home)),
}


def matching(kind: Names, given: GlobalOptions, typed: str) -> list[str]:
    """Those that finish the last of a list with commas. A broken file is left for the command to report."""
    earlier, comma, last = typed.rpartition(",")
    try:
        names = sorted(set(_NAMES[kind](_Known(given))))
    except (Refusal, OSError):
        return []
    return [f"{earlier}{comma}{name}" for name in names if name.startswith(last) and _PLAIN.fullmatch(name)]


@add_completion_class
class _Bash(BashComplete):
    """Bash makes three words of `bag:name` or `--name=work`, and replaces only the last."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, last = super().get_completion_args()
        *before, last = re.sub(r"\n([:=])(\n|\Z)", r"\1", "\n".join(["", *before, last])).split("\n")[1:]
        self._kept = last.partition("=")[2].rfind(":") + 1 if "=" in last else last.rfind(":") + 1
        return before, last

    def format_completion(self, item: CompletionItem[str]) -> str:
        return f"{item.type},{item.value[self._kept :]}"
