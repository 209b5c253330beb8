"""A damaged file fails closed, and `status` and `doctor` name it."""

import re

import pytest

from tests.support.harnesses import Harness
from tests.support.mcp_session import mcp_session
from tests.support.world import write

TOUCH = ("exec", "--sandbox", "off", "--", "touch", "made")


def problems(world, command):
    lines = world.run(command, status=None).stdout.splitlines()
    return "\n".join(line for line in lines if line.startswith("problem: "))


def test_each_emptied_file_of_a_policy_stops_a_session_and_is_named(world):
    world.bag("team")
    own = write(world.identity("bags: [team]\nbounds: [no-shell]", "parent").parent.parent / "me/identity.yaml", "")
    own.write_text("inherits: parent\n")
    world.run("use", "me")
    files = [
        own,
        world.home.identities / "parent/identity.yaml",
        write(world.home.identities / "base/identity.yaml", "bounds: [safe-git]"),
        write(world.workspace / ".barry", "me"),
        world.root / "bags/team/bag.yaml",
        world.home.registry,
    ]
    assert problems(world, "status") == ""
    for path in files:
        whole = path.read_bytes()
        path.write_bytes(b"")
        assert str(path) in world.error(*TOUCH)
        assert str(path) in problems(world, "status")
        if path.name in (".barry", "registry.json"):
            assert str(path) in problems(world, "doctor")
        path.write_bytes(whole)
    world.run(*TOUCH, status=3)
    assert not (world.workspace / "made").exists()


@pytest.mark.parametrize("name", ["audit", "schedules", "sessions", "runs"])
def test_an_emptied_store_keeps_the_daemon_down_until_it_is_restored(world, name):
    world.run(*TOUCH)
    snapshot = world.run("db", "snapshot").stdout.strip()
    world.run("down")
    (path := world.home.stores / f"{name}.db").write_bytes(b"")
    assert f"{path}: the file is empty" in world.error("up")
    assert [it.partition(": ")[0] for it in world.json("status", status=1)["problems"]] == [str(path)]
    assert str(path) in problems(world, "doctor")
    world.run("db", "restore", snapshot)
    assert [row["subject"] for row in world.json("audit")] == ["touch made"]


def test_an_emptied_vault_or_token_store_is_named_and_can_be_started_anew(world):
    world.identity("vault: mine")
    world.run("vault", "set", "item", input="value")
    (vault := world.home.vault / "vault.db").write_bytes(b"")
    assert f"{vault} is empty" in world.error("vault", "get", "item")
    world.run("down")
    world.home.tokens.write_bytes(b"")
    world.home.secret_file.write_bytes(bytes(44))
    assert f"{world.home.tokens} is damaged. Delete it" in world.error("up")
    assert [it.split()[0] for it in world.json("status", status=1)["problems"]] == [str(world.home.tokens), str(vault)]
    world.home.tokens.unlink()
    vault.unlink()
    world.run("vault", "set", "item", input="again")
    assert world.run("vault", "get", "item").stdout == "again\n"
    assert world.json("secret", "show")["value"].isprintable()


async def test_an_emptied_store_of_a_bag_is_named_to_the_agent(world):
    tools = '''
        from barry import Context, tool

        @tool
        def count(context: Context) -> int:
            """Counts its calls."""
            with context.stores["default"].transaction() as database:
                database.execute("CREATE TABLE IF NOT EXISTS calls (at)")
                return database.execute("INSERT INTO calls VALUES (0)").lastrowid
    '''
    world.bag("counter", "stores: {default: {}}", tools)
    world.identity("bags: [counter]\ntraits: [counter]")
    async with mcp_session(world) as session:
        assert (await session.call("count")).text == "1"
        [path] = world.home.stores.glob("*/counter/default.db")
        path.write_bytes(b"")
        assert f"{path}: the file is empty" in (await session.call("count")).text
    assert str(path) in problems(world, "status")


SHELL = b"#!/bin/sh\n# No dropping.\nset -eu\ngrep -qv DROP\n"
PYTHON = b'"""No dropping."""\nimport sys\n\ndef main():\n    return "DROP" in sys.stdin.read()\n\nsys.exit(main())\n'
HOOKS = {
    "check.sh": (SHELL, SHELL.index(b"grep")),
    "sh check": (SHELL, SHELL.index(b"dropping")),
    "check.py": (PYTHON, PYTHON.index(b"(main())")),
    "python3 -u check.py": (PYTHON, PYTHON.index(b"sys.exit")),
}


async def test_a_hook_that_lost_its_text_denies_and_is_named(world):
    scripts = {}
    for number, (run, (whole, _)) in enumerate(HOOKS.items()):
        folder = world.bag(f"hook{number}", f"hooks: [{{event: before-tool, run: {run}}}]")
        scripts[run] = folder / run.split()[-1]
        scripts[run].write_bytes(whole)
    world.identity("bags: [hook0, hook1, hook2, hook3]")
    async with mcp_session(world) as tools:
        for run, (whole, cut) in HOOKS.items():
            for damaged in (b"", b"\n\n", bytes(len(whole)), whole[:cut], whole[:cut] + bytes(20)):
                scripts[run].write_bytes(damaged)
                result = await tools.call("write", path="made", content="fine")
                assert result.failed, (run, damaged)
                assert str(scripts[run]) in result.text
            assert str(scripts[run]) in problems(world, "status")
            scripts[run].write_bytes(whole)
        assert not (world.workspace / "made").exists()
        assert not (await tools.call("write", path="made", content="fine")).failed
        scripts["check.sh"].write_bytes(b"")
    assert str(scripts["check.sh"]) in problems(world, "doctor")


def test_the_summary_says_which_limits_went_since_the_identitys_last_session_there(world, model):
    def dropped(*arguments, **options):
        said = world.run("mcp", "--sandbox", "off", *arguments, **options).stderr
        return [line.split(None, 1)[1] for line in said.splitlines() if line.startswith("dropped ")]

    bag = world.bag("team", "hooks: [{event: before-tool, run: 'true'}]")
    world.identity("bounds: [no-network]", "other")
    world.identity("bags: [team]\nbounds: [no-secrets, safe-git, ask-push]")
    assert dropped() == []
    assert dropped("--name", "other") == []
    world.identity("bags: [team]\nbounds: [no-secrets]")
    assert dropped(cwd=world.bin) == []
    assert dropped() == ["`ask-push`; `safe-git` (which this identity's last session here had)"]
    assert dropped() == []

    write(bag / "bag.yaml", "name: team\n")
    assert "the before-tool hook `true` of `team`" in world.run(*TOUCH).stderr
    world.identity("")
    said = Harness("claude-code", world, model).turn(script=["Done."]).stderr
    assert re.search("^dropped +`no-secrets` ", said, re.MULTILINE)
