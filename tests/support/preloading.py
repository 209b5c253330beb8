"""Starts Barry's processes by forking an interpreter that has already imported Barry.

Imports take most of a command's time, and the tests run thousands of commands. So the test run starts this file as a
server, and replaces `subprocess.Popen` with a class that asks the server for a fork when the command is `barry`, or
Python running one of this project's modules or files. Each fork has the same replacement, so the daemon, the keepers
and the bag hosts are forks too. Every other command starts as usual, as does all that a shell or a sandbox starts.

A fork runs the real entry point, with the given arguments, variables, folder and streams. Its id, its signals and its
exit status are its own, and /proc shows the given command line and variables. It differs from a new interpreter in
three ways: its parent is not the process that asked for it, all modules are already imported, and all forks share one
hash seed. A test that depends on any of these takes `@pytest.mark.new_interpreters`.
"""

import atexit
import ctypes
import gc
import importlib
import inspect
import io
import os
import pickle
import pkgutil
import runpy
import select
import socket
import struct
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import weakref
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

BARRY = str(Path(sysconfig.get_path("scripts"), "barry"))
LANG = "C.UTF-8"

_PROJECT = str(Path(__file__).resolve().parents[2])
_PROCESS_GROUP = os.getpgrp()
# An interpreter acts on these variables as it starts, which is too early for a fork.
_START_UP_VARIABLES = (b"PYTHONPATH", b"PYTHONHOME", b"PYTHONIO", b"PYTHONUTF8", b"PYTHONHASH", b"LC_", b"LD_")
# Each module makes every fork a little slower, and few processes need these.
_NOT_PRELOADED = ("barry.btui", "barry.clients", "barry.workers.", "barry.actors.workers.temporal", "sdk_driver")
# Libraries that are imported late, by a function or by a shipped bag.
_LATE_IMPORTS = """
    anyio._backends._asyncio anyio._backends._trio concurrent.futures.thread croniter encodings.idna html.parser httpx
    hypercorn.trio jsonschema mcp.server.stdio tzlocal wcmatch.glob
""".split()

_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_NAME, _PR_SET_MM, _PR_SET_MM_MAP, _PR_SET_MM_MAP_SIZE = 15, 35, 14, 15
_NUMBER = struct.Struct("i")


class Request(NamedTuple):
    command: list[str]
    """The interpreter, its options, and then `-m MODULE` or a file, with arguments."""
    environment: dict[bytes, bytes]
    new_session: bool


# The side that asks for a fork.


