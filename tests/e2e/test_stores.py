"""Bags' stores, snapshots, upgrades and the audit's chain."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from barry.protocol.audit import Record
from barry.stores.spool import SpoolWriter
from tests.support.mcp_session import mcp_session
from tests.support.world import eventually, write

TOOLS = """
    from barry import Context, tool

    @tool
    def note(text: str, context: Context, store: str = "default") -> list:
        "Add a note, and return them all."
        with context.stores[store].transaction() as database:
            database.execute("INSERT INTO notes (text) VALUES (?)", (text,))
        return [text for text, in context.stores[store].query("SELECT text FROM notes")]
"""


@pytest.fixture
def notes(world):
    folder = world.root / "bags/notes"
    write(folder / "sql/1.sql", "\ufeffCREATE TABLE notes (text TEXT DEFAULT 'a;b');\r\n-- the end\r\n")
    return world.bag("notes", "stores: {default: {migrations: sql}, all: {scope: machine, migrations: sql}}", TOOLS)


async def note(world, text, name="me", **store):
    async with mcp_session(world, "--name", name, "--traits", "notes") as tools:
        return (await tools.call("note", text=text, **store)).text


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def store_named(world, name):
    return next(store for store in world.json("store", "list") if store["name"] == name)


async def test_an_identitys_store_is_its_own_and_follows_its_id(world, notes):
    path = world.identity("id: 7\nbags: [notes]", "one")
    world.identity("bags: [notes]", "two")
    assert await note(world, "a", "one") == '["a"]'
    assert await note(world, "b", "two") == '["b"]'
    await note(world, "c", "one", store="all")
    assert await note(world, "d", "two", store="all") == '["c","d"]'
    path.write_text("inherits: base\nname: renamed\nid: 7\nbags: [notes]")
    assert await note(world, "e", "renamed") == '["a","e"]'
    listed = {(it["name"], it["identity"], it["version"], it["wal"]) for it in world.json("store", "list")}
    assert listed >= {("notes/default", "renamed", 1, True), ("notes/all", None, 1, True), ("audit", None, 3, True)}
    write(world.home.identities / "copy/identity.yaml", "id: 7\nbags: [notes]")
    assert "the same `id`" in world.error("--name", "copy", "mcp")


async def test_a_store_can_live_elsewhere_out_of_a_sessions_reach(world, notes):
    place = world.workspace / "data/my notes.db"
    path = world.identity(f"bags: [{{notes: {{store: {{url: 'sqlite://{place.as_uri()[7:]}'}}}}}}]")
    await note(world, "a")
    assert sql(place, "SELECT * FROM notes") == [("a",)]
    assert world.verdict("--name", "base", "--read", place) == "deny"
    path.write_text("bags:\n  - notes:\n      store: {url: 'postgres://db/notes'}")
    assert "identity.yaml:3: Barry's stores are SQLite" in world.error("mcp")


async def test_migrations_apply_together_or_not_at_all_and_a_newer_store_is_refused(world, notes):
    world.identity("bags: [notes]")
    await note(world, "a")
    write(notes / "sql/2.sql", "ALTER TABLE notes ADD COLUMN second;")
    last = write(notes / "sql/10.sql", "UPDATE notes SET second = 1; NOT SQL;")
    assert "syntax error" in world.error("upgrade")
    assert sql(store_named(world, "notes/default")["path"], "SELECT * FROM notes") == [("a",)]
    last.write_text("UPDATE notes SET second = 1")
    world.run("upgrade")
    assert sql(store_named(world, "notes/default")["path"], "SELECT * FROM notes") == [("a", 1)]
    assert [it["note"] for it in world.json("db", "list")] == ["before upgrading"] * 2
    last.unlink()
    assert "barry upgrade" in await note(world, "b")
    assert store_named(world, "notes/default")["version"] == 3


async def test_a_snapshot_of_a_live_set_is_restored_and_that_can_be_undone(world, notes, either_layout):
    world.identity("bags: [notes]")
    async with mcp_session(world, "--traits", "notes") as tools:
        await tools.call("note", text="kept")
        taken = world.json("db", "snapshot")["id"]
        await tools.call("note", text="later")
    world.identity("bags: [notes]", "newer")
    await note(world, "new store", "newer")
    was_isolated = world.json("status")["isolated"]

    world.run("db", "restore", taken)
    assert world.json("status")["isolated"] == was_isolated
    assert (len(world.json("session", "list")), world.json("audit", "--verify")["decisions"]) == (1, 1)
    assert (await note(world, "x"), await note(world, "x", "newer")) == ('["kept","x"]', '["x"]')

    world.run("db", "restore", world.json("db", "list")[1]["id"])
    assert await note(world, "y") == '["kept","later","y"]'
    assert "there is no snapshot" in world.error("db", "restore", "../stores")


def test_a_damaged_or_newer_store_is_reported_and_a_restore_mends_it(world):
    world.run("mcp")
    taken = world.json("db", "snapshot")["id"]
    world.run("down")
    store = world.home.stores / "sessions.db"
    sql(store, "PRAGMA user_version = 99")
    assert "barry upgrade" in world.error("up")
    store.write_bytes(b"not a database, " * 1000)
    for said in (world.error("up"), world.run("doctor", status=1).stdout, world.error("db", "snapshot")):
        assert f"{store}: file is not a database. `barry db restore`" in said
    world.run("db", "restore", taken)
    assert len(world.json("session", "list")) == 1
    assert any("snapshots" in path for path in world.files_holding("not a database, not"))


def record_decisions(world, times):
    world.home.create()
    with closing(SpoolWriter(world.home.spool, "gate")) as writer:
        for moment in times:
            writer.append(Record(moment, "s1", "/project", "gate", "Bash", "ls", "deny", "No.", [], None))


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("UPDATE decisions SET record = replace(record, 'No.', 'Ok.') WHERE id = 2", "decision 2 has been altered"),
        ("UPDATE decisions SET verdict = 'allow' WHERE id = 2", "decision 2 has been altered"),
        ("DELETE FROM decisions WHERE id = 1", "decision 1 is missing"),
        ("DELETE FROM decisions WHERE id = 2", "decision 2 is missing"),
        ("DELETE FROM decisions WHERE id = 3", "after number 2 are missing"),
    ],
)
def test_verify_finds_tampering(world, tampering, finding):
    record_decisions(world, [1, 2, 3])
    assert "3 decisions, unaltered" in world.run("audit", "--verify").stdout
    sql(world.home.stores / "audit.db", tampering)
    assert finding in world.error("audit", "--verify")


def test_retention_prunes_the_oldest_and_the_chain_still_verifies(world):
    record_decisions(world, [time.time() - days * 86400 for days in (40, 31, 29, 0)])
    before = world.json("audit", "--verify")
    write(world.home.settings, "audit:\n  retention_days: 30\n")
    eventually(lambda: len(world.json("audit")) == 2)
    assert world.json("audit", "--verify") == before | {"decisions": 2}
    write(world.home.settings, "audit:\n  retention: 30\n")
    assert "settings.yaml:2: unknown key `audit.retention`" in world.run("doctor", status=1).stdout


FULL_DISK = """
mount -t tmpfs -o size=2m small "$BARRY_HOME"
call() {{
    printf '{{"jsonrpc": "2.0", "id": "%s", "method": "tools/call", ' $1
    printf '"params": {{"name": "write", "arguments": {{"path": "%s", "content": ""}}}}}}\\n' $1
}}
{{
    call before; until [ -e before ]; do sleep 0.1; done
    cat /dev/zero > "$BARRY_HOME/filler"
    for n in $(seq 30); do call full-$n; done; until [ $(wc -l < answers) = 31 ]; do sleep 0.1; done
    {barry} doctor > doctor.txt
    rm "$BARRY_HOME/filler"
    call after
}} | {barry} mcp > answers
{barry} audit --verify >&2 && {barry} audit --json
{barry} down
"""


def test_a_full_disk_denies_what_it_cannot_record_and_loses_nothing(world):
    if sys.platform != "linux":
        pytest.skip("needs Linux, to mount a small disk in a private namespace")
    (world.root / "small").mkdir()
    user = ["--map-root-user"] if os.geteuid() else []
    done = subprocess.run(
        [
            "unshare",
            *user,
            "--mount",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
            "bash",
            "-c",
            FULL_DISK.format(barry=world.barry),
        ],
        env=world.environment | {"BARRY_HOME": str(world.root / "small")},
        cwd=world.workspace,
        capture_output=True,
        text=True,
        timeout=100,
    )
    written = {path.name for path in world.workspace.iterdir()} - {"answers", "doctor.txt"}
    assert {os.path.basename(row["subject"]) for row in json.loads(done.stdout)} == written
    assert {"before", "after"} <= written
    assert "could not be written to the audit" in (world.workspace / "answers").read_text()
    assert "is free for" in (world.workspace / "doctor.txt").read_text()
