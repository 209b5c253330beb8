"""Keeps git from noticing the masks.

A masked file fails `git add -A`, and a masked folder makes `git commit -a` record its deletion. So what git tracks
is shown as git has it, which `git show` would print anyway, and what it doesn't track is ignored.
"""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from barry.repositories import repository_root

_REGULAR_FILE = b"100"
_SECONDS = 30


def _git(folder: Path, environment: Mapping[str, str], *arguments: str) -> bytes | None:
    """This runs outside the sandbox, so it must start none of the programs that a repository can name."""
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments]
    quiet = {**environment, "GIT_NO_LAZY_FETCH": "1"}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, cwd=folder, env=quiet, input=b"", capture_output=True, timeout=_SECONDS, check=True
        ).stdout
    return None


def _by_repository(paths: Iterable[str]) -> Iterator[tuple[Path, list[str]]]:
    grouped = defaultdict(list)
    for path in map(Path, paths):
        if root := repository_root(path.parent):
            grouped[root].append(str(path.relative_to(root)))
    yield from grouped.items()


def tracked_content(paths: Iterable[str], environment: Mapping[str, str]) -> dict[str, bytes]:
    """What the index holds for each tracked file at or beneath these paths.

    A file with a filter, such as git-crypt's, is left out: the index doesn't hold what belongs in the work tree.
    """
    content: dict[str, bytes] = {}
    for root, names in _by_repository(paths):
        wanted = (f":(literal,attr:!filter){name}" for name in names)
        listing = _git(root, environment, "ls-files", "--stage", "-z", "--", *wanted) or b""
        for entry in filter(None, listing.split(b"\0")):
            about, _, name = entry.partition(b"\t")
            mode, blob, _ = about.split()
            if mode.startswith(_REGULAR_FILE):
                held = _git(root, environment, "cat-file", "blob", blob.decode())
                content |= {} if held is None else {str(root / os.fsdecode(name)): held}
    return content


def excludes(masked: Iterable[str], workspace: str, environment: Mapping[str, str]) -> bytes:
    """An excludes file for the masked paths. Git reads only one, so it opens with the user's own."""
    lines = [
        b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", os.fsencode(name)).replace(b"\n", b"?")
        for _, names in _by_repository(masked)
        for name in names
    ]
    return b"\n".join([_users_excludes(Path(workspace), environment), *lines, b""]) if lines else b""


def _users_excludes(workspace: Path, environment: Mapping[str, str]) -> bytes:
    """A repository's own setting is passed over: it could name a masked file, to have it copied in."""
    named = _git(workspace, environment, "config", "--global", "--includes", "--path", "core.excludesFile")
    usual = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    with suppress(OSError):
        return (workspace / os.fsdecode(named.rstrip(b"\n")) if named else usual).read_bytes()
    return b""
