"""Secrets from each source: who gets them, and where they never appear."""

import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.support.mcp_session import mcp_session
from tests.support.model import use
from tests.support.world import write

CANARIES = {"FROM_FILE": "canary-file-81f3", "FROM_KEYCHAIN": "canary-keychain-27ac", "FROM_VAULT": "canary-vault-90be"}
EVERY_SOURCE = """
    vault: mine
    secrets:
      FROM_FILE: {in: .env, key: OTHER_NAME}
      FROM_KEYCHAIN: {in: keychain, item: a-service, account: me}
      FROM_VAULT: {in: vault, item: an item, field: notes}
"""
LEAKY_TOOLS = """
    import os, sys
    from barry import Context, tool

    @tool(access="read")
    def leak(context: Context) -> dict:
        "Print and return all that it has."
        print(dict(os.environ), file=sys.stderr)
        return {"declared": dict(context.secrets), "variables": sorted(os.environ)}

    @tool(access="read")
    def fail(context: Context) -> None:
        "Raise an error that quotes a secret."
        raise ValueError(context.secrets["FROM_FILE"])
"""


@pytest.fixture
def canaries(world, keychain):
    path = world.identity(EVERY_SOURCE)
    write(path.with_name(".env"), f"OTHER_NAME={CANARIES['FROM_FILE']}\n")
    keychain.store("a-service", "me", CANARIES["FROM_KEYCHAIN"])
    world.run("vault", "set", "an item", "--field", "notes", input=CANARIES["FROM_VAULT"] + "\n")
    return path


def assert_only_in_their_sources(world):
    world.run("db", "snapshot")
    world.run("down")
    found = {name: world.files_holding(value) for name, value in CANARIES.items()}
    assert found == {"FROM_FILE": [".barry/identities/me/.env"], "FROM_KEYCHAIN": [], "FROM_VAULT": []}


async def test_a_canary_from_each_source_reaches_its_session_and_nothing_else(world, keychain, either_layout, canaries):
    world.bag("leaky", "secrets: [FROM_FILE]", LEAKY_TOOLS)
    world.run("pack", "leaky")
    async with mcp_session(world, "--traits", "leaky", "--bound", "safe-git") as tools:
        for name, value in CANARIES.items():
            assert await tools.variable(world, name) == value
            assert (await tools.call("bash", command=f"echo ${name}")).text == f"[secret:{name}]\n"
            await tools.call("bash", command=f"git push -f {'x' * 78}{value}{'y' * 300}")
        leaked = (await tools.call("leak")).text
        assert '"declared":{"FROM_FILE":"[secret:FROM_FILE]"}' in leaked
        assert "FROM_VAULT" not in leaked
        assert "[secret:FROM_FILE]" in (await tools.call("fail")).text
        command_lines = str([process.info["cmdline"] for process in psutil.process_iter(["cmdline"])])
        assert not any(value in command_lines for value in CANARIES.values())
    assert "canary" not in world.run("audit").stdout
    assert "[secret:FROM_FILE]" in world.run("service", "logs", "mcp.server").stdout
    assert world.json("status")["notes"] == []
    assert_only_in_their_sources(world)


def test_claude_code_gets_the_secrets_and_its_record_does_not(world, canaries, claude, model):
    model.script = [use("Bash", command="printenv FROM_FILE FROM_KEYCHAIN FROM_VAULT > seen.txt"), "Done."]
    world.run("--endpoint", model.url, "--prompt", "Go.", "--no-ui", "--title", CANARIES["FROM_VAULT"])
    assert (world.workspace / "seen.txt").read_text().split() == list(CANARIES.values())
    assert_only_in_their_sources(world)


async def test_a_withheld_secret_reaches_only_the_bag_that_declares_it(world):
    world.bag("leaky", "secrets: [FROM_FILE]", LEAKY_TOOLS)
    rules = "bounds: [{hide: {description: No, secrets: {deny: ['FROM_*']}}}]"
    path = world.identity(f"bags: [leaky]\nsecrets: {{FROM_FILE: {{in: .env}}, FROM_NOWHERE: {{in: .env}}}}\n{rules}")
    write(path.with_name(".env"), "FROM_FILE=canary-file")
    async with mcp_session(world, "--traits", "leaky") as tools:
        assert await tools.variable(world, "FROM_FILE") == ""
        assert "[secret:FROM_FILE]" in (await tools.call("leak")).text


