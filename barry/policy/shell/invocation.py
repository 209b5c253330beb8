"""One program being run, and the effects that its arguments are found to have."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.findings import ScriptBuilder, absolute, is_stream
from barry.policy.shell.found import FindResults
from barry.policy.shell.scope import Scope
from barry.policy.shell.script import CommandRun
from barry.policy.shell.unknown import UNKNOWN, is_opaque
from barry.protocol.policy import FileUse, NameFilter, NetworkUse

EVERYTHING = NameFilter()

Access = Literal["read", "write", "mention"]


class Input(Struct, frozen=True):
    """A command's standard input."""

    source: Literal["terminal", "pipe", "file", "text"]
    text: str | None = None


class Setting(Struct, frozen=True):
    """The circumstances of a command, which pass down to those inside it."""

    depth: int = 0
    stdin: Input = Input("terminal")
    remote: bool = False
    """It runs on another machine or in a container, so its files and connections aren't this machine's."""
    found: FindResults | None = None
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
    setting: Setting


class Invocation:
    def __init__(self, reading: ParsedArguments, scope: Scope, setting: Setting, findings: ScriptBuilder) -> None:
        self.reading = reading
        self.marks = reading.marks
        self.options = reading.options
        self.scope = scope
        self.setting = setting
        self.findings = findings
        self.names = EVERYTHING
        self.sources: list[str] = []
        """What a later `target` receives."""
        self.destinations: list[NetworkUse] = []
        self.is_located = False
        """The command line says where it connects, or that it stays on this machine."""
        self.launches: list[NestedCommand] = []
        self.unknowable = False

    def path(self, word: str) -> str:
        return absolute(word, self.scope.cwd)

    def words_in(self, text: str) -> list[str]:
        """For a program that splits an argument itself. `shlex` copies a word for each character that it adds."""
        self.findings.disk.spend(len(text) // 4 * (1 + len(text) // 65536))
        try:
            return shlex.split(text)
        except ValueError:
            return [UNKNOWN]

    def touch(self, word: str, access: Access, *, whole: bool = False) -> None:
        """Use a file, and with `whole`, everything beneath it if it is a folder."""
        if is_stream(word):
            return
        if access == "write":
            self.marks.add("changes")
            self.findings.removes_folders |= whole
        if self.setting.remote:
            return
        if self.setting.found and is_opaque(word):
            self.touch_found(self.setting.found, access, whole=whole)
        else:
            contents = self.names if whole else None
            self.findings.add_file(FileUse(self.path(word), access, contents, whole and "follows" in self.marks))

    def touch_found(self, found: FindResults, access: Access, *, whole: bool) -> None:
        add = self.findings.add_file
        for root in found.roots:
            if found.kind in ("", "f"):
                add(FileUse(root, access, found.names, found.follows_links), is_guess=found.is_guess)
            elif access == "write":
                add(FileUse(root, access))
        for folder in found.folders(self.findings.disk) if whole else ():
            add(FileUse(folder, access, self.names), is_guess=found.is_guess)

    def connect(self, destination: NetworkUse) -> None:
        self.destinations.append(destination)
        self.is_located = True

    def launch(self, command: Sequence[str] | str, scope: Scope | None = None, **changes: object) -> None:
        """`changes` are to the setting."""
        if command:
            scope = scope or (self.scope.child() if isinstance(command, str) else self.scope)
            self.launches.append(NestedCommand(command, scope, replace(self.setting, **changes)))

    def launch_remotely(self, command: Sequence[str] | str) -> None:
        self.launch(command, Scope(UNKNOWN, {}), remote=True, part_of_wrapper=True)

    def run_input(self, scope: Scope | None = None) -> None:
        """Start a shell on the standard input."""
        stdin = self.setting.stdin
        self.unknowable |= stdin.source == "pipe" or self.findings.input_replaced
        if stdin.source in ("terminal", "file"):
            self.marks.add("changes")
        else:
            self.marks.add("runs-code")
            self.launch(stdin.text or "", scope, stdin=Input("file"))
