"""What the guards are told about a call to an upstream server."""

import pytest

from barry.bags.arguments import Folders, effects_of, effects_of_uri
from barry.protocol.mcp import ToolSpec

ROOTED = Folders("/w", ["/root"])


def effects(arguments, *, access="read", schema=(), roles=None, folders=ROOTED):
    return effects_of(
        ToolSpec("up", "act", "", access, {"properties": {name: {} for name in schema}}, roles), arguments, folders
    )


PATHS = {
    "absolute": ({"path": "/a"}, (), {"/a"}),
    "from the server's root": ({"filePath": "a"}, (), {"/root/a"}),
    "at any depth": ({"edits": [{"target-file": "a"}, {"paths": [["b"]]}]}, (), {"/root/a", "/root/b"}),
    "a file URL": ({"uri": "file:///a%20b"}, (), {"/a b"}),
    "from the call's folder": ({"cwd": "/c", "path": "a"}, ("cwd", "path"), {"/c/a"}),
    "from a relative one": ({"cwd": "c", "path": "a"}, ("cwd", "path"), {"/root/c/a"}),
    "a folder that the server may ignore": ({"cwd": "/c", "path": "a"}, ("path",), {"/c/a", "/root/a"}),
    "a line break": ({"destination": "keys/a\nb"}, (), {"/root/keys/a\nb"}),
    "a detour through what looks like code": ({"source": "a\nb/../c"}, (), {"/root/a\nb/../c"}),
    "a detour through what looks like a URL": ({"path": "http:/../a"}, (), {"/root/http:/../a"}),
    "another user's tilde is a name": ({"path": "~x/../a"}, (), {"/root/~x/../a"}),
    "a file at a revision": ({"repo_path": "/r", "revision": "HEAD:a"}, (), {"/r", "/r/a"}),
    "code is no path": ({"source": "// one\n// two"}, (), set()),
    "nor is a URL": ({"source": "https://example.test/.env"}, (), set()),
    "nor is what is left out": ({"excludePaths": [".env"], "content": ".env"}, (), set()),
}


@pytest.mark.parametrize(("arguments", "schema", "paths"), PATHS.values(), ids=list(PATHS))
def test_paths(arguments, schema, paths):
    assert {use.path for use in effects(arguments, schema=schema).files} == paths


COMMANDS = {
    "text": ({"command": "git push"}, ("git push",)),
    "with a list of arguments": ({"cmd": "git", "args": ["commit", "a b"]}, ("git commit 'a b'",)),
    "with arguments as text": ({"command": "git", "args": "push -f"}, ("git push -f",)),
    "as words": ({"command": ["git", "push"]}, ("git push",)),
    "several": ({"commands": ["ls", "git push"]}, ("ls", "git push")),
    "nested, each with its own arguments": ({"steps": [{"command": "git", "args": ["push"]}]}, ("git push",)),
}


@pytest.mark.parametrize(("arguments", "commands"), COMMANDS.values(), ids=list(COMMANDS))
def test_commands(arguments, commands):
    assert effects(arguments).commands == commands


@pytest.mark.parametrize(("schema", "cwd"), [(("command", "cwd"), "/w/keys"), (("command",), None)])
def test_a_command_runs_in_the_folder_that_the_server_will_use(schema, cwd):
    assert effects({"command": "ls", "cwd": "keys"}, schema=schema, folders=Folders("/w")).cwd == cwd


@pytest.mark.parametrize(
    ("name", "text", "judged"),
    [
        ("url", "example.test/a", True),
        ("base_url", "view-source:https://example.test", True),
        ("uri", "https://example.test", True),
        ("uri", "notes://1", False),
        ("url", "about:blank", False),
    ],
)
def test_urls(name, text, judged):
    call = effects({name: text}, access="write")
    assert (call.urls, [use.writes for use in call.network]) == (((text,), [True]) if judged else ((), []))


@pytest.mark.parametrize(("place", "whole"), [("repo_path", False), ("cwd", True)])
def test_only_a_repositorys_tool_spares_a_folders_contents(place, whole):
    call = effects({place: "/r", "path": "keys"}, access="write")
    assert any(use.contents and use.access == "write" for use in call.files) == whole


def test_a_tools_entry_replaces_the_guesses():
    call = effects({"path": "a", "to": "b", "run": "ls"}, roles={"to": "write", "run": "shell"})
    assert ([(use.path, use.access) for use in call.files], call.commands) == ([("/root/b", "write")], ("ls",))


@pytest.mark.parametrize(("uri", "files", "urls"), [("file:///a", 1, 0), ("https://a.test", 0, 1), ("notes://1", 0, 0)])
def test_resources(uri, files, urls):
    call = effects_of_uri(uri)
    assert (len(call.files), len(call.urls)) == (files, urls)
