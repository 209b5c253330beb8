"""Prepares a session for git: the file that makes git ignore masked paths, and the git watcher's plan."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.policy.disk import Disk
from barry.policy.git_settings import is_config_file
from barry.policy.patterns import git_folders_of
from barry.policy.tracked import by_repository, read_index
from barry.protocol.policy import Bound, Policy
from barry.sandbox.git.mounts import Access, GitPlan, SettingsPlan
from barry.sandbox.git.user_settings import GitSettings
from barry.sandbox.layout import Layout, Mount
from barry.sandbox.rights import Right, Rights, for_the_sandbox
from barry.sandbox.scan import ScanResult
from barry.system.paths import ancestors
from barry.system.repositories import repository_root


def plan_git(
    layout: Layout,
    scan: ScanResult,
    settings: SettingsPlan,
    workspace: Path,
    environment: Mapping[str, str],
    excludes_file: Path,
    *,
    is_needed: bool = False,
) -> GitPlan | None:
    """None if no mount is in git's way, unless the watcher `is_needed` among the mounts for another reason."""
    checkout = repository_root(workspace) or workspace
    access = {mount.path: _access(mount) for mount in layout.mounts}
    in_checkout = [path for path in access if str(checkout) in ancestors(path)]
    # A linked worktree's configuration is in another checkout.
    if not (is_needed or in_checkout or settings.is_needed or any(path.endswith("/.git/config") for path in access)):
        return None
    in_writable_folder = [
        path for path in in_checkout if next(access[it] for it in ancestors(path) if it in access) == "write"
    ]
    read_only = [path for path in in_writable_folder if access[path] == "read" and "/.git/" not in path]
    indexed = read_index(read_only, environment, with_filtered=True)
    tracked = {path for file in indexed for path in (file, *ancestors(file))}
    untracked = [path for path in read_only if path not in tracked]
    liftable = [path for path in read_only if path in tracked]
    liftable += [path for path in in_writable_folder if path in scan.substitutes]
    return GitPlan(
        access,
        liftable,
        scan.substitutes,
        scan.locked,
        untracked,
        _ignore_patterns(untracked),
        str(excludes_file),
        settings,
    )


def plan_settings(policy: Policy, layout: Layout) -> SettingsPlan:
    """The configurations that only the `denyWrite` of a bound with `exceptGitSettings` protects."""

    def rights_under(bounds: Iterable[Bound]) -> Rights:
        return Rights(replace(policy, bounds=tuple(bounds)), SandboxNeeds(), Disk(sys.maxsize))

    bounds = for_the_sandbox(policy).bounds
    excepting = {it.name: rights_under([it]) for it in bounds if "files.exceptGitSettings" in it.rules}
    if not excepting:
        return SettingsPlan({}, {})
    strict = rights_under(_without_deny_write(it) if it.name in excepting else it for it in bounds)

    def bound_on(path: str) -> str | None:
        names = (name for name, rights in excepting.items() if rights.left_by_denials(path) == Right.READ)
        return next(names, None) if strict.to(path) == Right.WRITE else None

    git_folders = [os.path.realpath(folder) for folder in git_folders_of(policy.places)]
    read_only = (mount.path for mount in layout.mounts if mount.kind == "read")
    configs = [
        path for path in read_only if any(is_config_file(path, it) for it in git_folders) and os.path.isfile(path)
    ]
    files = {path: bound for path in configs if (bound := bound_on(path))}
    return SettingsPlan(files, {it: bound for it in git_folders if (bound := bound_on(f"{it}/config"))})


def _without_deny_write(bound: Bound) -> Bound:
    return replace(bound, rules={field: rules for field, rules in bound.rules.items() if field != "files.denyWrite"})


def _access(mount: Mount) -> Access:
    if mount.substitute or mount.kind in ("mask", "empty", "hidden"):
        return "hidden"
    return "read" if mount.kind == "read" else "write"


def excludes(masked: Iterable[str], settings: GitSettings, environment: Mapping[str, str]) -> bytes:
    """An excludes file for the masked paths, which would fail `git add -A`.

    Git reads only one such file, so this one starts with the user's own.
    """
    return _users_excludes(settings, environment) + b"\n" + _ignore_patterns(masked)


def _ignore_patterns(paths: Iterable[str]) -> bytes:
    return b"".join(
        b"/%b\n" % re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(name)).replace(b"\n", b"?")
        for _, names in by_repository(paths)
        for name in names
    )


def _users_excludes(settings: GitSettings, environment: Mapping[str, str]) -> bytes:
    """A repository's own `core.excludesFile` is not read: it could name a masked file, to have that copied in."""
    default = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    with suppress(OSError):
        return (settings.users_path("core.excludesFile") or default).read_bytes()
    return b""
