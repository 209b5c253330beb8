"""The command line accepts each command in the manual, and Barry's own readers accept each piece of a file.

test_guides.py and test_every_example.py run them, and test_references.py resolves the files that list every key.
"""

import json
import re
import shlex
import tomllib

import msgspec
import pytest

from barry.manifests import reader
from barry.manifests.action import ActionFile
from barry.manifests.bag import BagFile
from barry.manifests.convert import convert
from barry.manifests.harnesses import ENTRY_POINTS
from barry.manifests.identity import IdentityFile
from barry.manifests.repository_policy import RepositoryPolicyFile
from barry.policy.shell.table import ProgramEntry, Spec
from barry.settings import Settings
from tests.support.manual import PAGES, blocks_in, lines_of, reference_for
from tests.support.parsing import reached_by

COMMANDS = [
    command
    for page in PAGES
    for block in blocks_in(page, "sh")
    for line in lines_of(block)
    for command in re.split(r" && (?=barry)", line)
    if "barry" in shlex.split(command)
]
# By the first key of a block: the file that it is part of, and what must stand above it there.
PARTS = {
    **dict.fromkeys(
        ("amend", "bounds", "budget", "folders", "worktree", "inherits", "logins", "tool_discovery", "vault"),
        (IdentityFile, ""),
    ),
    **dict.fromkeys(("audit", "http", "temporal"), (Settings, "")),
    **dict.fromkeys(("schedules", "jobs"), (BagFile, "name: bag\n")),
    "tools": (BagFile, "name: bag\nmcp:\n  server:\n    command: server\n"),
}
PAGE_PARTS = {
    ("identities.md", "name"): (IdentityFile, ""),
    ("teams.md", "from"): (RepositoryPolicyFile, ""),
    ("actions.md", "name"): (ActionFile, ""),
    ("schedules.md", "secrets"): (IdentityFile, ""),
    ("bags.md", "secrets"): (BagFile, "name: bag\n"),
}
FILES = [
    pytest.param(page, block, id=f"{page}: {block.split()[0]}")
    for page in PAGES
    if page not in ("tutorial.md", "contributing.md")  # test_guides.py writes and uses their files
    for block in blocks_in(page, "yaml")
    if block != reference_for("bag")  # it needs other bags' constants
]


@pytest.mark.parametrize("command", COMMANDS)
async def test_a_command_parses(command):
    assert await reached_by(command) != "barry"


@pytest.mark.parametrize(("page", "block"), FILES)
def test_a_piece_of_yaml_loads(page, block):
    key = block.split()[0].rstrip(":")
    kind, above = PAGE_PARTS.get((page, key)) or PARTS.get(key, (BagFile, ""))
    assert isinstance(convert(reader.parse((above + block).encode(), page), kind), kind)


async def test_the_clients_settings_start_barry_mcp():
    [server] = json.loads(*blocks_in("mcp.md", "json"))["mcpServers"].values()
    assert await reached_by(shlex.join([server["command"], *server["args"]])) == "barry mcp"


def test_the_entry_for_a_program_loads():
    [spec] = msgspec.convert(tomllib.loads(*blocks_in("policy.md", "toml")), dict[str, Spec]).values()
    assert ProgramEntry("sort", spec, None, "getopt").options["--output"].roles == ("output",)


def test_the_entry_point_is_the_one_that_is_read():
    assert tomllib.loads(*blocks_in("harnesses.md", "toml"))["project"]["entry-points"].keys() == {ENTRY_POINTS}
