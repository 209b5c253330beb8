"""What a sandbox's file system looks like, on any platform. Nothing here touches the disk."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from barry.sandbox.rights import Right
from barry.system.paths import ancestors

Kind = Literal["write", "read", "mask", "empty", "private", "hidden"]
"""`write` and `read` show a path. `mask` makes a file unreadable and `empty` empties a folder, by a rule.

`private` and `hidden` cover a folder whatever the rules say, with a writable or a read-only empty one.
"""

_COVERS = ("private", "hidden")
_SHOWN: dict[Right, Kind] = {Right.WRITE: "write", Right.READ: "read"}


class Place(NamedTuple):
    """A path that exists, with its links resolved."""

    right: Right
    is_folder: bool
    needed: bool = False
    """Whether it gets a mount even inside a covered or emptied folder."""
    substitute: str | None = None
    """A file to show in its place."""


class MachineScan(NamedTuple):
    places: Mapping[str, Place]
    """`/`, and wherever the rights may differ from the enclosing folder's."""
    covered: Mapping[str, Kind]
    """The folders that are `private` or `hidden`."""
    links: Mapping[str, str] = {}
    """The links on the way to each needed place, with their targets."""


class Mount(NamedTuple):
    path: str
    kind: Kind
    substitute: str | None = None


class Layout(NamedTuple):
    mounts: tuple[Mount, ...]
    """`/` first, and each after the folders that hold it."""
    pinned: tuple[str, ...]
    """Folders that may be written in but not renamed, which would free a protected path beneath them."""
    proxied: bool
    """Whether the proxy is the only way out."""
    links: Mapping[str, str] = {}
    """The links to make again, since a private folder covers them."""


def lay_out(scan: MachineScan, *, proxied: bool) -> Layout:
    """The fewest mounts that give each place its rights."""
    mounts: dict[str, Mount] = {}

    def enclosing(path: str) -> Kind | None:
        return next((mounts[folder].kind for folder in ancestors(path) if folder in mounts), None)

    for path in sorted({*scan.places, *scan.covered}, key=lambda path: path.split("/")):
        if cover := scan.covered.get(path):
            mounts[path] = Mount(path, cover)
        elif kind := _mount_kind(scan.places[path], enclosing(path)):
            mounts[path] = Mount(path, kind, scan.places[path].substitute)
    protected = (mount.path for mount in mounts.values() if mount.kind != "write" or mount.substitute)
    parents = {folder for path in protected for folder in ancestors(path)} - mounts.keys()
    pinned = sorted(folder for folder in parents if enclosing(folder) == "write")
    links = {link: target for link, target in scan.links.items() if enclosing(link) == "private"}
    return Layout(tuple(mounts.values()), tuple(pinned), proxied, links)


def _mount_kind(place: Place, enclosing: Kind | None) -> Kind | None:
    """None if the enclosing mount already gives the place its rights."""
    if enclosing in _COVERS and not place.needed:
        return None
    if place.right == Right.NONE:
        is_out_of_sight = enclosing in _COVERS or (enclosing == "empty" and (place.is_folder or not place.needed))
        return None if is_out_of_sight else "empty" if place.is_folder else "mask"
    kind = _SHOWN[place.right]
    return kind if kind != enclosing or place.substitute else None
