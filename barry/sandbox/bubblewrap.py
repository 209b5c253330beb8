"""A layout as bubblewrap's arguments. They all exist in version 0.6."""

import os
from collections.abc import Iterator

from barry.sandbox.layout import Layout, Mount

MOST_MOUNTS = 2000
"""Bubblewrap takes 9,000 arguments, and its time grows with the square of the mounts."""

# Without `--cap-drop`, root could unmount a mask. Nothing inside can kill process 1, not even `pkill python`.
_ISOLATION = """
    --unshare-user --unshare-pid --unshare-ipc --unshare-cgroup-try --cap-drop ALL --as-pid-1 --die-with-parent
""".split()
NO_NESTING = "--disable-userns"
"""For a harness's own sandbox inside Barry's. It needs version 0.8, so an older one never has such a sandbox inside."""
_NESTING_AS_ROOT = ("--cap-add", "CAP_SETFCAP")  # which root needs in order to map itself in a new user namespace
_KERNEL_FOLDERS = ("--proc", "/proc", "--dev", "/dev", "--ro-bind-try", "/sys", "/sys")
# Where `_pins` puts its second view of the disk. Codex's sandbox mounts over a folder of its own in each view, which
# it can do only beneath /dev.
_PIN_VIEW = "/dev/shm"


def arguments(layout: Layout, *, nests: bool = False) -> list[str]:
    """`nests` lets a harness start its own sandbox inside."""
    root, *others = layout.mounts
    words = [*_ISOLATION, *(["--unshare-net"] if layout.proxied else [])]
    words += _NESTING_AS_ROOT if nests and not os.geteuid() else ()
    words += [*_mount(root), *_KERNEL_FOLDERS, *_pins(layout.pinned)]
    words += [word for mount in others for word in _mount(mount)]
    words += [word for link, target in layout.links.items() for word in ("--symlink", target, link)]
    # Last, since the mount points inside such a folder have to be made while it is writable.
    words += [word for it in layout.mounts if it.kind in ("empty", "hidden") for word in ("--remount-ro", it.path)]
    return words


def _mount(mount: Mount) -> tuple[str, ...]:
    source = mount.substitute or mount.path
    return {
        "write": ("--bind", source, mount.path),
        "read": ("--ro-bind", source, mount.path),
        "mask": ("--ro-bind", "/dev/null", mount.path),  # on a mount without devices, it can't be opened
    }.get(mount.kind, ("--tmpfs", mount.path))


def _pins(folders: tuple[str, ...]) -> Iterator[str]:
    """The kernel won't rename a folder that is a mount point anywhere in the namespace.

    Binding each onto itself would do, but then `git mv` across one would fail as a move between devices. So they
    become mount points in a second view of the disk, which is then covered up.
    """
    if folders:
        yield from ("--ro-bind", "/", _PIN_VIEW)
        for folder in sorted(folders, reverse=True):
            yield from ("--tmpfs", _PIN_VIEW + folder)
        yield from ("--tmpfs", _PIN_VIEW)
