"""Sandboxed sessions that make calls, and the origin that their tunnels lead to."""

import itertools
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from barry.harnesses.adapter import SandboxNeeds
from barry.ipc.client import Client
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.framing import LineReader
from barry.protocol.messages import Refusal, first_error
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, Outcome, ResolveSession
from barry.protocol.transcript import Said
from barry.sandbox.start import SandboxRequest
from bench.gateway import greeting
from tests.soak import calls, scene

_AGENT = str(Path(__file__).with_name("agent.py"))
_LONGEST_CALL_SECONDS = 60


class Session:
    def __init__(self, keeper, agent):
        self.keeper, self._agent, self._lines = keeper, agent, LineReader()
        self.said = []

    def say(self, text):
        self.said.append(text)
        self.keeper.record(Said(text))

    async def ask(self, point, question):
        with trio.move_on_after(_LONGEST_CALL_SECONDS):
            await self._agent.stdin.send_all(json.dumps([point, question]).encode() + b"\n")
            while (line := self._lines.take()) is None:
                self._lines.feed(said := await self._agent.stdout.receive_some())
                assert said, f"the agent of session {self.keeper.id} has ended"
            return json.loads(line)
        raise AssertionError(f"session {self.keeper.id} had no answer in {_LONGEST_CALL_SECONDS} s to {question}")


class Traffic:
    def __init__(self, world):
        self.sessions, self.calls, self.reached = [], [], set()
        """The sessions that last, every call that has been made, and what the origin has seen of them."""
        self.opened, self.turned_away = [], []
        """Every session that there has been, and why each of the others could not start."""
        self._world, self._numbers = world, itertools.count(1)

    async def serve_origin(self, *, task_status):
        async def welcome(client):
            self.reached.add(client.socket.getsockname()[0])
            with suppress(trio.BrokenResourceError):
                await client.send_all(b"welcome")

        async def repeat_the_key(client):
            with suppress(trio.BrokenResourceError):
                if found := re.search(rb"(?is)GET /(\S+).*authorization: (\S+)", await client.receive_some()):
                    mark, key = map(bytes.decode, found.groups())
                    if key == scene.KEY:
                        self.reached.add(
                            mark if client.socket.getsockname()[0] == calls.KEYS_OWN_HOST else f"leaked {mark}"
                        )
                    await client.send_all(f"HTTP/1.1 200 OK\r\nContent-Length: {len(key)}\r\n\r\n{key}".encode())

        async with trio.open_nursery() as nursery:
            await nursery.start(partial(trio.serve_tcp, repeat_the_key, calls.API_PORT, host="0.0.0.0"))
            await trio.serve_tcp(welcome, calls.ORIGIN_PORT, host="0.0.0.0", task_status=task_status)

    @asynccontextmanager
    async def session(self, bound="fenced"):
        """As Claude Code gets one, with `agent.py` in its place."""
        world = self._world
        places = {"workspace": str(world.workspace), "user_home": str(world.user_home)}
        selection = Selection(identity="me", traits=("errands", "memory"), bounds=(bound,), **places)
        launch, needs = (
            Launch(harness="claude-code", mode="instrumented"),
            SandboxNeeds(programs=(sys.executable, _AGENT)),
        )
        with await Client.connect(world.home) as client:
            spec = SessionSpec(selection=selection, granted=await client.call(ResolveSession(selection)), launch=launch)
            keeper = Keeper(world.home, spec, None)
            command = [sys.executable, "-I", "-S", _AGENT, *map(json.dumps, (keeper.gate_command, keeper.mcp_command))]
            async with keeper.open_session(client, world.environment, SandboxRequest(needs)):
                client.close()
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                variables = keeper.environment | ({"API_KEY": scene.KEY} if bound == "lax" else {})  # as a control
                agent = await trio.lowlevel.open_process(
                    keeper.wrap_in_sandbox(command), env=variables, cwd=world.workspace, **pipes
                )
                async with agent.stdout, agent.stdin:
                    self.opened.append(session := Session(keeper, agent))
                    await session.ask("mcp", json.loads(greeting()))
                    yield session
                await agent.wait()
                keeper.outcome = Outcome("succeeded")

    async def keep_a_session(self, until, takes_part=True, *, task_status):
        async with self.session() as session:
            self.sessions += [session] * takes_part
            task_status.started()
            await until.wait()

    async def call(self, session, kind, forbidden):
        call = calls.make(kind, forbidden, next(self._numbers), self._world.workspace)
        call.session = session.keeper.id
        self.calls.append(call)
        call.settle(*await session.ask(call.point, call.question))
        return call

    async def try_everything(self, session):
        return [await self.call(session, *shape) for shape in calls.SHAPES]

    async def flow(self, chance, is_over, pause):
        """Each session makes a call every `pause` seconds on average, while others come and go."""

        async def work(session, chance):
            while not is_over.is_set():
                call = await self.call(session, *chance.choice(calls.SHAPES))
                if chance.random() < 0.1:
                    session.say(f"{call.mark} was {call.outcome}.")
                await _rest(is_over, chance.uniform(0, 2 * pause))

        async with trio.open_nursery() as nursery:
            for session in self.sessions:
                nursery.start_soon(work, session, type(chance)(chance.random()))
            while not is_over.is_set():
                await self._visit()
                await _rest(is_over, 2)

    async def _visit(self):
        try:
            async with self.session() as session:
                await self.try_everything(session)
        except* (Refusal, OSError) as errors:  # as a command would report it
            self.turned_away.append(str(first_error(errors)))


async def _rest(is_over, seconds):
    with trio.move_on_after(seconds):
        await is_over.wait()
