"""What a call to an upstream server's tool touches, going by its arguments' names at any depth.

The server gets the arguments as they came, so a relative path is judged from every folder that it could start in.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from barry.policy.hosts import local_path, url_destination
from barry.protocol.mcp import ToolSpec
from barry.protocol.policy import Call, FileUse, NameFilter, Role
from barry.wording import snake_case

_PATH = re.compile(
    r"(.*_)?(paths?|files?|file_?names?|filepaths?|dirs?|directory|directories|folders?)|sources?|src|destination|dest|dst"
)
_EXCLUSION_LIST = re.compile(r"(excluded?|ignored?|skip)_(paths|files|dirs|directories|folders)")
_PATH_OR_CONTENT = ("source", "sources", "src", "file")
_URL = re.compile(r"(.*_)?urls?")
_URI = re.compile(r"(.*_)?uris?")
_ONE_COMMAND = ("command", "cmd")
_FOLDER_ARGUMENTS = ("repo_path", "cwd", "working_directory")
_REVISIONS = ("revision", "target", "ref")
_READS_FOLDERS = re.compile(r"grep|zip|archive|copy|upload|search.*(content|text|code)|in_files")
_SHOWS_CHANGES = re.compile(r"diff(?!_staged)")
_GLOB = re.compile(r"[*?]")
_NETWORK_SCHEMES = re.compile(r"\s*(https?|wss?|ftps?|sftp|ssh|git):", re.IGNORECASE)
_LONGEST_PATH = 4096


class Folders(NamedTuple):
    """Where a server may start a relative path."""

    workspace: str
    roots: Sequence[str] = ()
    """The folders on its command line."""
    current: str | None = None
    """Where a local server runs."""

    def possible_paths(self, path: str) -> list[str]:
        if _is_absolute(path):
            return [path]
        paths = [os.path.join(start, path) for start in self.roots or [self.workspace]]
        # Only if that file exists, or every `path` of a remote repository would count as a file in the bag.
        if self.current and not self.roots and path != "." and os.path.lexists(os.path.join(self.current, path)):
            paths.append(os.path.join(self.current, path))
        return paths


class _Argument(NamedTuple):
    name: str
    value: Any
    siblings: Mapping[str, Any]

    def texts(self) -> Iterator[str]:
        pending = [self.value]
        for item in pending:
            if isinstance(item, list):
                pending += item
            elif isinstance(item, str):
                yield item


def effects_of(spec: ToolSpec, arguments: Mapping[str, Any], folders: Folders) -> Call:
    all_arguments = list(_arguments_in(arguments))
    working_folders = _working_folders(spec, arguments, folders)
    call_folders = [folder for paths in working_folders.values() for folder in paths]
    others = [text for it in all_arguments if snake_case(it.name) in _FOLDER_ARGUMENTS for text in it.texts()]
    starts = [*call_folders, *(folder for text in others for folder in folders.possible_paths(text))]
    # Git and its like work on a folder without handing over, or destroying, all that is in it.
    is_gits = "repo_path" in working_folders
    takes_all = not is_gits and (spec.access == "write" or _READS_FOLDERS.search(snake_case(spec.name)))

    def possible_paths(name: str, path: str) -> list[str]:
        if name in _FOLDER_ARGUMENTS or _is_absolute(path):
            return folders.possible_paths(path)
        paths = [os.path.join(start, path) for start in starts]
        return paths if call_folders else paths + folders.possible_paths(path)

    files, commands, urls = [], [], []
    for argument in all_arguments:
        name = snake_case(argument.name)
        if _is_command(spec, argument.name):
            commands += _command_lines(argument)
            continue
        for text in argument.texts():
            role = _role_from_name(name, text, spec.access) if spec.roles is None else spec.roles.get(argument.name)
            local = local_path(text.strip())
            paths = [local] if role and local else []
            if role == "url" and not local:
                urls.append(text)
            # To a server that takes no URL, `http:/../.env` is a path like any other.
            if (role in ("read", "write") and not local) or (role and _PATH.fullmatch(name) and "/../" in text):
                paths += possible_paths(name, text)
            use = role if role in ("read", "write") else spec.access
            files += [FileUse(path, use, NameFilter() if takes_all else None) for path in dict.fromkeys(paths)]
            files += filter(None, (_taken_by_git(spec, name, path) for path in paths if is_gits))
            if not role and name in _REVISIONS and ":" in text:
                files += [FileUse(os.path.join(folder, text.partition(":")[2]), "mention") for folder in call_folders]
    sent_to = tuple(url_destination(url.strip(), writes=True) for url in urls if spec.access == "write")
    cwd = call_folders[0] if commands and call_folders else None
    return Call(cwd=cwd, files=tuple(files), commands=tuple(commands), urls=tuple(urls), network=sent_to)


def _taken_by_git(spec: ToolSpec, argument: str, path: str) -> FileUse | None:
    """The changes in a folder that git would show or stage. No mask hides them, since a server has no sandbox."""
    changes = NameFilter(skip_folders=(".git",), changed_only=True, skips_ignored=True)
    if argument in _FOLDER_ARGUMENTS:
        shows_changes = _SHOWS_CHANGES.search(snake_case(spec.name))
        return FileUse(path, "read", replace(changes, tracked_only=True)) if shows_changes else None
    if glob := _GLOB.search(path):  # to git, `*` matches a slash too
        names = ("*" + os.path.basename(path).lstrip("*"),) if "/" not in path[glob.start() :] else ()
        return FileUse(os.path.dirname(path[: glob.start()]), "read", replace(changes, only=names))
    return FileUse(path, "read", changes)


def effects_of_uri(uri: str) -> Call:
    """A resource under a server's own scheme, such as `notes://1`, is neither a file nor a host."""
    if path := local_path(uri.strip()) or (uri.startswith("/") and uri):
        return Call(files=(FileUse(path, "read"),))
    return Call(urls=(uri,) if _NETWORK_SCHEMES.match(uri) else ())


