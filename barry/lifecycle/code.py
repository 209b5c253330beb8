"""Tells whether Barry's code on disk is the code that a process runs."""

import functools
import hashlib
import os
import sysconfig
from collections.abc import Iterator

from barry.home import PACKAGE

_SOURCE_ENDINGS = (".py", ".js", ".toml", ".yaml", ".sql", ".html", ".css")


def _folders() -> Iterator[tuple[str, list[str]]]:
    for folder, folders, names in os.walk(PACKAGE, followlinks=True):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield folder, [name for name in sorted(names) if name.endswith(_SOURCE_ENDINGS) and not name.startswith(".")]


@functools.cache
def installed_digest() -> str:
    """A hash of the code as this process first saw it. It doesn't depend on where the code is installed."""
    digest = hashlib.sha256()
    for folder, names in _folders():
        for name in names:
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                digest.update(b"%b\0%b\0" % (os.fsencode(name), file.read()))
    return digest.hexdigest()


class CodeOnDisk:
    """For a process that lives long. Installing or upgrading any other package counts as a change too."""

    def __init__(self) -> None:
        self._paths = [f"{folder}/{name}" for folder, names in _folders() for name in names]
        self._paths.append(sysconfig.get_path("purelib"))
        self._stamps = self._stamps_now()

    def has_changed(self) -> bool:
        return not self._stamps or self._stamps_now() != self._stamps

    def _stamps_now(self) -> list[int]:
        try:
            return [status.st_ctime_ns for status in map(os.stat, self._paths)]
        except OSError:
            return []
