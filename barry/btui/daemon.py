"""Calls the daemon from Textual's asyncio loop. The bus's client runs on trio, in another thread."""

import asyncio

import trio
from anyio.from_thread import BlockingPortal

from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.messages import Reply, Request, Unavailable


class Daemon:
    def __init__(self, portal: BlockingPortal) -> None:
        self._portal = portal
        self._client: Client | None = None
        self._lock = trio.Lock()

    async def call(self, request: Request[Reply]) -> Reply:
        """Raises `Refusal`. After a restart of the daemon it connects again."""
        return await asyncio.wrap_future(self._portal.start_task_soon(self._call, request))

    async def _call(self, request: Request[Reply]) -> Reply:
        async with self._lock:
            self._client = self._client or await Client.connect(Home.from_environment())
            try:
                return await self._client.call(request)
            except Unavailable:
                self._client.close()
                self._client = None
                raise
