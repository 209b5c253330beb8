"""Shows a hosted session, which runs elsewhere and goes on when its renderer goes away."""

import io
import os
import signal
import sys
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import trio

from barry.cli import options
from barry.cli.console import open_console
from barry.cli.context import call_apart, call_patiently
from barry.cli.output import FAILED, notice, say, show_json
from barry.keeper.journal import summary_of
from barry.keeper.processes import run_attached
from barry.lifecycle import PYTHON
from barry.protocol.messages import Refusal
from barry.protocol.sessions import LONGEST_PROMPT, FindSession, InterruptTurn, ReadTranscript, SendTurn, StopSession
from barry.protocol.transcript import Noticed, Prompted, ToolFinished, TranscriptEvent, TurnEnded
from barry.wording import printable

_HELP = "Type a prompt. Ctrl-C interrupts a turn, Ctrl-D leaves the session running, and /exit ends it."


async def attach(renderer: str, id: str, first: Prompted | None, *, owns: bool) -> int:
    """`first` has been sent already. `owns` says whether this command started the session."""
    if renderer == "none":
        assert first
        return await _await_answer(id, first, owns=owns)
    if renderer == "raw" or (renderer == "btui" and not (os.isatty(0) and os.isatty(1))):
        return await _Raw(id, first).run()
    if renderer == "btui":
        await run_attached([*PYTHON, "-m", "barry.btui", id], os.environ, "/", terminal=True)
    else:
        await open_console(f"sessions/{id}", as_app=renderer == "app")
    return await _say_how_it_stands(id)


async def _say_how_it_stands(id: str) -> int:
    session = await call_apart(FindSession(id))
    if session.status == "running":
        notice(f"The session goes on. `barry session resume {id}` comes back to it.")
    elif session.error:
        notice(f"barry: the session failed: {session.error}")
    return FAILED if session.status == "failed" else 0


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


def show_entry(event: TranscriptEvent) -> None:
    match event:
        case Prompted(text):
            say(f"\n> {text}")
        case TurnEnded(False, text):
            say(text, label="failed")
        case _ if (glimpse := summary_of(event)) is not None:
            has_failed = isinstance(event, ToolFinished) and event.failed
            say(glimpse, label="failed" if has_failed else "notice" if isinstance(event, Noticed) else "")


async def _follow(id: str, cursor: int = 0) -> AsyncGenerator[TranscriptEvent, None]:
    """Until the session ends. It waits out any absence of the daemon, as the session does."""
    while True:
        page = await call_patiently(ReadTranscript(id, cursor, wait=True))
        cursor = page.cursor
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
        await (call_apart(StopSession(id)) if owns else call_apart(InterruptTurn(id)))
        raise
    session = await call_apart(FindSession(id))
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
        while (page := await call_apart(ReadTranscript(self._id, cursor))).entries:  # before any input can end it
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
        return await _say_how_it_stands(self._id) or (FAILED if self._failed else 0)

    def _show(self, event: TranscriptEvent) -> None:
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
                    await call_apart(StopSession(self._id))
                    return
                await self._send(line)
        await self._finish_turns()
        whole.cancel()

    async def _send(self, line: str) -> None:
        turn = str(uuid.uuid4())
        self._awaited.add(turn)
        try:
            check_length(line)
            await call_apart(SendTurn(self._id, line, turn))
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
                    await call_apart(InterruptTurn(self._id))


async def _lines_typed() -> AsyncGenerator[str, None]:
    """Unbuffered: a thread that is left waiting on `sys.stdin` holds a lock that Python needs in order to exit."""
    with io.FileIO(0, closefd=False) as keyboard:
        while line := await trio.to_thread.run_sync(keyboard.readline, abandon_on_cancel=True):
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield text
