"""Gathers what one analysis finds."""

import re

from barry.policy.disk import Disk
from barry.policy.shell.limits import LONGEST_PATH
from barry.policy.shell.script import Run, Script
from barry.policy.shell.unknown import UNKNOWN, is_opaque, shown
from protocol.policy import FileUse, NetworkUse

_STREAM = re.compile(r"/dev/(?:null|zero|u?random|tty|std(?:in|out|err)|fd/[0-9]+)")
_LONGEST_QUOTE = 120


def is_stream(word: str) -> bool:
    """Whether the word names no file on disk."""
    return word in ("", "-") or (word.startswith("/dev/") and _STREAM.fullmatch(word) is not None)


def absolute(word: str, cwd: str) -> str:
    if word.startswith(("/", UNKNOWN)):
        return word
    return cwd if word == "." else f"{cwd.rstrip('/')}/{word.removeprefix('./')}"


def quotation(text: str) -> str:
    short = text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + "…"
    return shown(short) if UNKNOWN in short else short


class Findings:
    def __init__(self, cwd: str, home: str, disk: Disk) -> None:
        self.home = home
        self.disk = disk
        self.runs: list[Run] = []
        self.unparsed: str | None = None
        self.new_folders: set[str] = set()
        self.removes_folders = False
        self.input_replaced = False
        """`exec` has pointed the shell's own input somewhere else."""
        self.git_aliases: dict[str, str] = {}
        self._start = cwd.rstrip("/")
        self._files: dict[FileUse, None] = {}
        self._network: dict[NetworkUse, None] = {}

    def add_file(self, use: FileUse) -> None:
        if UNKNOWN in use.path:
            if is_opaque(use.path):
                return
            # What is known of a path, such as the name in `$dir/.env`, may be enough for a rule.
            path = shown(use.path)
            if use.path[0] == UNKNOWN or "/../" in path:
                path = f"{self._start}/…/{path.rpartition('/../')[2].removeprefix('…/')}"
            use = FileUse(path, use.access)
        if use.access != "mention" or len(use.path) <= LONGEST_PATH:
            self._files[use] = None

    def add_network(self, use: NetworkUse) -> None:
        self._network[NetworkUse(use.host, use.port, use.writes, quotation(use.spelled))] = None

    def is_folder(self, path: str) -> bool:
        return UNKNOWN not in path and (path.rstrip("/") in self.new_folders or self.disk.is_folder(path))

    def exists(self, path: str) -> bool:
        return UNKNOWN not in path and self.disk.exists(path)

    def script(self) -> Script:
        return Script(tuple(self.runs), tuple(self._files), tuple(self._network), self.unparsed)
