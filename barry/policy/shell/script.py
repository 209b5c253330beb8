"""`Script`: the commands, files and hosts that the classifier finds in a shell command, and its builder."""

from __future__ import annotations

from msgspec import Struct

from barry.policy.shell.arguments import ParsedArguments
from barry.protocol.policy import FileUse, NetworkUse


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
