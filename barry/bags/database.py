"""A bag's store, as its tools use it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from barry.protocol.policy import BagStore


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def migrated(cls, store: BagStore) -> "Database":
        import trio  # only a bag that has stores pays for these

        from barry.stores.store import open_store, read_migrations

        async def migrate() -> None:
            async with open_store(path, read_migrations(store.migrations)):
                pass

        path = Path(store.path)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        trio.run(migrate)
        return cls(path)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connect() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._connect() as connection:
            return connection.execute(sql, parameters).fetchall()

    def _connect(self) -> "closing[sqlite3.Connection]":
        """A connection each time, since calls run side by side in threads."""
        from barry.stores.store import check_length, explain

        try:
            check_length(self.path)
            # `rw`, since SQLite would put an empty file in the place of a deleted store.
            address = f"{self.path.absolute().as_uri()}?mode=rw"
            connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=10)
        except sqlite3.DatabaseError as error:
            raise sqlite3.DatabaseError(explain(self.path, error)) from None
        connection.execute("PRAGMA foreign_keys = ON")
        return closing(connection)
