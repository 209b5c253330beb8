"""Loads a harness's adapter, and finds its program and that program's version."""

import functools
import os
import pkgutil
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.harnesses.adapter import INTERFACE, Adapter
from barry.manifests.harnesses import BUILT_IN, harness_id, installed
from barry.protocol.messages import Refusal
from barry.system.stamps import stamp_of


@functools.cache
def adapter_for(harness: str) -> Adapter:
    reference = BUILT_IN.get(harness) or installed()[harness_id(harness)]
    try:
        adapter = pkgutil.resolve_name(reference)
    except Exception as error:  # another package's code
        raise Refusal(f"the adapter for `{harness}`, {reference}, can't be loaded: {error!r}.") from None
    if not isinstance(adapter, Adapter) or adapter.interface != INTERFACE:
        raise Refusal(
            f"{reference} is not an adapter of interface {INTERFACE}, which this Barry needs. Update its package."
        )
    return adapter


def all_adapters() -> Iterator[Adapter]:
    """Skips an adapter that can't be loaded, which `barry doctor` reports."""
    for harness in installed():
        with suppress(Refusal):
            yield adapter_for(harness)


_VERSION = re.compile(r"\d+(?:\.\d+)+")
_ANSWER_SECONDS, _LARGEST_LAUNCHER = 20, 150 << 20


class InstalledHarness(NamedTuple):
    path: str
    version: str | None
    warning: str | None
    """Why Barry can't vouch for this version."""


def find_harness(adapter: Adapter, program: str | None = None, kept_in: Path | None = None) -> InstalledHarness:
    """With `kept_in`, a folder, the program is asked for its version only if its file has changed."""
    if not (path := shutil.which(program or adapter.program)):
        raise Refusal(f"`{adapter.program}` is not on your PATH. Install it with: {adapter.install_hint}")
    path = os.path.abspath(path)
    if not adapter.tested:
        return InstalledHarness(
            path, None, f"unverified: Barry's adapter follows {adapter.title}'s documentation alone"
        )
    return InstalledHarness(
        path, _kept_version_of(path, kept_in / f"{adapter.program}.version") if kept_in else _version_of(path), None
    )


def _kept_version_of(path: str, file: Path) -> str | None:
    real, status = os.path.realpath(path), os.stat(path)
    # A version manager's launcher stays the same while the version changes.
    if "/node_modules/" not in real and status.st_size < _LARGEST_LAUNCHER:
        return _version_of(path)
    stamp = f"{stamp_of(status)} "
    with suppress(OSError, ValueError):
        if (kept := file.read_text()).startswith(stamp) and kept.endswith("\n"):
            return kept[len(stamp) : -1]
    if version := _version_of(path):
        with suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            file.write_text(f"{stamp}{version}\n")
    return version


def _version_of(path: str) -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        # Away from the workspace, since no sandbox is up yet.
        process = subprocess.run([path, "--version"], input=b"", capture_output=True, cwd="/", timeout=_ANSWER_SECONDS)
        version = _VERSION.search((process.stdout or process.stderr).decode(errors="replace"))
        return version[0] if version and not process.returncode else None
    return None
