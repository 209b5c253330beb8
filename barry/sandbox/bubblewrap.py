"""A layout as bubblewrap's arguments, and the system-call filter that goes with them."""

import errno
import os
import struct
from collections.abc import Iterator

from barry.sandbox.layout import Layout, Mount

MOST_MOUNTS = 2000
"""Bubblewrap takes 9,000 arguments, and its time grows with the square of the mounts."""

# Without `--cap-drop`, root could unmount a mask. Nothing inside can kill process 1, not even `pkill python`.
_ISOLATION = """
    --unshare-user --unshare-pid --unshare-ipc --unshare-cgroup-try --cap-drop ALL --as-pid-1 --die-with-parent
""".split()
NO_NESTING = "--disable-userns"  # in a mount namespace of its own making, a process could rename pinned folders
_NESTING_AS_ROOT = ("--cap-add", "CAP_SETFCAP")  # which root needs in order to map itself in a new user namespace
_KERNEL_FOLDERS = ("--proc", "/proc", "--dev", "/dev", "--ro-bind-try", "/sys", "/sys")
# Where `_pins` puts its second view of the disk. Codex's sandbox mounts over a folder of its own in each view, which
# it can do only beneath /dev.
_PIN_VIEW = "/dev/shm"


def arguments(layout: Layout, *, nests: bool = False) -> list[str]:
    """`nests` lets a harness start its own sandbox inside."""
    root, *others = layout.mounts
    words = [*_ISOLATION, *(["--unshare-net"] if layout.proxied else [])]
    words += [NO_NESTING] if not nests else [] if os.geteuid() else _NESTING_AS_ROOT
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


# The number of `ioctl` under each calling convention, by the kernel's AUDIT_ARCH.
_IOCTL = (
    (0xC000003E, 16),  # x86-64
    (0xC000003E, 0x40000000 | 514),  # x32
    (0x40000003, 54),  # i386
    (0xC00000B7, 29),  # arm64
    (0x40000028, 54),  # arm
    (0xC00000F3, 29),  # riscv64
)
_TYPING = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _SECOND_ARGUMENT = 0, 4, 24
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
MACHINES = ("x86_64", "i686", "aarch64", "armv7l", "riscv64")


def terminal_filter() -> bytes:
    """A seccomp program that stops a process from typing into its terminal, for the user's shell to run later.

    Bubblewrap's own remedy, `--new-session`, would also take away Ctrl-C, resizing and `/dev/tty`.
    """
    program = []
    for architecture, ioctl in _IOCTL:
        for request in _TYPING:
            tests = ((_ARCHITECTURE, architecture), (_NUMBER, ioctl), (_SECOND_ARGUMENT, request))
            for position, (field, value) in enumerate(tests, 1):
                past_the_refusal = 2 * (len(tests) - position) + 1
                program += [(_LOAD, 0, 0, field), (_JUMP_IF_EQUAL, 0, past_the_refusal, value)]
            program.append((_RETURN, 0, 0, _REFUSE))
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in program)
