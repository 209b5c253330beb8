"""The system calls that a bubblewrap sandbox refuses, as a seccomp filter."""

import errno
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MACHINES = ("x86_64", "i686", "aarch64", "armv7l", "riscv64")

_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_TIOCSTI, _TIOCLINUX, _CLONE_NEWUSER, _AF_VSOCK, _SYS_SOCKET, _X32 = 0x5412, 0x541C, 0x10000000, 40, 1, 0x40000000

_EVERYWHERE = {"clone3": 435, "io_uring_setup": 425}
_X86_64 = {"ioctl": 16, "socket": 41, "clone": 56, "unshare": 272} | _EVERYWHERE
_GENERIC = {"ioctl": 29, "socket": 198, "clone": 220, "unshare": 97} | _EVERYWHERE
# The calls' numbers under each calling convention, by the kernel's AUDIT_ARCH.
_CONVENTIONS = (
    (0xC000003E, _X86_64),
    (0xC000003E, {name: _X32 | number for name, number in (_X86_64 | {"ioctl": 514}).items()}),
    (0x40000003, {"ioctl": 54, "socket": 359, "socketcall": 102, "clone": 120, "unshare": 310} | _EVERYWHERE),  # i386
    (0xC00000B7, _GENERIC),  # arm64
    (0x40000028, {"ioctl": 54, "socket": 281, "clone": 120, "unshare": 337} | _EVERYWHERE),  # arm
    (0xC00000F3, _GENERIC),  # riscv64
)

_Test = tuple[int, int, int]
"""A field of the call, a comparison, and a value."""


class RefusedCall(NamedTuple):
    name: str
    tests: tuple[_Test, ...] = ()
    error: int = errno.EPERM


TYPING = tuple(RefusedCall("ioctl", ((_SECOND_ARGUMENT, _JUMP_IF_EQUAL, it),)) for it in (_TIOCSTI, _TIOCLINUX))
"""Into the terminal, for the user's shell to run later. Bubblewrap's `--new-session` would also take away Ctrl-C."""
USER_NAMESPACES = (
    *(RefusedCall(name, ((_FIRST_ARGUMENT, _JUMP_IF_SET, _CLONE_NEWUSER),)) for name in ("clone", "unshare")),
    RefusedCall("clone3", error=errno.ENOSYS),  # a filter can't read its flags, and callers fall back on `clone`
)
"""In a mount namespace of its own making, a process could rename pinned folders."""
HYPERVISOR = (
    RefusedCall("socket", ((_FIRST_ARGUMENT, _JUMP_IF_EQUAL, _AF_VSOCK),)),
    # These two make sockets too, of a family that a filter can't read.
    RefusedCall("socketcall", ((_FIRST_ARGUMENT, _JUMP_IF_EQUAL, _SYS_SOCKET),)),
    RefusedCall("io_uring_setup"),
)
"""A vsock leads out of any network namespace, and on WSL it starts Windows programs."""


def seccomp_filter(refused: Iterable[RefusedCall]) -> bytes:
    program = [instruction for call in refused for instruction in _instructions_for(call)]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in (*program, (_RETURN, 0, 0, _ALLOW)))


def _instructions_for(call: RefusedCall) -> Iterator[tuple[int, int, int, int]]:
    for architecture, numbers in _CONVENTIONS:
        if call.name in numbers:
            which = ((_ARCHITECTURE, _JUMP_IF_EQUAL, architecture), (_NUMBER, _JUMP_IF_EQUAL, numbers[call.name]))
            tests = (*which, *call.tests)
            for position, (field, comparison, value) in enumerate(tests, 1):
                past_the_refusal = 2 * (len(tests) - position) + 1
                yield from ((_LOAD, 0, 0, field), (comparison, 0, past_the_refusal, value))
            yield _RETURN, 0, 0, _FAIL | call.error
