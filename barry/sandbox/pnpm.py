"""Keeps pnpm on the store that it uses outside the sandbox.

pnpm takes its usual store only if it can make a hard link from the project to there, which fails between two mounts.
It would then start a new store in the project, and refuse the `node_modules` that the user has installed.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from barry.sandbox.layout import Layout

_VARIABLE, _VARIABLE_BEFORE_PNPM_11 = "pnpm_config_store_dir", "npm_config_store_dir"


def store_variables(layout: Layout, workspace: Path, home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Empty if the user has chosen a store, or if pnpm would pass over its usual one anyway."""
    data = Path(environment.get("XDG_DATA_HOME") or home / ".local/share")
    store = Path(environment.get("PNPM_HOME") or data / "pnpm", "store")
    is_mounted = any(mount.path == os.path.realpath(store) and mount.kind == "write" for mount in layout.mounts)
    if not is_mounted or store.stat().st_dev != workspace.stat().st_dev or _is_chosen(workspace, home, environment):
        return {}
    # npm warns of the older name, so only pnpm's own projects get it.
    is_pnpms = any(any(workspace.glob(f"{folder}pnpm-lock.yaml")) for folder in ("", "*/"))
    return dict.fromkeys((_VARIABLE, _VARIABLE_BEFORE_PNPM_11) if is_pnpms else (_VARIABLE,), str(store))


def _is_chosen(workspace: Path, home: Path, environment: Mapping[str, str]) -> bool:
    settings = Path(environment.get("XDG_CONFIG_HOME") or home / ".config", "pnpm")
    files = [home / ".npmrc", settings / "rc", settings / "config.yaml"]
    files += [folder / name for folder in (workspace, *workspace.parents) for name in (".npmrc", "pnpm-workspace.yaml")]
    for file in filter(os.path.isfile, files):
        with suppress(OSError):
            if re.search(rb"(?m)^[^#;\n]*\b(store-dir|storeDir)\b", file.read_bytes()):
                return True
    return any(name.lower() in (_VARIABLE, _VARIABLE_BEFORE_PNPM_11) for name in environment)
