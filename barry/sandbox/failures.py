"""Recognises a failure that the sandbox caused, of which a command's output shows only the kernel's error."""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from barry.policy.findings import quote
from barry.protocol.policy import Call, Decision, FileAccess, FileUse, Policy
from barry.system.docker import is_a_container_engines
from barry.system.paths import is_within

_FILE_ERRORS: dict[FileAccess, re.Pattern[str]] = {
    "write": re.compile(r"(?i)read-only file ?system|EROFS|EBUSY|resource busy"),
    "read": re.compile(r"(?i)permission denied|EACCES"),
}
_SOCKET_ERROR = re.compile(
    r"(?i)(can'?not|can't|could ?n[o']t|failed to|unable to) connect|\bconnect(\(|ion |:| E)|\bdial "
)
_PATH = re.compile(
    r"""'([^'\n]+)'|"([^"\n]+)"|[\u2018`]([^\u2019`\n]+)[\u2019`]"""
    r"""|(?:unix://|(?<![\w.]))(/[^\n:]+(?=: )|/[^\s:'",;)]+)"""
)
_SPEAKER = re.compile(r"\A(?:[^:\n]+:(?: line)? ?\d+: )?(?:/\S*bin/[\w.-]+: (?=.*: ))?")
"""A shell's error begins with its script and line, and a program's with its own path."""
_KEPT_AT_EACH_END, _LONGEST_LINE, _MOST_PATHS = 32 << 10, 2000, 20


def failed_file_calls(output: str, cwd: str | None) -> list[Call]:
    """The reads and writes that the output says were refused. Whether a bound did that is for `decide` to say."""
    uses = (
        FileUse(path, access)
        for line in _lines_of(output)
        for access, error in _FILE_ERRORS.items()
        if error.search(line)
        for path in _paths_in(_SPEAKER.sub("", line))
    )
    return [Call(files=(use,), cwd=cwd) for use in dict.fromkeys(islice(uses, _MOST_PATHS))]


def hidden_socket(policy: Policy, command: str, output: str) -> tuple[str, Decision] | None:
    """A socket that a failed connection names, which exists out here and not for the session, and what to say of it."""
    lines = _lines_of(output)
    if not any(map(_SOCKET_ERROR.search, lines)):
        return None
    named = (path for line in (*lines, *_lines_of(command)) for path in _paths_in(line) if path.startswith("/"))
    for path in islice(named, 10 * _MOST_PATHS):
        for spelling in dict.fromkeys((path, path.rstrip(".?!"))):
            if _is_hidden_socket(spelling, policy):
                name = (
                    "docker" if is_a_container_engines(spelling) and "/var/run/" in spelling else shlex.quote(spelling)
                )
                return spelling, Decision(
                    "deny",
                    f"Denied by Barry's sandbox: the socket {quote(spelling)} is hidden, as its server runs outside.\n"
                    f"The user can allow it, from the next session on, with `barry allow --socket {name}`.",
                )
    return None


def _is_hidden_socket(path: str, policy: Policy) -> bool:
    """One that is newer than the session may be the session's own."""
    with suppress(OSError, ValueError):
        status, real = os.stat(path), os.path.realpath(path)
        is_shown = is_within(real, policy.workspace) or real in map(os.path.realpath, policy.sockets)
        is_barrys = any(is_within(real, home) for home in policy.places.get("barry-home", ()))
        is_outside = status.st_ctime < policy.started or is_within(real, "/run")
        return stat.S_ISSOCK(status.st_mode) and path.isprintable() and is_outside and not (is_shown or is_barrys)
    return False


def _lines_of(text: str) -> list[str]:
    if len(text) > 2 * _KEPT_AT_EACH_END:
        text = f"{text[:_KEPT_AT_EACH_END]}\n{text[-_KEPT_AT_EACH_END:]}"
    return [line[:_LONGEST_LINE] for line in text.splitlines()]


def _paths_in(line: str) -> Iterator[str]:
    for match in _PATH.finditer(line):
        yield (path := match[match.lastindex or 0].removeprefix("unix://"))
        if " " in path and path != line:  # perhaps a sentence, or a piece of code, around the path
            yield from _paths_in(path) if not path.startswith("/") else path.split()[:1]
