"""A harness's hook: passes its payload to the gate, and prints the answer.

Anything but a well-formed answer is a denial: exit status 2, with the reason on standard error. This starts for
every tool call, so it imports only modules that are built into the interpreter.
"""

import _socket
import posix
import sys

GREETING_SECONDS = 5
ANSWER_SECONDS = 30
APPROVAL_SECONDS = 135


def ask_gate(gate: _socket.socket, address: str, token: bytes, payload: bytes) -> bytes:
    gate.settimeout(GREETING_SECONDS)
    gate.connect(address)
    received = b""

    def read_line() -> bytes:
        nonlocal received
        while b"\n" not in received:
            if not (data := gate.recv(65536)):
                raise ConnectionError("it hung up")
            received += data
        line, _, received = received.partition(b"\n")
        return line

    if read_line() != b"ready":
        raise ConnectionError("its greeting made no sense")
    gate.settimeout(ANSWER_SECONDS)
    # In JSON a raw newline can only be white space.
    gate.sendall(b"%b\n%b\n" % (token, payload.replace(b"\n", b" ")))
    while (line := read_line()) == b"wait":
        gate.settimeout(APPROVAL_SECONDS)
    if not (line.startswith(b"answer {") and line.endswith(b"}")):
        raise ConnectionError("its answer made no sense")
    return line.removeprefix(b"answer ")


def denial_for(error: BaseException) -> str:
    return (
        f"Denied by Barry: its gate can't be reached ({error}), so no call is allowed. "
        "Ask the user to run `barry up`, then try again."
    )


def main() -> int:
    try:
        folder, _, name = sys.argv[1].rpartition("/")
        posix.chdir(folder)  # the whole path may be too long for a socket
        gate, token = _socket.socket(_socket.AF_UNIX), posix.environ.get(b"BARRY_SESSION_TOKEN", b"")
        sys.stdout.buffer.write(ask_gate(gate, name, token, sys.stdin.buffer.read()))
        sys.stdout.buffer.flush()
    except BaseException as error:
        sys.stderr.write(f"{denial_for(error)}\n")
        sys.stderr.flush()
        return 2
    return 0


if __name__ == "__main__":
    posix._exit(main())  # an orderly exit would add a tenth to the time that a call takes
