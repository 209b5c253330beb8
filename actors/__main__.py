"""`python -m barry.actors`: the daemon, or with `--actor` one of its isolated processes."""

import argparse
import gc
import logging
import os
import pkgutil
import resource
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
from barry.lifecycle.builds import record_build, this_build
from barry.lifecycle.daemon import stop_orphans, try_lock
from barry.maintenance.snapshots import finish_restore
from barry.protocol.messages import first_of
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
    with suppress(ValueError):  # each session takes several descriptors
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    memory.share_one_heap()
    home = Home.from_environment()
    if options.actor:
        run_apart(options.actor, home)
        return 0
    return run_daemon(home, isolate=options.isolate)


def run_apart(address: str, home: Home) -> None:
    logs.log_to_parent()
    os.nice(tree.NICENESS.get(address, 0))
    router = Router()
    start = partial(tree.run_actor, address, router, home)
    trio.run(until_signalled, partial(host_isolated, start, router, tree.WORDS))


def run_daemon(home: Home, *, isolate: bool) -> int:
    build = this_build()  # before the imports, so that code which changes meanwhile counts as a change
    gc.disable()  # imports make nothing to collect
    for actor in tree.ACTORS.values():
        pkgutil.resolve_name(actor)
    gc.freeze()
    gc.enable()
    # Before anything is opened that they must not hold, such as the lock.
    spares = prefork({address: partial(run_apart, address, home) for address in tree.apart(isolate=isolate)})
    starter = StartupPipe()
    home.create()
    logs.log_to_files(home)
    with home.daemon_lock.open("a") as lock:
        if not try_lock(lock):
            starter.tell("up")  # another daemon serves this home, or is about to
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
                root = tree.build(home, listener, spares, isolate=isolate)
                serve = partial(root.run, task_status=starter)
                trio.run(until_signalled, partial(while_lock_is_in_place, home, lock, serve))
            except* (StartFailed, Shutdown) as failures:
                log.error("giving up: %s", first_of(failures))
                starter.tell(str(first_of(failures)))
                sys.exit(1)
            finally:
                if is_in_place(home, lock):  # or the socket may be another daemon's
                    home.bus.unlink(missing_ok=True)
    log.info("stopped")
    return 0


def is_in_place(home: Home, lock: IO[str]) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), home.daemon_lock.stat())
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:  # a disk's passing fault is no reason to end
        return True


async def while_lock_is_in_place(home: Home, lock: IO[str], work: Callable[[], Awaitable[None]]) -> None:
    """A home that is deleted or moved takes the lock with it, and nothing then keeps a second daemon out."""
    async with trio.open_nursery() as nursery:

        async def watch() -> None:
            while is_in_place(home, lock):  # noqa: ASYNC110 (another process removes it)
                await trio.sleep(_CHECK_LOCK_SECONDS)
            log.warning("stopping, as %s was deleted or moved", home.daemon_lock)
            nursery.cancel_scope.cancel()

        nursery.start_soon(watch)
        await work()
        nursery.cancel_scope.cancel()


class StartupPipe:
    """Whoever started the daemon, and reads its standard output until it closes."""

    def __init__(self) -> None:
        self._pipe: int | None = os.dup(1)  # which no child process inherits
        os.dup2(2, 1)

    def started(self, value: None = None) -> None:
        log.info("up")
        self.tell("up")

    def tell(self, text: str) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            with suppress(BrokenPipeError), open(pipe, "w", errors="replace") as file:
                print(text, file=file)


async def until_signalled(work: Callable[[], Awaitable[None]]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:

            async def stop_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(stop_on_signal)
            await work()
            nursery.cancel_scope.cancel()


if __name__ == "__main__":
    status = main()
    gc.freeze()  # so that no last collection delays the exit
    sys.exit(status)
