"""`python -m barry.actions.forks`: forks a keeper for each task that the runtime sends.

A keeper's imports take a hundred times as long as a fork. Standard input is a socket, on which each task comes as a
byte that carries the keeper's listener and another socket, from which to read the task. This process ends when
its input closes, and its keepers go on.
"""

import gc
import os
import signal
import socket
import traceback
from typing import NoReturn

import msgspec
import trio

from barry.actions.keeper import keep
from barry.actions.tasks import Task

_decode = msgspec.msgpack.Decoder(Task).decode


def serve(runtime: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the keepers
    while descriptors := socket.recv_fds(runtime, 1, 2)[1]:
        if not os.fork():
            runtime.close()
            _become_keeper(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _become_keeper(listener: int, orders: int) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.set_inheritable(listener, False)
        with socket.socket(fileno=orders) as pipe, pipe.makefile("rb") as file:
            task = _decode(file.read())
        keep(task, socket.socket(fileno=listener))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def main() -> None:
    runtime = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    trio.run(trio.sleep, 0)  # which imports the rest of what a keeper needs
    gc.freeze()  # or each keeper's first collection would copy every page
    serve(runtime)


if __name__ == "__main__":
    main()
