"""The commands that `barry adopt` writes, and the line that puts them on the PATH."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from barry.catalog.shims import barry_command
from barry.home import ADOPTED_WRAPPER, Home, write_atomically
from barry.protocol.messages import Refusal

EDITOR_SETTING = "claudeCode.claudeProcessWrapper"
_MARK = b" # `barry adopt --remove` takes this line out"
_LOGIN_FILES = (".bash_profile", ".profile")
"""These often add to the PATH after they have read `.bashrc`."""


def wrapper_in(home: Home) -> Path:
    return home.adopted / ADOPTED_WRAPPER


def install(home: Home, programs: Iterable[str]) -> list[Path]:
    """Each command finds the real program anew, as `barry` takes this folder off its PATH. Returns edited files."""
    home.create()
    home.adopted.mkdir(exist_ok=True)
    start = f"#!/bin/sh\nexport BARRY_HOME={shlex.quote(str(home.root))}\nexec {shlex.quote(str(barry_command()))} wrap"
    scripts = {home.adopted / name: f'{start} -- {name} "$@"\n' for name in programs}
    for path, script in (scripts | {wrapper_in(home): f'{start} --harness claude-code -- "$@"\n'}).items():
        write_atomically(path, os.fsencode(script))
        path.chmod(0o755)
    own = _files_by_shell().get(os.path.basename(os.environ.get("SHELL", "")), Path.home() / ".profile")
    paths = [path for path in _startup_files() if path.exists() or path == own]
    folder = shlex.quote(str(home.adopted))
    for path in paths:
        line = f"set -gx PATH {folder} $PATH" if path.name == "config.fish" else f'export PATH={folder}:"$PATH"'
        _rewrite(path, os.fsencode(line) + _MARK + b"\n")
    return paths


def remove(home: Home) -> list[Path]:
    paths = [path for path in _startup_files() if path.is_file() and _MARK in path.read_bytes()]
    for path in paths:
        _rewrite(path, b"")
    shutil.rmtree(home.adopted, ignore_errors=True)
    return paths


def _files_by_shell() -> dict[str, Path]:
    home, variable = Path.home(), os.environ.get
    return {
        "bash": home / ".bashrc",
        "zsh": Path(variable("ZDOTDIR") or home, ".zshrc"),
        "fish": Path(variable("XDG_CONFIG_HOME") or home / ".config", "fish/config.fish"),
    }


def _startup_files() -> list[Path]:
    return [*_files_by_shell().values(), *(Path.home() / name for name in _LOGIN_FILES)]


def _rewrite(path: Path, last_line: bytes) -> None:
    try:
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        kept = b"".join(line for line in lines if _MARK not in line)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, kept + b"\n" * bool(last_line and kept and not kept.endswith(b"\n")) + last_line)
    except OSError as error:
        raise Refusal(f"can't change {path}: {error.strerror}. Put `bin` in Barry's home first on your PATH.") from None
