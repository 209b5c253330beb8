"""`sandbox_init.py KEEPER CONTROL RULESET WATCHER [PORT…]`: a sandbox's first process, which starts all the others.

The first four are descriptors, and the last two of them may be -1. This process puts itself, and so the whole sandbox,
under the Landlock RULESET and the WATCHER's filter. It listens on each PORT, sends those sockets to the KEEPER, and
exits when the keeper's connection closes. Each caller on the CONTROL socket starts with one byte:

    4, 6   answered with a new TCP socket of that family, which belongs to the sandbox's network
    r      carries three standard streams, and is followed by a command (see `enter.py`). From then on each byte
           from the caller is a signal for the command, and the one byte back is its exit status.

A session with no sandbox has this process too, for a watcher or for Landlock. It has no authority that the session
lacks, so nothing here needs protecting from the session.
"""

import ctypes
import errno
import marshal
import os
import selectors
import signal
import socket
import struct
import sys
from contextlib import suppress
from typing import NamedTuple, NoReturn

FAMILIES = {b"4": socket.AF_INET, b"6": socket.AF_INET6}
IGNORED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)
REQUEST_SECONDS = 5
LANDLOCK_RESTRICT_SELF, NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 446, 38, 1, 8, 32


class StartedCommand(NamedTuple):
    pid: int
    detached: bool

    def send_signal(self, number: int) -> None:
        with suppress(OSError):
            os.kill(-self.pid if self.detached and number == signal.SIGKILL else self.pid, number)


class SandboxInit:
    def __init__(self, keeper: socket.socket, control: socket.socket) -> None:
        self.commands: dict[socket.socket, StartedCommand] = {}
        self.events = selectors.DefaultSelector()
        child_exits, self.wakeup = socket.socketpair()
        self.wakeup.setblocking(False)
        signal.set_wakeup_fd(self.wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for source, handle in ((keeper, self.shut_down), (control, self.accept), (child_exits, self.reap)):
            self.events.register(source, selectors.EVENT_READ, handle)

    def serve(self) -> NoReturn:
        while True:
            key, _ = self.events.select()[0]  # one at a time, since handling it may close another's source
            with suppress(OSError, EOFError, ValueError, TypeError):  # a caller's mistake fails that caller
                key.data(key.fileobj)

    def shut_down(self, _: socket.socket) -> NoReturn:
        for command in self.commands.values():
            command.send_signal(signal.SIGKILL)
        os._exit(0)

    def accept(self, control: socket.socket) -> None:
        with control.accept()[0] as caller:
            caller.settimeout(REQUEST_SECONDS)
            request, streams, _, _ = socket.recv_fds(caller, 1, 3)
            try:
                if request in FAMILIES:
                    with socket.socket(FAMILIES[request]) as new_socket:
                        socket.send_fds(caller, [request], [new_socket.fileno()])
                elif request == b"r":
                    self.start(caller, streams)
            finally:
                for stream in streams:
                    os.close(stream)

    def start(self, caller: socket.socket, streams: list[int]) -> None:
        size = int.from_bytes(read_exactly(caller, 4))
        command, environment, folder, detached = marshal.loads(read_exactly(caller, size))
        if not (pid := os.fork()):
            exec_command(command, environment, folder, streams, detached=detached)
        connection = caller.dup()
        self.commands[connection] = StartedCommand(pid, detached)
        self.events.register(connection, selectors.EVENT_READ, self.forward_signal)

    def forward_signal(self, caller: socket.socket) -> None:
        number = b""
        with suppress(OSError):
            number = caller.recv(1)
        if number:
            self.commands[caller].send_signal(number[0])
        else:
            self.end_command(caller)

    def reap(self, child_exits: socket.socket) -> None:
        """Reaps orphans too, as the first process of a namespace must."""
        child_exits.recv(4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            for caller in [caller for caller, command in self.commands.items() if command.pid == ended[0]]:
                with suppress(OSError):
                    caller.send(bytes([status if status >= 0 else 128 - status]))
                self.end_command(caller)

    def end_command(self, caller: socket.socket) -> None:
        self.commands.pop(caller).send_signal(signal.SIGKILL)
        self.events.unregister(caller)
        caller.close()


def read_exactly(caller: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := caller.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def exec_command(
    command: list[bytes], environment: dict[bytes, bytes], folder: bytes, streams: list[int], *, detached: bool
) -> NoReturn:
    status = 126
    try:
        if detached:
            os.setsid()
        for number in IGNORED:
            signal.signal(number, signal.SIG_DFL)
        for descriptor, stream in enumerate(streams):
            os.dup2(stream, descriptor)
            os.close(stream)
        os.chdir(folder)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        os.write(2, b"barry: can't run %b in the sandbox: %b.\n" % (command[0], str(error.strerror).encode()))
    finally:
        os._exit(status)


def apply_landlock(ruleset: int) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0) < 0:
        sys.exit("Landlock refused the ruleset")
    os.close(ruleset)


def attach_watcher(watcher: socket.socket) -> bytes:
    """Returns the watcher's own byte for the keeper, or `!` if the watcher or the kernel declines."""
    with watcher, open("/proc/self/ns/mnt", "rb") as mounts, suppress(OSError, EOFError):
        socket.send_fds(watcher, [b"m"], [mounts.fileno()])
        seccomp, instructions, report = marshal.loads(watcher.recv(4096))
        libc, buffer = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(instructions)
        program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
        for flags, mode in ((NEW_LISTENER | WAIT_KILLABLE, b"k"), (NEW_LISTENER, b"l")):
            listener = libc.syscall(seccomp, SET_FILTER, flags, program)
            if listener < 0 and ctypes.get_errno() == errno.EACCES:  # only root may filter and still gain privileges
                libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
                listener = libc.syscall(seccomp, SET_FILTER, flags, program)
            if listener >= 0:
                socket.send_fds(watcher, [mode], [listener])
                os.close(listener)
                return bytes(report)
    return b"!"


def main() -> NoReturn:
    keeper, control = (socket.socket(fileno=int(word)) for word in sys.argv[1:3])
    for connection in (keeper, control):
        connection.set_inheritable(False)
    ruleset, watcher = map(int, sys.argv[3:5])
    if ruleset >= 0:
        apply_landlock(ruleset)
    report = attach_watcher(socket.socket(fileno=watcher)) if watcher >= 0 else b"!"
    # The numbered ports first, so that the kernel doesn't choose one of them for port 0.
    ports = [int(word) for word in sys.argv[5:]]
    listeners = [socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN) for port in reversed(ports)]
    init = SandboxInit(keeper, control)
    socket.send_fds(keeper, [report], [listener.fileno() for listener in reversed(listeners)])
    for listener in listeners:
        listener.close()
    init.serve()


if __name__ == "__main__":
    main()
