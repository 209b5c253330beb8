"""`enter.py CONTROL_SOCKET COMMAND…`: has the sandbox init run a command, and represents that command outside.

The command gets this process's streams, environment, folder and signals, and ends if this process is killed.
This process exits with the command's status.
"""

import marshal
import os
import signal
import socket
import sys

FAILED = 125


def run_inside(control_socket: str, command: list[str]) -> int:
    folder = os.getcwdb()
    # A command that shares the user's terminal stays in its foreground group, and gets Ctrl-C from there.
    detached = os.getsid(0) == os.getpid()
    request = marshal.dumps(([os.fsencode(word) for word in command], dict(os.environb), folder, detached))
    init = socket.socket(socket.AF_UNIX)
    os.chdir(os.path.dirname(control_socket))  # the whole path may be too long for a socket
    init.connect(os.path.basename(control_socket))
    socket.send_fds(init, [b"r"], [0, 1, 2])
    init.sendall(len(request).to_bytes(4) + request)

    def forward_signal(number: int, _: object) -> None:
        if detached or number not in (signal.SIGINT, signal.SIGQUIT):
            init.send(bytes([number]))

    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, forward_signal)
    if not (status := init.recv(1)):
        raise ConnectionError("it has ended")
    return status[0]


def main() -> int:
    try:
        return run_inside(sys.argv[1], sys.argv[2:])
    except OSError as error:
        print(f"barry: the session's sandbox can't be reached ({error}).", file=sys.stderr)
        return FAILED


if __name__ == "__main__":
    sys.exit(main())
