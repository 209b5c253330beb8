"""What is done to the daemon: every actor crashed, every child killed, itself killed, and its disk filled."""

import errno
import itertools
import os
import shutil
from collections import Counter
from contextlib import asynccontextmanager, suppress
from functools import partial

import psutil
import trio

from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start
from barry.lifecycle.spawn import daemon_pid
from barry.protocol.daemon import GetStatus, KillService
from barry.protocol.messages import Refusal, Unavailable

_PATIENCE_SECONDS = 10


def _runs(*words):
    return lambda process: all(any(word in it for it in process.cmdline()) for word in words)


_is_forked = _runs("barry.keeper.fork_server")
OTHER_CHILDREN = {
    "a bag's host": _runs("barry.bags.host", '"name":"errands"'),
    "a host with a store": _runs("barry.bags.host", '"name":"memory"'),
    "an upstream server": lambda process: process.cmdline()[-1].endswith("notes_server.py"),
    "the fork server": lambda process: _is_forked(process) and not _is_forked(process.parent()),
    "a run's keeper": lambda process: _is_forked(process) and _is_forked(process.parent()),
    "a run's step": lambda process: process.cmdline()[-1].endswith("run.sh"),
}


def _runs_of(process):
    """By the socket that its keeper listens on, since on a full disk the task's `pid` file stays empty."""
    names = set()
    with suppress(psutil.Error):  # the fork server has just been killed
        while process:
            if _is_forked(process):
                names |= {os.path.basename(it.laddr) for it in process.net_connections("unix")}
            process = process.parent()
    return [name.partition(".")[0] for name in names if name.endswith(".task")]


class Daemon:
    """The scratch home's, which is started again whenever it has been killed."""

    def __init__(self, home, isolate):
        self.home, self._isolate = home, isolate

    async def start(self):
        (await connect_or_start(self.home, isolate=self._isolate)).close()

    async def ask(self, request):
        with await Client.connect(self.home) as client:
            return await client.call(request)

    def process(self):
        if not (pid := daemon_pid(self.home)):
            raise psutil.NoSuchProcess(0, msg="the daemon is not running")
        return psutil.Process(pid)

    def children(self, is_wanted):
        found = []
        for process in self.process().children(recursive=True):
            with suppress(psutil.Error, IndexError):  # it has just ended
                found += [process] * is_wanted(process)
        return found


class Faults:
    def __init__(self, daemon, chance):
        self.dealt, self.missed, self.deaths = Counter(), set(), 0
        self.interrupted = Counter()
        """By run: how often one of its processes was killed, which alone may make a step run again."""
        self._daemon, self._chance = daemon, chance

    async def short_of_the_daemon(self, most_kills):
        """One of each, by name."""
        status = await self._daemon.ask(GetStatus())
        apart = [it.name for it in status.services if it.pid != status.pid]
        crashes = {("crash", it.name): partial(self._crash, it.name) for it in status.services if it.name not in apart}
        kills = [(("kill", name), partial(self._kill_service, name)) for name in apart]
        kills += [(("kill", name), partial(self._kill_child, test)) for name, test in OTHER_CHILDREN.items()]
        self._chance.shuffle(kills)
        return crashes | dict(kills[:most_kills])

    async def deal(self, deck, seconds, pause, *, all_of_them=False):
        """Shuffled, for that long. With `all_of_them`, it goes on until each has hit something."""
        end, owed = trio.current_time() + seconds, set(deck if all_of_them else ())
        for name in itertools.chain.from_iterable(self._chance.sample([*deck], len(deck)) for _ in itertools.count()):
            if trio.current_time() > end + 6 * _PATIENCE_SECONDS or (trio.current_time() > end and not owed):
                break
            if trio.current_time() < end or name in owed:
                await trio.sleep(self._chance.uniform(0, 2 * pause))
                with suppress(Refusal, psutil.Error):  # it is down already
                    await deck[name]()
                    self.dealt[name] += 1
                    owed.discard(name)
        self.missed |= owed

    async def _running(self, name):
        for service in (await self._daemon.ask(GetStatus())).services:
            if (service.name, service.state) == (name, "running"):
                return service
        raise Refusal(f"{name} is not running")

    async def _crash(self, name):
        await self._running(name)
        with suppress(Unavailable):  # the bus, and the actor that is asked, take the answer with them
            await self._daemon.ask(KillService(name))

    async def _kill_service(self, name):
        service = await self._running(name)
        await self._kill_child(lambda process: process.pid == service.pid)

    async def _kill_child(self, is_wanted):
        if not (found := self._daemon.children(is_wanted)):
            raise psutil.NoSuchProcess(0)
        victim = self._chance.choice(found)
        victim.suspend()  # so that it can't go on to another task meanwhile
        self.interrupted.update(_runs_of(victim))
        victim.kill()

    async def kill_daemon(self):
        """One time in three, its successor is killed too, while it recovers."""
        self._kill_the_present()
        await trio.sleep(self._chance.choice((0.05, 0.3, 1)))
        if self._chance.random() < 1 / 3:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._kill_the_next, self._chance.uniform(0, 0.5))
                with suppress(Refusal):
                    await self._daemon.start()
                nursery.cancel_scope.cancel()
        with suppress(Refusal):  # on a full disk it may not start, and is started afterwards
            await self._daemon.start()

    async def _kill_the_next(self, delay):
        while not daemon_pid(self._daemon.home):  # noqa: ASYNC110 (another process takes the lock)
            await trio.sleep(0.02)
        await trio.sleep(delay)
        self._kill_the_present()

    def _kill_the_present(self):
        with suppress(psutil.Error):
            self._daemon.process().kill()
            self.deaths += 1

    @asynccontextmanager
    async def full_disk(self):
        """Its blocks are taken, and any that Barry frees. Yields a function that takes its inodes too."""
        assert os.path.ismount(self._daemon.home.root), "only the soak's own disk may be filled"
        (hog := self._daemon.home.root / "hog").mkdir()
        names = (hog / str(number) for number in itertools.count())

        async def keep_full():
            while True:
                for take in takers:
                    _until_full(take)
                await trio.sleep(0.05)

        with next(names).open("wb", buffering=0) as file:
            takers = [partial(file.write, bytes(1 << 20))]
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_full)
                yield partial(takers.append, lambda: next(names).touch())
                nursery.cancel_scope.cancel()
        shutil.rmtree(hog)


def _until_full(take):
    try:
        while True:
            take()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
