"""Asks git which files it tracks, and what its index holds for them.

Git runs outside any sandbox here, so it must start none of the programs that a repository's settings can name.
"""

import hashlib
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.protocol.messages import Refusal
from barry.system.repositories import repository_root

_REGULAR_FILE = "100"
_SECONDS = 30
_MOST_PATHSPECS = 20  # git tests each file against each pathspec
_HASHES = {40: "sha1", 64: "sha256"}

Environment = Mapping[str, str]


class Blob(NamedTuple):
    """The version of a file that a repository's index holds."""

    repository: Path
    id: str

    def content(self, environment: Environment) -> bytes | None:
        return run_git(self.repository, environment, "cat-file", "blob", self.id)

    def is_content_of(self, path: str) -> bool:
        """True also if the file differs only by the CRLF line ends that `core.autocrlf` gives it."""
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            content = file.readall()
            return any(self._id_of(form) == self.id for form in (content, content.replace(b"\r\n", b"\n")))
        return False

    def _id_of(self, content: bytes) -> str:
        return hashlib.new(_HASHES[len(self.id)], b"blob %d\0%b" % (len(content), content)).hexdigest()


def environment_for_git() -> dict[str, str]:
    """This process's, less what would aim git at another repository or index."""
    return {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}


def run_git(folder: Path, environment: Environment, *arguments: str, input: bytes = b"") -> bytes | None:
    """Git's output, or None if git fails, as it does outside a repository. Raises `Refusal` if git hangs."""
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments]
    offline = {**environment, "GIT_NO_LAZY_FETCH": "1"}
    try:
        return subprocess.run(
            command, cwd=folder, env=offline, input=input, capture_output=True, timeout=_SECONDS, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        raise Refusal(f"`git {arguments[0]}` gave no answer in {folder} within {_SECONDS} seconds.") from None
    except (OSError, subprocess.CalledProcessError):
        return None


def by_repository(paths: Iterable[str]) -> Iterator[tuple[Path, list[str]]]:
    """Each repository that holds some of the paths, with those paths as git names them."""
    by_folder, grouped = defaultdict[str, list[str]](list), defaultdict[Path, list[str]](list)
    for path in map(os.path.normpath, paths):
        by_folder[path.rpartition("/")[0] or "/"].append(path)
    for folder, inside in by_folder.items():
        if root := repository_root(Path(folder)):
            grouped[root] += [path[len(str(root)) :].lstrip("/") for path in inside]
    yield from grouped.items()


def read_index(paths: Iterable[str], environment: Environment, *, with_filtered: bool) -> dict[str, Blob]:
    """The regular files that git tracks at or beneath these paths, by absolute path.

    For a file with a filter, such as git-crypt's, the index doesn't hold what belongs in the work tree.
    """
    magic = ":(literal)" if with_filtered else ":(literal,attr:!filter)"
    blobs = {}
    for root, names in by_repository(paths):
        pathspecs = (magic + it for it in _few_that_hold(names))
        listing = run_git(root, environment, "ls-files", "--stage", "-z", "--", *pathspecs)
        requested, top = set(names), str(root).rstrip("/")
        for entry in filter(None, os.fsdecode(listing or b"").split("\0")):
            fields, _, name = entry.partition("\t")
            if fields.startswith(_REGULAR_FILE) and _is_at_or_beneath(name, requested):
                blobs[f"{top}/{name}"] = Blob(root, fields.split()[1])
    return blobs


def ignored_among(paths: Iterable[str], environment: Environment) -> set[str]:
    ignored = set[str]()
    for root, names in by_repository(paths):
        question = os.fsencode("".join(f"./{name}\0" for name in names))
        answer = os.fsdecode(run_git(root, environment, "check-ignore", "-z", "--stdin", input=question) or b"")
        ignored |= {os.path.normpath(root / name) for name in answer.split("\0")[:-1]}
    return ignored


def _few_that_hold(names: Iterable[str]) -> set[str]:
    """The names, with as many of the deepest as need be replaced by their folders."""
    few = set(names)
    while len(few) > _MOST_PATHSPECS:
        depth = max(name.count("/") for name in few)
        few = {(name.rpartition("/")[0] or ".") if name.count("/") == depth else name for name in few}
    return few


def _is_at_or_beneath(name: str, names: set[str]) -> bool:
    while name and name not in names:
        name = name.rpartition("/")[0]
    return bool(name)