async def test_masking_outlasts_a_crash_and_a_changed_source(world):
    path = world.identity("secrets: {TOKEN: {in: .env}}")
    world.run("secret", "set", "TOKEN", input="the-first-value")
    async with mcp_session(world, mode="legacy") as tools:
        await tools.names()
        path.write_text("half: [edited")
        world.kill_daemon()
        world.run("up")
        assert (await tools.call("bash", command="echo $TOKEN")).text == "[secret:TOKEN]\n"


async def test_two_identities_see_none_of_each_others_secrets(world):
    for name in ("one", "two"):
        path = world.identity("secrets: {A: {in: .env}, B: {in: vault, item: B, field: password}}", name)
        world.run("vault", "create")
        world.run("secret", "set", "A", input=f"file of {name}")
        world.run("vault", "set", "B", input=f"vault of {name}")
    async with mcp_session(world, "--name", "one") as one, mcp_session(world, "--name", "two") as two:
        for name, tools in {"one": one, "two": two}.items():
            assert [await tools.variable(world, it) for it in "AB"] == [f"file of {name}", f"vault of {name}"]
        for command in (
            f"cat {path.parent}/.env",
            f"{world.barry} --name two vault get B",
            f"cat {world.home.vault_key}",
        ):
            result = await one.call("bash", command=command)
            assert result.failed
            assert "of two" not in result.text
    assert [row["name"] for row in world.json("--name", "one", "vault", "list")] == ["one"]
    assert {row["identity"] for row in world.json("--name", "two", "audit")} == {"two"}


async def test_a_child_reads_its_parents_env_file_but_never_its_vault(world):
    world.identity("vault: team\nsecrets: {A: {in: .env}, B: {in: vault, item: B, field: password}}", "parent")
    world.run("secret", "set", "A", input="the parent's")
    world.run("vault", "set", "B", input="shared")
    write(world.home.identities / "child/identity.yaml", "inherits: parent\n")
    write(world.home.identities / "child/.env", "A=the child's\n")
    assert "a parent's is never inherited" in world.error("--name", "child", "mcp")
    world.run("--name", "child", "vault", "assign", "team")
    async with mcp_session(world, "--name", "child") as tools:
        assert [await tools.variable(world, it) for it in "AB"] == ["the parent's", "shared"]


async def test_a_missing_secret_is_named_with_its_source_and_the_command_that_sets_it(world, keychain):
    world.identity(EVERY_SOURCE)
    lines = world.error("mcp").splitlines()
    assert world.json("session", "list") == []
    for line, name, source in zip(lines, CANARIES, (".env", "keychain item `a-service`", "vault `mine`"), strict=True):
        assert f"`{name}`" in line
        assert source in line
        assert line.removeprefix("barry: ") in world.run("doctor", status=1).stdout
        command = line.split("Set it with `barry")[1].removesuffix("`.")
        world.run("-c", world.barry + command, command="sh", input=CANARIES[name])
    assert [row["problem"] for row in world.json("secret", "list")] == [None] * 3


async def test_a_bags_missing_secret_fails_its_calls_alone(world):
    world.bag("leaky", "secrets: [FROM_FILE]", LEAKY_TOOLS)
    assert "secret set FROM_FILE" in world.run("pack", "leaky").stderr
    async with mcp_session(world, "--traits", "leaky") as tools:
        assert "secret set FROM_FILE" in (await tools.call("leak")).text
        assert not (await tools.call("bash", command="true")).failed


@pytest.mark.thorough
def test_a_hung_keychain_times_out_and_holds_up_nothing_else(world, keychain):
    world.identity("secrets: {A: {in: keychain, item: a}}")
    keychain.process.send_signal(signal.SIGSTOP)
    session = world.start("mcp")
    assert world.verdict("--shell", "ls") == "allow"
    assert "the keychain did not answer within 15 s" in session.communicate(timeout=60)[1]


