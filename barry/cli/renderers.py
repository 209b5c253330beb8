"""Shows a hosted session, which runs elsewhere and goes on when its renderer goes away."""

import io
import json
import os
import signal
import sys
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import trio

from barry.cli import options
from barry.cli.output import FAILED, notice, say, show_json
from barry.client import Client
from barry.home import Home
from barry.wording import printable
from protocol.messages import Refusal, Reply, Request, Unavailable
from protocol.sessions import LONGEST_PROMPT, FindSession, InterruptTurn, ReadTranscript, SendTurn, StopSession
from protocol.transcript import Happening, Noticed, Prompted, Said, ToolCalled, ToolFinished, TurnEnded

_GLIMPSE = 160
_RETRY_SECONDS = 0.5
_HELP = "Type a prompt. Ctrl-C interrupts a turn, Ctrl-D leaves the session running, and /exit ends it."


async def attach(renderer: str, id: str, first: Prompted | None, *, owns: bool) -> int:
    """`first` has been sent already. `owns` says whether this command started the session."""
    if renderer == "none":
        assert first
        return await _await_answer(id, first, owns=owns)
    if renderer != "raw":
        notice(f"This version of Barry has no `{renderer}` renderer, so this is `raw`.")
    return await _Raw(id, first).run()


def check_length(prompt: str) -> None:
    if len(prompt) > LONGEST_PROMPT:
        raise Refusal(f"the prompt is over the limit of {LONGEST_PROMPT:,} characters.")


def show_result(id: str, harness: str, ended: TurnEnded) -> int:
    if options.given().json:
        status = "succeeded" if ended.succeeded else "failed"
        show_json({"id": id, "harness": harness, "status": status, "result": ended.text})
    elif not ended.succeeded:
        notice(f"barry: the turn failed: {ended.text}")
    else:
        print(printable(ended.text) if sys.stdout.isatty() else ended.text)
    return 0 if ended.succeeded else FAILED


def show_entry(event: Happening) -> None:
    match event:
        case Prompted(text):
            say(f"\n> {text}")
        case Said(text):
            say(text)
        case ToolCalled(_, tool, arguments):
            say(f"  {tool} {_glimpse(json.dumps(arguments, ensure_ascii=False))}")
        case ToolFinished(_, output, True):
            say(output.strip()[: 4 * _GLIMPSE], label="failed")
        case ToolFinished(_, output):
            say(f"    {_glimpse(output)}")
        case Noticed(text):
            say(text, label="notice")
        case TurnEnded(False, text):
            say(text, label="failed")


def _glimpse(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _GLIMPSE else f"{line[:_GLIMPSE]}…"


async def _call(request: Request[Reply]) -> Reply:
    """On a connection of its own, since another may be waiting for the transcript."""
    with await Client.connect(Home.from_environment()) as client:
        return await client.call(request)


async def _follow(id: str, cursor: int = 0) -> AsyncGenerator[Happening, None]:
    """Until the session ends. It waits out any absence of the daemon, as the session does."""
    away = False
    while True:
        try:
            page = await _call(ReadTranscript(id, cursor, wait=True))
        except Unavailable as error:
            if not away:
                notice(f"Waiting: {error}")
            away = True
            await trio.sleep(_RETRY_SECONDS)
            continue
        cursor, away = page.cursor, False
        for entry in page.entries:
            yield entry.event
        if not page.entries and page.session.status != "running":
            return


async def _await_answer(id: str, asked: Prompted, *, owns: bool) -> int:
    ended, begun, others_begun = None, False, False
    try:
        async with aclosing(_follow(id)) as events:
            async for event in events:
                begun = begun or (isinstance(event, Prompted) and event.turn == asked.turn)
                others_begun = bool(ended) and isinstance(event, Prompted)
                if begun and isinstance(event, Noticed):
                    notice(event.text)
                elif begun and isinstance(event, TurnEnded):
                    ended = event
                # The session's starter waits for its end too, so that the next command finds it ended.
                if ended and (others_begun or not owns):
                    break
    except KeyboardInterrupt:
        await (_call(StopSession(id)) if owns else _call(InterruptTurn(id)))
        raise
    session = await _call(FindSession(id))
    return show_result(id, session.harness, ended or TurnEnded(False, session.error or "the session was stopped"))


class _Raw:
    """Lines in and lines out, so it works in a pipe as well as on a terminal."""

    def __init__(self, id: str, first: Prompted | None) -> None:
        self._id = id
        self._awaited = {first.turn} if first else set()
        self._current: str | None = None
        self._failed = False
        self._changed = trio.Event()
        self._on_terminal = os.isatty(0)

    async def run(self) -> int:
        if self._on_terminal:
            notice(_HELP)
        cursor = 0
        while (page := await _call(ReadTranscript(self._id, cursor))).entries:  # before any input can end it
            for entry in page.entries:
                self._show(entry.event)
            cursor = page.cursor
        async with trio.open_nursery() as nursery:
            await nursery.start(self._interrupt_on_ctrl_c, nursery.cancel_scope)
            nursery.start_soon(self._take_input, nursery.cancel_scope)
            async with aclosing(_follow(self._id, cursor)) as events:
                async for event in events:
                    self._show(event)
            nursery.cancel_scope.cancel()
        session = await _call(FindSession(self._id))
        if session.status == "running":
            notice(f"The session goes on. `barry session resume {self._id}` comes back to it.")
        elif session.error:
            notice(f"barry: the session failed: {session.error}")
        return FAILED if self._failed or session.status == "failed" else 0

    def _show(self, event: Happening) -> None:
        show_entry(event)
        if isinstance(event, Prompted):
            self._current = event.turn
        elif isinstance(event, TurnEnded):
            if self._current in self._awaited:
                self._awaited.remove(self._current)
                self._failed |= not (event.succeeded or self._on_terminal)  # a person has seen it
            self._current = None
            self._changed.set()

    async def _take_input(self, whole: trio.CancelScope) -> None:
        async with aclosing(_lines_typed()) as lines:
            async for line in lines:
                await self._finish_turns()
                if line == "/exit":
                    await _call(StopSession(self._id))
                    return
                await self._send(line)
        await self._finish_turns()
        whole.cancel()

    async def _send(self, line: str) -> None:
        turn = str(uuid.uuid4())
        self._awaited.add(turn)
        try:
            check_length(line)
            await _call(SendTurn(self._id, line, turn))
        except Refusal as error:
            self._awaited.discard(turn)
            self._failed |= not self._on_terminal
            notice(f"barry: that prompt was not sent: {error}")

    async def _finish_turns(self) -> None:
        """A pipe has sent all its lines long before they are answered."""
        while self._awaited and not self._on_terminal:
            self._changed = trio.Event()
            await self._changed.wait()

    async def _interrupt_on_ctrl_c(self, whole: trio.CancelScope, *, task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(signal.SIGINT) as signals:
            task_status.started()
            async for _ in signals:
                if self._current is None:
                    whole.cancel()
                with suppress(Refusal):
                    await _call(InterruptTurn(self._id))


async def _lines_typed() -> AsyncGenerator[str, None]:
    """Unbuffered: a thread that is left waiting on `sys.stdin` holds a lock that Python needs in order to exit."""
    with io.FileIO(0, closefd=False) as keyboard:
        while line := await trio.to_thread.run_sync(keyboard.readline, abandon_on_cancel=True):
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield text
