"""`sandbox_init.py KEEPER CONTROL RULESET WATCHER [PORT…]`: a sandbox's first process, which starts all the others.

The first four are descriptors, and the last two of them may be -1. This process puts itself, and so the whole sandbox,
under the Landlock RULESET and the WATCHER's filter. It listens on each PORT, sends those sockets to the KEEPER, and
exits when the keeper's connection closes. Each caller on the CONTROL socket starts with one byte:

    4, 6   answered with a new TCP socket of that family, which belongs to the sandbox's network
    r      carries three standard streams, and is followed by a command (see `barry/ipc/commands.py`). From then on each
           byte from the caller is a signal for the command, and the one byte back is its exit status.

A session with no sandbox has this process too, for a watcher or for Landlock. It has no authority that the session
lacks, so nothing here needs protecting from the session. Every launch waits for it, so it imports very little.
"""

import _signal
import _socket
import errno
import marshal
import os
import select
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

FAMILIES = {b"4": _socket.AF_INET, b"6": _socket.AF_INET6}
IGNORED = (_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGPIPE, _signal.SIGXFSZ)
REQUEST_SECONDS, MOST_DESCRIPTORS = 5, 16
LANDLOCK_RESTRICT_SELF, NO_NEW_PRIVILEGES, SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 446, 38, 1, 8, 32

Socket = _socket.socket


class Parent:
    """Starts commands for its callers, and stands between the two. `barry/warm/client.py` is one too."""

    def __init__(self, place: bytes = b"") -> None:
        """`place` says where the commands run, for an error's text."""
        self._place = place
        self._commands: dict[Socket, tuple[int, bool]] = {}
        """Each caller's command: its pid, and whether it leads a session of its own."""
        self._sources: dict[int, tuple[Socket, Callable[[Socket], object]]] = {}
        self._events = select.poll()
        child_exits, self._wakeup = _socket.socketpair()
        self._wakeup.setblocking(False)
        _signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self.watch(child_exits, self._reap)

    def watch(self, source: Socket, handle: "Callable[[Socket], object]") -> None:
        self._sources[source.fileno()] = source, handle
        self._events.register(source, select.POLLIN)

    def handle_next(self) -> None:
        """One event at a time, since handling it may close another's source."""
        source, handle = self._sources[self._events.poll()[0][0]]
        try:
            handle(source)
        except (OSError, EOFError, ValueError, TypeError):  # a caller's mistake fails that caller
            return

    def serve(self, caller: Socket) -> None:
        """Takes one request. The connection is kept if it is for a command."""
        request, descriptors = b"", list[int]()
        try:
            caller.settimeout(REQUEST_SECONDS)
            request, descriptors = receive_descriptors(caller)
            if request in FAMILIES:
                descriptors.append(Socket(FAMILIES[request]).detach())
                send_descriptors(caller, request, descriptors[-1:])
            elif request == b"r":
                self._start(caller, descriptors)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
            if caller not in self._commands:
                caller.close()

    def kill_all(self) -> None:
        for caller in self._commands:
            self._signal(caller, _signal.SIGKILL)

    def _start(self, caller: Socket, descriptors: list[int]) -> None:
        size = int.from_bytes(read_exactly(caller, 4))
        command, environment, folder, detached, *further = marshal.loads(read_exactly(caller, size))
        places = dict(zip((0, 1, 2, *further), descriptors, strict=True))
        if not (pid := os.fork()):
            exec_command(command, environment, folder, places, detached=detached, place=self._place)
        self._commands[caller] = pid, detached
        self.watch(caller, self._forward_signal)

    def _signal(self, caller: Socket, number: int) -> None:
        pid, detached = self._commands[caller]
        try:
            os.kill(-pid if detached and number == _signal.SIGKILL else pid, number)
        except OSError:
            return

    def _forward_signal(self, caller: Socket) -> None:
        try:
            self._signal(caller, caller.recv(1)[0])
        except (OSError, IndexError):
            self._end_command(caller)

    def _reap(self, child_exits: Socket) -> None:
        """Reaps orphans too, as the first process of a namespace must."""
        child_exits.recv(4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            for caller in [caller for caller, (pid, _) in self._commands.items() if pid == ended[0]]:
                self._end_command(caller, bytes([status if status >= 0 else 128 - status]))

    def _end_command(self, caller: Socket, status: bytes = b"") -> None:
        self._signal(caller, _signal.SIGKILL)
        del self._commands[caller], self._sources[caller.fileno()]
        self._events.unregister(caller)
        try:
            caller.send(status)
        except OSError:
            return
        finally:
            caller.close()


def send_descriptors(peer: Socket, data: bytes, descriptors: list[int]) -> None:
    packed = struct.pack(f"{len(descriptors)}i", *descriptors)
    peer.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])


