"""`python -m barry.warm.server`: forks a keeper for each client's connection that arrives on standard input.

It ends when that socket closes, or once the code on disk is no longer the code that it has loaded.
"""

import ctypes
import fcntl
import gc
import importlib
import io
import marshal
import os
import re
import select
import signal
import socket
import struct
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from barry.clients.sandbox_init import read_exactly, receive_descriptors
from barry.ipc import commands
from barry.lifecycle.code import CodeOnDisk, installed_digest
from barry.sandbox.watcher import forks
from barry.system.circumstances import circumstances_of
from barry.warm.client import FORWARDED, this_installation

_REQUEST_SECONDS = 5
_SET_NAME = 15
_LOADED = """
    barry.cli.main barry.cli.exec barry.cli.mcp barry.cli.session barry.cli.wrap
    barry.harnesses.claude_code encodings.ascii encodings.utf_8_sig anyio._backends._trio
""".split()


def main() -> None:
    daemon, code = socket.socket(fileno=os.dup(0)), CodeOnDisk()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    forks.start_server()
    gc.disable()  # imports make no garbage
    installed_digest()
    for name in _LOADED:
        importlib.import_module(name)
    importlib.import_module("barry.keeper.warming").warm_up()
    with suppress(Exception):  # a launch only takes longer without it
        importlib.import_module("barry.warm.trial_policy").compile_default_bounds()
    gc.collect()
    gc.freeze()  # or each keeper's first collection would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the keepers
    while (descriptors := receive_descriptors(daemon)[1]) and not code.has_changed():
        with socket.socket(fileno=descriptors[0]) as client:
            if not os.fork():
                daemon.close()
                _keep(client)


def _keep(client: socket.socket) -> NoReturn:
    status = 1
    try:
        with suppress(OSError, EOFError):
            if not _take_over(client):
                os._exit(0)
            status = _run_command()
    except BaseException:
        traceback.print_exc()
    finally:
        os.closerange(0, 3)  # first, so that whoever reads the client's output sees its end with the client's
        with suppress(OSError):
            client.send(b"x" + bytes([status % 256]) if commands.client else b"c")
        os._exit(0)


def _take_over(client: socket.socket) -> bool:
    """Makes this process what the client is, unless they differ in what no process can change."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    client.settimeout(_REQUEST_SECONDS)
    pid = struct.unpack_from("i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    _, descriptors = receive_descriptors(client)
    request = marshal.loads(read_exactly(client, int.from_bytes(read_exactly(client, 4))))
    if request[0] != this_installation() or circumstances_of(pid) != circumstances_of():
        return False
    _, arguments, environment, encodings, ignored = request
    *streams, folder, lifeline = descriptors
    _die_with(lifeline)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = (_text_stream(number, *it) for number, it in enumerate(encodings))
    os.fchdir(folder)
    os.close(folder)
    os.umask(int(re.findall(rb"Umask:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())[0], 8))
    os.environb.clear()
    os.environb.update(environment)
    time.tzset()
    tempfile.tempdir, sys.argv = None, [*map(os.fsdecode, arguments)]
    for number in FORWARDED:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_SET_NAME, b"barry keeper", 0, 0, 0)
    gc.enable()
    client.settimeout(None)
    client.sendall(b"k" + os.getpid().to_bytes(4))
    commands.client = commands.WarmClient(client, pid)
    return True


def _die_with(lifeline: int) -> None:
    """Has the kernel kill this process when the pipe's other end closes, as it does with the client."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        os._exit(0)


def _text_stream(number: int, encoding: str, errors: str) -> io.TextIOWrapper:
    file = open(number, "wb" if number else "rb", closefd=False)  # noqa: SIM115 (held until the exit)
    return io.TextIOWrapper(file, encoding, errors, "\n", line_buffering=number == 2 or os.isatty(number))


def _run_command() -> int:
    from barry.cli.main import run

    status = run()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    return status


if __name__ == "__main__":
    main()
