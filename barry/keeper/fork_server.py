"""`python -m barry.keeper.fork_server`: forks keepers, whose imports would take far longer than a short task.

Standard input is a socket, on which each byte carries the control socket of a new keeper. On a control socket, each
byte carries a task's listener and a socket to read the task from, and the keeper answers with a byte when it is free
again. Each process ends when its own socket closes, but a keeper finishes its task first.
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

from barry.keeper.task import keep_task
from barry.keeper.warming import warm_up
from barry.runs.tasks import TASK, Task
from barry.sandbox.watcher import forks
from barry.system.leftover_processes import kill_marked

_decode = msgspec.msgpack.Decoder(Task).decode


def _become_keeper(control: socket.socket) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        trio.run(_keep_tasks, control)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


async def _keep_tasks(control: socket.socket) -> None:
    while received := _sockets_from(control):  # it may block, as nothing else runs between tasks
        with received[0] as listener, received[1] as task_socket, task_socket.makefile("rb") as file:
            task = _decode(file.read())
            async with trio.open_nursery() as nursery:
                if task.tethered:
                    nursery.start_soon(_kill_when_sender_dies, control, task, nursery.cancel_scope)
                await keep_task(task, listener)
                nursery.cancel_scope.cancel()
        with suppress(ConnectionError):
            control.send(b"\0")


async def _kill_when_sender_dies(control: socket.socket, task: Task, scope: trio.CancelScope) -> None:
    await trio.lowlevel.wait_readable(control)
    kill_marked(TASK, task.id)
    scope.cancel()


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
    forks.start_server()
    warm_up()
    gc.freeze()  # or each keeper's first collection would copy every page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the keepers
    while received := _sockets_from(runtime):
        with received[0] as control:
            if not os.fork():
                runtime.close()
                _become_keeper(control)


if __name__ == "__main__":
    main()
