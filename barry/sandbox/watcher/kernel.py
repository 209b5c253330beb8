"""The kernel's side of the watcher: the seccomp filter, its listener, and the processes that it holds."""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32
_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x80082102, 0x40182103, 0x40082104
_CONTINUE, _AT_THIS_NUMBER, _AS_THE_RESULT, _SAME_CORE_WAKE_UP, _PIDFD_GETFD = 1, 1, 2, 1, 438
_NOTIFICATION, _POINTER = struct.Struct("QIIiIQ6Q"), struct.Struct("Q")
_PAGE = 4096
_MOST_BYTES_READ = 16 << 20  # more than the kernel takes as a program's arguments
_SMALL_BUFFER = 256  # git first offers `getcwd` 129 bytes. Other programs offer more, and so are not slowed


class Machine(NamedTuple):
    """The kernel's name for a calling convention, and its numbers for the system calls that the watcher uses."""

    architecture: int
    seccomp: int
    calls: dict[str, int]


_GENERIC_CALLS = {"execve": 221, "execveat": 281, "exit_group": 94, "getcwd": 17, "renameat2": 276, "openat": 56}
_X86_CALLS = {"execve": 59, "execveat": 322, "exit_group": 231, "getcwd": 79, "open": 2, "openat": 257}
MACHINES = {
    "x86_64": Machine(0xC000003E, 317, _X86_CALLS | {"rename": 82, "renameat": 264, "renameat2": 316}),
    "aarch64": Machine(0xC00000B7, 277, _GENERIC_CALLS | {"renameat": 38}),
    "riscv64": Machine(0xC00000F3, 277, _GENERIC_CALLS),
}


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def seccomp_filter(machine: Machine, calls: Collection[str]) -> bytes:
    """Holds these calls: `getcwd` only when git makes it, and `open` only to read and append, which is rare.

    A call that the machine lacks is skipped.
    """
    load, jump_if_equal, jump_if_greater, return_, allow, notify = 0x20, 0x15, 0x25, 0x06, 0x7FFF0000, 0x7FC00000
    jump_if_set, number, architecture, second_argument, third_argument = 0x45, 0, 4, 24, 32
    program = [(load, 0, 0, architecture), (jump_if_equal, 1, 0, machine.architecture), (return_, 0, 0, allow)]
    program.append((load, 0, 0, number))
    for name in sorted(machine.calls.keys() & calls):
        answer = [(return_, 0, 0, notify)]
        if name == "getcwd":
            answer = [(load, 0, 0, second_argument), (jump_if_greater, 1, 0, _SMALL_BUFFER), *answer]
            answer.append((return_, 0, 0, allow))
        elif name in ("open", "openat"):
            flags = (load, 0, 0, second_argument if name == "open" else third_argument)
            answer = [flags, (jump_if_set, 0, 2, os.O_APPEND), (jump_if_set, 0, 1, os.O_RDWR), *answer]
            answer.append((return_, 0, 0, allow))
        program += [(jump_if_equal, 0, len(answer), machine.calls[name]), *answer]
    program.append((return_, 0, 0, allow))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


class HeldCall(NamedTuple):
    id: int
    pid: int
    """Of the thread that made the call."""
    name: str
    arguments: tuple[int, ...]


class Listener:
    def __init__(self, descriptor: int, machine: Machine, *, holds_signals: bool) -> None:
        self.descriptor = descriptor
        self.holds_signals = holds_signals
        """Whether a signal waits until the call is answered. Before Linux 5.19, a signal restarts the call."""
        self._names = {number: name for name, number in machine.calls.items()}
        with suppress(OSError):  # since Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _SAME_CORE_WAKE_UP)

    def receive(self) -> HeldCall:
        """Raises `OSError` if the caller was interrupted."""
        received = fcntl.ioctl(self.descriptor, _RECEIVE, bytes(_NOTIFICATION.size))
        id, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(received)
        return HeldCall(id, pid, self._names[number], tuple(arguments))

    def let_through(self, id: int) -> None:
        self._answer(id, 0, _CONTINUE)

    def refuse(self, id: int, error: int = errno.EPERM) -> None:
        """The call isn't made. With an `error` of 0, it seems to have succeeded."""
        self._answer(id, -error, 0)

    def _answer(self, id: int, error: int, flags: int) -> None:
        with suppress(OSError):  # the caller was killed or interrupted meanwhile
            fcntl.ioctl(self.descriptor, _SEND, struct.pack("QqiI", id, 0, error, flags))

    def is_waiting(self, id: int) -> bool:
        with suppress(OSError):
            fcntl.ioctl(self.descriptor, _IS_VALID, _POINTER.pack(id))
            return True
        return False

    def give_descriptor(self, id: int, own: int, theirs: int) -> None:
        fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, struct.pack("QIIII", id, _AT_THIS_NUMBER, own, theirs, 0))

    def answer_with_descriptor(self, id: int, own: int) -> None:
        """As the result of an `open`. It needs Linux 5.14."""
        fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, struct.pack("QIIII", id, _AS_THE_RESULT, own, 0, os.O_CLOEXEC))


