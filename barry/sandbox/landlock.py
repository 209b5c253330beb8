"""A Landlock ruleset that keeps a session from the Unix sockets of programs outside it, whenever they are opened.

The sockets that the session opens itself are not affected.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION, _PATH_BENEATH = 1, 1
_FIRST_VERSION = 9  # Linux 7.1
_MOVE, _DIAL = 1 << 13, 1 << 16  # LANDLOCK_ACCESS_FS_REFER and _RESOLVE_UNIX


def is_available() -> bool:
    with suppress(OSError):
        return sys.platform == "linux" and _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) >= _FIRST_VERSION
    return False


def ruleset(reachable: Iterable[str]) -> BinaryIO:
    """`reachable` are the outside sockets, or folders of them, that may still be dialled."""
    handled = struct.pack("Q", _MOVE | _DIAL)
    descriptor = _call(_CREATE_RULESET, handled, len(handled), 0)
    # Any ruleset stops files from moving between folders, unless it says otherwise.
    for path, right in (("/", _MOVE), *((path, _DIAL) for path in reachable)):
        with suppress(FileNotFoundError):
            target = os.open(path, os.O_PATH)
            try:
                _call(_ADD_RULE, descriptor, _PATH_BENEATH, struct.pack("=Qi", right, target), 0)
            finally:
                os.close(target)
    return os.fdopen(descriptor, "rb", buffering=0)


def _call(*arguments: int | bytes) -> int:
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
