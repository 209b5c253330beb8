import gc
import sys
import weakref

import trio

from barry.actors.runtime.actor import Actor
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import Supervisor
from barry.actors.tree import as_service
from barry.home import Home


async def test_a_crashed_actors_memory_is_free_before_its_successor_starts(tmp_path):
    alive, alive_at_start, has_restarted = weakref.WeakSet(), [], trio.Event()

    class Hoarder(Actor):
        address = "hoarder"

        async def start(self):
            alive_at_start.append(len(alive))
            alive.add(self)
            self.cycle = self
            if len(alive_at_start) == 2:
                has_restarted.set()

    async def start(*, task_status):
        await Hoarder(Router()).serve(task_status=task_status)

    supervisor = Supervisor([as_service(Home(tmp_path), "hoarder", start)])
    async with trio.open_nursery() as nursery:
        await nursery.start(supervisor.run)
        gc.collect(1)  # into the oldest generation, as any actor that has run for a while is
        supervisor.kill("hoarder")
        await has_restarted.wait()
        nursery.cancel_scope.cancel()
    assert alive_at_start == [0, 0]


THREADS = """
import threading, psutil
from barry.actors.daemon.memory import share_one_heap

def work(has_worked):
    kept.append([bytearray(1000) for _ in range(1000)][-1])
    has_worked.set()
    threading.Event().wait()

share_one_heap()
kept, before = [], psutil.Process().memory_info().rss
for _ in range(8):
    threading.Thread(target=work, args=[has_worked := threading.Event()], daemon=True).start()
    has_worked.wait()
print(psutil.Process().memory_info().rss - before)
"""


async def test_what_one_thread_has_freed_serves_the_next():
    grown = await trio.run_process([sys.executable, "-c", THREADS], capture_stdout=True)
    assert int(grown.stdout) < 4 << 20