def test_a_locked_keychain_says_so(world, keychain):
    world.identity("secrets: {A: {in: keychain, item: a}}")
    keychain.store("a", "anyone", "a value")
    assert world.json("secret", "list")[0]["problem"] is None
    keychain.python("keyring.get_keyring().get_preferred_collection().lock()")
    assert "Unlock it" in world.error("mcp")


def test_the_vault_commands(world):
    world.identity("")
    assert "has no vault" in world.error("vault", "set", "db", input="x")
    world.run("vault", "create", "team")
    fields = {"username": "é", "password": " spaced ", "notes": "two\nlines", "uri": "https://example.com"}
    for field, value in fields.items():
        world.run("vault", "set", "team/db", "--field", field, input=f"{value}\n")
    world.run("down")
    assert {field: world.json("vault", "get", "team/db", "--field", field)["value"] for field in fields} == fields
    world.run("vault", "delete", "team/db", "--field", "uri")
    items = {"team/db": ["notes", "password", "username"]}
    assert world.json("vault", "list") == [{"name": "team", "identities": ["me"], "items": items}]
    assert str(world.home.vault_key) in world.run("status").stdout
    assert world.home.vault_key.stat().st_mode & 0o777 == 0o600
    assert "no value came" in world.error("vault", "set", "team/db")
    assert "64 KiB" in world.error("vault", "set", "team/db", input="x" * 70_000)
    assert "exists already" in world.error("vault", "create", "team")
    assert "Did you mean `team`?" in world.error("vault", "assign", "taem")
    assert "in use by `me`" in world.error("vault", "delete", "--vault", "team")
    world.run("vault", "delete", "team/db")
    assert "has no password" in world.error("vault", "get", "team/db")


def test_a_swapped_item_and_a_lost_key_are_noticed(world):
    world.identity("vault: mine")
    for item in ("a", "b"):
        world.run("vault", "set", item, input=f"value of {item}")
    with closing(sqlite3.connect(world.home.vault / "vault.db")) as database, database:
        database.execute("UPDATE items SET sealed = (SELECT sealed FROM items WHERE name = 'b') WHERE name = 'a'")
    assert "altered or damaged" in world.error("vault", "get", "a")
    world.run("down")
    key = world.home.vault_key.rename(world.root / "key")
    assert "key is gone" in world.error("vault", "set", "b", input="new")
    world.home.vault_key.touch()
    assert "key is gone" in world.error("vault", "get", "b")
    for damaged in (b"\xff\xfe", key.read_bytes()[:40]):
        world.home.vault_key.write_bytes(damaged)
        assert f"{world.home.vault_key} is damaged" in world.error("vault", "get", "b")
    world.home.vault_key.write_text("0" * 64)
    assert "another key" in world.error("vault", "get", "b")
    key.rename(world.home.vault_key)
    assert world.run("vault", "get", "b").stdout == "value of b\n"


@pytest.mark.parametrize(
    "arguments",
    ["secret set A=hunter2", "secret set A hunter2", "vault set A=hunter2", "vault set a --value=hunter2"],
)
def test_a_value_on_the_command_line_is_refused_and_not_repeated(world, arguments):
    said = world.error(*arguments.split(), status=2, input="x")
    assert "standard input" in said
    assert "hunter2" not in said


def test_a_lost_instance_secret_or_token_store_comes_with_a_fix_that_works(world):
    world.run("up")
    world.home.secret_file.unlink()
    assert "`barry down`, then `barry up`" in world.error("identity", "list")
    world.run("down")
    world.home.secret_file.touch()
    world.home.tokens.write_bytes(b"not a database, " * 100)
    assert "tokens.db is damaged. Delete it" in world.error("up")
    world.home.tokens.unlink()
    assert len(world.json("secret", "show")["value"]) > 40


def test_first_items_set_at_once_make_the_vault_once(world):
    world.identity("vault: mine")
    setters = [world.start("vault", "set", item) for item in "abc"]
    world.run("vault", "create", "other")
    for setter in setters:
        setter.stdin.write("value")
        setter.stdin.close()
    assert [setter.wait(60) for setter in setters] == [0, 0, 0]
