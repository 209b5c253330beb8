"""A bag's dependencies: its own Python environment, in front of Barry's packages, and its Node packages."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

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


def build(environment: Path, folder: Path, dependencies: Sequence[str]) -> None:
    """Runs in the user's own process, with their package index and proxy settings."""
    environment.parent.mkdir(exist_ok=True)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_built(environment):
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
