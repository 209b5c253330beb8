"""`python -m bench.keepers WORKSPACE…`: holds a session in each, and prints them. One process keeps them all."""

import json
import signal
import sys
from pathlib import Path

import trio

from barry.client import Client
from barry.home import SESSION_TOKEN, Home
from barry.sessions.keeper import Keeper
from protocol.resolver import Selection
from protocol.sessions import Launch


async def keep(client: Client, workspace: str, *, task_status: trio.TaskStatus[object]) -> None:
    keeper = Keeper(Home.from_environment(), None)
    selection = Selection(identity="bench", workspace=workspace, user_home=str(Path.home()))
    async with keeper.keeping(client, selection, {}, Launch(harness="claude-code", mode="instrumented")):
        task_status.started((keeper.id, keeper.environment[SESSION_TOKEN], keeper.gate_command))
        await trio.sleep_forever()


async def main() -> None:
    with await Client.connect(Home.from_environment()) as client, trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            print(json.dumps([await nursery.start(keep, client, workspace) for workspace in sys.argv[1:]]), flush=True)
            await anext(signals)
            nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
