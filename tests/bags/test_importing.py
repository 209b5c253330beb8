"""Other harnesses' servers, as a bag's."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from barry.cli.import_ import HARNESSES
from barry.importing.configurations import ServerConfig
from barry.importing.conversion import ImportedServers
from barry.importing.switches import configured_servers
from tests.support.world import write

ENVIRONMENT = {"HOME": "/home/me", "MY_TOKEN": "from-the-shell"}
DOCKER = ["run", "-i", "-e", "GITHUB_PERSONAL_ACCESS_TOKEN", "ghcr.io/github/github-mcp-server"]
URL = "https://a.test/mcp"


def imported(project, *entries, taken=()):
    result = ImportedServers(ENVIRONMENT, project, frozenset(taken))
    for entry in entries:
        result.add("it", msgspec.convert(entry if "url" in entry else {"command": "run"} | entry, ServerConfig))
    return result


SIGNED = "eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.Zq8xW2mK9pL4vT7nB3cD"
CONVERTED = {
    "a variable that docker passes on": ({"args": DOCKER}, {"args": DOCKER}, {}),
    "a long package name": ({"args": ["mcp-server-kubernetes-k8s-tools"]}, {}, {}),
    "options that only sound secret": ({"args": ["--auth-mode", "none", "--max-tokens", "9"]}, {}, {}),
    "settings that only sound secret": ({"env": {"MAX_TOKENS": "4096", "GIT_AUTHOR_NAME": "Me"}}, {}, {}),
    "the home folder": ({"env": {"DATA": "${userHome}/d"}}, {"env": {"DATA": "/home/me/d"}}, {}),
    "the project": ({"args": ["."]}, {"args": ["${workspace}"]}, {}),
    "words under names that sound secret": (
        {"env": {"JIRA_PROJECT_KEY": "SERVER", "SESSION_NAME": "default", "OAUTH_PROVIDER": "google"}},
        {},
        {},
    ),
    "a model and an id": ({"env": {"MODEL": "claude-sonnet-4-5-20250929", "PAGE_ID": "1a2b" * 8}}, {}, {}),
    "where logins are": ({"args": ["--auth", "oauth2", "--credentials", "a.json", "--password-store=basic"]}, {}, {}),
    "an example's password": ({"env": {"PGPASSWORD": "postgres"}}, {}, {}),
    "a way to log in": ({"args": ["--authentication", "azcli", "--auth", "oauth", "--key=~/.ssh/id"]}, {}, {}),
    "a login in a query": (
        {"url": f"{URL}?auth=ab12cd"},
        {"url": "${secret:IT_URL}"},
        {"IT_URL": f"{URL}?auth=ab12cd"},
    ),
    "a switch, and a variable's name": ({"env": {"USE_API_KEY": "1"}, "args": ["--api-key-env", "APIKEY"]}, {}, {}),
    "a signed token": ({"env": {"ROLE": SIGNED}}, {"env": {"ROLE": "${secret:ROLE}"}}, {"ROLE": SIGNED}),
    "a token": ({"env": {"API_KEY": "abc"}}, {"env": {"API_KEY": "${secret:API_KEY}"}}, {"API_KEY": "abc"}),
    "a key that begins as a path does": (
        {"env": {"AWS_SECRET_ACCESS_KEY": "/Jal7Xr+UtnF3MI", "PROJECT": "a1b2c3d4"}},
        {"env": {"AWS_SECRET_ACCESS_KEY": "${secret:AWS_SECRET_ACCESS_KEY}", "PROJECT": "a1b2c3d4"}},
        {"AWS_SECRET_ACCESS_KEY": "/Jal7Xr+UtnF3MI"},
    ),
    "a password among settings": (
        {"env": {"CONN": "Server=db;Password=abc;"}},
        {"env": {"CONN": "${secret:CONN}"}},
        {"CONN": "Server=db;Password=abc;"},
    ),
    "a token in a variable": (
        {"env": {"A": "{env:MY_TOKEN}"}},
        {"env": {"A": "${secret:MY_TOKEN}"}},
        {"MY_TOKEN": "from-the-shell"},
    ),
    "a key that the harness would take for its own": (
        {"env": {"ANTHROPIC_API_KEY": "abc"}},
        {"env": {"ANTHROPIC_API_KEY": "${secret:MCP_ANTHROPIC_API_KEY}"}},
        {"MCP_ANTHROPIC_API_KEY": "abc"},
    ),
    "an unset variable": ({"env": {"A": "${UNSET}"}}, {"env": {"A": "${secret:UNSET}"}}, {"UNSET": None}),
    "a key in a URL": ({"url": f"{URL}?apiKey=abc"}, {"url": "${secret:IT_URL}"}, {"IT_URL": f"{URL}?apiKey=abc"}),
    "a variable in a URL": (
        {"url": f"{URL}?key=${{env:MY_TOKEN}}"},
        {"url": f"{URL}?key=${{secret:MY_TOKEN}}"},
        {"MY_TOKEN": "from-the-shell"},
    ),
    "a shell's way to name a variable": (
        {"url": URL, "headers": {"Authorization": "Bearer $MY_TOKEN"}},
        {"headers": {"Authorization": "Bearer ${secret:MY_TOKEN}"}},
        {"MY_TOKEN": "from-the-shell"},
    ),
    "the same in a variable's value": (
        {"env": {"A": "$MY_TOKEN"}},
        {"env": {"A": "${secret:MY_TOKEN}"}},
        {"MY_TOKEN": "from-the-shell"},
    ),
    "plain headers": ({"url": URL, "headers": {"X-Project": "acme-web", "X-Version": "2026-01-01"}}, {}, {}),
    "a header that may be a key": (
        {"url": URL, "headers": {"X-Sig": "a1b2c3"}},
        {"headers": {"X-Sig": "${secret:IT_X_SIG}"}},
        {"IT_X_SIG": "a1b2c3"},
    ),
    "OAuth with no settings": ({"url": URL, "oauth": {}}, {"oauth": True}, {}),
}


@pytest.mark.parametrize(("entry", "changes", "secrets"), CONVERTED.values(), ids=list(CONVERTED))
def test_converted(tmp_path, entry, changes, secrets):
    result = imported(tmp_path, entry)
    command = {} if "url" in entry else {"command": "run", "cwd": "${workspace}"}
    assert (result.servers, result.secrets) == ({"it": command | entry | changes}, secrets)


LEFT_OUT = {
    "an option's value": ({"args": ["--api-key", "abc"]}, "credential"),
    "an assignment": ({"args": ["-e", "DB_PASSWORD=abc"]}, "credential"),
    "a password in a URL": ({"args": ["postgres://me:abc@db"]}, "credential"),
    "a random word": ({"args": ["3f2b8c1e-77aa-4d0e-9b1c-5e6f7a8b9c0d"]}, "credential"),
    "a password in capitals": ({"args": ["--password", "HUNTER"]}, "credential"),
    "a key that is a word": ({"args": ["ENCRYPTION_KEY=hunter"]}, "credential"),
    "a header": ({"args": ["--header", "X-API-Key: ab12cd"]}, "credential"),
    "JSON": ({"args": ["--config", '{"apiKey":"ab12cd"}']}, "credential"),
    "a connection string": ({"args": ["Server=db;User Id=sa;Password=ab12cd!"]}, "credential"),
    "a script": ({"args": ["-c", "cd x && API_KEY=ab12cd node s.js"]}, "credential"),
    "a secret variable": ({"args": ["${MY_TOKEN}"]}, "credential"),
    "an unset one": ({"args": ["${DATA}"]}, "`$DATA`, which is not set"),
    "a prompt": ({"env": {"A": "${input:key}"}}, "`${input:key}`"),
    "another scheme": ({"url": "ws://a.test"}, "not http"),
    "nothing to run": ({"command": ""}, "neither"),
}


@pytest.mark.parametrize(("entry", "reason"), LEFT_OUT.values(), ids=list(LEFT_OUT))
def test_left_out(tmp_path, entry, reason):
    result = imported(tmp_path, entry)
    assert not result.servers
    assert reason in result.skipped["it"]


@pytest.mark.parametrize(
    ("cwd", "is_the_projects", "folder"),
    [(None, True, "/shop"), ("api", True, "/shop/api"), ("/srv", True, "/srv"), ("api", False, "${workspace}/api")],
)
def test_a_server_runs_where_its_harness_ran_it(cwd, is_the_projects, folder):
    result = ImportedServers(ENVIRONMENT, Path("/shop"))
    result.add("it", ServerConfig("php", ["artisan", "serve:mcp"], cwd=cwd), is_the_projects=is_the_projects)
    assert result.servers["it"] == {"command": "php", "args": ["artisan", "serve:mcp"], "cwd": folder}


def test_no_name_is_used_twice(tmp_path):
    first, second = ({"env": {"KEY": value}} for value in "ab")
    result = imported(tmp_path, first, first, second, taken=["KEY"])
    assert list(result.servers) == ["it", "it-2"]
    assert result.secrets == {"KEY_2": "a", "KEY_3": "b"}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes files, from `~` or from the project, and imports what they have."""
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    project = tmp_path / "shop"

    def configure(files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            write(project / os.path.expanduser(name), text.replace("PROJECT", str(project)))
        result, problems = ImportedServers({}, project), []
        result.add_all(it for harness in HARNESSES for it in configured_servers(harness, project, problems.append))
        return result, problems

    return configure


DB = {"mcpServers": {"my.db": {"command": "db"}}}
OPENCODE = {"mcp": {"db": {"command": ["db"]}}}
CODEX = "[mcp_servers.db]\ncommand = 'db'\n"
OFF = None
SWITCHES = {
    "a repository's, in the settings": (
        {".mcp.json": DB, ".claude/settings.local.json": {"disabledMcpjsonServers": ["my.db"]}},
        OFF,
    ),
    "a repository's, in the user's file": (
        {".mcp.json": DB, "~/.claude.json": {"projects": {"PROJECT": {"disabledMcpjsonServers": ["my.db"]}}}},
        OFF,
    ),
    "the user's, here": ({"~/.claude.json": DB | {"projects": {"PROJECT": {"disabledMcpServers": ["my.db"]}}}}, OFF),
    "a denied server": ({".mcp.json": DB, "~/.claude/settings.json": {"permissions": {"deny": ["mcp__my_db"]}}}, OFF),
    "denied tools": (
        {".mcp.json": DB, ".claude/settings.json": {"permissions": {"deny": ["mcp__my_db__drop*", "mcp__other"]}}},
        {"disabled_tools": ["drop*"]},
    ),
    "off in one harness": ({"~/.cursor/mcp.json": DB, "~/.codex/config.toml": f"{CODEX}enabled = false"}, OFF),
    "Cursor's rule": (
        {"~/.cursor/mcp.json": DB, ".cursor/cli.json": {"permissions": {"deny": ["Mcp(my.db:drop)"]}}},
        {"disabled_tools": ["drop"]},
    ),
    "opencode's, by the project": (
        {"~/.config/opencode/opencode.json": OPENCODE, "opencode.json": {"mcp": {"db": {"enabled": False}}}},
        OFF,
    ),
    "opencode's whole": ({"opencode.json": OPENCODE | {"tools": {"db*": False}}}, OFF),
    "opencode's tools": (
        {"opencode.json": OPENCODE | {"tools": {"db_drop": False, "bash": False}, "permission": {"*_send": "deny"}}},
        {"disabled_tools": ["*send", "drop"]},
    ),
    "opencode's one tool": (
        {"opencode.json": OPENCODE | {"tools": {"db_*": False, "db_look": True}}},
        {"enabled_tools": ["look"]},
    ),
    "Codex's lists": (
        {"~/.codex/config.toml": CODEX, ".codex/config.toml": "[mcp_servers.db]\nenabled_tools = ['look']"},
        {"enabled_tools": ["look"]},
    ),
}


@pytest.mark.parametrize(("files", "lists"), SWITCHES.values(), ids=list(SWITCHES))
def test_what_is_switched_off_stays_off(configure, files, lists):
    result, _ = configure(files)
    if lists is OFF:
        assert (result.servers, list(result.skipped.values())) == ({}, ["it is switched off"])
    else:
        [entry] = result.servers.values()
        assert {key: value for key, value in entry.items() if key.endswith("_tools")} == lists


def test_an_odd_entry_costs_no_other(configure):
    servers = {"odd": {"args": 3}, "plain": {"command": "x", "env": {"RATE": 0.5, "NONE": None}}}
    result, _ = configure({".mcp.json": {"mcpServers": servers}})
    assert "`$.args`" in result.skipped["odd"]
    assert {name: entry["env"] for name, entry in result.servers.items()} == {"plain": {"RATE": "0.5"}}


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": [1]}'])
def test_a_broken_file_is_named_and_nothing_that_it_might_switch_off_is_imported(configure, text):
    result, [problem] = configure({".mcp.json": DB, ".claude/settings.json": text})
    assert "settings.json can't be read" in problem
    assert not result.servers


def test_opencodes_switches_count_in_its_default_agent_and_as_a_table(configure):
    settings = {"agent": {"build": {"tools": {"db_drop": False}}}, "permission": {"db_wipe": {"*": "deny"}}}
    result, _ = configure({"opencode.json": {"mcp": {"db": {"command": ["x"]}}, **settings}})
    assert result.servers["db"]["disabled_tools"] == ["drop", "wipe"]


def test_a_switch_counts_in_opencodes_own_folder(configure):
    defined, off = {"mcp": {"db": {"command": ["x"]}}}, {"mcp": {"db": {"enabled": False}}}
    assert not configure({"opencode.json": defined, ".opencode/opencode.json": off})[0].servers


def test_a_server_is_the_same_under_its_programs_whole_path(tmp_path):
    result = imported(tmp_path, {"command": "python3", "disabled_tools": ["drop"]}, {"command": "/usr/bin/python3"})
    assert [entry["disabled_tools"] for entry in result.servers.values()] == [["drop"]]


def test_a_repositorys_files_count_in_its_subfolders(configure, tmp_path):
    configure(
        {".mcp.json": DB, ".claude/settings.json": {"permissions": {"deny": ["mcp__my_db__drop"]}}, ".git/HEAD": ""}
    )
    [project] = (it.parent for it in tmp_path.rglob(".mcp.json"))
    [server] = configured_servers("claude-code", project / "src", print)
    assert server.config.disabled_tools == ["drop"]


def test_claude_codes_settings_for_a_project_count_in_its_subfolders(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    root = tmp_path / "project"
    write(root / ".git/HEAD", "")
    write(root / ".mcp.json", json.dumps({"mcpServers": {"off": {"command": "run"}}}))
    settings = {"disabledMcpjsonServers": ["off"], "mcpServers": {"own": {"command": "run"}}}
    write(tmp_path / ".claude.json", json.dumps({"projects": {str(root): settings}}))
    servers = configured_servers("claude-code", root / "web", pytest.fail)
    assert {it.name: it.config.enabled for it in servers} == {"own": True, "off": False}