def receive_descriptors(peer: Socket) -> tuple[bytes, list[int]]:
    """One byte, and what came with it. No program inherits the descriptors."""
    data, parts, _, _ = peer.recvmsg(1, _socket.CMSG_LEN(4 * MOST_DESCRIPTORS))
    descriptors = [descriptor for _, _, packed in parts for descriptor in memoryview(packed).cast("i")]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, descriptors


def read_exactly(caller: Socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := caller.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def exec_command(
    command: list[bytes],
    environment: dict[bytes, bytes],
    folder: bytes,
    places: dict[int, int],
    *,
    detached: bool,
    place: bytes,
) -> "NoReturn":
    """`places` has each descriptor by the number that it must have in the command."""
    status = 126
    try:
        if detached:
            os.setsid()
        for number in IGNORED:
            _signal.signal(number, _signal.SIG_DFL)
        spare = max(*places, *places.values()) + 1  # by way of these, so that none overwrites another
        for offset, descriptor in enumerate(places.values()):
            os.dup2(descriptor, spare + offset, inheritable=False)
        for offset, number in enumerate(places):
            os.dup2(spare + offset, number)
        os.chdir(folder)
        search_path = [b""] if b"/" in command[0] else environment.get(b"PATH", b"/bin:/usr/bin").split(b":")
        paths = [os.path.join(it, command[0]) for it in search_path]
        found = (path for path in paths if os.access(path, os.X_OK) and not os.path.isdir(path))
        os.execve(next(found, None) or next(filter(os.path.exists, paths), paths[-1]), command, environment)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        os.write(2, b"barry: can't run %b%b: %b.\n" % (command[0], place, str(error.strerror).encode()))
    finally:
        os._exit(status)


def apply_landlock(ruleset: int) -> None:
    import ctypes

    libc = ctypes.CDLL(None)
    libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    if libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0) < 0:
        sys.exit("Landlock refused the ruleset")
    os.close(ruleset)


def attach_watcher(watcher: Socket) -> bytes:
    """Returns the watcher's own byte for the keeper, or `!` if the watcher or the kernel declines."""
    import ctypes

    seccomp, instructions, report = marshal.loads(watcher.recv(4096))
    libc, buffer = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(instructions)
    program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(buffer))
    for flags, mode in ((NEW_LISTENER | WAIT_KILLABLE, b"k"), (NEW_LISTENER, b"l")):
        listener = libc.syscall(seccomp, SET_FILTER, flags, program)
        if listener < 0 and ctypes.get_errno() == errno.EACCES:  # only root may filter and still gain privileges
            libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
            listener = libc.syscall(seccomp, SET_FILTER, flags, program)
        if listener >= 0:
            send_descriptors(watcher, mode, [listener])
            os.close(listener)
            return bytes(report)
    return b"!"


def confine(ruleset: int, watcher_descriptor: int) -> bytes:
    """The watcher gets the mount namespace first, so that it enters that while this process goes on."""
    watcher = Socket(fileno=watcher_descriptor) if watcher_descriptor >= 0 else None
    try:
        try:
            if watcher:
                with open("/proc/self/ns/mnt", "rb") as mounts:
                    send_descriptors(watcher, b"m", [mounts.fileno()])
        finally:
            if ruleset >= 0:
                apply_landlock(ruleset)
        return attach_watcher(watcher) if watcher else b"!"
    except (OSError, EOFError):
        return b"!"
    finally:
        if watcher:
            watcher.close()


def listen_on(port: int) -> int:
    listener = Socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    listener.listen(_socket.SOMAXCONN)
    return listener.detach()


def main() -> "NoReturn":
    keeper, control = (Socket(fileno=int(word)) for word in sys.argv[1:3])
    for connection in (keeper, control):
        os.set_inheritable(connection.fileno(), False)
    report = confine(*map(int, sys.argv[3:5]))
    # The numbered ports first, so that the kernel doesn't choose one of them for port 0.
    listeners = [listen_on(int(word)) for word in reversed(sys.argv[5:])]
    parent = Parent(b" in the sandbox")

    def shut_down(_: Socket) -> None:
        parent.kill_all()
        os._exit(0)

    parent.watch(keeper, shut_down)
    parent.watch(control, lambda _: parent.serve(Socket(fileno=control._accept()[0])))  # type: ignore[attr-defined]
    send_descriptors(keeper, report, listeners[::-1])
    for listener in listeners:
        os.close(listener)
    while True:
        parent.handle_next()


if __name__ == "__main__":
    main()
