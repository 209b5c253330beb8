"""`git_watcher.py STEWARD`: lets git update the write-protected files that it tracks, and nothing else write them.

Git can't replace a file that is a mount point, yet `git switch` then exits with 0 and leaves the old content, which
the next `git commit -a` records as a change. So this process, which runs outside the sandbox, hears from seccomp of
each program that starts or ends there. While a git command that changes the checkout runs, it takes those mounts off.

Its standard input is a marshalled `(paths, stand_ins)`. STEWARD is a descriptor, on which the steward sends the
sandbox's mount namespace, gets the seccomp filter, and sends back the filter's listener.
"""

import ctypes
import fcntl
import marshal
import os
import select
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

# `pull`, `bisect` and aliases start one of these as a process of its own.
MOVES = frozenset({b"switch", b"checkout", b"merge", b"rebase", b"cherry-pick", b"revert", b"am"})
DISCARDS = frozenset({b"reset", b"stash"})
OPTIONS_WITH_A_VALUE = frozenset({b"-c", b"-C", b"--git-dir", b"--work-tree", b"--namespace", b"--config-env"})
MOST_WORDS = 64


class Machine(NamedTuple):
    """The kernel's name for a calling convention, and its numbers for three system calls."""

    architecture: int
    seccomp: int
    execve: int
    exit_group: int


