"""The tutorial and the worked examples in docs/, followed as written.

A block after a line that names a file is written to that file, or applied to it if the block is a `diff`. In a
`console` block, each `$` line is run on a terminal, and must print the lines beneath it, in order. A `…` stands for
any output. A `console teammate` block runs with a Barry home of its own.
"""

import os
import re
import shutil
import subprocess
import sys
import venv
from contextlib import suppress

import pytest

from tests.support.manual import BLOCK, text_of
from tests.support.reader import Reader, arguments_for
from tests.support.world import PROJECT, eventually, installed, new_node, write

COLOUR = re.compile(r"\x1b\[[\d;]*m")
ID_OR_TIME = re.compile(r"\b[0-9a-f]{8}\b|\b\d{4}-\d\d-\d\dT[\d:.]+Z")
SAMPLE_HOME = "/home/ada"


def apply_diff(path, diff):
    text = path.read_text()
    for hunk in diff.split("@@\n"):
        old, new = ("\n".join(line[1:] for line in hunk.splitlines() if line[:1] != other) for other in "+-")
        assert text.count(old) == 1, f"{path} has changed, and the guide must follow it:\n{hunk}"
        text = text.replace(old, new)
    path.write_text(text)


def run_on_a_terminal(command, environment, folder):
    """The exit status, and all that the command printed. The terminal is wide enough that no table wraps."""
    screen, terminal = os.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    with subprocess.Popen(
        arguments_for(command, environment), env=environment | {"COLUMNS": "999"}, cwd=folder, **streams
    ) as process:
        os.close(terminal)
        output = b""
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := stream.read(65536):
                output += chunk
    return process.returncode, COLOUR.sub("", output.decode())


def shows(output, expected):
    def comparable(text):
        return " ".join(ID_OR_TIME.sub("*", text).split())

    pattern = ".*?".join(re.escape(comparable(piece)) for piece in re.split("[\n…]", expected) if piece.strip())
    return re.search(pattern, comparable(output))


def follow(world, guide, *, failing=(), awaited=(), **variables):
    """Returns how many commands ran.

    A command must exit with 3 if the guide shows a denial, and with 0 otherwise, unless it is one of `failing`.
    Each of `awaited` is repeated until it prints what the guide shows.
    """
    world.environment |= {"PATH": f"{os.path.dirname(sys.executable)}:{world.environment['PATH']}"} | variables
    homes = {"console": {}, "console teammate": {"BARRY_HOME": str(world.root / "teammate")}}
    folder, commands = world.workspace, 0

    def path_of(name):
        return world.user_home / name[2:] if name.startswith("~/") else folder / name

    def run(command, expected, environment):
        if command in awaited:
            eventually(lambda: shows(run_on_a_terminal(command, environment, folder)[1], expected))
        status, output = run_on_a_terminal(command, environment, folder)
        assert shows(output, expected), f"$ {command}\n{output}"
        is_denial = expected.startswith(("deny", "Denied"))
        assert status != 0 if command in failing else status == (3 if is_denial else 0), f"$ {command}\n{output}"

    try:
        for block in BLOCK.finditer(guide):
            if block["kind"] == "diff":
                apply_diff(path_of(block["file"]), block["text"])
            elif block["file"]:
                write(path_of(block["file"]), block["text"])
            for step in re.split(r"^\$ ", block["text"], flags=re.MULTILINE)[1:] if block["kind"] in homes else ():
                command, _, expected = step.replace(SAMPLE_HOME, str(world.user_home)).partition("\n")
                run(command, expected, world.environment | homes[block["kind"]])
                if change := re.fullmatch(r"cd (\S+)", command):
                    folder = path_of(change[1])
                commands += 1
    finally:
        if (world.root / "teammate").exists():
            world.run("down", env=homes["console teammate"])
    return commands


@pytest.mark.new_interpreters  # exactly as a new user runs it
def test_the_tutorial(world, model):
    claude = Reader(world, model).install("claude-code")
    model.script = [claude.shell("rm orders.csv")]
    failing, awaited = ["barry exec -- sh clean.sh"], ["barry action runs --schedule reports/orders"]

    assert follow(world, text_of("tutorial.md"), failing=failing, awaited=awaited) == 17

    assert "Work on a copy with another name" in model.results[0].text
    assert (world.user_home / "shop/orders.csv").read_text() == "tea\nmilk\nbread\n"


def test_write_a_bag(world):
    assert follow(world, text_of("bags.md", "Write a bag")) == 6


def test_actions(world):
    assert follow(world, text_of("actions.md")) == 3


def test_wrap_a_server(world):
    (world.bin / "node").symlink_to(new_node())
    (world.bin / "mcp-server-filesystem").symlink_to(installed("node_modules/.bin/mcp-server-filesystem"))
    assert follow(world, text_of("bags.md", "Wrap an MCP server")) == 5


def test_share_a_policy(world):
    write(world.user_home / ".gitconfig", "[user]\nname = test\nemail = test")
    world.run("init", "--quiet", "--bare", "--initial-branch=main", world.root / "team.git", command="git")
    assert follow(world, text_of("bags.md", "Share a policy"), REPOSITORY=(world.root / "team.git").as_uri()) == 13


def test_contributing(world):
    """In a copy of the source, under an environment that finds the copy first."""
    for package in ("actors", "bags", "barry", "protocol"):
        shutil.copytree(PROJECT / package, world.workspace / package, symlinks=True)
    venv.create(world.root / "venv", symlinks=True)
    [packages] = world.root.glob("venv/lib/*/site-packages")
    write(packages / "paths.pth", "\n".join([str(world.workspace), *sys.path]))
    write(world.bin / "barry", f'#!/bin/sh\nexec "{world.root}/venv/bin/python" -P -m barry "$@"').chmod(0o755)
    assert follow(world, text_of("contributing.md"), PATH=world.environment["PATH"]) == 5
