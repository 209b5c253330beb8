"""`Script`: the commands, files and hosts that the classifier finds in a shell command, and its builder."""

from __future__ import annotations

import re
from collections.abc import Sequence
from posixpath import dirname, normpath

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.disk import Disk
from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.limits import LONGEST_PATH
from barry.policy.shell.unknown import UNKNOWN, is_opaque, with_ellipses
from barry.protocol.policy import FileUse, NetworkUse

TEMPORARY_FILE, TEMPORARY_FOLDER = "/tmp/tmp.XXXXXXXXXX", "/tmp/tmp.YYYYYYYYYY"
"""Stand for what `mktemp` makes."""


class CommandRun(Struct, frozen=True):
    """One command that would run. The fields after `read_only` are for `CommandRules`."""

    text: str
    """Short source text to quote in a denial."""
    unknowable: bool = False
    """What the command runs can't be known beforehand."""
    read_only: bool = False
    """The table knows that it changes nothing, here or remotely, and nothing alters what it runs."""
    parsed: ParsedArguments | None = None
    """None when there is no program: the command is unknowable, or there is only a redirection."""
    tampered: bool = False
    """An assignment or an option changes what runs."""
    harmless: bool = False
    """The command needs no entry in an allow-list."""
    wrapper: CommandRun | None = None
    """The command that starts this command, such as `sudo`."""
    part_of_wrapper: bool = False
    """Allowing the wrapper allows this too, as with `python -m pytest` or `ssh host ls`."""
    home: str = ""
    """What `~` in a rule stands for."""
    cwd: str = UNKNOWN
    """Where the command works, after an option such as `git -C`."""
    remote: bool = False
    """It runs on another machine or in a container."""
    input: str | None = None
    """Its standard input, if that is known."""
    discards: Sequence[FileUse] = ()
    """The paths whose content it is meant to destroy, or that it moves away. They may have unknown parts."""


class Script(Struct, frozen=True):
    runs: tuple[CommandRun, ...] = ()
    """Every command that would run, wrappers included."""
    files: tuple[FileUse, ...] = ()
    """Absolute paths, with `..` and links left in. A part that can't be known is spelled `…`."""
    network: tuple[NetworkUse, ...] = ()
    unparsed: str | None = None
    """Why the command, or a script inside it, couldn't be read."""
    too_large: str | None = None
    """Which limit the command is past."""
    guesses: tuple[FileUse, ...] = ()
    """Further folders in which the command touches some files, though which files can't be known."""
    written_again: frozenset[str] = frozenset()
    """The files that it writes more than once."""
    discards: tuple[FileUse, ...] = ()
    """The paths whose content the command is meant to destroy, as those of `rm` or `git restore`."""
    overwrites: tuple[str, ...] = ()
    """The files whose content it replaces, as `>` and `mv` do."""
    guessed_runs: tuple[CommandRun, ...] = ()
    """Further commands that those of `runs` may amount to. Only deny and ask rules judge them."""


_STREAM = re.compile(r"/dev/(?:null|zero|u?random|tty|std(?:in|out|err)|fd/[0-9]+)")
_MAX_EXCERPT = 120
_MAX_LINKS_IN_A_ROW = 8


def is_stream(word: str) -> bool:
    """Whether the word names no file on disk."""
    return word in ("", "-") or (word.startswith("/dev/") and _STREAM.fullmatch(word) is not None)


def absolute(word: str, cwd: str) -> str:
    if word.startswith(("/", UNKNOWN)):
        return word
    return cwd if word == "." else f"{cwd.rstrip('/')}/{word.removeprefix('./')}"


def top_level(cwd: str, disk: Disk) -> str | None:
    """The root of the git repository that a folder is in."""
    folder = cwd
    while folder.startswith("/") and folder.strip("/") and UNKNOWN not in folder:
        if disk.exists(folder + "/.git"):
            return folder
        folder = dirname(folder)
    return None


def excerpt(text: str) -> str:
    short = text if len(text) <= _MAX_EXCERPT else text[: _MAX_EXCERPT - 1] + "…"
    return with_ellipses(short) if UNKNOWN in short else short


class ScriptBuilder:
    def __init__(self, cwd: str, home: str, disk: Disk) -> None:
        self.home = home
        self.disk = disk
        self.runs: list[CommandRun] = []
        self.guessed_runs: list[CommandRun] = []
        self.unparsed: str | None = None
        self.new_folders: set[str] = set()
        self.removes_folders = False
        self.input_replaced = False
        """`exec` has pointed the shell's own input somewhere else."""
        self.git_aliases: dict[str, str] = {}
        self.links: dict[str, str] = {}
        """The links that the script makes, which aren't on the disk yet."""
        self.discards: dict[FileUse, None] = {}
        self.overwrites: dict[str, None] = {}
        self.start = cwd.rstrip("/")
        self._files: dict[FileUse, bool] = {}
        self._written_again: set[str] = set()
        self._network: dict[NetworkUse, None] = {}

    def add_file(self, use: FileUse, *, is_guess: bool = False) -> None:
        if UNKNOWN in use.path:
            if is_opaque(use.path):
                return
            # What is known of a path, such as the name in `$dir/.env`, may be enough for a rule.
            path = with_ellipses(use.path)
            if use.path[0] == UNKNOWN or "/../" in path:
                path = f"{self.start}/…/{path.rpartition('/../')[2].removeprefix('…/')}"
            use = FileUse(path, use.access)
        if use.access == "write" and use in self._files:
            self._written_again.add(normpath(use.path))
        if use.access != "mention" or len(use.path) <= LONGEST_PATH:
            self._files[use] = is_guess and self._files.get(use, True)
        if self.links and (path := self._through_links(use.path)) != use.path:
            self._files[replace(use, path=path)] = False

    def _through_links(self, path: str) -> str:
        for _ in range(_MAX_LINKS_IN_A_ROW):
            self.disk.spend(len(self.links) + len(path) // 64)
            normalised = normpath(path)
            link = next((link for link in self.links if f"{normalised}/".startswith(f"{link}/")), None)
            if link is None:
                break
            path = self.links[link] + normalised[len(link) :]
        return path

    def add_network(self, use: NetworkUse) -> None:
        self._network[NetworkUse(use.host, use.port, use.writes, excerpt(use.spelled), None, use.method, use.path)] = (
            None
        )

    def is_folder(self, path: str) -> bool:
        is_new = path.rstrip("/") in self.new_folders or path == TEMPORARY_FOLDER
        return UNKNOWN not in path and (is_new or self.disk.is_folder(path))

    def exists(self, path: str) -> bool:
        return UNKNOWN not in path and self.disk.exists(path)

    def script(self) -> Script:
        files: list[FileUse] = []
        guesses: list[FileUse] = []
        for use, is_guess in self._files.items():
            (guesses if is_guess else files).append(use)
        return Script(
            tuple(self.runs),
            tuple(files),
            tuple(self._network),
            self.unparsed,
            guesses=tuple(guesses),
            written_again=frozenset(self._written_again),
            discards=tuple(use for use in self.discards if UNKNOWN not in use.path),
            overwrites=tuple(path for path in self.overwrites if UNKNOWN not in path),
            guessed_runs=tuple(self.guessed_runs),
        )
