"""`overwrite.py FILE NEW OLD`: gives a file new content in place, or leaves it as it was.

FILE is a descriptor that is open for writing. NEW and OLD are files with the new content and a copy of the present
one. OLD is left behind only if FILE may be damaged. On failure, this process exits with the error's number.

It is a process of its own so that it finishes even if its caller is killed.
"""

import errno
import os
import sys
from pathlib import Path


def write_at(file: int, data: bytes, position: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(file, rest, position)
        rest, position = rest[written:], position + written


def overwrite(file: int, new_path: Path, old_path: Path) -> None:
    new, old = new_path.read_bytes(), old_path.read_bytes()
    new_path.unlink()  # which makes room on a disk that is nearly full
    has_changed_old_bytes = False
    try:
        # The part that needs more room goes first, so that a full disk is met while the old bytes are untouched.
        write_at(file, new[len(old) :], len(old))
        os.fsync(file)
        has_changed_old_bytes = True
        write_at(file, new[: len(old)], 0)
        os.ftruncate(file, len(new))
        os.fsync(file)
    except OSError:
        os.ftruncate(file, len(old))
        if has_changed_old_bytes:
            write_at(file, old, 0)
            os.fsync(file)
        old_path.unlink()
        raise
    old_path.unlink()


def main() -> int:
    try:
        overwrite(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
    except OSError as error:
        return error.errno or errno.EIO
    return 0


if __name__ == "__main__":
    sys.exit(main())
