"""Hands a launch to a forked keeper, and stays in the terminal as the parent of the session's programs.

The client sends its streams, its folder and a lifeline, and then its arguments and variables. The keeper answers:

    k PID      it has taken the launch
    r          carries a connection, on which the keeper asks for a command as it would of a sandbox init
    x STATUS   it has finished
    c          the client must start cold. Nothing has been started
"""

import _signal
import _socket
import marshal
import os
import sys

from barry.clients.sandbox_init import Parent, Socket, read_exactly, receive_descriptors, send_descriptors

SOCKET = "run/launch.sock"
"""In Barry's home."""
FORWARDED = (_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGHUP)
OPTIONS_WITH_A_VALUE = ("--name", "--traits", "--bound", "--cwd")
FLAGS = ("--json", "--no-traits", "--yes", "-y")
_SPECIAL_VARIABLES = {"BARRY_SESSION_TOKEN", "_BARRY_COMPLETE"}  # inside a session; completing a word
_ANSWER_SECONDS = 10
_KEEPER_KILLED = 128 + _signal.SIGKILL


def is_a_launch(arguments: list[str]) -> bool:
    words = iter(arguments)
    for word in words:
        if word in OPTIONS_WITH_A_VALUE:
            next(words, None)
        elif word == "session":
            return next(words, None) in ("start", "resume")
        elif word.partition("=")[0] not in (*OPTIONS_WITH_A_VALUE, *FLAGS):
            return word in ("exec", "mcp", "wrap") or (
                word.startswith("-") and word not in ("-h", "--help", "--version")
            )
    return True


def needs_the_daemon(arguments: list[str]) -> bool:
    """Whether a cold start is sure to, unless its arguments are wrong."""
    is_sure = is_a_launch(arguments) and {"-h", "--help", "wrap"}.isdisjoint(arguments)
    return is_sure and not _SPECIAL_VARIABLES & os.environ.keys()


def this_installation() -> tuple[str, ...]:
    """The code that this process runs, and how it reads text."""
    import _locale

    encodings = sys.getfilesystemencoding(), "UTF-8" if sys.flags.utf8_mode else _locale.getencoding()
    return sys.prefix, sys.version, __file__, *encodings


def launch() -> int | None:
    """The command's exit status, or None if this process must run the command itself."""
    is_wanted = sys.platform == "linux" and is_a_launch(sys.argv[1:]) and all((sys.stdin, sys.stdout, sys.stderr))
    if not is_wanted or _SPECIAL_VARIABLES & os.environ.keys():
        return None
    try:
        inherited = _further_descriptors()
    except OSError:
        return None
    keeper, (lifeline, held_end) = Socket(_socket.AF_UNIX), os.pipe()
    try:
        pid = _hand_over(keeper, lifeline)
        for descriptor in inherited if pid else ():
            os.set_inheritable(descriptor, False)  # through an open folder, a session would reach behind the masks
        return _serve(keeper, pid) if pid else None
    finally:
        for descriptor in inherited:
            os.set_inheritable(descriptor, True)
        keeper.close()
        os.close(held_end)  # the kernel then kills the keeper, as it does if this process is killed
        os.close(lifeline)


def _further_descriptors() -> list[int]:
    """Those that the caller has left open, beside the standard streams."""
    listed = [number for number in map(int, os.listdir("/proc/self/fd")) if number > 2]
    return [number for number in listed if os.path.lexists(f"/proc/self/fd/{number}") and os.get_inheritable(number)]


def _hand_over(keeper: Socket, lifeline: int) -> int | None:
    streams = [(it.encoding, it.errors) for it in (sys.stdin, sys.stdout, sys.stderr)]
    ignored = [int(number) for number in FORWARDED if _signal.getsignal(number) == _signal.SIG_IGN]
    request = marshal.dumps((this_installation(), [*map(os.fsencode, sys.argv)], dict(os.environb), streams, ignored))
    folders = []
    try:
        folders.append(os.open(".", os.O_PATH))
        folders.append(os.open(os.path.expanduser(os.environ.get("BARRY_HOME") or "~/.barry"), os.O_PATH))
        keeper.settimeout(_ANSWER_SECONDS)
        keeper.connect(f"/proc/self/fd/{folders[1]}/{SOCKET}")  # the whole path may be too long for a socket
        send_descriptors(keeper, b"l", [0, 1, 2, folders[0], lifeline])
        keeper.sendall(len(request).to_bytes(4) + request)
        return int.from_bytes(read_exactly(keeper, 4)) if keeper.recv(1) == b"k" else None
    except (OSError, EOFError):
        return None
    finally:
        for folder in folders:
            os.close(folder)


def _serve(keeper: Socket, pid: int) -> int | None:
    parent, endings, forwarded = Parent(), list[bytes](), list[int]()

    def signal_keeper(number: int) -> None:
        if os.path.exists(f"/proc/{pid}"):
            os.kill(pid, number)

    def forward(number: int, _: object) -> None:
        forwarded.append(number)
        signal_keeper(number)

    def suspend(number: int, _: object) -> None:
        signal_keeper(_signal.SIGSTOP)
        _signal.signal(number, _signal.SIG_DFL)
        _signal.raise_signal(number)
        _signal.signal(number, suspend)
        signal_keeper(_signal.SIGCONT)

    def take_message(_: Socket) -> None:
        endings.append(b"")  # unless the keeper turns out to be alive
        kind, descriptors = receive_descriptors(keeper)
        endings[:] = [] if kind == b"r" else [kind + keeper.recv(1) if kind == b"x" else kind]
        if kind == b"r":
            parent.serve(Socket(fileno=descriptors[0]))

    handlers = {**dict.fromkeys(FORWARDED, forward), _signal.SIGTSTP: suspend}
    earlier = {number: _signal.signal(number, handler) for number, handler in handlers.items()}
    parent.watch(keeper, take_message)
    while not endings:
        parent.handle_next()
    parent.kill_all()
    _signal.set_wakeup_fd(-1)
    for number, handler in (*earlier.items(), (_signal.SIGCHLD, _signal.SIG_DFL)):
        _signal.signal(number, handler)
    if endings == [b"c"]:
        return None
    if not endings[0] and forwarded:  # the keeper had no handler for it yet, and died of it
        _signal.raise_signal(forwarded[-1])
    return endings[0][1] if len(endings[0]) == 2 else _KEEPER_KILLED
