"""Finds a harness on this machine, and refuses one that is too old to fail closed."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

from barry.harnesses.adapter import Adapter
from barry.protocol.messages import Refusal

_VERSION = re.compile(r"\d+(?:\.\d+)+")
_ANSWER_SECONDS = 20


class InstalledHarness(NamedTuple):
    path: str
    version: str | None
    warning: str | None
    """Why Barry can't vouch for this version."""


def find(adapter: Adapter) -> InstalledHarness:
    if not (path := shutil.which(adapter.program)):
        raise Refusal(f"`{adapter.program}` is not on your PATH. Install it with: {adapter.install_hint}")
    path = os.path.abspath(path)
    version = _version_of(path) if adapter.oldest else None
    if version and adapter.oldest and _numbers(version) < _numbers(adapter.oldest):
        raise Refusal(
            f"{adapter.title} {version} is too old: Barry's gate is known to fail closed only from {adapter.oldest}. "
            f"Update it with: {adapter.install_hint}"
        )
    if not adapter.tested:
        return InstalledHarness(
            path, version, f"unverified: Barry's adapter follows {adapter.title}'s documentation alone"
        )
    if adapter.oldest and not version:
        return InstalledHarness(
            path, None, f"`{adapter.program} --version` gave no version; Barry needs {adapter.oldest}"
        )
    return InstalledHarness(path, version, None)


def _version_of(path: str) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        # Away from the workspace, since no sandbox is up yet.
        process = subprocess.run([path, "--version"], input=b"", capture_output=True, cwd="/", timeout=_ANSWER_SECONDS)
        version = _VERSION.search((process.stdout or process.stderr).decode(errors="replace"))
        return version[0] if version and not process.returncode else None
    return None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
