"""One workspace's checkpoints: a journal in SQLite, the saved objects, and the locks that its sessions share."""

import fcntl
import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import msgspec

from barry.checkpoints.objects import Objects
from barry.checkpoints.values import Checkpoint, CheckpointFailed
from barry.home import Home
from barry.protocol.framing import encode
from barry.protocol.policy import Policy

_FORMAT = 1
_SCHEMA = f"""
    BEGIN;
    -- The workspace as it was last seen: a row for each folder, and a few for its repository.
    CREATE TABLE latest (name BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE checkpoints (id INTEGER PRIMARY KEY, session TEXT NOT NULL, time REAL NOT NULL, value BLOB NOT NULL);
    CREATE INDEX checkpoints_by_session ON checkpoints (session);
    CREATE TABLE policies (digest BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, run TEXT, policy BLOB NOT NULL, started REAL NOT NULL, ended REAL, acted REAL
    );
    CREATE INDEX open_sessions ON sessions (ended);
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""
_OBJECT_FORMAT = b"/object format"  # no folder's name starts with a slash
_LOCK_POLL_SECONDS = 0.002

T = TypeVar("T")


class SessionRow(NamedTuple):
    id: str
    run: str | None
    started: float
    ended: float | None
    acted: float | None
    """When it last began a turn or a call. None while it waits for a prompt."""


def folder_for(home: Home, workspace: str) -> Path:
    return home.checkpoints / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:24]


class Store:
    """Everything but `close` and `is_alive` is for use inside `locked`."""

    objects: Objects
    _database: sqlite3.Connection

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_open = False
        self._lifetime_lock: IO[bytes] | None = None

    @property
    def exists(self) -> bool:
        return (self.folder / "journal.db").exists()

    @contextmanager
    def locked(
        self, new_format: Callable[[], str] = lambda: "sha1", on_wait: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        """One transaction. `new_format` gives the object format for a new store, and `on_wait` may raise.

        Raises `CheckpointFailed` for every fault of the disk.
        """
        try:
            with self._lock(on_wait):
                if not self._is_open:
                    self._open(new_format)
                with self._database:
                    yield
        except sqlite3.OperationalError as error:
            raise CheckpointFailed(f"{self.folder} can't be used ({error})") from None
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise CheckpointFailed(f"{self.folder} is damaged ({error}); delete it to start afresh") from None
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
            raise CheckpointFailed(f"{place}{error.strerror}") from None

    @contextmanager
    def _lock(self, on_wait: Callable[[], None]) -> Iterator[None]:
        while True:
            if not self._is_open:
                self.folder.parent.mkdir(mode=0o700, exist_ok=True)
                self.folder.mkdir(exist_ok=True)
            with open(self.folder / "lock", "ab") as lock:
                # Retention may have removed the whole store while it held this lock.
                if _try_lock(lock) and os.fstat(lock.fileno()).st_nlink:
                    yield
                    return
            on_wait()
            time.sleep(_LOCK_POLL_SECONDS)

    def _open(self, new_format: Callable[[], str]) -> None:
        self._database = database = sqlite3.connect(self.folder / "journal.db", check_same_thread=False)
        try:
            database.executescript("PRAGMA synchronous = NORMAL; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
            if not (version := self._one("PRAGMA user_version")):
                database.executescript(_SCHEMA)
            elif version > _FORMAT:
                raise CheckpointFailed(f"a newer Barry wrote {self.folder}")
            object_format = self.latest(_OBJECT_FORMAT, str)
            self.objects = Objects(self.folder / "git", object_format or new_format())
            if not object_format:
                self.objects.create()
                with database:
                    self.set_latest({_OBJECT_FORMAT: self.objects.format})
        except BaseException:
            database.close()
            raise
        self._is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._database.close()
        if self._lifetime_lock:
            self._lifetime_lock.close()

    def commit(self) -> None:
        self._database.commit()

    def _one(self, query: str, *values: object) -> Any:
        row = self._database.execute(query, values).fetchone()
        return row[0] if row else None

    # The workspace as it was last seen

    def revision(self) -> int:
        """Differs from the last answer if another process has written since."""
        return int(self._one("PRAGMA data_version"))

    def latest(self, name: bytes, kind: type[T]) -> T | None:
        value = self._one("SELECT value FROM latest WHERE name = ?", name)
        return None if value is None else msgspec.msgpack.decode(value, type=kind)

    def latest_folders(self, kind: type[T]) -> dict[bytes, T]:
        decode = msgspec.msgpack.Decoder(kind).decode
        rows = self._database.execute("SELECT name, value FROM latest")
        return {name: decode(value) for name, value in rows if not name.startswith(b"/")}

    def set_latest(self, values: Mapping[bytes, object]) -> None:
        """None removes a row."""
        rows = [(name, msgspec.msgpack.encode(value)) for name, value in values.items() if value is not None]
        self._database.executemany("REPLACE INTO latest VALUES (?, ?)", rows)
        removed = [(name,) for name, value in values.items() if value is None]
        self._database.executemany("DELETE FROM latest WHERE name = ?", removed)

    # Sessions

    def open_session(self, id: str, policy: Policy, *, acts: bool) -> None:
        """The session counts as alive until `close`, or until this process dies."""
        if not self._lifetime_lock:
            self._lifetime_lock = open(self._lifetime_file(id), "ab")  # noqa: SIM115 (`close` closes it)
            fcntl.flock(self._lifetime_lock, fcntl.LOCK_EX)
        # Only what decides which files are denied, so that most sessions share one row.
        rules = Policy(
            workspace=policy.workspace,
            user_home=policy.user_home,
            bounds=policy.bounds,
            places=policy.places,
            harness_rules=policy.harness_rules,
        )
        digest, now = hashlib.sha256(encoded := encode(rules)).digest(), time.time()
        self._database.execute("INSERT OR IGNORE INTO policies VALUES (?, ?)", (digest, encoded))
        row = (id, policy.run, digest, now, now if acts else None)
        self._database.execute("REPLACE INTO sessions VALUES (?, ?, ?, ?, NULL, ?)", row)

    def set_acting(self, id: str, *, acts: bool) -> None:
        self._database.execute("UPDATE sessions SET acted = ? WHERE id = ?", (time.time() if acts else None, id))

    def end_session(self, id: str) -> None:
        self._database.execute("UPDATE sessions SET ended = ?, acted = NULL WHERE id = ?", (time.time(), id))
        self._lifetime_file(id).unlink(missing_ok=True)

    def sessions(self, *, only_open: bool = False) -> list[SessionRow]:
        """The one that started last comes first."""
        query = f"SELECT id, run, started, ended, acted FROM sessions {'WHERE ended IS NULL' * only_open}"
        return sorted(map(SessionRow._make, self._database.execute(query)), key=lambda row: -row.started)

    def is_alive(self, id: str) -> bool:
        with suppress(FileNotFoundError), open(self._lifetime_file(id), "rb") as file:
            return not _try_lock(file)
        return False

    def policy_of(self, id: str) -> Policy:
        value = self._one("SELECT value FROM policies JOIN sessions ON digest = policy WHERE id = ?", id)
        return msgspec.msgpack.decode(value, type=Policy)

    def _lifetime_file(self, id: str) -> Path:
        return self.folder / f"{id}.alive"

    # Checkpoints

    def add(self, checkpoint: Checkpoint) -> None:
        row = (checkpoint.session, checkpoint.time, msgspec.msgpack.encode(checkpoint))
        self._database.execute("INSERT INTO checkpoints VALUES (NULL, ?, ?, ?)", row)

    def checkpoints_since(self, sessions: Iterable[str]) -> list[Checkpoint]:
        """All of the workspace's checkpoints, from the first that any of these sessions took."""
        rows = self._database.execute(
            "SELECT value FROM checkpoints WHERE id >= ? ORDER BY id", (self._first(sessions),)
        )
        decode = msgspec.msgpack.Decoder(Checkpoint).decode
        return [decode(value) for (value,) in rows]

    def forget(self, sessions: Iterable[str]) -> None:
        """Removes these sessions, and every checkpoint from before the first of the remaining sessions."""
        self._database.executemany("DELETE FROM sessions WHERE id = ?", [(id,) for id in sessions])
        self._database.execute("DELETE FROM checkpoints WHERE id < ?", (self._first(it.id for it in self.sessions()),))
        self._database.execute("DELETE FROM policies WHERE digest NOT IN (SELECT policy FROM sessions)")

    def _first(self, sessions: Iterable[str]) -> int | None:
        firsts = (self._one("SELECT min(id) FROM checkpoints WHERE session = ?", id) for id in sessions)
        return min(filter(None, firsts), default=None)


def _try_lock(file: IO[bytes]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
