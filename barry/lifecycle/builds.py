"""Which code a daemon runs. A version number can't tell, as an install from git changes the code and not the number."""

import hashlib
import os
import sys
from pathlib import Path

import msgspec

from barry.home import PACKAGE, Home

_SOURCE_ENDINGS = (".py", ".js", ".toml", ".yaml", ".sql", ".html", ".css")


class Build(msgspec.Struct):
    pid: int
    digest: str
    needs: list[str]
    """Its interpreter and its code's folder, from which it goes on starting processes."""


def installed_digest() -> str:
    """Of the code as it is on disk now, which is what a new daemon would run. Where it is installed doesn't count."""
    digest = hashlib.sha256()
    for folder, folders, names in os.walk(PACKAGE, followlinks=True):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            if name.endswith(_SOURCE_ENDINGS) and not name.startswith("."):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    digest.update(b"%b\0%b\0" % (os.fsencode(name), file.read()))
    return digest.hexdigest()


def this_build() -> Build:
    return Build(os.getpid(), installed_digest(), [sys.executable, str(PACKAGE)])


def _record(home: Home) -> Path:
    return home.daemon_lock.with_suffix(".build")


def record_build(home: Home, build: Build) -> None:
    """In place, so that on a full disk it can reuse the last daemon's block."""
    _record(home).write_bytes(msgspec.msgpack.encode(build))


def runs_installed_code(home: Home, pid: int | None) -> bool:
    """A daemon that left no record is taken to run other code."""
    try:
        build = msgspec.msgpack.decode(_record(home).read_bytes(), type=Build)
    except (FileNotFoundError, ValueError):
        return False
    return build.pid == pid and all(map(os.path.exists, build.needs)) and build.digest == installed_digest()
