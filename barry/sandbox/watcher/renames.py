"""Reads the paths of a call that the watcher holds, and the file that a rename would put in place."""

import os
import stat
from contextlib import suppress

from barry.sandbox.watcher.kernel import HeldCall, Memory, Processes

CALLS = ("rename", "renameat", "renameat2")
CURRENT_FOLDER = 2**32 - 100  # `AT_FDCWD`, in the 32 bits that the kernel reads
_LARGEST_FILE = 4 << 20


def target_as_given(call: HeldCall) -> bytes:
    return Memory(call.pid).string(call.arguments[1 if call.name == "rename" else 3])


def source_and_target(call: HeldCall, processes: Processes) -> tuple[str, str] | None:
    """None in a harness's own sandbox, whose limits Barry must not lift."""
    first, second, third, fourth, *_ = call.arguments
    if call.name == "rename":
        first, second, third, fourth = CURRENT_FOLDER, first, CURRENT_FOLDER, second
    with suppress(OSError):
        if processes.link(call.pid, "ns/mnt") == processes.link("self", "ns/mnt"):
            return path_at(call.pid, first, second, processes), path_at(call.pid, third, fourth, processes)
    return None


def path_at(pid: int, descriptor: int, address: int, processes: Processes) -> str:
    path, descriptor = os.fsdecode(Memory(pid).string(address)), descriptor % 2**32
    if not os.path.isabs(path):
        path = os.path.join(processes.link(pid, "cwd" if descriptor == CURRENT_FOLDER else f"fd/{descriptor}"), path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def read_plain_file(path: str) -> bytes:
    """Raises `ValueError` for any other kind of file."""
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
        raise ValueError(f"{os.path.basename(path)} is not a plain file of a usual size")
    with open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(_LARGEST_FILE) or b""