class ForkingPopen(subprocess.Popen):
    server = None
    """The path of the server's socket. While it is None, nothing is forked."""
    _connection = None

    def _execute_child(self, *arguments):
        options = _EXECUTE_CHILD.bind(self, *arguments).arguments
        if not (self.server and (request := _request_for(options))):
            super()._execute_child(*arguments)
            return
        pipes = [options[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
        streams = [own if end == -1 else end for own, end in enumerate((pipes[0], pipes[3], pipes[5]))]
        folder = os.open(options["cwd"] or ".", os.O_PATH)
        self._connection = socket.socket(socket.AF_UNIX)
        weakref.finalize(self, self._connection.close)
        try:
            self._connection.connect(self.server)
            socket.send_fds(self._connection, [b"\0"], [*streams, folder])
            self._connection.sendall(pickle.dumps(tuple(request)))
        finally:
            os.close(folder)
            self._close_pipe_fds(*pipes)
        self.pid, self._child_created = self._receive(), True

    def _receive(self, flags=0):
        return _NUMBER.unpack(self._connection.recv(_NUMBER.size, flags))[0]

    def _try_wait(self, wait_flags):
        if not self._connection:
            return super()._try_wait(wait_flags)
        try:
            status = self._receive(socket.MSG_DONTWAIT if wait_flags else 0)
        except BlockingIOError:
            return 0, 0
        self._connection.close()
        return self.pid, status

    def _internal_poll(self, **options):
        if not self._connection:
            return super()._internal_poll(**options)
        with suppress(subprocess.TimeoutExpired):
            self._wait(timeout=0)
        return self.returncode


_EXECUTE_CHILD = inspect.signature(subprocess.Popen._execute_child)


def _request_for(options):
    """None, unless a fork can do all that `Popen` was asked to."""
    unsupported = ("shell", "executable", "preexec_fn", "pass_fds", "uid", "gid", "gids")
    if any(options[name] for name in unsupported) or isinstance(options["args"], str | bytes | os.PathLike):
        return None
    if not options["start_new_session"] and os.getpgrp() != _PROCESS_GROUP:
        return None
    command = [os.fsdecode(word) for word in options["args"]]
    if command[0] == BARRY:
        command.insert(0, sys.executable)
    if command[0] != sys.executable or not _runs_this_project(command) or any("\0" in word for word in command):
        return None
    variables = os.environ if options["env"] is None else options["env"]
    environment = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    if environment.get(b"LANG") != LANG.encode() or any(name.startswith(_START_UP_VARIABLES) for name in environment):
        return None
    return Request(command, environment, options["start_new_session"])


def _program_of(command):
    """The words after the interpreter and the options that the server has too."""
    return command[3:] if command[1:3] == ["-E", "-P"] else command[1:]


def _runs_this_project(command):
    match _program_of(command):
        case ["-m", module, *_]:
            return module.partition(".")[0] == "barry"
        case [file, *_]:
            return file == BARRY or file.startswith(f"{_PROJECT}/")
    return False


def fork_from(server):
    subprocess.Popen, ForkingPopen.server = ForkingPopen, server


def is_supported():
    size = ctypes.c_uint()
    return sys.platform == "linux" and not _LIBC.prctl(_PR_SET_MM, _PR_SET_MM_MAP_SIZE, ctypes.byref(size), 0, 0)


@contextmanager
def running_server():
    """Gives the path of its socket. The server ends when its standard input closes."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-E", "-P", __file__, str(listener.fileno())]
        variables = {"LANG": LANG, "HOME": folder}
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=variables):
            path = listener.getsockname()
            listener.close()  # so that a request fails, rather than waits, if the server dies
            yield path


# The server.


def _serve(listener):
    """Returns only in a fork, with the connection on which the fork was asked for."""
    fork_from(listener.getsockname())
    # Not before the first request, since a run of unit tests may make none.
    if listener in select.select([sys.stdin, listener], [], [])[0]:
        _preload()
    running = {}  # each fork's id and connection, by a descriptor that becomes readable when the fork ends
    ended = {}  # each fork's id, by its connection. It is reaped once that closes, so its id can't be reused sooner.
    while sys.stdin not in (ready := select.select([sys.stdin, listener, *running, *ended], [], [])[0]):
        for source in ready:
            if source in running:
                pid, connection = running.pop(source)
                os.close(source)
                _report_exit(pid, connection)
                ended[connection] = pid
            elif source in ended:
                os.waitpid(ended.pop(source), 0)
                source.close()
            else:
                connection, _ = listener.accept()
                if not (pid := os.fork()):
                    for descriptor, (_, other) in running.items():
                        os.close(descriptor)
                        other.close()
                    for other in (listener, *ended):
                        other.close()
                    return connection
                running[os.pidfd_open(pid)] = pid, connection
    os._exit(0)


def _report_exit(pid, connection):
    result = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    with suppress(ConnectionError):
        connection.sendall(_NUMBER.pack(result.si_status << 8 if result.si_code == os.CLD_EXITED else result.si_status))


def _preload():
    import msgspec

    import barry
    from barry.policy.shell.table import programs

    gc.disable()
    modules = [module.name for module in pkgutil.walk_packages(barry.__path__, "barry.", onerror=lambda _: None)]
    for name in (*modules, *_LATE_IMPORTS):
        if not any(part in name for part in _NOT_PRELOADED):
            with suppress(Exception):  # the process that needs the module will report it
                importlib.import_module(name)
    # Caches that each daemon would otherwise fill, and that depend only on the code.
    programs()
    for struct_type in _subclasses_of(msgspec.Struct):
        with suppress(TypeError, NameError):  # not every struct is meant to be decoded
            msgspec.msgpack.Decoder(struct_type)
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()


def _subclasses_of(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses_of(subclass)


# The fork.


def _take_request(connection):
    """Makes this process what the request describes, and returns its command."""
    with connection, connection.makefile("rb") as file:
        if not (descriptors := socket.recv_fds(connection, 1, 4)[1]):  # a test has killed the caller
            os._exit(1)
        *streams, folder = descriptors
        request = Request(*pickle.load(file))
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.fchdir(folder)
        os.close(folder)
        if request.new_session:
            os.setsid()
        os.environb.clear()
        os.environb.update(request.environment)
        _show_in_proc(request)
        connection.sendall(_NUMBER.pack(os.getpid()))
    time.tzset()
    tempfile.tempdir = None
    sys.stdin = sys.__stdin__ = _text_stream(0, "rb", "surrogateescape")
    sys.stdout = sys.__stdout__ = _text_stream(1, "wb", "surrogateescape")
    sys.stderr = sys.__stderr__ = _text_stream(2, "wb", "backslashreplace")
    return request.command


def _text_stream(number, mode, errors):
    by_line = number == 2 or os.isatty(number)
    return io.TextIOWrapper(open(number, mode, closefd=False), "utf-8", errors, "\n", by_line)


def _show_in_proc(request):
    """Barry finds its daemons and a session's leftovers by the command lines and variables that /proc shows."""
    words = b"".join(os.fsencode(word) + b"\0" for word in request.command)
    text = words + b"".join(b"%b=%b\0" % variable for variable in request.environment.items())
    _LIBC.malloc.restype = _LIBC.sbrk.restype = ctypes.c_void_p
    start = ctypes.memmove(_LIBC.malloc(len(text)), text, len(text))
    middle, end = start + len(words), start + len(text)
    # The kernel takes all of a process's addresses at once: see `prctl_mm_map` in prctl(2), and proc_pid_stat(5).
    fields = dict(enumerate(Path("/proc/self/stat").read_text().rpartition(")")[2].split(), start=3))
    code_data_and_heap = [int(fields[number]) for number in (26, 27, 45, 46, 47)]
    addresses = [*code_data_and_heap, _LIBC.sbrk(0), int(fields[28]), start, middle, middle, end]
    memory_map = struct.pack("11QPIi", *addresses, 0, 0, -1)
    if _LIBC.prctl(_PR_SET_MM, _PR_SET_MM_MAP, memory_map, len(memory_map), 0):
        raise OSError(ctypes.get_errno(), "can't set the command line")
    name = "barry" if request.command[1] == BARRY else os.path.basename(sys.executable)
    _LIBC.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def _run(command):
    """Does what the interpreter does with its command line, and returns the exit status."""
    program = _program_of(command)
    if "-P" not in command[1:3]:
        sys.path.insert(0, os.getcwd() if program[0] == "-m" else os.path.dirname(program[0]))
    try:
        if program[0] == "-m":
            sys.argv = program[1:]
            for name in (program[1], f"{program[1]}.__main__"):
                if not hasattr(sys.modules.get(name), "__path__"):
                    sys.modules.pop(name, None)  # or runpy warns that it is imported already
            runpy.run_module(program[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = program
            runpy.run_path(program[0], run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    return 0


def _exit(status):
    """As the interpreter does, but without freeing each module, which takes longer than most commands."""
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    _exit(_run(_take_request(_serve(socket.socket(fileno=int(sys.argv[1]))))))
