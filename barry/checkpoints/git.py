"""Runs git for checkpoints. It runs outside any sandbox, so it must start nothing that a repository's settings name."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from barry.checkpoints.values import CheckpointFailed

_SECONDS = 600
_USERS_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "protocol.allow=never", "log.showSignature=false")
_VARIABLES = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

Word = str | bytes


class Git(NamedTuple):
    """Git, aimed at one git folder."""

    folder: Word
    """The working directory."""
    variables: Mapping[str, Word]
    settings: tuple[Word, ...] = ()

    def with_variables(self, **variables: Word) -> "Git":
        return self._replace(variables={**self.variables, **variables})

    def with_settings(self, *settings: Word) -> "Git":
        return self._replace(settings=(*self.settings, *settings))

    def run(self, *arguments: Word, input: bytes = b"", succeeds_with: tuple[int, ...] = (0,), **streams: Any) -> bytes:
        """Git's output. Raises `CheckpointFailed`."""
        feed = {} if "stdin" in streams else {"input": input}
        options = self._options(**({"stdout": subprocess.PIPE} | feed | streams))
        with _as_failure():
            done = subprocess.run(self._command(arguments), timeout=_SECONDS, **options)
        if done.returncode not in succeeds_with:
            raise failure(done.stderr, done.returncode)
        output: bytes = done.stdout or b""
        return output

    def start(self, *arguments: Word) -> subprocess.Popen[bytes]:
        """With a pipe for each of its three streams."""
        options = self._options(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with _as_failure():
            return subprocess.Popen(self._command(arguments), **options)

    def _command(self, arguments: Iterable[Word]) -> list[Word]:
        return ["git", *(word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)), *arguments]

    def _options(self, **streams: Any) -> dict[str, Any]:
        inherited = {name: os.environ[name] for name in _USERS_VARIABLES if name in os.environ}
        # In a session of its own, since a Ctrl-C that is meant for the harness must not fail a checkpoint.
        options = {"cwd": self.folder, "stderr": subprocess.PIPE, "start_new_session": True}
        return options | streams | {"env": inherited | _VARIABLES | dict(self.variables)}


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except subprocess.TimeoutExpired:
        raise CheckpointFailed(f"git gave no answer within {_SECONDS} s") from None
    except OSError as error:
        raise CheckpointFailed(f"git can't be run ({error.strerror})") from None


def failure(errors: bytes, status: int) -> CheckpointFailed:
    if b"Out of diskspace" in errors or b"No space left on device" in errors:
        return CheckpointFailed("the disk is full")
    lines = [line for line in errors.decode(errors="replace").splitlines() if line.startswith(("fatal:", "error:"))]
    return CheckpointFailed(f"git says: {lines[0].rstrip('.')}" if lines else f"git ended with status {status}")


def as_lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
