"""Other harnesses' servers, as a bag's."""

import json

import msgspec
import pytest

from barry.importing.configurations import ServerConfig, servers_in
from barry.importing.conversion import ImportedServers
from barry.protocol.messages import Refusal

ENVIRONMENT = {"HOME": "/home/me", "MY_TOKEN": "from-the-shell"}
DOCKER = ["run", "-i", "-e", "GITHUB_PERSONAL_ACCESS_TOKEN", "ghcr.io/github/github-mcp-server"]
URL = "https://a.test/mcp"


def imported(project, *entries, taken=()):
    result = ImportedServers(ENVIRONMENT, project, frozenset(taken))
    for entry in entries:
        result.add("it", msgspec.convert(entry if "url" in entry else {"command": "run"} | entry, ServerConfig))
    return result


CONVERTED = {
    "a variable that docker passes on": ({"args": DOCKER}, {"args": DOCKER}, {}),
    "a long package name": ({"args": ["mcp-server-kubernetes-k8s-tools"]}, {}, {}),
    "options that only sound secret": ({"args": ["--auth-mode", "none", "--max-tokens", "9"]}, {}, {}),
    "settings that only sound secret": ({"env": {"MAX_TOKENS": "4096", "GIT_AUTHOR_NAME": "Me"}}, {}, {}),
    "the home folder": ({"env": {"DATA": "${userHome}/d"}}, {"env": {"DATA": "/home/me/d"}}, {}),
    "the project": ({"args": ["."]}, {"args": ["${workspace}"]}, {}),
    "a token": ({"env": {"API_KEY": "abc"}}, {"env": {"API_KEY": "${secret:API_KEY}"}}, {"API_KEY": "abc"}),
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
    "OAuth with no settings": ({"url": URL, "oauth": {}}, {"oauth": True}, {}),
}


@pytest.mark.parametrize(("entry", "changes", "secrets"), CONVERTED.values(), ids=list(CONVERTED))
def test_converted(tmp_path, entry, changes, secrets):
    result = imported(tmp_path, entry)
    command = {} if "url" in entry else {"command": "run"}
    assert (result.servers, result.secrets) == ({"it": command | entry | changes}, secrets)


LEFT_OUT = {
    "an option's value": ({"args": ["--api-key", "abc"]}, "credential"),
    "an assignment": ({"args": ["-e", "DB_PASSWORD=abc"]}, "credential"),
    "a password in a URL": ({"args": ["postgres://me:abc@db"]}, "credential"),
    "a random word": ({"args": ["3f2b8c1e-77aa-4d0e-9b1c-5e6f7a8b9c0d"]}, "credential"),
    "a secret variable": ({"args": ["${MY_TOKEN}"]}, "credential"),
    "an unset one": ({"args": ["${DATA}"]}, "`$DATA`, which is not set"),
    "a prompt": ({"env": {"A": "${input:key}"}}, "`${input:key}`"),
    "SSE": ({"url": URL, "type": "sse"}, "SSE"),
    "another scheme": ({"url": "ws://a.test"}, "not http"),
    "nothing to run": ({"command": ""}, "neither"),
}


@pytest.mark.parametrize(("entry", "reason"), LEFT_OUT.values(), ids=list(LEFT_OUT))
def test_left_out(tmp_path, entry, reason):
    result = imported(tmp_path, entry)
    assert not result.servers
    assert reason in result.skipped["it"]


def test_a_projects_own_script_is_still_found(tmp_path):
    (tmp_path / "server.js").touch()
    (tmp_path / "run").mkdir()
    result = imported(tmp_path, {"args": ["./server.js", "@scope/package"]})
    assert result.servers["it"] == {"command": "run", "args": [str(tmp_path / "server.js"), "@scope/package"]}


def test_no_name_is_used_twice(tmp_path):
    first, second = ({"env": {"KEY": value}} for value in "ab")
    result = imported(tmp_path, first, first, second | {"disabled_tools": ["drop"]}, taken=["KEY"])
    assert (list(result.servers), result.narrowed) == (["it", "it-2"], ["it-2"])
    assert result.secrets == {"KEY_2": "a", "KEY_3": "b"}


def test_an_odd_entry_costs_no_other(tmp_path):
    servers = {"odd": {"args": 3}, "plain": {"command": "x", "env": {"RATE": 0.5, "NONE": None}}, "off": {}}
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"mcpServers": servers, "projects": {str(tmp_path): {"disabledMcpServers": ["off"]}}}))
    found = dict(servers_in(path, tmp_path))
    assert "`$.args`" in found.pop("odd")
    assert {name: server.variables() for name, server in found.items()} == {"plain": {"RATE": "0.5"}}


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": [1]}'])
def test_a_broken_file_is_named(tmp_path, text):
    (path := tmp_path / "settings.json").write_text(text)
    with pytest.raises(Refusal, match=r"settings\.json can't be read"):
        list(servers_in(path, tmp_path))
