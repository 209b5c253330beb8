"""The contents that checkpoints have saved, as objects in a bare git folder of Barry's own."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from barry.checkpoints.git import NO_USER_SETTINGS, Git, as_lines, failure
from barry.checkpoints.values import CheckpointFailed

# Git sets zlib up afresh for each blob, and glibc would hand that memory back to the kernel each time.
_HEAP_PADDING = str(4 << 20)

SaveBlob = Callable[[bytes], str]
"""Saves some content, and returns its id."""


class Objects:
    def __init__(self, folder: Path, object_format: str) -> None:
        self.folder, self.format = folder, object_format
        self.git = Git("/", NO_USER_SETTINGS | {"GIT_DIR": str(folder)}, ("core.compression=1",))

    def create(self) -> None:
        self.git.run("init", "--quiet", "--bare", "--template=", f"--object-format={self.format}")

    @contextmanager
    def saving(self) -> Iterator[SaveBlob]:
        """The blobs are in the store once this block has ended without an error."""
        with ExitStack() as stack:
            importer: subprocess.Popen[bytes] | None = None

            def save(content: bytes) -> str:
                nonlocal importer
                importer = importer or stack.enter_context(self._importer())
                assert importer.stdin
                importer.stdin.write(b"blob\ndata %d\n%b\n" % (len(content), content))
                return self.id_of(content)

            yield save

    def id_of(self, content: bytes) -> str:
        digest = hashlib.new(self.format, b"blob %d\0" % len(content))
        digest.update(content)
        return digest.hexdigest()

    @contextmanager
    def _importer(self) -> Iterator[subprocess.Popen[bytes]]:
        # A few blobs go into a pack too: unpacking them would take another process.
        git = self.git.with_settings("fastimport.unpackLimit=0").with_variables(MALLOC_TOP_PAD_=_HEAP_PADDING)
        importer = git.start("fast-import", "--quiet", "--depth=0")
        try:
            with suppress(BrokenPipeError):  # git has failed, and says why below
                yield importer
        except BaseException:
            importer.kill()
            importer.communicate()
            self.remove_drafts()
            raise
        _, errors = importer.communicate()
        if importer.returncode:
            self.remove_drafts()
            raise failure(errors, importer.returncode)

    @contextmanager
    def reading(self) -> Iterator[Callable[[str], bytes]]:
        """Yields a function that reads a blob."""
        with self.git.start("cat-file", "--batch") as reader:

            def read(blob: str) -> bytes:
                assert reader.stdin
                assert reader.stdout
                reader.stdin.write(as_lines([blob]))
                reader.stdin.flush()
                size = reader.stdout.readline().split()[2:]
                content = reader.stdout.read(int(size[0]) + 1)[:-1] if size else None
                if content is None or self.id_of(content) != blob:
                    raise CheckpointFailed(f"its copy in {self.folder} is missing or damaged")
                return content

            yield read

    def keep_only(self, needed: Iterable[str]) -> None:
        """Rewrites the store as one pack. `git gc` can't: no ref leads to a blob, and the history has gaps."""
        held = self.git.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        kept, packs = set(held.decode().split()).intersection(needed), self.folder / "objects/pack"
        name = self.git.run("pack-objects", "-q", "--window=0", str(packs / "pack"), input=as_lines(kept))
        for file in sorted(packs.iterdir()):  # a pack's index goes before the pack
            if name.strip().decode() not in file.name:
                file.unlink()
        for loose in self.folder.glob("objects/??"):
            shutil.rmtree(loose)

    def remove_drafts(self) -> None:
        """What a failed write has left, which on a full disk is all the room that there was."""
        for draft in (*self.folder.glob("objects/pack/tmp_*"), *self.folder.glob("fast_import_crash_*")):
            draft.unlink(missing_ok=True)


def copy_objects(ids: Collection[str], source: Git, destination: Git, scratch: Path) -> None:
    if ids:
        with tempfile.TemporaryFile(dir=scratch) as pack:
            source.run("pack-objects", "-q", "--stdout", "--window=0", input=as_lines(ids), stdout=pack)
            os.lseek(pack.fileno(), 0, os.SEEK_SET)
            destination.run("index-pack", "--stdin", stdin=pack)
