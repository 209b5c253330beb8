"""A home that any release wrote opens, with nothing lost. `tests/homes/write.py` adds one."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest
from packaging.version import Version

from barry.home import SHIPPED_BAGS
from barry.stores import schemas
from tests.homes.reading import ARCHIVES, OAUTH_PORT, KeptWorld, deliver_an_event, read_back
from tests.support.runs import lines_in
from tests.support.upstreams import http_server
from tests.support.world import eventually

RELEASES = sorted(
    (path.name.removesuffix(".tar.xz") for path in ARCHIVES.glob("*.tar.xz")),
    key=Version,
)
NEWER_TABLES = set()
"""Those that the latest release lacks."""
NOT_KEPT = {
    "made anew by each daemon": "run bus vault_socket last_port daemon_lock start_lock sessions logs daemon_log",
    "caches": "listings",
    "another program's format": "environments workers worktrees profiles",
    "there only during a restore": "restore_journal",
    "on a worker, and not a hub": "jobs own_link",
    "they name things outside the home": "vault_account system_vault adopted",
}


@pytest.fixture
def world(tmp_path):
    world = KeptWorld(tmp_path.resolve())
    yield world
    world.close()


def cut_to(then, now):
    """`now`, less the keys and the entries that it has gained."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: cut_to(it, now[key]) for key, it in then.items() if key in now}
    if isinstance(then, list) and isinstance(now, list):
        rest = iter(now)
        return then if all(any(cut_to(old, new) == old for new in rest) for old in then) else now
    return now


@pytest.mark.parametrize("release", RELEASES)
def test_every_record_is_read_back_and_unfinished_work_goes_on(world, release):
    world.unpack(release)
    kept = json.loads((world.root / "answers.json").read_text())
    (world.root / "back").touch()
    with world.api(kept["tokens"]["owner"]) as api:
        eventually(lambda: all(run["ended"] for run in api.get("/api/runs").json()["runs"]))
        answers = read_back(world, api)
        for question, answer in kept["answers"].items():
            assert cut_to(answer, answers[question]) == answer, question
        assert answers["tools"]["secret_backwards"][::-1] == "made-up-clé"
        assert deliver_an_event(api) == "repeat"
        for holder, scopes in (("dashboard", ["read"]), ("phone", ["approve", "read"])):
            assert (
                api.get("/api/scopes", headers={"authorization": f"Bearer {kept['tokens'][holder]}"}).json() == scopes
            )

    runs = {run["action"]: run for run in answers["runs?outputs=true"]["runs"]}
    assert (runs["wait"]["attempts"], runs["wait"]["output"]) == (2, "resumed")
    assert "`desk:hang` with `{}` may or may not" in runs["agent"]["error"]
    assert lines_in(world.workspace / "steps") == ["step"]
    eventually(lambda: any("#builds Barry: `fail` failed for ada" in it for it in lines_in(world.root / "notices")))
    assert ("/srv/my café/.env", "deny") in [(it["subject"], it["verdict"]) for it in answers["decisions"]]
    assert world.json("audit", "--verify")["decisions"] > len(kept["answers"]["decisions"])

    with http_server(OAUTH_PORT, OAUTH="1") as url:
        as_at_the_login = {"grant_type": "authorization_code"}
        httpx.post(f"{url}/token", data=as_at_the_login, trust_env=False, timeout=60)
        called = world.call_tools({"test_simple_text": {}}, "--name", "team", "--traits", "docs")
    assert called == {"test_simple_text": "Simple."}

    if undo := kept.get("undo"):  # 0.1.0 had no checkpoints, and kept no record of a push
        assert (runs["announce"]["status"], runs["announce"]["attempts"]) == ("failed", 1)
        world.run("undo", undo["session"], "--yes", "--force")
        assert {name: (world.workspace / name).read_text() for name in undo["restores"]} == undo["restores"]

    world.run("db", "restore", answers["db list"][0]["id"])
    assert [run["action"] for run in world.json("action", "runs")] == ["echo", "echo"]


def tables_in(database):
    return {name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}


def test_the_latest_home_has_a_row_in_every_table_and_each_file_that_a_home_can_have(world):
    world.unpack(RELEASES[-1])
    stores = {world.home.stores / f"{name}.db": migrations for name, migrations in schemas.CORE.items()}
    stores[world.home.tokens] = schemas.TOKENS
    assert len(stores) == sum(isinstance(it, list) for it in vars(schemas).values())
    scripts = {path: ";".join(step for it in migrations for step in it) for path, migrations in stores.items()}
    for folder in {path.parent for path in SHIPPED_BAGS.rglob("*.sql")}:
        [path] = world.home.stores.glob(f"*/{folder.parent.name}/*.db")
        scripts[path] = ";".join(file.read_text() for file in sorted(folder.glob("*.sql")))

    for path, script in scripts.items():
        with closing(sqlite3.connect(":memory:")) as today, closing(sqlite3.connect(path)) as kept:
            today.executescript(script)
            filled = {name for name in tables_in(kept) if kept.execute(f"SELECT 1 FROM {name}").fetchone()}
            assert tables_in(today) - filled <= NEWER_TABLES, f"have tests/homes/write.py fill these in {path.name}"

    absent = {name for name, path in vars(world.home).items() if not path.exists()}
    assert absent == set(" ".join(NOT_KEPT.values()).split())
