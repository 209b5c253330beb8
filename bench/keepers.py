"""`python -m bench.keepers WORKSPACE…`: holds a session in each, and prints them. One process keeps them all."""

import gc
import json
import signal
import sys
from pathlib import Path

import trio

from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import Client
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, ResolveSession


async def keep(client: Client, workspace: str, *, task_status: trio.TaskStatus[object]) -> None:
    selection = Selection(identity="bench", workspace=workspace, user_home=str(Path.home()))
    granted, launch = await client.call(ResolveSession(selection)), Launch(harness="claude-code", mode="instrumented")
    keeper = Keeper(Home.from_environment(), SessionSpec(selection=selection, granted=granted, launch=launch), None)
    async with keeper.open_session(client, {}):
        task_status.started((keeper.id, keeper.environment[SESSION_TOKEN], keeper.gate_command))
        await trio.sleep_forever()


async def main() -> None:
    with await Client.connect(Home.from_environment()) as client, trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            print(json.dumps([await nursery.start(keep, client, workspace) for workspace in sys.argv[1:]]), flush=True)
            gc.disable()  # one collection over all the sessions takes a second, which no real keeper would
            await anext(signals)
            nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
