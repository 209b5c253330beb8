"""Saves a file that belongs to the user: all or nothing, and changing only its content.

Barry's own state uses `barry.home.write_atomically`, which need not keep an owner or a hard link.
"""

import errno
import os
import secrets
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from barry.clients import client_command
from barry.home import sync_to_disk

# A folder that can't be written, an owner or attribute that can't be given to a new file, or a file that is a mount.
_CANNOT_RENAME = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.ENOTSUP, errno.EBUSY, errno.EXDEV}


def save(path: Path, data: bytes, *, new_mode: int = 0o666, keep_inode: bool = False) -> None:
    """Raises `OSError`, and then the file is as it was, unless the error names a copy of the old content.

    The mode, owner, extended attributes and links are kept. A new file gets `new_mode`, less the umask.
    `keep_inode` is for a file that a sandbox may have a mount on, which a rename would remove.
    """
    path = Path(os.path.realpath(path))
    try:
        # A rename would replace even a read-only file, so this asks the kernel whether it may be written.
        file = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    except FileNotFoundError:
        _rename_into_place(path, data, new_mode)
        return
    try:
        if keep_inode or os.fstat(file).st_nlink > 1 or not _try_rename(path, file, data):
            _overwrite_in_place(path, file, data)
    finally:
        os.close(file)


def _try_rename(path: Path, file: int, data: bytes) -> bool:
    """Returns False, with nothing changed, if a new file can't take this one's place."""
    try:
        _rename_into_place(path, data, metadata_from=file)
    except OSError as error:
        if error.errno in _CANNOT_RENAME:
            return False
        raise
    return True


def _rename_into_place(path: Path, data: bytes, mode: int = 0o600, metadata_from: int | None = None) -> None:
    draft = _write_draft(path.parent, ".new", data, mode, metadata_from)
    with _removed_on_error(draft):
        draft.replace(path)
    with suppress(OSError):  # the file is saved by now, and not every folder can be synced
        sync_to_disk(path.parent)


def _overwrite_in_place(path: Path, file: int, data: bytes) -> None:
    with open(file, "rb", closefd=False) as reader:
        old = reader.read()
    try:
        backup = _write_draft(path.parent, ".old", old)
    except OSError:
        backup = _write_draft(Path(tempfile.gettempdir()), ".old", old)
    with _removed_on_error(backup), _removed_on_error(new := _write_draft(backup.parent, ".new", data)):
        command = [*client_command("overwrite.py"), str(file), str(new), str(backup)]
        quiet = subprocess.DEVNULL
        writer = subprocess.Popen(command, stdin=quiet, stdout=quiet, pass_fds=[file], start_new_session=True)
    if status := writer.wait():
        new.unlink(missing_ok=True)
        cause = os.strerror(status) if status > 0 else f"Killed by signal {-status}"
        damage = f". It may be damaged; its old content is in {backup}" if backup.exists() else ""
        raise OSError(status if status > 0 else errno.EINTR, cause + damage, str(path))


def _write_draft(folder: Path, suffix: str, data: bytes, mode: int = 0o600, metadata_from: int | None = None) -> Path:
    """A new file in `folder`, synced to disk."""
    path = folder / f".barry-{secrets.token_hex(6)}{suffix}"
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    with _removed_on_error(path), open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        if metadata_from is not None:
            _copy_metadata(metadata_from, descriptor)
        os.fsync(descriptor)
    return path


@contextmanager
def _removed_on_error(path: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(OSError):
            path.unlink()
        raise


def _copy_metadata(source: int, target: int) -> None:
    original, current = os.fstat(source), os.fstat(target)
    if (original.st_uid, original.st_gid) != (current.st_uid, current.st_gid):
        os.fchown(target, original.st_uid, original.st_gid)
    if sys.platform == "linux":  # an access control list is one of these attributes
        attributes, inherited = _attributes_of(source), _attributes_of(target)
        for name in inherited.keys() - attributes.keys():
            os.removexattr(target, name)
        for name, value in attributes.items() - inherited.items():
            os.setxattr(target, name, value)
    os.fchmod(target, stat.S_IMODE(original.st_mode))  # last, since a change of owner clears the set-id bits


def _attributes_of(file: int) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise
