"""Shims are an identity's own commands: scripts beside `barry` that run it with `--name`."""

import os
import shlex
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from barry.home import write_atomically
from barry.protocol.messages import Refusal

_HEADER = b"#!/bin/sh\n# Runs Barry as one identity. `barry alias` manages this file.\n"


def barry_command() -> Path:
    """The path of `barry`. Links are not resolved, since an installer's link is what is on PATH."""
    started_as = Path(sys.argv[0]).absolute()
    return started_as if started_as.name == "barry" else Path(sysconfig.get_path("scripts"), "barry")


def folder() -> Path:
    return Path(os.environ.get("BARRY_BIN") or barry_command().parent).expanduser().absolute()


def check_free(command: str) -> None:
    """A shim never replaces or shadows another program."""
    for other in (folder() / command, shutil.which(command)):
        if other and os.path.lexists(other) and not _is_shim(Path(other)):
            raise Refusal(f"`{command}` is another program already ({other}).")


def is_current(command: str, identity: str) -> bool:
    path = folder() / command
    return _is_shim(path) and path.read_bytes() == _script(identity)


def write(command: str, identity: str) -> None:
    check_free(command)
    try:
        folder().mkdir(parents=True, exist_ok=True)
        write_atomically(folder() / command, _script(identity))
        (folder() / command).chmod(0o755)
    except OSError as error:
        raise Refusal(f"can't write in {folder()}: {error.strerror}. Set BARRY_BIN to a folder on PATH.") from None


def remove(command: str) -> None:
    if _is_shim(folder() / command):
        (folder() / command).unlink()


def _script(identity: str) -> bytes:
    return _HEADER + os.fsencode(f'exec {shlex.join([str(barry_command()), "--name", identity])} "$@"\n')


def _is_shim(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(_HEADER)) == _HEADER
    return False