class Memory:
    """Reads a held process's memory, each page once. Raises `OSError`."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._pages: dict[int, bytes] = {}

    def string(self, address: int) -> bytes:
        parts: list[bytes] = []
        while True:
            page, start = self._page(address), address % _PAGE
            if (end := page.find(b"\0", start)) >= 0:
                return b"".join([*parts, page[start:end]])
            parts.append(page[start:])
            address += _PAGE - start

    def strings(self, address: int) -> Iterator[bytes]:
        """An array of pointers, such as `argv`."""
        while address:
            page, start = self._page(address), address % _PAGE
            if start > _PAGE - _POINTER.size:
                page += self._page(address + _POINTER.size)
            if not (pointer := _POINTER.unpack_from(page, start)[0]):
                return
            yield self.string(pointer)
            address += _POINTER.size

    def _page(self, address: int) -> bytes:
        start = address - address % _PAGE
        if start not in self._pages:
            if len(self._pages) * _PAGE > _MOST_BYTES_READ:
                raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))
            buffer = ctypes.create_string_buffer(_PAGE)
            local, remote = (struct.pack("QQ", at, _PAGE) for at in (ctypes.addressof(buffer), start))
            one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
            checked(libc.process_vm_readv(self._pid, local, one, remote, one, no_flags))
            self._pages[start] = buffer.raw
        return self._pages[start]


class Status(NamedTuple):
    state: bytes
    parent: int
    started: int
    """In clock ticks since the machine started. With the pid, it names one process for good."""


class Processes:
    """The machine's /proc. It is opened before the watcher enters a sandbox, whose own /proc has other pids."""

    def __init__(self) -> None:
        self._proc = os.open("/proc", os.O_PATH)

    def read(self, pid: int, name: str) -> bytes:
        with open(os.open(f"{pid}/{name}", os.O_RDONLY, dir_fd=self._proc), "rb", buffering=0) as file:
            return file.readall()

    def link(self, pid: int | str, name: str) -> str:
        return os.readlink(f"{pid}/{name}", dir_fd=self._proc)

    def stat(self, pid: int, name: str) -> os.stat_result:
        return os.stat(f"{pid}/{name}", dir_fd=self._proc)

    def command_line(self, pid: int) -> list[bytes]:
        return self.read(pid, "cmdline").rstrip(b"\0").split(b"\0")

    def status(self, pid: int) -> Status:
        descriptor = os.open(f"{pid}/stat", os.O_RDONLY, dir_fd=self._proc)  # quicker than `read`, for every program
        try:
            fields = os.read(descriptor, _PAGE).rpartition(b")")[2].split(None, 20)
        finally:
            os.close(descriptor)
        return Status(fields[0], int(fields[1]), int(fields[19]))

    def is_alive(self, pid: int, started: int) -> bool:
        with suppress(OSError):
            return self.status(pid).started == started
        return False

    def borrow(self, pid: int, descriptor: int) -> int:
        """The process's own open file, with its position."""
        pidfd = os.pidfd_open(pid)
        try:
            return checked(libc.syscall(_PIDFD_GETFD, pidfd, descriptor, 0))
        finally:
            os.close(pidfd)

    def write_error(self, pid: int, message: str) -> None:
        """To the process's standard error. This may block, as on a full pipe."""
        with suppress(OSError):
            try:
                stderr = self.borrow(pid, 2)
            except OSError:  # Docker's default profile refuses that call
                stderr = os.open(
                    f"{pid}/fd/2", os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK, dir_fd=self._proc
                )
            with open(stderr, "wb") as stream:
                stream.write(os.fsencode(f"{message}\n"))
