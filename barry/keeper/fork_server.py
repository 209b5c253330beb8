"""`python -m barry.keeper.fork_server`: forks keepers, whose imports would take far longer than a short task.

Standard input is a socket, on which each byte carries the line to a new keeper. On that line a byte carries a task's
listener and a socket to read the task from, and the keeper answers with a byte when it is free for another. Each
process ends when its own socket closes, but a keeper finishes its task first.
"""

import gc
import os
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

import msgspec
import trio

from barry.keeper.task import keep
from barry.runs.tasks import TASK, Task
from barry.system.leftover_processes import kill_marked

_decode = msgspec.msgpack.Decoder(Task).decode


def serve(runtime: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the keepers
    while lines := _sockets_from(runtime):
        with lines[0] as line:
            if not os.fork():
                runtime.close()
                _become_keeper(line)


def _become_keeper(line: socket.socket) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        trio.run(_keep_tasks, line)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


async def _keep_tasks(line: socket.socket) -> None:
    while received := _sockets_from(line):  # it may block, as nothing else runs between tasks
        with received[0] as listener, received[1] as orders, orders.makefile("rb") as file:
            task = _decode(file.read())
            async with trio.open_nursery() as nursery:
                if task.tethered:
                    nursery.start_soon(_end_with_the_line, line, task, nursery.cancel_scope)
                await keep(task, listener)
                nursery.cancel_scope.cancel()
        with suppress(ConnectionError):
            line.send(b"\0")


async def _end_with_the_line(line: socket.socket, task: Task, keeping: trio.CancelScope) -> None:
    await trio.lowlevel.wait_readable(line)
    kill_marked(TASK, task.id)
    keeping.cancel()


def _sockets_from(carrier: socket.socket) -> list[socket.socket]:
    descriptors: list[int] = []
    with suppress(ConnectionError):
        descriptors = socket.recv_fds(carrier, 1, 2)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return [socket.socket(fileno=descriptor) for descriptor in descriptors]


def main() -> None:
    runtime = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    gc.freeze()  # or each keeper's first collection would copy every page
    serve(runtime)


if __name__ == "__main__":
    main()
