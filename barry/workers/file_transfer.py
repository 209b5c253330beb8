"""Sends a bag's files to a worker: the hub lists them by hash, and the worker fetches those that it lacks."""

import functools
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import trio

from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.messages import Refusal
from barry.protocol.policy import Call, FileUse, Policy
from barry.protocol.workers import File
from barry.wording import in_bytes

_LEFT_OUT = (".git", ".env", ".env[._-]*", "*.env", ".envrc", ".venv", "__pycache__")
_MOST_FILES = 20_000
_MOST_BYTES = 256 << 20
_PART_BYTES = 256 << 10
_KEPT_SECONDS = 30 * 86400


class FileBundle(NamedTuple):
    folder: str
    files: tuple[File, ...]
    paths: dict[str, str]
    """The path of each file, by its digest."""

    def read(self, digest: str, offset: int) -> bytes:
        if digest not in self.paths:
            raise Refusal("that is not one of this attempt's files.")
        try:
            with open(self.paths[digest], "rb") as file:
                return os.pread(file.fileno(), _PART_BYTES, offset)
        except OSError as error:
            raise Refusal(f"{error.filename} can't be read: {error.strerror}.") from None


def bundle_files(folder: str, needs: Iterable[str], policy: Policy) -> FileBundle:
    """Raises `Refusal` if the bag can't be sent. Files that the run may not read are left out, as are outward links."""
    for outside in (it for it in needs if not Path(it).resolve().is_relative_to(folder)):
        raise Refusal(f"it needs {outside}, which is outside its bag")
    files, paths, size, compiled = [], {}, 0, CompiledPolicy(policy)

    def is_wanted(path: str) -> bool:
        if any(fnmatchcase(os.path.basename(path), pattern) for pattern in _LEFT_OUT):
            return False
        return decide_with_full_budget(compiled, Call(files=(FileUse(path, "read"),))).verdict == "allow"

    try:
        for path in _entries(folder, is_wanted):
            name, status = os.path.relpath(path, folder).encode().decode(), os.lstat(path)
            if stat.S_ISLNK(status.st_mode) and (target := Path(os.path.realpath(path))).is_relative_to(folder):
                files.append(File(name, target=os.path.relpath(target, os.path.dirname(path)).encode().decode()))
            elif stat.S_ISDIR(status.st_mode):
                files.append(File(name))
            elif stat.S_ISREG(status.st_mode) and (size := size + status.st_size) <= _MOST_BYTES:
                digest = _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
                files.append(File(name, digest, bool(status.st_mode & stat.S_IXUSR)))
                paths[digest] = path
            if size > _MOST_BYTES or len(files) > _MOST_FILES:
                raise Refusal(f"its bag is over a worker's limit of {_MOST_FILES:,} files and {in_bytes(_MOST_BYTES)}")
    except (OSError, UnicodeError) as error:
        raise Refusal(f"its bag can't be read: {error!a}") from None
    return FileBundle(folder, tuple(files), paths)


def _entries(folder: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    """Each folder before what is in it."""
    for place, folders, names in os.walk(folder):
        folders[:], names = ([it for it in entries if is_wanted(f"{place}/{it}")] for entries in (folders, names))
        yield from (f"{place}/{name}" for name in (*folders, *names))


@functools.lru_cache(maxsize=2 * _MOST_FILES)
def _digest(path: str, *stamp: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileCache:
    """A worker's files, by digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()

    async def unpack(self, files: Sequence[File], into: Path, fetch: Callable[[str, int], Awaitable[bytes]]) -> None:
        """Each attempt gets a copy of its own."""
        for digest in {file.digest for file in files if file.digest}:
            if not re.fullmatch("[0-9a-f]{64}", digest):
                raise Refusal("the list of its files makes no sense.")
            if not (self._folder / digest).exists():
                await self._fetch(digest, fetch)
        await trio.to_thread.run_sync(self._copy, files, into)

    async def _fetch(self, digest: str, fetch: Callable[[str, int], Awaitable[bytes]]) -> None:
        with tempfile.NamedTemporaryFile(dir=self._folder) as draft:
            while part := await fetch(digest, draft.tell()):
                draft.write(part)
            draft.seek(0)
            if hashlib.file_digest(draft, "sha256").hexdigest() != digest:
                raise Refusal("one of its files changed on the way")
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # another attempt has fetched it too
                os.link(draft.name, self._folder / digest)

    def _copy(self, files: Sequence[File], into: Path) -> None:
        into.mkdir(parents=True)
        for file in files:
            if not (path := (into / file.path).resolve()).is_relative_to(into):
                raise Refusal("the list of its files makes no sense.")
            if file.target:
                path.symlink_to(file.target)
            elif file.digest:
                (self._folder / file.digest).touch()
                shutil.copyfile(self._folder / file.digest, path)
                path.chmod(0o700 if file.executable else 0o600)
            else:
                path.mkdir()
