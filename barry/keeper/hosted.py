"""A hosted session's keeper, which is a process of its own so that it outlives the terminal that started it.

It reads its request from standard input, reports on standard output once the session is live or refused, and from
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
from barry.protocol.messages import Refusal, first_error
from barry.protocol.transcript import Prompted


class _Request(msgspec.Struct):
    spec: SessionSpec
    first_turn: Prompted | None
    stays_open: bool


class StartReport(msgspec.Struct):
    summary: dict[str, Any] = {}
    warnings: list[str] = []
    refusal: str | None = None


async def start_hosted(home: Home, spec: SessionSpec, first_turn: Prompted | None, *, stays_open: bool) -> StartReport:
    """Unless the session `stays_open` for further turns, it ends with its first turn."""
    with home.log("keepers").open("ab") as log:
        done = await trio.run_process(
            [*PYTHON, "-m", __name__],
            stdin=encode(_Request(spec, first_turn, stays_open)),
            stderr=log,
            capture_stdout=True,
            check=False,
            start_new_session=True,
        )
    if not done.stdout:
        raise Refusal(f"the session's keeper crashed. Its log is {home.log('keepers')}.")
    report = msgspec.msgpack.decode(done.stdout, type=StartReport)
    if report.refusal:
        raise Refusal(report.refusal)
    return report


def _report(report: StartReport) -> None:
    """Only the first report reaches the starting process, since standard output is then closed."""
    with open(os.dup(1), "wb", buffering=0) as pipe, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            pipe.write(encode(report))
        except BrokenPipeError:
            return


async def _keep_session(request: _Request) -> None:
    try:
        with await Client.connect(Home.from_environment()) as client:
            async with open_agent(client, request.spec, None) as agent, trio.open_nursery() as nursery:
                await nursery.start(_stop_on_signal, agent)
                await _take_turns(agent, request)
                nursery.cancel_scope.cancel()
    except* (Refusal, OSError) as errors:
        _report(StartReport(refusal=str(first_error(errors))))


async def _take_turns(agent: Agent, request: _Request) -> None:
    keeper, plan = agent.keeper, await agent.plan(request.first_turn.text if request.first_turn else None)
    _report(StartReport(agent.summary(plan), keeper.resolved.warnings))
    if request.first_turn:
        await agent.take_turn(request.first_turn, plan)
    while request.stays_open or keeper.queued_turns.statistics().current_buffer_used:
        await agent.take_turn(await keeper.queued_turns.receive())


async def _stop_on_signal(agent: Agent, *, task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        agent.keeper.stop()


if __name__ == "__main__":
    received = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=_Request)
    if os.fork():  # so that the starting process can wait for this process, and leave no zombie
        os._exit(0)
    trio.run(_keep_session, received)