def _arguments_in(value: Any) -> Iterator[_Argument]:
    if isinstance(value, list):
        for item in value:
            yield from _arguments_in(item)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield _Argument(name, item, value)
            yield from _arguments_in(item)


def _working_folders(spec: ToolSpec, arguments: Mapping[str, Any], folders: Folders) -> dict[str, list[str]]:
    """The folders that the call says to work in. A server ignores one that its schema doesn't have."""
    known = spec.input_schema.get("properties") or arguments
    return {
        snake_case(name): folders.possible_paths(text)
        for name, text in arguments.items()
        if snake_case(name) in _FOLDER_ARGUMENTS and name in known and isinstance(text, str)
    }


def _is_absolute(path: str) -> bool:
    return path == "~" or path.startswith(("/", "~/"))


def _is_command(spec: ToolSpec, name: str) -> bool:
    return snake_case(name) in (*_ONE_COMMAND, "commands") if spec.roles is None else spec.roles.get(name) == "shell"


def _role_from_name(name: str, text: str, access: Role) -> Role | None:
    is_path = _PATH.fullmatch(name) and not _EXCLUSION_LIST.fullmatch(name)
    if not text or not (is_path or _URL.fullmatch(name) or _URI.fullmatch(name)):
        return None
    if _NETWORK_SCHEMES.match(text) or local_path(text.strip()):
        return "url"
    if is_path:
        return None if name in _PATH_OR_CONTENT and _is_content(text) else access
    return "url" if _URL.fullmatch(name) and not text.startswith(("about:", "data:")) else None


def _is_content(text: str) -> bool:
    """Normalised first, since a server drops whatever a `..` steps out of."""
    path = os.path.normpath(text).strip()
    return len(path) > _LONGEST_PATH or "\n" in path


def _command_lines(argument: _Argument) -> list[str]:
    """A list may be several commands, or the words of one."""
    lines, name = list(argument.texts()), snake_case(argument.name)
    if isinstance(argument.value, list) and lines and " " not in lines[0] and name != "commands":
        lines = [shlex.join(lines), *(() if name in _ONE_COMMAND else lines)]
    rest = argument.siblings.get("args") or argument.siblings.get("arguments")
    if isinstance(rest, list):
        rest = shlex.join(map(str, rest))
    return [f"{line} {rest}" if isinstance(rest, str) else line for line in lines]
