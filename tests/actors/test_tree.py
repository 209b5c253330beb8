import gc
import weakref

import trio

from actors.runtime.actor import Actor
from actors.runtime.router import Router
from actors.runtime.supervisor import Supervisor
from actors.tree import as_service
from barry.home import Home


async def test_a_crashed_actors_memory_is_free_before_its_successor_starts(tmp_path):
    alive, found, has_restarted = weakref.WeakSet(), [], trio.Event()

    class Hoarder(Actor):
        address = "hoarder"

        async def start(self):
            found.append(len(alive))
            alive.add(self)
            self.cycle = self
            if len(found) == 2:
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
    assert found == [0, 0]
