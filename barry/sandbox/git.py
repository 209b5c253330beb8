"""Keeps git from noticing the sandbox.

A masked file fails `git add -A`, and a masked folder makes `git commit -a` record its deletion. So what git tracks
is shown as git has it, which `git show` would print anyway, and what it doesn't track is ignored.
"""

import marshal
import os
import re
import socket
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from barry.clients import client_command
from barry.policy.tracked import by_repository, read_index, run_git
from barry.sandbox.layout import Layout
from barry.sandbox.rights import ancestors


class GitConflicts(NamedTuple):
    """The mounts that would stop git from updating files that it tracks."""

    read_only: list[str]
    stand_ins: list[str]


def in_gits_way(layout: Layout, checkout: str, environment: Mapping[str, str]) -> GitConflicts:
    kinds = {mount.path: mount.kind for mount in layout.mounts}
    mounts = [
        mount
        for mount in layout.mounts
        if mount.kind == "read"
        and checkout in ancestors(mount.path)
        and next(kinds[folder] for folder in ancestors(mount.path) if folder in kinds) == "write"
    ]
    files = read_index([mount.path for mount in mounts], environment, with_filtered=True)
    tracked = {path for file in files for path in (file, *ancestors(file))}
    return GitConflicts(
        [mount.path for mount in mounts if mount.path in tracked and not mount.stand_in],
        [mount.stand_in for mount in mounts if mount.stand_in],
    )


@contextmanager
def watching_git(mounts: GitConflicts) -> Iterator[socket.socket]:
    """Runs `git_watcher.py`, and gives the steward's end of the line to it."""
    for_steward, for_watcher = socket.socketpair()
    with for_watcher:
        watcher = subprocess.Popen(
            [*client_command("git_watcher.py"), str(for_watcher.fileno())],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[for_watcher.fileno()],
            start_new_session=True,  # out of reach of the terminal's signals
        )
    with watcher, for_steward:
        try:
            assert watcher.stdin
            with watcher.stdin:
                watcher.stdin.write(marshal.dumps([[*map(os.fsencode, paths)] for paths in mounts]))
            yield for_steward
        finally:
            watcher.kill()


def excludes(masked: Iterable[str], workspace: str, environment: Mapping[str, str]) -> bytes:
    """An excludes file for the masked paths. Git reads only one, so it opens with the user's own."""
    lines = [
        b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(name)).replace(b"\n", b"?")
        for _, names in by_repository(masked)
        for name in names
    ]
    return b"\n".join([_users_excludes(Path(workspace), environment), *lines, b""]) if lines else b""


def _users_excludes(workspace: Path, environment: Mapping[str, str]) -> bytes:
    """A repository's own setting is passed over: it could name a masked file, to have it copied in."""
    named = run_git(workspace, environment, "config", "--global", "--includes", "--path", "core.excludesFile")
    usual = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    with suppress(OSError):
        return (workspace / os.fsdecode(named.rstrip(b"\n")) if named else usual).read_bytes()
    return b""
