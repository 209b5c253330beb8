"""What a call to an upstream server's tool touches, going by its arguments' names at any depth.

The server gets the arguments as they came, so a relative path is judged from every folder that it could start in.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from barry.policy.urls import destination, local_path
from protocol.mcp import ToolSpec
from protocol.policy import Call, FileUse, NameFilter, Role

_PATH = re.compile(
    r"(.*_)?(paths?|files?|file_?names?|filepaths?|dirs?|directory|directories|folders?)|sources?|src|destination|dest|dst"
)
_URL = re.compile(r"(.*_)?(urls?|uris?)")
_COMMAND = re.compile(r"commands?|cmd")
_PLACES = ("repo_path", "cwd", "working_directory")
_REVISIONS = ("revision", "target", "ref")
_READS_FOLDERS = re.compile(r"grep|zip|archive|copy|upload|search.*(content|text|code)|in_files")
_NETWORK_SCHEMES = re.compile(r"\s*(https?|wss?|ftps?|sftp|ssh|git):", re.IGNORECASE)
_LONGEST_PATH = 4096


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()


def effects_of(spec: ToolSpec, arguments: Mapping[str, Any], roots: Sequence[str], server_folder: str | None) -> Call:
    """`roots` are the folders on the server's command line, and `server_folder` is where a local one runs."""
    named = list(_texts(arguments, ""))
    places = [text for name, text in named if snake_case(name) in _PLACES]
    # Git and its like work on a folder without handing over, or destroying, all that is in it.
    whole_folders = not places and (spec.access == "write" or _READS_FOLDERS.search(snake_case(spec.name)))
    files, commands, urls = [], [], []
    for name, text in named:
        role = spec.roles.get(name) if spec.roles is not None else _guess(snake_case(name), text, spec.access)
        if role == "url" and local_path(text.strip()):
            role = spec.access
        if role in ("read", "write"):
            starts = roots if snake_case(name) in _PLACES else places or roots
            contents = NameFilter() if whole_folders else None
            files += [FileUse(path, role, contents) for path in _readings(text, starts, server_folder)]
        elif role == "shell":
            commands.append(_with_arguments(text, arguments))
        elif role == "url":
            urls.append(text)
        elif name in _REVISIONS and places and ":" in text:
            files.append(FileUse(os.path.join(places[0], text.partition(":")[2]), "mention"))
    sent_to = tuple(destination(url.strip(), writes=True) for url in urls if spec.access == "write")
    cwd = places[0] if commands and places and os.path.isabs(places[0]) else None
    return Call(cwd=cwd, files=tuple(files), commands=tuple(commands), urls=tuple(urls), network=sent_to)


def effects_of_uri(uri: str) -> Call:
    """A resource under a server's own scheme, such as `notes://1`, is neither a file nor a host."""
    if path := local_path(uri.strip()) or (uri.startswith("/") and uri):
        return Call(files=(FileUse(path, "read"),))
    return Call(urls=(uri,) if _NETWORK_SCHEMES.match(uri) else ())


def _texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, key)


def _guess(name: str, text: str, access: Role) -> Role | None:
    is_path, is_url = _PATH.fullmatch(name), _URL.fullmatch(name)
    if (is_path or is_url) and (_NETWORK_SCHEMES.match(text) or local_path(text.strip())):
        return "url"
    if is_url:
        return "url" if text and "://" not in text and "uri" not in name else None
    if is_path:
        return access if 0 < len(text) <= _LONGEST_PATH and "\n" not in text.strip() else None
    return "shell" if _COMMAND.fullmatch(name) else None


def _readings(path: str, starts: Sequence[str], server_folder: str | None) -> list[str]:
    if path.startswith(("/", "~", "file:")):
        return [path]
    readings = [os.path.join(start, path) for start in starts] or [path]
    beside_server = os.path.join(server_folder, path) if server_folder and not starts and path != "." else None
    return readings + ([beside_server] if beside_server and os.path.lexists(beside_server) else [])


def _with_arguments(command: str, arguments: Mapping[str, Any]) -> str:
    words = arguments.get("args") or arguments.get("arguments")
    return f"{command} {shlex.join(map(str, words))}" if isinstance(words, list) else command
