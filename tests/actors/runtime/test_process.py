"""Real child processes, bare and as isolated actors."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
import trio

from barry.actors.runtime.children import Child, Intensity, StartFailed
from barry.actors.runtime.process import open_process, run_isolated
from barry.actors.runtime.router import Router
from barry.actors.runtime.supervisor import Supervisor
from barry.protocol.messages import Sender
from tests.actors.runtime import toys
from tests.actors.runtime.toys import Add, Announce, Crash, ListReceived, Nap, News, Relay, WhoAmI, outcome_of

STOPPED = ("Unavailable", "toy stopped before it answered")


@pytest.fixture(autouse=True)
def toys_are_importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))


def isolated(router, kind="Toy", *, command=None):
    command = command or [sys.executable, "-m", toys.__name__, kind]
    return Supervisor(
        [Child("toy", partial(run_isolated, "toy", command, router, toys.VOCABULARY, {}))], intensity=Intensity(9)
    )


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    while not condition():  # noqa: ASYNC110 - nothing tells of another process's state
        await trio.sleep(0.01)


@pytest.mark.parametrize(
    ("trap", "seconds", "death"),
    [("", 60, signal.SIGTERM), ("trap '' TERM;", 0.05, signal.SIGKILL)],
    ids=["obeys", "ignores SIGTERM"],
)
async def test_a_process_is_asked_and_then_killed_even_under_cancellation(trap, seconds, death):
    command = ["sh", "-c", f"{trap} echo ready; exec sleep 100"]
    with trio.CancelScope() as scope:
        async with open_process(command, shutdown_seconds=seconds, stdout=subprocess.PIPE) as process, process.stdout:
            await process.stdout.receive_some()
            scope.cancel()
    assert process.returncode == -death


async def test_its_descendants_go_with_it():
    command = ["sh", "-c", "sleep 1000 & echo $!; wait"]
    async with open_process(command, stdout=subprocess.PIPE) as process, process.stdout:
        descendant = int(await process.stdout.receive_some())
        assert is_alive(descendant)
    await until(lambda: not is_alive(descendant))


async def test_calls_and_events_cross_to_an_isolated_actor_and_back(nursery):
    router, session = Router(), Sender("session", "s1")
    await nursery.start(toys.Neighbour(router).serve)
    await nursery.start(isolated(router).run)

    assert await router.call(WhoAmI(), sender=session) == session
    assert await router.call(Relay()) == os.getpid()
    assert await outcome_of(router.call(toys.Refuse())) == ("Refusal", "no")
    router.publish(News("from outside"))
    await router.call(Announce("from inside"))
    assert await router.call(ListReceived()) == ["from outside", "from inside"]


async def test_what_can_not_cross_is_refused_and_the_actor_goes_on(nursery):
    router = Router()
    await nursery.start(isolated(router).run)
    for request in Add(1 << 70), Announce("\ud800"), toys.Pad(0, ballast=bytes(32 << 20)):
        kind, reason = await outcome_of(router.call(request))
        assert (kind, reason.partition(":")[0]) == ("Refusal", "the request can't be sent")

    await router.call(Add(1 << 63))
    kind, reason = await outcome_of(router.call(Add(1 << 63)))
    assert (kind, reason.partition(":")[0]) == ("Refusal", "the answer can't be sent")
    assert await router.call(Add(-(1 << 63))) == 1 << 63


async def test_an_isolated_actors_children_do_not_inherit_its_link(nursery):
    router = Router()
    await nursery.start(isolated(router).run)
    assert await router.call(toys.ReadInputInAChild()) == b""


async def test_a_killed_process_fails_its_calls_and_is_replaced(nursery):
    router = Router()
    supervisor = isolated(router)
    await nursery.start(supervisor.run)
    [before] = supervisor.which_children()

    async def kill():
        await trio.testing.wait_all_tasks_blocked()
        os.kill(before.pid, signal.SIGKILL)

    nursery.start_soon(kill)
    assert await outcome_of(router.call(Nap(100))) == STOPPED
    assert await router.call(Add()) == 1
    await until(lambda: supervisor.which_children()[0].state == "running")
    [after] = supervisor.which_children()
    assert (after.restarts, after.last_failure) == (1, "its process was killed by signal 9")
    assert after.pid not in (before.pid, None)


async def test_a_crash_leaves_its_cause_in_the_status_and_its_traceback_in_the_log(nursery, caplog):
    caplog.set_level("INFO")
    router = Router()
    supervisor = isolated(router)
    await nursery.start(supervisor.run)
    assert await outcome_of(router.call(Crash())) == STOPPED
    await until(lambda: supervisor.which_children()[0].restarts)
    assert supervisor.which_children()[0].last_failure == "the toy broke"
    assert "while toy handled Crash" in caplog.text


async def test_a_failed_start_says_why():
    with pytest.raises(StartFailed, match=r"^toy could not start: its store is too new$"):
        await isolated(Router(), "FailsToStart").run()
    with pytest.raises(StartFailed, match=r"^toy could not start: its process exited with status 3$"):
        await isolated(Router(), command=["sh", "-c", "exit 3"]).run()


async def test_a_process_that_never_gets_ready_fails_to_start(mock_clock):
    mock_clock.rate = 1000
    with pytest.raises(StartFailed, match="its process was not ready within 60 s"):
        await isolated(Router(), command=["sleep", "1000"]).run()


async def test_no_process_outlives_its_supervisor():
    supervisor = isolated(Router())
    async with trio.open_nursery() as nursery:
        await nursery.start(supervisor.run)
        [child] = supervisor.which_children()
        nursery.cancel_scope.cancel()
    assert not psutil.pid_exists(child.pid)


async def test_an_isolated_actor_leaves_when_its_link_closes():
    ours, theirs = trio.socket.socketpair()
    with ours, theirs:
        async with open_process([sys.executable, "-m", toys.__name__, "Toy"], stdin=theirs.fileno()) as process:
            await ours.recv(1)
            ours.close()
            assert await process.wait() == 0
