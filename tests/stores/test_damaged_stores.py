"""A store that lost its content is refused and left as it is. One that was never finished is made again."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from barry.actors.vault import server
from barry.home import Home
from barry.maintenance import snapshots
from barry.protocol.messages import Refusal
from barry.stores.store import StoreError, open_store

NOTES = [["CREATE TABLE notes (text TEXT)"]]
DAMAGE = {
    "empty": lambda data: b"",
    "one blank line": lambda data: b"\n",
    "NUL-filled": lambda data: bytes(len(data)),
    "cut off in its header": lambda data: data[:50],
    "cut off after a page": lambda data: data[:4096],
    "cut off in its last page": lambda data: data[:-100],
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))


async def notes_in(path, *added):
    async with open_store(path, NOTES) as store:
        for text in added:
            await store.execute("INSERT INTO notes VALUES (?)", text)
        return [text for (text,) in await store.query("SELECT text FROM notes")]


@each_damage
async def test_a_damaged_store_is_neither_opened_nor_put_in_a_snapshot(tmp_path, damage):
    await notes_in(path := tmp_path / "notes.db", "kept")
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StoreError, match=r"notes\.db: .*barry db restore"):
        await notes_in(path)
    with pytest.raises(Refusal, match=r"notes\.db"):
        snapshots.take_snapshot(Home(tmp_path), [path])
    assert path.read_bytes() == damaged


@each_damage
def test_a_damaged_vault_is_refused(tmp_path, damage):
    path = tmp_path / "vault.db"
    server.answer(str(path), "create", "*", "token", name="mine", verifier="x")
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises((server.VaultRefusal, sqlite3.DatabaseError)):
        server.answer(str(path), "ping")
    assert path.read_bytes() == damaged


async def test_an_empty_stores_log_is_kept_for_rescue_and_never_replayed_into_a_new_store(tmp_path):
    path, log = tmp_path / "notes.db", tmp_path / "notes.db-wal"
    async with open_store(path, NOTES) as store:
        await store.execute("INSERT INTO notes VALUES ('old')")
        logged = log.read_bytes()
    path.write_bytes(b"")
    log.write_bytes(logged)
    with pytest.raises(StoreError, match="empty"):
        await notes_in(path)
    assert log.read_bytes() == logged
    path.unlink()
    assert await notes_in(path, "new") == ["new"]


async def test_a_store_with_no_tables_from_the_first_release_opens(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "notes.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    assert await notes_in(path, "first") == ["first"]


KILLED = """
import os, pathlib, sqlite3, sys, trio
from barry.actors.vault import server
from barry.stores.store import open_store

kind, path, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
connect = sqlite3.connect

def step(_=None):
    global left
    if (left := left - 1) < 0:
        os._exit(9)

def traced(*arguments, **options):
    database = connect(*arguments, **options)
    database.set_trace_callback(step)
    return database

async def create():
    async with open_store(pathlib.Path(path), [["CREATE TABLE notes (text TEXT)"]]):
        pass

sqlite3.connect = traced
sys.addaudithook(lambda event, _: event == "os.rename" and step())
server.answer(path, "ping") if kind == "vault" else trio.run(create)
"""


@pytest.mark.parametrize("kind", ["store", "vault"])
@pytest.mark.parametrize("steps", [0, 1, 2, 6])
async def test_a_crash_during_the_first_creation_leaves_nothing_in_the_way(tmp_path, kind, steps):
    path = tmp_path / "new.db"
    assert subprocess.call([sys.executable, "-c", KILLED, kind, path, str(steps)]) == 9
    if kind == "vault":
        assert server.answer(str(path), "ping")["in_use"] is False
    else:
        assert await notes_in(path, "first") == ["first"]
    assert [it.name for it in tmp_path.iterdir()] == ["new.db"]
