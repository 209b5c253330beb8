"""A restore that is killed before each of its file operations in turn."""

import itertools
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from barry.home import Home
from barry.maintenance.snapshots import find_snapshot, finish_restore, list_snapshots, restore, take_snapshot
from barry.protocol.messages import Refusal

KILLED_RESTORE = """
import os, pathlib, sys
from barry.home import Home
from barry.maintenance.snapshots import list_snapshots, restore

for line in sys.stdin:
    root, steps = line.rsplit(" ", 1)
    if not (child := os.fork()):
        steps = [int(steps)]
        def die_in_the_end(event, _):
            if event in ("open", "os.rename", "os.remove", "os.mkdir", "sqlite3.connect"):
                steps[0] -= 1
                if steps[0] < 0:
                    os._exit(9)
        home = Home(pathlib.Path(root))
        snapshot, current = list_snapshots(home)[0], sorted(home.stores.glob("*.db"))
        sys.addaudithook(die_in_the_end)
        restore(home, snapshot, current)
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


def put(path, value):
    """Left in the write-ahead log, as after a crash."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode = WAL; DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT '{value}'")
        as_they_are = {file: file.read_bytes() for file in path.parent.glob(f"{path.name}*")}
    for file, data in as_they_are.items():
        file.write_bytes(data)


def contents(folder):
    found = {}
    for path in (*folder.glob("home/stores/*.db"), *folder.glob("*.db")):
        with closing(sqlite3.connect(path)) as database:
            found[path.stem] = database.execute("SELECT * FROM t").fetchone()[0]
    return found


def changed_since_a_snapshot(folder):
    home = Home(folder / "home")
    home.create()
    stores = [home.stores / "a.db", home.stores / "removed.db", folder / "outside.db"]
    for store in stores:
        put(store, "then")
    take_snapshot(home, stores)
    stores.pop(1).unlink()
    for store in (*stores, home.stores / "added.db"):
        put(store, "now")
    return home


NOW, THEN = dict.fromkeys(("a", "added", "outside"), "now"), dict.fromkeys(("a", "removed", "outside"), "then")


def test_an_interrupted_restore_leaves_the_old_set_or_the_new(tmp_path):
    outcomes = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED_RESTORE], **pipes) as restorer:
        for steps in itertools.count():
            home = changed_since_a_snapshot(tmp_path / str(steps))
            print(home.root, steps, file=restorer.stdin, flush=True)
            status = os.waitstatus_to_exitcode(int(restorer.stdout.readline()))
            finish_restore(home)
            outcomes.append(contents(home.root.parent))
            if status != 9:
                break
    commit = outcomes.index(THEN)
    assert outcomes == [NOW] * commit + [THEN] * (len(outcomes) - commit)
    assert 5 < commit < len(outcomes) - 5


def test_a_damaged_snapshot_changes_nothing(tmp_path):
    home = changed_since_a_snapshot(tmp_path)
    [snapshot] = list_snapshots(home)
    (home.snapshots / snapshot.id / "2.db").write_bytes(b"junk" * 2000)
    with pytest.raises(Refusal, match="nothing was restored"):
        restore(home, snapshot, list(home.stores.glob("*.db")))
    assert contents(tmp_path) == NOW
    assert not list(tmp_path.rglob("*.restoring"))


def test_a_renamed_snapshot_restores_beside_one_that_is_damaged(tmp_path):
    (home := Home(tmp_path / "home")).create()
    put(store := home.stores / "a.db", "old")
    (home.snapshots / take_snapshot(home, [store]).id).rename(home.snapshots / "good")
    put(store, "new")
    spoilt = take_snapshot(home, [store]).id
    (home.snapshots / spoilt / "snapshot.json").write_text("{")
    with pytest.raises(Refusal, match="damaged"):
        find_snapshot(home, spoilt)
    restore(home, find_snapshot(home, "good"), [store])
    assert contents(tmp_path) == {"a": "old"}


def test_a_snapshot_that_could_never_be_restored_is_not_taken(tmp_path):
    (home := Home(tmp_path)).create()
    with closing(sqlite3.connect(store := home.stores / "a.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 1")
    store.write_bytes(store.read_bytes()[:4096] + b"\xff" * 4096)
    with pytest.raises(Refusal, match=r"a\.db is damaged"):
        take_snapshot(home, [store])
    assert list_snapshots(home) == []
