"""`Invocation`: one program being analysed. Roles and handlers record on it what the program's arguments do."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.disk import Disk
from barry.policy.globs import includes_file, includes_folder
from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.scope import Scope
from barry.policy.shell.script import CommandRun, ScriptBuilder, absolute, is_stream
from barry.policy.shell.unknown import UNKNOWN, is_opaque
from barry.protocol.policy import FileAccess, FileUse, NameFilter, NetworkUse

_ALL_FILES, _NOT_IGNORED = NameFilter(), NameFilter(skips_ignored=True)
_MAX_ENTRIES_LISTED = 5_000
"""`FindResults.folders` runs under any policy, so it stops after so many entries rather than crawl a machine."""


class FindResults(Struct, frozen=True):
    """The files that `find` or `fd` hands to a command in place of `{}`."""

    roots: tuple[str, ...]
    names: NameFilter
    follows_links: bool
    kind: str = ""
    """As given to `-type`."""
    includes_roots: bool = False
    is_guess: bool = False
    """A test that can't be followed, such as `-mtime`, picks among these files."""

    def folders(self, disk: Disk) -> Iterator[str]:
        """The folders that match, nearest first. A command such as `rm -r` reaches all that they hold."""
        names = self.names
        if self.kind not in ("", "d"):
            return
        pending = [root for root in self.roots if UNKNOWN not in root]
        if self.includes_roots and not names.skip and not names.skip_folders:
            yield from (root for root in pending if includes_file(root.rpartition("/")[2], names))
        is_flat = names.skip_folders == ("*",)
        listed = 0
        for folder in pending:
            if (entries := disk.entries(folder)) is None:
                yield folder
                continue
            for name in (entry.name for entry in entries if entry.is_folder):
                disk.spend(len(names.only) + len(names.skip) + len(names.skip_folders))
                if not includes_folder(name, names) and not is_flat:
                    continue
                if includes_file(name, names):
                    yield f"{folder.rstrip('/')}/{name}"
                elif not is_flat:
                    pending.append(f"{folder.rstrip('/')}/{name}")
            listed += len(entries)
            if listed > _MAX_ENTRIES_LISTED:
                return


class Stdin(Struct, frozen=True):
    """A command's standard input."""

    source: Literal["terminal", "pipe", "file", "text"]
    text: str | None = None


class Context(Struct, frozen=True):
    """The circumstances of a command, which the commands inside it inherit."""

    depth: int = 0
    stdin: Stdin = Stdin("terminal")
    remote: bool = False
    """The command runs on another machine or in a container, so its files and connections aren't this machine's."""
    find_results: FindResults | None = None
    wrapper: CommandRun | None = None
    part_of_wrapper: bool = False
    templated: bool = False
    """The only unknown text in its words is the file names that `find` or `xargs` puts there."""
    computed: bool = False
    """Unknown text in its words may be of the script's own making, rather than from the environment."""


class NestedCommand(Struct, frozen=True):
    """A command that a program goes on to run: its words, or code for a new shell."""

    command: Sequence[str] | str
    scope: Scope
    context: Context


class Invocation:
    def __init__(self, parsed: ParsedArguments, scope: Scope, context: Context, builder: ScriptBuilder) -> None:
        self.parsed = parsed
        self.marks = parsed.marks
        self.options = parsed.options
        self.operands = parsed.operands
        self.scope = scope
        self.context = context
        self.builder = builder
        self.names = _NOT_IGNORED if "skips-ignored" in self.marks else _ALL_FILES
        self.sources: list[str] = []
        """The files that `cp` and its kin will put at their `target`."""
        self.destinations: list[NetworkUse] = []
        self.has_destination = False
        """The command line says where it connects, or that it stays on this machine."""
        self.launches: list[NestedCommand] = []
        self.unknowable = False
        self.discards: list[FileUse] = []

    def path(self, word: str) -> str:
        return absolute(word, self.scope.cwd)

    def is_folder(self, word: str) -> bool:
        return self.builder.is_folder(self.path(word))

    def words_in(self, text: str) -> list[str]:
        """For a program that splits an argument itself. `shlex` takes quadratic time on a long word."""
        self.builder.disk.spend(len(text) // 4 * (1 + len(text) // 65536))
        try:
            return shlex.split(text)
        except ValueError:
            return [UNKNOWN]

    def touch(self, word: str, access: FileAccess, *, whole: bool = False) -> None:
        """Use a file, and with `whole`, everything beneath it if it is a folder."""
        if is_stream(word):
            return
        if access == "write":
            self.marks.add("changes")
            self.builder.removes_folders |= whole
        if self.context.remote:
            return
        if self.context.find_results and is_opaque(word):
            self.touch_find_results(self.context.find_results, access, whole=whole)
        else:
            contents = self.names if whole else None
            self._add_file(FileUse(self.path(word), access, contents, whole and "follows" in self.marks))

    def discard(self, word: str, *, tracked_only: bool) -> None:
        """Destroy uncommitted work at or beneath a path, in a way that file rules leave to the sandbox."""
        if "dry-run" not in self.marks:
            names = NameFilter(skip=(".git",), tracked_only=tracked_only)
            self.discards.append(use := FileUse(self.path(word), "write", names))
            if not self.context.remote:
                self.builder.discards[use] = None

    def _add_file(self, use: FileUse, *, is_guess: bool = False) -> None:
        self.builder.add_file(use, is_guess=is_guess)
        if use.access == "write" and "discards" in self.marks:
            self.builder.discards[use] = None
            self.discards.append(use)
        # A path that is taken whole, such as a source of `mv`, is moved or merged into.
        replaces = "overwrites" in self.marks and "preserves" not in self.marks
        if use.access == "write" and use.contents is None and replaces:
            self.builder.overwrites[use.path] = None

    def touch_find_results(self, results: FindResults, access: FileAccess, *, whole: bool) -> None:
        add = self._add_file
        for root in results.roots:
            if results.kind in ("", "f"):
                add(FileUse(root, access, results.names, results.follows_links), is_guess=results.is_guess)
            elif access == "write":
                add(FileUse(root, access))
        for folder in results.folders(self.builder.disk) if whole else ():
            add(FileUse(folder, access, self.names), is_guess=results.is_guess)

    def connect(self, destination: NetworkUse) -> None:
        self.destinations.append(destination)
        self.has_destination = True

    def launch(self, command: Sequence[str] | str, scope: Scope | None = None, **changes: object) -> None:
        """Record a command that the program starts. `changes` replace fields of the `Context`."""
        if command:
            scope = scope or (self.scope.child() if isinstance(command, str) else self.scope)
            self.launches.append(NestedCommand(command, scope, replace(self.context, **changes)))

    def launch_remotely(self, command: Sequence[str] | str) -> None:
        self.launch(command, Scope(UNKNOWN, {}), remote=True, part_of_wrapper=True)

    def run_input(self, scope: Scope | None = None) -> None:
        """Start a shell on the standard input."""
        stdin = self.context.stdin
        self.unknowable |= stdin.source == "pipe" or self.builder.input_replaced
        if stdin.source in ("terminal", "file"):
            self.marks.add("changes")
        else:
            self.marks.add("runs-code")
            self.launch(stdin.text or "", scope, stdin=Stdin("file"))
