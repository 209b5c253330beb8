"""What the sandbox stops inside a script is explained, and the command in the explanation lets it through."""

import json
import re
import shlex
import socket
import sys

import pytest

from tests.support.harnesses import REAL, Harness
from tests.support.mcp_session import mcp_session
from tests.support.tiers import thorough
from tests.support.world import write


@pytest.fixture
def database(world):
    (world.root / "db").mkdir()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := str(world.root / "db/pg.sock"))
        server.listen()
        dial = f"import socket\nif socket.socket(socket.AF_UNIX).connect_ex({path!r}): exit('cannot connect to {path}')"
        write(world.workspace / "query.py", dial)
        write(world.workspace / "query.sh", f"exec {sys.executable} query.py")
        yield path


@pytest.fixture
def notes(world):
    write(world.workspace / "save.sh", 'echo noted > "$HOME/my notes/today.txt"')
    return write(world.user_home / "my notes/today.txt", "")


def remedy_in(text):
    return shlex.split(re.search("`barry (allow [^`]*)`", text)[1])


def test_the_explanation_has_the_command_that_opens_a_socket_or_a_folder(world, database, notes):
    for script in ("query.sh", "save.sh"):
        world.run(*remedy_in(world.error("exec", "--", "sh", script, status=None)))
        world.run("exec", "--", "sh", script)

    assert notes.read_text() == "noted\n"
    assert [row["subject"] for row in world.json("audit", "--denied")] == [database, str(notes)]
    world.run("allow", "--remove", "--socket", database)
    world.run("exec", "--", "sh", "query.sh", status=1)


@pytest.mark.parametrize("id", [REAL[0], *map(thorough, REAL[1:])])
def test_each_harness_passes_the_explanation_to_its_model(world, model, database, notes, id):
    harness = Harness(id, world, model)
    bare = ("--", "-s", "danger-full-access") if id == "codex" else ()
    harness.turn(*bare, script=[harness.shell("sh query.sh"), harness.shell("sh save.sh 2>&1 | tail -1")])
    assert f"barry allow --socket {database}" in model.received
    assert f"barry allow --write '{notes.parent}'" in model.received


async def test_barrys_own_shell_explains_too(world, notes):
    async with mcp_session(world) as tools:
        result = await tools.client.call_tool("bash", {"command": "sh save.sh"})
    assert "barry allow --write" in result.content[-1].text


def test_an_ordinary_failure_gets_no_explanation(world):
    script = write(world.root / "fail.sh", 'echo "can\'t connect to /tmp/none.sock: Permission denied" >&2; exit 1')
    assert world.error("exec", "--", "sh", script) == "can't connect to /tmp/none.sock: Permission denied\n"


def test_docker_is_found_by_name_with_a_word_on_what_it_gives_away(world, database):
    world.environment["DOCKER_HOST"] = f"unix://{database}"
    assert "can mount any folder" in world.run("allow", "--socket", "docker").stderr
    world.run("exec", "--", "sh", "query.sh")
    assert "over the network" in world.error("allow", "--socket", "docker", env={"DOCKER_HOST": "tcp://build:2375"})


def test_a_socket_that_a_rule_denies_stays_closed_and_a_wrong_path_is_named(world, database):
    world.identity(f"bounds: [mine: {{description: Mine, files: {{deny: [{database}]}}}}]")
    world.run("allow", "--socket", database)
    world.run("exec", "--", "sh", "query.sh", status=1)
    refusals = {world.root / "db": "pg.sock", world.root / "none": "no socket", world.home.bus: "Barry's home"}
    for path, cause in refusals.items():
        assert cause in world.error("allow", "--socket", path)


def test_doctor_lists_what_differs_from_bare_with_its_fix(world, notes):
    world.run("-c", "git init -q; echo '{}' > .mcp.json", command="sh")

    listing = world.run("doctor", "--project", "--json", "--", "sh", "save.sh", status=1).stdout
    rows = {row["check"]: row for row in json.loads(listing)}

    assert rows["git status"]["status"] == "ok"
    assert "`barry trust`" in rows["Claude Code"]["fix"]
    world.run(*remedy_in(rows["the test command"]["fix"]))
    assert "the test command: it works" in world.run("doctor", "--project", "--", "sh", "save.sh").stdout


def test_doctor_never_runs_bare_what_a_rule_forbids(world):
    world.run("-c", "git init -q; echo new > untracked", command="sh")
    script = write(world.root / "clean.sh", "git clean -fd")
    assert "`safe-git`" in world.run("doctor", "--project", "--", "sh", script, status=1).stdout
    assert (world.workspace / "untracked").exists()


def test_the_agent_is_told_its_limits_in_a_few_lines(world, model):
    world.identity("bounds: [safe-git, mine: {description: Ask Ada first, shell: {deny: [make deploy]}}]")
    Harness("claude-code", world, model).turn(script=[])
    assert "- safe-git: No force push" in model.received
    assert "- mine: Ask Ada first (no running `make deploy`)." in model.received


def test_doctor_tries_the_identitys_own_signing_key(world):
    world.run("-c", "git init -q", command="sh")
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(path.read_text() + "git: {signing_key: ~/.ssh/missing.pub}\n")
    rows = json.loads(world.run("doctor", "--project", "--json", status=1).stdout)
    assert [row["check"] for row in rows if row["status"] == "problem"] == ["a signed commit"]


def test_the_whole_home_folder_is_never_suggested_and_an_amended_folder_is_made(world):
    assert f"--write {world.user_home}/out`" in world.run("exec", "mkdir", world.user_home / "out", status=3).stderr
    assert "--write" not in world.run("exec", "touch", world.user_home / ".gitconfig", status=3).stderr
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(path.read_text() + "amend: {workspace-only: {files: {writable: [~/out, ~/notes.txt]}}}\n")
    world.run("exec", "mkdir", "-p", world.user_home / "out/a")
    assert ((world.user_home / "out/a").is_dir(), (world.user_home / "notes.txt").exists()) == (True, False)
