"""A bag's dependencies: its own Python environment, in front of Barry's packages, and its Node packages."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from barry.home import Home
from barry.protocol.messages import Refusal

_BUILT = "built"


def environment_of(home: Home, folder: Path, dependencies: Sequence[str]) -> Path | None:
    """The folder is named for its contents, so an update never changes the packages under a live session."""
    if not dependencies:
        return None
    local = [str(folder)] if any(entry.startswith(".") for entry in dependencies) else []
    contents = repr([sys.prefix, sys.version_info[:2], *local, *sorted(map(str, dependencies))])
    return home.environments / hashlib.sha256(contents.encode()).hexdigest()[:16]


def is_built(environment: Path) -> bool:
    return (environment / _BUILT).exists()


def note_needed(environment: Path) -> None:
    """An environment is removed once its folder's time is a month old."""
    with suppress(OSError):
        os.utime(environment)


def build(environment: Path, folder: Path, dependencies: Sequence[str]) -> None:
    """Runs in the user's own process, with their package index and proxy settings."""
    environment.parent.mkdir(exist_ok=True)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_built(environment):
            note_needed(environment)
            return
        # Isolated, or the bag's own `logging.py` or `types.py` would be imported in place of Python's.
        create = [sys.executable, "-I", "-m", "venv", "--clear", environment]
        install = ["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--", *dependencies]
        for command in (create, [environment / "bin/python", *install]):
            process = subprocess.run(
                [*map(str, command)], cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL
            )
            if process.returncode:
                shutil.rmtree(environment, ignore_errors=True)
                last_line = (process.stderr or process.stdout).strip().rpartition("\n")[2]
                raise Refusal(f"the dependencies in {folder / 'bag.yaml'} could not be installed: {last_line}")
        # Only now, or pip would take Barry's packages for the bag's.
        [packages] = environment.glob("lib/python*/site-packages")
        (packages / "barry.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!a})\n")
        (environment / _BUILT).touch()


class _PackageJson(msgspec.Struct, rename="camel"):
    dependencies: dict[str, object] = {}
    dev_dependencies: dict[str, object] = {}


def missing_packages(folder: Path) -> list[str]:
    with suppress(OSError, ValueError):  # Node's own tools say what is wrong with such a file
        listed = msgspec.json.decode((folder / "package.json").read_text(encoding="utf-8-sig"), type=_PackageJson)
        places = [place / "node_modules" for place in (folder, *folder.parents)]
        names = listed.dependencies | listed.dev_dependencies
        return [name for name in names if not any((place / name).exists() for place in places)]
    return []


def install_packages(folder: Path) -> None:
    """Into the bag's `node_modules`, and with no change to its other files."""
    command = ["ci"] if (folder / "package-lock.json").exists() else ["install", "--no-package-lock"]
    try:
        process = subprocess.run(
            ["npm", *command, "--no-audit", "--no-fund"], cwd=folder, input="", capture_output=True, text=True
        )
    except OSError as error:
        raise Refusal(f"{folder / 'package.json'} lists packages, and npm can't be run: {error.strerror}.") from None
    if process.returncode:
        message = " ".join(process.stderr.split("\n")[:3])
        raise Refusal(f"the packages in {folder / 'package.json'} could not be installed: {message}")
