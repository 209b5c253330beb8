"""Prepares a session for git: the file that makes git ignore masked paths, and the git watcher's plan."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from barry.policy.tracked import by_repository, read_index, run_git
from barry.sandbox.git.mounts import Access, GitPlan
from barry.sandbox.layout import Layout, Mount
from barry.sandbox.rights import ancestors
from barry.sandbox.scan import ScanResult
from barry.system.repositories import repository_root


def plan_git(
    layout: Layout, scan: ScanResult, workspace: Path, environment: Mapping[str, str], excludes_file: Path
) -> GitPlan | None:
    """None if no mount is in git's way."""
    checkout = repository_root(workspace) or workspace
    access = {mount.path: _access(mount) for mount in layout.mounts}
    in_checkout = [path for path in access if str(checkout) in ancestors(path)]
    # A linked worktree's configuration is in another checkout.
    if not (in_checkout or any(path.endswith("/.git/config") for path in access)):
        return None
    in_writable_folder = [
        path for path in in_checkout if next(access[it] for it in ancestors(path) if it in access) == "write"
    ]
    read_only = [path for path in in_writable_folder if access[path] == "read" and "/.git/" not in path]
    indexed = read_index(read_only, environment, with_filtered=True)
    tracked = {path for file in indexed for path in (file, *ancestors(file))}
    untracked = [path for path in read_only if path not in tracked]
    liftable = [path for path in read_only if path in tracked]
    liftable += [path for path in in_writable_folder if path in scan.stand_ins]
    return GitPlan(
        access, liftable, scan.stand_ins, scan.locked, untracked, _ignore_patterns(untracked), str(excludes_file)
    )


def _access(mount: Mount) -> Access:
    if mount.stand_in or mount.kind in ("mask", "empty", "hidden"):
        return "hidden"
    return "read" if mount.kind == "read" else "write"


def excludes(masked: Iterable[str], workspace: Path, environment: Mapping[str, str]) -> bytes:
    """An excludes file for the masked paths, which would fail `git add -A`.

    Git reads only one such file, so this one starts with the user's own.
    """
    return _users_excludes(workspace, environment) + b"\n" + _ignore_patterns(masked)


def _ignore_patterns(paths: Iterable[str]) -> bytes:
    return b"".join(
        b"/%b\n" % re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(name)).replace(b"\n", b"?")
        for _, names in by_repository(paths)
        for name in names
    )


def _users_excludes(workspace: Path, environment: Mapping[str, str]) -> bytes:
    """A repository's own `core.excludesFile` is not read: it could name a masked file, to have that copied in."""
    configured = run_git(workspace, environment, "config", "--global", "--includes", "--path", "core.excludesFile")
    default = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    with suppress(OSError):
        return (workspace / os.fsdecode(configured.rstrip(b"\n")) if configured else default).read_bytes()
    return b""