MACHINES = {
    "x86_64": Machine(0xC000003E, 317, 59, 231),
    "aarch64": Machine(0xC00000B7, 277, 221, 94),
    "riscv64": Machine(0xC00000F3, 277, 221, 94),
}
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
EMPTY_PATH, CLONE, BOTH_EMPTY_PATHS, READ_ONLY, DETACH_UNFOLLOWED = 0x1000, 1, 0x44, 1, 2 | 8
GET_USER_NAMESPACE, RECEIVE, SEND, CONTINUE = 0xB701, 0xC0502100, 0xC0182101, 1
NOTIFICATION = struct.Struct("QIIiIQ6Q")
PAGE = 4096

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def seccomp_filter(machine: Machine) -> bytes:
    load, jump_if_equal, return_, allow, notify = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
    program = (
        (load, 0, 0, 4),
        (jump_if_equal, 0, 3, machine.architecture),
        (load, 0, 0, 0),
        (jump_if_equal, 2, 0, machine.execve),
        (jump_if_equal, 1, 0, machine.exit_group),
        (return_, 0, 0, allow),
        (return_, 0, 0, notify),
    )
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def subcommand_of(words: list[bytes]) -> bytes | None:
    """None for a checkout of named files too, which a write rule is meant to stop."""
    rest = iter(words[1:])
    for word in rest:
        if word in OPTIONS_WITH_A_VALUE:
            next(rest, None)
        elif not word.startswith(b"-"):
            return None if word == b"checkout" and b"--" in words[:-1] else word
    return None


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Less than `size` if the memory ends sooner."""
    buffer = ctypes.create_string_buffer(size)
    here, there = (struct.pack("PN", start, size) for start in (ctypes.addressof(buffer), address))
    length = checked(libc.process_vm_readv(pid, here, 1, there, 1, 0))
    return buffer.raw[:length]


def read_word(pid: int, address: int) -> bytes:
    return read_memory(pid, address, PAGE).partition(b"\0")[0]


def read_words(pid: int, address: int) -> Iterator[bytes]:
    for (pointer,) in struct.iter_unpack("Q", read_memory(pid, address, 8 * MOST_WORDS)):
        if not pointer:
            return
        yield read_word(pid, pointer)


def set_read_only(mount: int, *, read_only: bool) -> None:
    change = struct.pack("4Q", READ_ONLY * read_only, READ_ONLY * (not read_only), 0, 0)
    checked(libc.syscall(MOUNT_SETATTR, mount, b"", EMPTY_PATH, change, len(change)))


class Protection:
    def __init__(self, paths: list[bytes], stand_ins: list[bytes]) -> None:
        self.folders = [path for path in paths if os.path.isdir(path)]
        self.files = [path for path in paths if path not in self.folders]
        self.stand_ins = {os.open(path, os.O_WRONLY): os.path.getsize(path) for path in stand_ins}
        self.is_lifted = False

    def lift(self, subcommand: bytes) -> None:
        # A stand-in hides the user's uncommitted edit. Made to look edited too, it has git refuse to overwrite it.
        for stand_in, size in self.stand_ins.items() if subcommand in MOVES else ():
            os.pwrite(stand_in, b"\n", size)
        if not self.is_lifted:
            self.is_lifted = True
            for file in self.files:
                libc.umount2(file, DETACH_UNFOLLOWED)  # it may be gone, on this branch
            for folder in self.folders:
                protect(folder, read_only=False)

    def restore(self) -> None:
        for stand_in, size in self.stand_ins.items():
            os.ftruncate(stand_in, size)
        for path in (*self.files, *self.folders):
            protect(path, read_only=True)
        self.is_lifted = False


def protect(path: bytes, *, read_only: bool) -> None:
    """A folder keeps its mount, and so the masks inside it. A file gets a new one."""
    with suppress(OSError), ExitStack() as stack:
        place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        stack.callback(os.close, place)
        if stat.S_ISDIR(os.fstat(place).st_mode):
            set_read_only(place, read_only=read_only)
        elif stat.S_ISREG(os.fstat(place).st_mode):
            mount = checked(libc.syscall(OPEN_TREE, place, b"", EMPTY_PATH | CLONE))
            stack.callback(os.close, mount)
            set_read_only(mount, read_only=read_only)
            checked(libc.syscall(MOVE_MOUNT, mount, b"", place, b"", BOTH_EMPTY_PATHS))


class Watcher:
    def __init__(self, listener: int, machine: Machine, protection: Protection) -> None:
        self.listener, self.machine, self.protection = listener, machine, protection
        self.running: dict[int, int] = {}
        """A pidfd for each such git command, in case it is killed and so never calls `exit_group`."""

    def serve(self) -> None:
        """Until the sandbox has no process left."""
        while True:
            sources = select.poll()
            for source in (self.listener, *self.running.values()):
                sources.register(source, select.POLLIN)
            ready = dict(sources.poll())
            for pid in [pid for pid, pidfd in self.running.items() if pidfd in ready]:
                self.ended(pid)
            if ready.get(self.listener, 0) & select.POLLHUP:
                return
            if self.listener in ready:
                with suppress(OSError):  # the caller was interrupted
                    self.answer()

    def answer(self) -> None:
        notification = fcntl.ioctl(self.listener, RECEIVE, bytes(NOTIFICATION.size))
        id, pid, _, call, _, _, path, words, *_ = NOTIFICATION.unpack(notification)
        with suppress(OSError):
            if call == self.machine.exit_group:
                self.ended(pid)
            else:
                self.starting(pid, read_word(pid, path), words)
        fcntl.ioctl(self.listener, SEND, struct.pack("QqiI", id, 0, 0, CONTINUE))

    def starting(self, pid: int, program: bytes, words: int) -> None:
        # A search of the PATH tries each folder, so the program may not exist.
        if os.path.basename(program) != b"git" or pid in self.running or not os.path.isfile(program):
            return
        subcommand = subcommand_of(list(read_words(pid, words)))
        if subcommand and subcommand in MOVES | DISCARDS:
            self.running[pid] = os.pidfd_open(pid)
            self.protection.lift(subcommand)

    def ended(self, pid: int) -> None:
        if pid in self.running:
            os.close(self.running.pop(pid))
            if not self.running:
                self.protection.restore()


def main() -> None:
    """If any step here fails, the steward goes on without a filter, and the mounts stay on."""
    protection = Protection(*marshal.load(sys.stdin.buffer))
    machine = MACHINES[os.uname().machine]
    with socket.socket(fileno=int(sys.argv[1])) as steward:
        _, [mounts], _, _ = socket.recv_fds(steward, 1, 1)
        checked(libc.setns(fcntl.ioctl(mounts, GET_USER_NAMESPACE), 0))
        checked(libc.setns(mounts, 0))
        checked(libc.syscall(MOUNT_SETATTR, -1, b"", 0, bytes(32), 32))  # no change; it tests for Linux 5.12
        steward.send(marshal.dumps((machine.seccomp, seccomp_filter(machine))))
        _, [listener], _, _ = socket.recv_fds(steward, 1, 1)
    Watcher(listener, machine, protection).serve()


if __name__ == "__main__":
    main()
