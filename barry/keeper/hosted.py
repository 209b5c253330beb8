"""A hosted session's keeper, which is a process of its own so that it outlives the terminal that started it.

It reads its job from standard input, answers on standard output once the session is live or refused, and from
then on is reached only through the daemon.
"""

import os
import signal
import sys
from typing import Any

import msgspec
import trio

from barry.home import Home
from barry.ipc.client import Client
from barry.keeper.agent import Agent, open_agent
from barry.launch.request import SessionSpec
from barry.lifecycle import PYTHON
from barry.protocol.framing import encode
from barry.protocol.messages import Refusal, first_of
from barry.protocol.transcript import Prompted


class _Job(msgspec.Struct):
    spec: SessionSpec
    first: Prompted | None
    stays: bool


class Hosted(msgspec.Struct):
    summary: dict[str, Any] = {}
    warnings: list[str] = []
    refusal: str | None = None


async def start_hosted(home: Home, spec: SessionSpec, first: Prompted | None, *, stays: bool) -> Hosted:
    """Unless it `stays` for further turns, it ends with its first."""
    with home.log("keepers").open("ab") as log:
        done = await trio.run_process(
            [*PYTHON, "-m", __name__],
            stdin=encode(_Job(spec, first, stays)),
            stderr=log,
            capture_stdout=True,
            check=False,
            start_new_session=True,
        )
    if not done.stdout:
        raise Refusal(f"the session's keeper crashed. Its log is {home.log('keepers')}.")
    hosted = msgspec.msgpack.decode(done.stdout, type=Hosted)
    if hosted.refusal:
        raise Refusal(hosted.refusal)
    return hosted


def _answer(hosted: Hosted) -> None:
    """Only the first answer is heard."""
    with open(os.dup(1), "wb", buffering=0) as starter, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            starter.write(encode(hosted))
        except BrokenPipeError:
            return


async def _host(job: _Job) -> None:
    try:
        with await Client.connect(Home.from_environment()) as client:
            async with open_agent(client, job.spec, None) as agent, trio.open_nursery() as nursery:
                await nursery.start(_stop_on_signal, agent)
                await _take_turns(agent, job)
                nursery.cancel_scope.cancel()
    except* (Refusal, OSError) as errors:
        _answer(Hosted(refusal=str(first_of(errors))))


async def _take_turns(agent: Agent, job: _Job) -> None:
    keeper, plan = agent.keeper, await agent.plan(job.first.text if job.first else None)
    _answer(Hosted(agent.summary(plan), keeper.resolved.warnings))
    if job.first:
        await agent.take_turn(job.first, plan)
    while job.stays or keeper.further_turns.statistics().current_buffer_used:
        await agent.take_turn(await keeper.further_turns.receive())


async def _stop_on_signal(agent: Agent, *, task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        agent.keeper.stop()


if __name__ == "__main__":
    received = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_Job)
    if os.fork():  # so that the starter can wait for this process, and leave no zombie
        os._exit(0)
    trio.run(_host, received)
