"""Landlock rulesets: one against outside Unix sockets, and one for file rules where there can be no sandbox.

Landlock only allows. To deny one entry of a folder, a ruleset allows each of the others, so such a folder takes no new
files. That is why the folders in which a session works are allowed whole, whatever is protected in them.
"""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from barry.sandbox.layout import Layout, Mount
from barry.system.paths import ancestors, is_within

_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION, _PATH_BENEATH = 1, 1
_FIRST_FOR_FILES, _FIRST_FOR_SOCKETS = 3, 9  # Linux 6.2, which can refuse to truncate a file, and 7.1
_WRITE_FILE, _READ, _MOVE, _TRUNCATE, _DIAL = 1 << 1, 1 << 2, 1 << 13, 1 << 14, 1 << 16
_MAKE_AND_REMOVE = 0b1_1111_1111_0000
_WRITE = _WRITE_FILE | _TRUNCATE | _MAKE_AND_REMOVE | _MOVE
_FOR_A_FILE = _READ | _WRITE_FILE | _TRUNCATE | _DIAL
_RIGHTS = {"write": _READ | _WRITE, "read": _READ}


def can_hold_sockets() -> bool:
    return _version() >= _FIRST_FOR_SOCKETS


def can_hold_files() -> bool:
    return _version() >= _FIRST_FOR_FILES


def _version() -> int:
    with suppress(OSError):
        return _call(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    return 0


def socket_ruleset(reachable: Iterable[str]) -> BinaryIO:
    """`reachable` are the outside sockets, or folders of them, that may still be dialled. The session's own may too."""
    # Any ruleset stops files from moving between folders, unless it says otherwise.
    return _ruleset(_MOVE | _DIAL, [("/", _MOVE), *((os.path.realpath(path), _DIAL) for path in reachable)])


def held_part(layout: Layout, worked_in: Collection[str], homes: Collection[str]) -> Layout:
    """The layout less what Landlock leaves to the guards.

    That is all that is protected in the folders `worked_in`, and what is read-only in any other writable folder. A
    folder that holds one of the `homes`, the user's or Barry's, is never allowed whole.
    """
    writable = [it.path for it in layout.mounts if it.kind == "write" and not any(is_within(h, it.path) for h in homes)]
    whole = [folder for folder in worked_in if not any(is_within(home, folder) for home in homes)]

    def is_held(mount: Mount) -> bool:
        parents = ancestors(mount.path)
        above = (it.kind for it in reversed(held) if it.path in parents)
        if mount.kind == "write" or next(above, None) != "write":
            return True
        is_only_read_only = mount.kind == "read" and not mount.substitute
        return not any(folder in parents for folder in (*whole, *(writable if is_only_read_only else ())))

    held: list[Mount] = []
    for mount in layout.mounts:  # what is beneath a mount that isn't held counts as directly in the writable folder
        held += [mount] * is_held(mount)
    return layout._replace(mounts=tuple(held), pinned=())


def file_ruleset(layout: Layout, sockets: Iterable[str]) -> BinaryIO:
    """A mount with a substitute hides its path if it is read-only, and is otherwise written in place."""
    rights = {it.path: 0 if it.substitute and it.kind == "read" else _RIGHTS.get(it.kind, 0) for it in layout.mounts}
    rules = [("/dev", _READ | _WRITE), *_allowing(rights, _READ), *_allowing(rights, _WRITE)]
    if not can_hold_sockets():
        return _ruleset(_READ | _WRITE, rules)
    return _ruleset(_READ | _WRITE | _DIAL, [*rules, *((path, _DIAL) for path in sockets)])


def _allowing(rights: dict[str, int], right: int) -> Iterator[tuple[str, int]]:
    """The fewest paths whose rules give `right` wherever `rights` does, and nowhere else."""
    split = {folder for path, given in rights.items() if not given & right for folder in ancestors(path)}
    pending = [path for path, given in rights.items() if given & right]
    while pending:
        if (path := pending.pop()) not in split:
            yield path, right
            continue
        with suppress(OSError):
            pending += [entry for name in os.listdir(path) if (entry := os.path.join(path, name)) not in rights]


def _ruleset(handled: int, rules: Iterable[tuple[str, int]]) -> BinaryIO:
    attributes = struct.pack("Q", handled)
    descriptor = _call(_CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        with suppress(OSError):  # a path that gets no rule is denied
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                rights &= handled if stat.S_ISDIR(os.fstat(target).st_mode) else _FOR_A_FILE
                _call(_ADD_RULE, descriptor, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
            finally:
                os.close(target)
    return os.fdopen(descriptor, "rb", buffering=0)


def _call(*arguments: int | bytes) -> int:
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
