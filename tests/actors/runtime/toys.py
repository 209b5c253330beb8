"""Children, messages and an actor for the runtime's tests. Run as a module, it hosts that actor in isolation."""

import math
import os
import subprocess
import sys
from functools import partial

import trio
import trio.testing

from barry.actors.runtime.actor import Actor, handles, subscribes_to
from barry.actors.runtime.bus import Vocabulary
from barry.actors.runtime.children import Child
from barry.actors.runtime.process import host_isolated
from barry.actors.runtime.router import Router
from barry.protocol.messages import OWNER_OR_SESSION, Event, Refusal, Request, Sender


class Stage:
    """Makes children that announce each start and stop, and that end on cue."""

    def __init__(self):
        self._log = []
        self._cues = {}
        self.start_times = []
        self.next_starts = {}
        """By id, what its next starts do instead of getting ready: raise an exception, or return on None."""

    def child(self, id, restart="permanent", *, backoff=None, takes=0):
        """`takes` is how long it needs to start, and to stop."""
        return Child(id, partial(self._run, id, takes), restart, backoff)

    def cue(self, id, error=None):
        self._cues[id].send_nowait(error)

    async def end(self, id, error=None):
        """End a child, and return all that follows at once."""
        self.cue(id, error)
        return await self.changes()

    async def crash(self, id):
        return await self.end(id, RuntimeError(f"{id} broke"))

    async def changes(self):
        await trio.testing.wait_all_tasks_blocked()
        changes, self._log = self._log, []
        return changes

    async def _run(self, id, takes, *, task_status):
        self.start_times.append(trio.current_time())
        await trio.sleep(takes)
        if self.next_starts.get(id):
            self._log.append(f"fail {id}")
            error = self.next_starts[id].pop(0)
        else:
            self._cues[id], cues = trio.open_memory_channel(math.inf)
            self._log.append(f"start {id}")
            task_status.started()
            try:
                error = await cues.receive()
            except trio.Cancelled:
                with trio.CancelScope(shield=True):
                    await trio.sleep(takes)
                self._log.append(f"stop {id}")
                raise
        if error:
            raise error


class Add(Request[int], tag="toy.add"):
    to = "toy"
    amount: int = 1


class WhoAmI(Request[Sender], tag="toy.who"):
    to = "toy"
    open_to = OWNER_OR_SESSION


class Nap(Request[str], tag="toy.nap"):
    """Holds up the mailbox."""

    to = "toy"
    seconds: float


class Wait(Request[str], tag="toy.wait"):
    """Doesn't hold up the mailbox."""

    to = "toy"
    seconds: float


class Crash(Request[None], tag="toy.crash"):
    to = "toy"


class Refuse(Request[None], tag="toy.refuse"):
    to = "toy"
    times: int = 1
    in_a_nursery: bool = False


class Pad(Request[bytes], tag="toy.pad"):
    to = "toy"
    size: int
    ballast: bytes = b""


class Relay(Request[int], tag="toy.relay"):
    """Asks `Elsewhere`."""

    to = "toy"
    timeout = 60


class Announce(Request[None], tag="toy.announce"):
    to = "toy"
    text: str


class ListReceived(Request[list[str]], tag="toy.heard"):
    to = "toy"


class ReadInputInAChild(Request[bytes], tag="toy.read_input"):
    to = "toy"


class Elsewhere(Request[int], tag="elsewhere.ask"):
    to = "elsewhere"


class News(Event, tag="toy.news"):
    topic = "news"
    text: str


VOCABULARY = Vocabulary(
    Add | WhoAmI | Nap | Wait | Crash | Refuse | Pad | Relay | Announce | ListReceived | ReadInputInAChild | Elsewhere,
    News,
)


class Toy(Actor):
    address = "toy"

    async def start(self):
        self.total, self.received = 0, []

    @handles(Add)
    async def add(self, request, sender):
        self.total += request.amount
        return self.total

    @handles(WhoAmI)
    async def who(self, request, sender):
        return sender

    @handles(Nap)
    async def nap(self, request, sender):
        await trio.sleep(request.seconds)
        return "rested"

    @handles(Wait, concurrently=True)
    async def wait(self, request, sender):
        await trio.sleep(request.seconds)
        return "waited"

    @handles(Crash)
    async def crash(self, request, sender):
        raise RuntimeError("the toy broke")

    @handles(Refuse)
    async def refuse(self, request, sender):
        if request.in_a_nursery:
            async with trio.open_nursery():
                raise Refusal("no")
        raise Refusal("no" * request.times)

    @handles(Pad)
    async def pad(self, request, sender):
        return bytes(request.size)

    @handles(Relay)
    async def relay(self, request, sender):
        return await self.router.call(Elsewhere())

    @handles(Announce)
    async def announce(self, request, sender):
        self.router.publish(News(request.text))

    @handles(ListReceived)
    async def list_received(self, request, sender):
        return self.received

    @handles(ReadInputInAChild)
    async def read_input(self, request, sender):
        return (await trio.run_process(["cat"], stdin=None, capture_stdout=True, stderr=subprocess.DEVNULL)).stdout

    @subscribes_to(News)
    async def on_news(self, event):
        self.received.append(event.text)


class Neighbour(Actor):
    address = "elsewhere"

    @handles(Elsewhere)
    async def answer(self, request, sender):
        return os.getpid()


class FailsToStart(Toy):
    async def start(self):
        raise RuntimeError("its store is too new")


async def outcome_of(call):
    """The reply, or the refusal's kind and message."""
    try:
        return await call
    except Refusal as refusal:
        return type(refusal).__name__, str(refusal)


async def outcomes_of(router, *requests):
    """Send the requests in order, without waiting for answers in between."""
    outcomes = [None] * len(requests)

    async def ask(position):
        outcomes[position] = await outcome_of(router.call(requests[position]))

    async with trio.open_nursery() as nursery:
        for position in range(len(requests)):
            nursery.start_soon(ask, position)
            await trio.testing.wait_all_tasks_blocked()
    return outcomes


if __name__ == "__main__":
    router = Router()
    trio.run(host_isolated, globals()[sys.argv[1]](router).serve, router, VOCABULARY)
