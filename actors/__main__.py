"""`python -m barry.actors`: the daemon, or with `--actor` one of its isolated processes."""

import argparse
import gc
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import IO

import trio

from barry.actors import tree
from barry.actors.daemon import logs, memory
from barry.actors.runtime.children import Shutdown, StartFailed
from barry.actors.runtime.prefork import prefork
from barry.actors.runtime.process import host_isolated
from barry.actors.runtime.router import Router
from barry.home import Home, write_atomically
from barry.ipc.wire import listen
from barry.lifecycle.daemon import record_build, stop_orphans, this_build
from barry.lifecycle.spawn import try_lock
from barry.maintenance.snapshots import finish_restore
from barry.protocol.messages import first_error
from barry.secrets.tokens import new_token

log = logging.getLogger("daemon")

_CHECK_LOCK_SECONDS = 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m barry.actors", description=__doc__)
    parser.add_argument("--isolate", action="store_true", help="give each service a process of its own")
    parser.add_argument("--detach", action="store_true", help="go into the background")
    parser.add_argument("--actor", choices=tree.ACTORS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.detach and os.fork():
        os._exit(0)
    sys.setswitchinterval(0.0005)  # a guard working in a thread must not hold up the loop for long
    memory.raise_descriptor_limit()
    memory.share_one_heap()
    home = Home.from_environment()
    if options.actor:
        run_isolated_actor(options.actor, home)
        return 0
    return run_daemon(home, isolate=options.isolate)


def run_isolated_actor(address: str, home: Home) -> None:
    logs.log_to_parent()
    os.nice(tree.NICENESS.get(address, 0))
    router = Router()
    start = partial(tree.run_actor, address, router, home)
    trio.run(until_signalled, partial(host_isolated, start, router, tree.VOCABULARY))


def run_daemon(home: Home, *, isolate: bool) -> int:
    build = this_build()  # before the imports, so that code which changes meanwhile counts as a change
    gc.disable()  # imports make no garbage
    for actor in tree.ACTORS.values():
        pkgutil.resolve_name(actor)
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)  # by default, collections are most of the slowest answers' time
    gc.enable()
    # The forks come before anything is opened that they must not inherit, such as the lock.
    preforked = prefork(
        {address: partial(run_isolated_actor, address, home) for address in tree.isolated_actors(isolate=isolate)}
    )
    startup_pipe = StartupPipe()
    home.create()
    logs.log_to_files(home)
    with home.daemon_lock.open("a") as lock:
        if not try_lock(lock):
            startup_pipe.report("up")  # another daemon serves this home, or is about to
            return 0
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        record_build(home, build)
        trio.run(stop_orphans, home)
        finish_restore(home)
        if not home.secret_file.exists():
            write_atomically(home.secret_file, f"{new_token()}\n".encode())
        with listen(home.bus) as listener:
            try:
                root = tree.build(home, listener, preforked, isolate=isolate)
                serve = partial(root.run, task_status=startup_pipe)
                trio.run(until_signalled, serve, partial(wait_for_lost_lock, home, lock))
            except* (StartFailed, Shutdown) as failures:
                log.error("giving up: %s", first_error(failures))
                startup_pipe.report(str(first_error(failures)))
                sys.exit(1)
            finally:
                if is_lock_in_place(home, lock):  # otherwise the socket may be another daemon's
                    home.bus.unlink(missing_ok=True)
    log.info("stopped")
    return 0


def is_lock_in_place(home: Home, lock: IO[str]) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), home.daemon_lock.stat())
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:  # a transient disk error is no reason to stop
        return True


async def wait_for_lost_lock(home: Home, lock: IO[str]) -> None:
    """A home that is deleted or moved takes the lock with it, and nothing then keeps a second daemon out."""
    while is_lock_in_place(home, lock):  # noqa: ASYNC110 (another process removes it)
        await trio.sleep(_CHECK_LOCK_SECONDS)
    log.warning("stopping, as %s was deleted or moved", home.daemon_lock)


class StartupPipe:
    """The daemon's original standard output, on which the command that started it waits for "up" or an error."""

    def __init__(self) -> None:
        self._pipe: int | None = os.dup(1)  # no child process inherits the duplicate
        os.dup2(2, 1)

    def started(self, value: None = None) -> None:
        log.info("up")
        self.report("up")

    def report(self, text: str) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            with suppress(BrokenPipeError), open(pipe, "w", errors="replace") as file:
                print(text, file=file)


async def until_signalled(*jobs: Callable[[], Awaitable[object]]) -> None:
    """Runs the jobs until one of them returns, or a signal asks this process to stop."""

    async def run_then_stop(job: Callable[[], Awaitable[object]]) -> None:
        await job()
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_then_stop, signals.__anext__)
            for job in jobs:
                nursery.start_soon(run_then_stop, job)


if __name__ == "__main__":
    status = main()
    gc.freeze()  # so that no last collection delays the exit
    sys.exit(status)
