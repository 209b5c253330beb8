"""Real SQLite files: migrations, transactions, and what is left after a failure."""

import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest
import trio

from barry.stores.store import StoreError, open_store

CREATE = ["CREATE TABLE notes (text TEXT UNIQUE)"]
FIRST = ["INSERT INTO notes VALUES ('first')"]
SECOND = ["INSERT INTO notes SELECT 'after ' || text FROM notes"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "notes.db"


def on_disk(path):
    """The version and the notes, as another connection finds them."""
    with closing(sqlite3.connect(path)) as database:
        [(version,)] = database.execute("PRAGMA user_version")
        return version, [text for (text,) in database.execute("SELECT text FROM notes ORDER BY rowid")]


async def migrate(path, *migrations):
    async with open_store(path, migrations):
        pass


class TestMigrations:
    async def test_they_run_in_order_and_once(self, path):
        await migrate(path, CREATE, FIRST)
        await migrate(path, CREATE, FIRST, SECOND)
        await migrate(path, CREATE, FIRST, SECOND)
        assert on_disk(path) == (3, ["first", "after first"])

    async def test_a_failure_undoes_the_whole_upgrade(self, path):
        await migrate(path, CREATE)
        with pytest.raises(StoreError, match=r"notes\.db: no such table: nowhere"):
            await migrate(path, CREATE, FIRST, ["ALTER TABLE notes RENAME TO old", "DROP TABLE nowhere"])
        assert on_disk(path) == (1, [])

    async def test_many_that_open_a_new_store_at_once_migrate_it_once(self, path):
        async with trio.open_nursery() as nursery:
            for _ in range(8):
                nursery.start_soon(migrate, path, CREATE, FIRST, SECOND)
        assert on_disk(path) == (3, ["first", "after first"])


class TestRefusals:
    async def test_a_store_from_a_newer_version_is_left_as_it_is(self, path):
        await migrate(path, CREATE, FIRST)
        before = path.read_bytes()
        with pytest.raises(StoreError, match=r"notes\.db was written by a newer Barry.*barry upgrade"):
            await migrate(path, CREATE)
        assert path.read_bytes() == before

    async def test_so_is_a_file_that_is_no_database(self, path):
        path.write_text("a shopping list\n" * 100)
        with pytest.raises(StoreError, match=r"notes\.db: file is not a database"):
            await migrate(path, CREATE)
        assert path.read_text() == "a shopping list\n" * 100

    async def test_a_missing_folder_is_named(self, tmp_path):
        with pytest.raises(StoreError, match=r"gone/notes\.db: unable to open"):
            await migrate(tmp_path / "gone" / "notes.db", CREATE)

    async def test_a_number_that_sqlite_can_not_hold_is_no_crash(self, path):
        async with open_store(path, [CREATE]) as store:
            with pytest.raises(StoreError, match="too large"):
                await store.query("SELECT ?", 1 << 63)


class TestTransactions:
    async def test_a_store_is_durable_and_checks_its_references(self, path):
        async with open_store(path, [CREATE]) as store:
            pragmas = [await store.query(f"PRAGMA {it}") for it in ("journal_mode", "synchronous", "foreign_keys")]
        assert pragmas == [[("wal",)], [(2,)], [(1,)]]

    async def test_among_many_at_once_a_failure_undoes_only_its_own(self, path):
        async def write(store, number):
            async def work(database):
                await database.execute("INSERT INTO notes VALUES (?)", [number])
                if number % 2:
                    raise ArithmeticError

            try:
                await store.transaction(work)
            except ArithmeticError:
                failed.append(number)

        failed = []
        async with open_store(path, [CREATE]) as store, trio.open_nursery() as nursery:
            for number in range(6):
                nursery.start_soon(write, store, number)
        assert (sorted(on_disk(path)[1]), sorted(failed)) == (["0", "2", "4"], [1, 3, 5])

    async def test_one_that_is_cancelled_midway_commits_whole_and_leaves_no_lock(self, path):
        token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()

        async def work(database):
            await database.execute(*FIRST)
            await asyncio.to_thread(trio.from_thread.run_sync, scope.cancel, trio_token=token)
            await database.execute(*SECOND)

        with scope:
            async with open_store(path, [CREATE]) as store:
                await store.transaction(work)
                await store.execute("DELETE FROM notes")
        await migrate(path, CREATE, ["INSERT INTO notes VALUES ('later')"])
        assert on_disk(path) == (2, ["first", "after first", "later"])

    async def test_a_process_killed_midway_leaves_what_it_had_committed(self, path):
        script = f"""
import os, pathlib, sys, trio
from barry.stores.store import open_store

async def work(database):
    await database.execute(*{SECOND})
    os.kill(os.getpid(), 9)

async def main():
    async with open_store(pathlib.Path(sys.argv[1]), [{CREATE}]) as store:
        await store.execute(*{FIRST})
        await store.transaction(work)

trio.run(main)
"""
        killed = await trio.run_process([sys.executable, "-c", script, path], check=False)
        assert (killed.returncode, on_disk(path)) == (-9, (1, ["first"]))


GROWING = """
import pathlib, sys, psutil, trio
from barry.stores.store import open_store

async def grow():
    async with open_store(pathlib.Path(sys.argv[1]), [["CREATE TABLE notes (text TEXT)"]]) as store:
        for _ in range(2):
            print(psutil.Process().memory_info().rss)
            await store.execute(
                "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 4000) "
                "INSERT INTO notes SELECT zeroblob(1000) FROM n"
            )

trio.run(grow)
"""


async def test_a_store_that_grows_does_not_grow_its_process(path):
    done = await trio.run_process([sys.executable, "-c", GROWING, path], capture_stdout=True)
    before, after = map(int, done.stdout.split())
    assert after - before < 1.5 * 2**20
