"""Where toolchains keep what they download and build. `${caches}` stands for these folders.

No folder here is on the PATH or holds a toolchain's settings, since a write to either would take effect outside the
session. That is why `~/.cargo` and `~/.gradle` aren't listed whole.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Toolchain(NamedTuple):
    signs: str
    """Programs on the PATH, or files in the workspace, that show it is in use. Empty if it always is."""
    folders: str
    """Each starts from `~`, or from a variable."""


_DEFAULTS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CARGO_HOME": "~/.cargo",
    "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle",
    "BUN_INSTALL": "~/.bun",
    "PUB_CACHE": "~/.pub-cache",
}


def _within(parent: str, names: str) -> str:
    return " ".join(f"{parent}/{name}" for name in names.split())


_PNPM_STORES = "store .tools package-manager-store"
_TOOLCHAINS = (
    Toolchain("", "~/.cache XDG_CACHE_HOME ~/.npm npm_config_cache NPM_CONFIG_CACHE PIP_CACHE_DIR UV_CACHE_DIR"),
    Toolchain("sw_vers", f"~/Library/Caches {_within('~/Library/pnpm', _PNPM_STORES)}"),
    Toolchain(
        "pnpm pnpm-lock.yaml",
        f"{_within('XDG_DATA_HOME/pnpm', _PNPM_STORES)} {_within('PNPM_HOME', _PNPM_STORES)} XDG_STATE_HOME/pnpm",
    ),
    Toolchain(".yarnrc.yml", "~/.yarn/berry YARN_CACHE_FOLDER"),
    Toolchain("bun", "BUN_INSTALL/install/cache"),
    Toolchain("uv", "XDG_DATA_HOME/uv/python"),
    Toolchain("Pipfile", "XDG_DATA_HOME/virtualenvs"),
    Toolchain("hatch", "XDG_DATA_HOME/hatch/env"),
    Toolchain("pdm", "XDG_STATE_HOME/pdm"),
    Toolchain("virtualenv tox nox pre-commit poetry", "XDG_DATA_HOME/virtualenv"),
    Toolchain("cargo", "CARGO_HOME/registry CARGO_HOME/git CARGO_TARGET_DIR"),
    Toolchain("go", "GOPATH/pkg GOMODCACHE GOCACHE"),
    Toolchain(
        "gradle gradlew",
        _within("GRADLE_USER_HOME", "caches daemon jdks native notifications workers wrapper .tmp"),
    ),
    Toolchain("mvn mvnw", "~/.m2/repository ~/.m2/wrapper"),
    Toolchain("sbt", "~/.ivy2 ~/.sbt/boot"),
    Toolchain("dotnet", "~/.nuget/packages XDG_DATA_HOME/NuGet"),
    Toolchain("Gemfile", "~/.bundle/cache ~/.gem/specs XDG_DATA_HOME/gem/specs"),
    Toolchain("dart", _within("PUB_CACHE", "hosted hosted-hashes git _temp active_roots")),
    Toolchain("mix", "~/.hex/packages"),
)
_STARTS = (folder.partition("/")[0] for toolchain in _TOOLCHAINS for folder in toolchain.folders.split())
VARIABLES = tuple(sorted(set(_STARTS) - {"~"}))


def cache_folders(home: str, environment: Mapping[str, str]) -> list[str]:
    return [folder for toolchain in _TOOLCHAINS for folder in _folders_of(toolchain, home, environment)]


def missing_cache_folders(home: str, workspace: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Only those of the toolchains in use, so that the home doesn't fill with empty folders."""

    def is_present(sign: str) -> bool:
        return os.path.exists(f"{workspace}/{sign}") or bool(shutil.which(sign, path=environment.get("PATH")))

    for toolchain in _TOOLCHAINS:
        missing = [folder for folder in _folders_of(toolchain, home, environment) if not os.path.lexists(folder)]
        if missing and (not toolchain.signs or any(map(is_present, toolchain.signs.split()))):
            yield from missing


def _folders_of(toolchain: Toolchain, home: str, environment: Mapping[str, str]) -> Iterator[str]:
    for start, _, rest in (folder.partition("/") for folder in toolchain.folders.split()):
        # `GOPATH` is a list, and Go keeps its modules in the first entry.
        base = start if start == "~" else (environment.get(start) or _DEFAULTS.get(start, "")).partition(":")[0]
        folder = os.path.normpath(os.path.join(home + base[1:] if base.startswith("~") else base, rest))
        if os.path.isabs(folder) and os.path.commonpath([folder, home]) != folder:
            yield folder
