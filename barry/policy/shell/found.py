"""The files that `find` hands to a command in place of `{}`."""

from collections.abc import Iterator

from msgspec import Struct

from barry.policy.disk import Disk
from barry.policy.globs import enters, selects
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import NameFilter

_MOST_ENTRIES = 5_000
"""The search for folders is made under any policy, so it stops here rather than crawl a whole machine."""


class FindResults(Struct, frozen=True):
    roots: tuple[str, ...]
    names: NameFilter
    follows_links: bool
    kind: str = ""
    """As given to `-type`."""
    includes_roots: bool = False
    is_guess: bool = False
    """A test that can't be followed, such as `-mtime`, picks among these."""

    def folders(self, disk: Disk) -> Iterator[str]:
        """Those that match, nearest first. A command such as `rm -r` reaches all that they hold."""
        names = self.names
        if self.kind not in ("", "d"):
            return
        pending = [root for root in self.roots if UNKNOWN not in root]
        if self.includes_roots and not names.skip and not names.skip_folders:
            yield from (root for root in pending if selects(root.rpartition("/")[2], names))
        is_flat = names.skip_folders == ("*",)
        listed = 0
        for folder in pending:
            if (entries := disk.entries(folder)) is None:
                yield folder
                continue
            for name in (entry.name for entry in entries if entry.is_folder):
                disk.spend(len(names.only) + len(names.skip) + len(names.skip_folders))
                if not enters(name, names) and not is_flat:
                    continue
                if selects(name, names):
                    yield f"{folder.rstrip('/')}/{name}"
                elif not is_flat:
                    pending.append(f"{folder.rstrip('/')}/{name}")
            listed += len(entries)
            if listed > _MOST_ENTRIES:
                return
