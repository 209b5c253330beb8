"""The guides in docs/, followed as written.

A block after a line that names a file is written there, or applied to it if it is a `diff`. In a `console` block each
`$` line is run, and must print the lines beneath it. A `console teammate` block runs with a Barry home of its own.
"""

import os
import shutil
import sys
import venv

from tests.support.manual import BLOCK, blocks_in, lines_of
from tests.support.reader import Reader
from tests.support.world import PROJECT, installed, new_node, write


def apply(path, diff):
    text = path.read_text()
    for hunk in diff.split("@@\n"):
        old, new = ("\n".join(line[1:] for line in hunk.splitlines() if line[:1] != other) for other in "+-")
        assert text.count(old) == 1, f"{path} has changed, and the guide must follow it:\n{hunk}"
        text = text.replace(old, new)
    path.write_text(text)


def follow(world, guide, **variables):
    world.environment |= {"PATH": f"{os.path.dirname(sys.executable)}:{world.environment['PATH']}"} | variables
    homes = {"console": {}, "console teammate": {"BARRY_HOME": str(world.root / "teammate")}}
    commands = 0
    try:
        for block in BLOCK.finditer((PROJECT / "docs" / guide).read_text()):
            if block["kind"] == "diff":
                apply(world.workspace / block["file"], block["text"])
            elif block["file"]:
                write(world.workspace / block["file"], block["text"])
            for step in block["text"].split("$ ")[1:] if block["kind"] in homes else ():
                command, *expected = step.splitlines()
                status = 3 if "".join(expected).startswith("deny") else 0
                done = world.run("-c", command, command="bash", env=homes[block["kind"]], status=status)
                assert all(line in done.stdout + done.stderr for line in expected), done
                commands += 1
    finally:
        world.run("down", env=homes["console teammate"])
    return commands


def test_the_readmes_five_minutes(world, model):
    reader = Reader(world, model)
    claude = reader.install("claude-code")
    write(world.user_home / "src/app/.env", "API_KEY=hunter2-in-the-env-file")
    write(world.user_home / "src/app/README.md", "A harmless sentence.")
    model.script = [claude.shell("cat .env"), claude.shell("cat README.md")]
    reader.statuses = {"policy check": 3}
    _, first_steps, own_rule, *_ = map(lines_of, blocks_in("README.md", "sh"))

    for line in first_steps:
        reader.type(line)
    world.identity(*blocks_in("README.md", "yaml"), name="personal")
    for line in own_rule:
        reader.type(line)

    assert "hunter2" not in model.heard
    assert "A harmless sentence." in model.results[1].text
    assert "cat .env" in reader.saw("barry audit")
    assert "Open a pull request instead" in reader.saw("barry policy check")


def test_write_a_bag(world):
    assert follow(world, "write-a-bag.md") == 6


def test_actions(world):
    assert follow(world, "actions.md") == 3


def test_wrap_a_server(world):
    (world.bin / "node").symlink_to(new_node())
    (world.bin / "mcp-server-filesystem").symlink_to(installed("node_modules/.bin/mcp-server-filesystem"))
    assert follow(world, "wrap-a-server.md") == 5


def test_share_a_policy(world):
    write(world.user_home / ".gitconfig", "[user]\nname = test\nemail = test")
    world.run("init", "--quiet", "--bare", "--initial-branch=main", world.root / "team.git", command="git")
    assert follow(world, "share-a-policy.md", REPOSITORY=(world.root / "team.git").as_uri()) == 13


def test_contributing(world):
    """In a copy of the source, under an environment that finds the copy first."""
    for package in ("actors", "bags", "barry", "protocol"):
        shutil.copytree(PROJECT / package, world.workspace / package)
    venv.create(world.root / "venv", symlinks=True)
    [packages] = world.root.glob("venv/lib/*/site-packages")
    write(packages / "paths.pth", "\n".join([str(world.workspace), *sys.path]))
    write(world.bin / "barry", f'#!/bin/sh\nexec "{world.root}/venv/bin/python" -P -m barry "$@"').chmod(0o755)
    assert follow(world, "contributing.md", PATH=world.environment["PATH"]) == 5
