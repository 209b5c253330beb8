"""The watcher's connection to the gate, on the session's `watcher` socket.

The exchange is in lines, and starts as the hook's does. The watcher sends a `ProgramQuestion` as JSON, and the gate's
lines are:

    ancestors      the watcher replies with the process and its ancestors, as JSON
    wait TEXT      the answer will take a while; TEXT, in JSON, says why
    allow
    deny TEXT

It may also send a `RefusedProgram`, to which the gate says `recorded BOUNDS`, with the bounds' names as JSON.
"""

import json
import os
import select
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

SOCKET = "watcher.sock"
"""In the session's folder, which is the watcher's working directory."""
_GREETING_SECONDS = 5
_POLL_MILLISECONDS, _PROMPT_MILLISECONDS = 200, 2


class GateConnection:
    def __init__(self, token: str, question: object) -> None:
        """Raises `OSError`."""
        self._socket, self._received, self._readable = socket.socket(socket.AF_UNIX), b"", select.poll()
        try:
            self._readable.register(self._socket, select.POLLIN)
            self._socket.settimeout(_GREETING_SECONDS)
            self._socket.connect(SOCKET)
            if self.receive(_GREETING_SECONDS, lambda: True) != b"ready":
                raise ConnectionError("its greeting made no sense")
            self._socket.sendall(f"{token}\n".encode())
            self.send(question)
            self._socket.settimeout(None)  # a time-out costs a further system call for each read and write
        except OSError:
            self.close()
            raise

    def send(self, value: object) -> None:
        self._socket.sendall(_line_of(value))

    def try_to_send(self, value: object) -> bool:
        """Never waits. If the line can't all go at once, the connection is closed."""
        line = _line_of(value)
        with suppress(OSError):
            if self._socket.send(line, socket.MSG_DONTWAIT) == len(line):
                return True
        self.close()
        return False

    def takes_prompt_allow(self) -> bool:
        """Any other answer is left for `receive`."""
        with suppress(OSError):
            if self._readable.poll(_PROMPT_MILLISECONDS):
                self._received += self._socket.recv(65536)
        is_allowed = self._received == b"allow\n"
        self._received = b"" if is_allowed else self._received
        return is_allowed

    def receive(self, seconds: float, is_wanted: Callable[[], bool]) -> bytes:
        deadline = time.monotonic() + seconds
        while b"\n" not in self._received:
            if self._readable.poll(_POLL_MILLISECONDS):
                if not (data := self._socket.recv(65536)):
                    raise ConnectionError("it hung up")
                self._received += data
            elif time.monotonic() > deadline or not is_wanted():
                raise TimeoutError("it gave no answer")
        line, _, self._received = self._received.partition(b"\n")
        return line

    def close(self) -> None:
        self._socket.close()


def record_refusal(token: str, argv: Iterable[bytes], paths: Iterable[str], reason: str) -> list[str]:
    """Returns the bounds that protect the paths. The refusal stands even if the gate can't be reached."""
    refused = {
        "type": "refused",
        "argv": [*map(as_text, argv)],
        "paths": [as_text(os.fsencode(path)) for path in paths],
        "reason": as_text(os.fsencode(reason)),
    }
    with suppress(OSError), closing(GateConnection(token, refused)) as gate:
        return list(json.loads(gate.receive(_GREETING_SECONDS, lambda: True).removeprefix(b"recorded ")))
    return []


def as_text(word: bytes) -> str:
    return word.decode(errors="replace")


def _line_of(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
