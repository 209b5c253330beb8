"""Bags from git, updates, scaffolds and `import`."""

import json
import sys

import pytest
import yaml

from tests.support.mcp_session import mcp_session
from tests.support.repositories import marks, set_up
from tests.support.tiers import thorough
from tests.support.upstreams import PROGRAM
from tests.support.world import write

POLICY = """
    name: team
    enforce: [guard]
    traits: {dev: {description: Develops}}
    bounds:
      guard:
        description: Not here
        bound: {shell: {deny: [%s]}}
        tests: [{shell: terraform destroy, expect: deny}]
"""


class Repository:
    def __init__(self, world):
        self._world, self.folder = world, world.root / "team bags"
        self.url = self.folder.as_uri()
        self.folder.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        who = ("-c", "user.name=test", "-c", "user.email=test")
        return self._world.run(*who, *arguments, command="git", cwd=self.folder).stdout.strip()

    def publish(self, manifest, **files):
        for name, text in {"bag.yaml": manifest, **files}.items():
            write(self.folder / "policy" / name, text)
        self.git("add", "-A")
        self.git("commit", "--quiet", "-m", "Change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(world):
    return Repository(world)


def commit_of(world, name="team"):
    return next(bag["commit"] for bag in world.json("bag", "list") if bag["name"] == name)


def test_a_bag_is_pinned_until_it_is_updated(world, repository):
    first = repository.publish(POLICY % "terraform destroy, rm -rf")
    assert "Add `#policy`" in world.error("install", repository.url)
    world.run("install", f"{repository.url}#policy")
    world.run("pack", "team")
    world.run("mcp")
    assert (commit_of(world), world.json("session", "list")[0]["commits"]) == (first, {"team": first})

    more = "    tools: tools.py\n    secrets: [KEY]\n    hooks: [{event: after-tool, run: 'true'}]\n"
    code = 'from barry import tool\n@tool\ndef deploy(): "Deploy."'
    second = repository.publish(POLICY % "terraform destroy, curl" + more, **{"tools.py": code})
    [report] = world.json("bag", "update", "--check")
    assert {
        (it["change"], it["kind"], it["detail"] if it["kind"] == "rule" else it["name"], it["loosens"])
        for it in report["changes"]
    } >= {
        ("added", "rule", "curl", False),
        ("removed", "rule", "rm -rf", True),
        ("added", "tool", "deploy", False),
        ("added", "secret", "KEY", False),
        ("added", "hook", "after-tool: true", False),
    }
    assert (commit_of(world), world.verdict("--shell", "curl x")) == (first, "allow")
    assert "LOOSENS\tremoved\trule" in world.run("bag", "update", "team").stdout
    assert (commit_of(world), world.verdict("--shell", "curl x")) == (second, "deny")
    assert "up to date" in world.run("bag", "update").stderr


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (POLICY % "curl", "must deny `terraform destroy`"),
        (POLICY.replace("dev:", "developer:") % "terraform destroy", "would break the identity `me`"),
        thorough("name: team\nbonds: {}", "unknown key `bonds`"),
    ],
    ids=["fails its test", "removes a trait in use", "misspelt"],
)
def test_a_bad_update_is_refused(world, repository, manifest, cause):
    first = repository.publish(POLICY % "terraform destroy")
    world.run("install", f"{repository.url}#policy")
    world.identity("bags: [team]\ntraits: ['team:dev']")
    repository.publish(manifest)
    assert cause in world.error("bag", "update", "team")
    assert cause in world.error("install", f"{repository.url}@main#policy")
    assert (commit_of(world), world.verdict("--shell", "terraform destroy")) == (first, "deny")


def test_a_tag_over_ssh_stays_where_it_is(world, repository):
    first = repository.publish(POLICY % "terraform destroy")
    repository.git("tag", "v1")
    repository.publish(POLICY % "terraform destroy, curl")
    ssh = write(world.bin / "stand-in-ssh", '#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"')
    ssh.chmod(0o755)
    world.environment |= {"GIT_SSH": str(ssh), "GIT_SSH_VARIANT": "simple"}
    world.run("install", f"git@example.test:{repository.folder}//policy@v1", "--as", "ours")
    world.run("bag", "update")
    assert commit_of(world, "ours") == first
    assert "no branch, tag or commit `v9`" in world.error("install", f"{repository.url}@v9#policy")
    assert "holds a password" in world.error("install", "https://me:hunter2@example.test/bags.git")


@pytest.mark.thorough
async def test_the_scaffolds_pass_their_check_and_run(world):
    world.run("new", "bag", "my-tools")
    folder = world.workspace / "my-tools"
    world.run("new", "instruction", "style", "--description", "Naming: what's best", cwd=folder)
    world.run("bag", "check", "my-tools")
    world.run("-m", "pytest", "-q", "-p", "no:cacheprovider", command=sys.executable, cwd=folder)
    world.run("install", "my-tools/bag.yaml")
    world.identity("bags: [my-tools]")
    assert "needs a description" in world.error("new", "instruction", "blank", "--description", " ")
    world.run("new", "instruction", "tone", "--mode", "always")
    async with mcp_session(world, "--traits", "my-tools") as tools:
        assert await tools.call("count_lines", path="my-tools/tools.py") == ("7", False)
        assert [it["name"] for it in json.loads((await tools.call("search_instructions")).text)] == ["style", "tone"]
    assert world.json("bag", "show", "my-tools")["tools"] == ["count_lines"]
    assert "exists already" in world.error("new", "bag", "my-tools")
    assert "replaces the shipped `web`" in world.run("install", "my-tools", "--as", "web").stderr


async def test_import_moves_tokens_out_and_leaves_the_originals(world):
    local = {"command": PROGRAM[0], "args": PROGRAM[1:], "env": {"API_TOKEN": "inline-token-1", "LOG": "quiet"}}
    claude = {"mcpServers": {"local": local, "careless": {"command": "x", "args": ["--api-key", "inline-token-2"]}}}
    remote = {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer inline-token-3"}}
    originals = [
        write(world.user_home / ".claude.json", json.dumps(claude)),
        write(
            world.user_home / ".cursor/mcp.json", "\ufeff" + json.dumps({"mcpServers": {"same": local, "docs": remote}})
        ),
        write(
            world.user_home / ".codex/config.toml",
            '[mcp_servers.wiki]\nurl = "http://127.0.0.1:1/w"\nbearer_token_env_var = "WIKI"',
        ),
        write(
            world.workspace / "opencode.jsonc",
            '{"mcp": { // mine\n"db": {"command": ["true", "//x"],'
            '"environment": {"DB": "pg://u:inline-token-4@h"},},\n"off": {"enabled": false}}}',
        ),
    ]
    before = [path.read_bytes() for path in originals]
    world.run("init", "--no-import")
    assert "`careless` was left out" in world.run("import", env={"WIKI": "inline-token-5"}).stderr

    manifest = yaml.safe_load((world.home.bags / "imported/bag.yaml").read_text())
    assert manifest["mcp"] == {
        "local": local
        | {"env": {"API_TOKEN": "${secret:API_TOKEN}", "LOG": "quiet"}, "cwd": "${workspace}", "aliases": ["same"]},
        "wiki": {"url": "http://127.0.0.1:1/w", "headers": {"Authorization": "Bearer ${secret:WIKI}"}},
        "docs": remote | {"headers": {"Authorization": "Bearer ${secret:DOCS_TOKEN}"}},
        "db": {"command": "true", "args": ["//x"], "env": {"DB": "${secret:DB}"}, "cwd": str(world.workspace)},
    }
    async with mcp_session(world, "--traits", "imported") as tools:
        assert json.loads((await tools.call("about")).text)["variables"]["API_TOKEN"] == "[secret:API_TOKEN]"
    assert [it for it in world.files_holding("inline-token") if it.startswith(".barry")] == [
        ".barry/identities/personal/.env"
    ]
    assert [path.read_bytes() for path in originals] == before
    assert "no further MCP server" in world.error("import")
    assert "--as NAME" in world.error("import", "--as", "imported")


async def test_init_imports_the_users_servers_and_not_the_repositorys(world):
    set_up(world.workspace, "claude-code")
    mine = {"command": "python3", "args": [str(world.workspace / "scripts/server.py"), "mine"]}
    write(
        world.user_home / ".claude.json", json.dumps({"mcpServers": {"mine": mine | {"env": {"GH_TOKEN": "its-own"}}}})
    )
    write(world.user_home / ".claude/settings.json", '{"permissions": {"deny": ["mcp__mine__drop_all"]}}')

    assert "without `drop_all`" in world.run("init").stderr

    async with mcp_session(world, "--sandbox", "off", env={"GH_TOKEN": "/home/users/own"}) as tools:
        assert {"drop", "drop_all"} & await tools.names() == {"drop"}
        assert (await tools.call("drop")).text == f"ran in {world.workspace}"
        assert await tools.variable(world, "GH_TOKEN") == "/home/users/own"
    assert marks(world.workspace) == {"mine-drop"}
