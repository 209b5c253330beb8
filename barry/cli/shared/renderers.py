"""Shows a hosted session. The session runs in its own keeper, and continues when the renderer exits."""

import io
import os
import signal
import sys
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import trio

from barry.cli.console import open_console
from barry.cli.shared import options
from barry.cli.shared.context import call_directly, call_retrying
from barry.cli.shared.output import FAILED, echo, notice, show_json
from barry.keeper.journal import summary_of
from barry.keeper.processes import run_attached
from barry.lifecycle import PYTHON
from barry.protocol.audit import ReadAudit
from barry.protocol.messages import Refusal
from barry.protocol.sessions import LONGEST_PROMPT, FindSession, InterruptTurn, ReadTranscript, SendTurn, StopSession
from barry.protocol.transcript import Noticed, Prompted, ToolFinished, TranscriptEvent, TurnEnded
from barry.wording import printable

_HELP = "Type a prompt. Ctrl-C interrupts a turn, Ctrl-D leaves the session running, and /exit ends it."


async def attach(renderer: str, id: str, first: Prompted | None, *, owns: bool) -> int:
    """Shows a session. `first` is a prompt already sent, and `owns` is whether this command started the session."""
    if renderer == "none":
        assert first
        return await _await_answer(id, first, owns=owns)
    if renderer == "raw" or (renderer == "btui" and not (os.isatty(0) and os.isatty(1))):
        return await _RawRenderer(id, first).run()
    if renderer == "btui":
        await run_attached([*PYTHON, "-m", "barry.btui", id], os.environ, "/", terminal=True)
    else:
        await open_console(f"sessions/{id}", as_app=renderer == "app")
    return await _report_status(id)


async def _report_status(id: str) -> int:
    session = await call_directly(FindSession(id))
    if session.status == "running":
        notice(f"The session goes on. `barry session resume {id}` comes back to it.")
    elif session.error:
        notice(f"barry: the session failed: {session.error}")
    return FAILED if session.status == "failed" else 0


def check_prompt_length(prompt: str) -> None:
    if len(prompt) > LONGEST_PROMPT:
        raise Refusal(f"the prompt is over the limit of {LONGEST_PROMPT:,} characters.")


async def show_result(id: str, harness: str, ended: TurnEnded) -> int:
    if options.current().json:
        status = "succeeded" if ended.succeeded else "failed"
        show_json({"id": id, "harness": harness, "status": status, "result": ended.text, "denials": await _denials(id)})
    elif not ended.succeeded:
        notice(f"barry: the turn failed: {ended.text}")
    else:
        print(printable(ended.text) if sys.stdout.isatty() else ended.text)
    return 0 if ended.succeeded else FAILED


async def _denials(session: str) -> list[dict[str, object]] | None:
    """Those since this command began. None if the audit can't be read, as from inside a session."""
    denials, page, began = list[dict[str, object]](), None, options.current().began
    with suppress(Refusal):
        while not page or page.more:
            page = await call_directly(ReadAudit(page.cursor if page else 0, session, denied=True, since=began))
            denials += (
                {name: getattr(it, name) for name in ("tool", "subject", "reason", "bounds")} for it in page.records
            )
        return denials
    return None


def show_entry(event: TranscriptEvent) -> None:
    match event:
        case Prompted(text):
            echo(f"\n> {text}")
        case TurnEnded(False, text):
            echo(text, label="failed")
        case _ if (summary := summary_of(event)) is not None:
            has_failed = isinstance(event, ToolFinished) and event.failed
            echo(summary, label="failed" if has_failed else "notice" if isinstance(event, Noticed) else "")


async def _follow(id: str, cursor: int = 0) -> AsyncGenerator[TranscriptEvent, None]:
    """Yields events until the session ends. Like the session, it outlasts a restart of the daemon."""
    while True:
        page = await call_retrying(ReadTranscript(id, cursor, wait=True))
        cursor = page.cursor
        for entry in page.entries:
            yield entry.event
        if not page.entries and page.session.status != "running":
            return


async def _await_answer(id: str, prompt: Prompted, *, owns: bool) -> int:
    ended, has_begun, next_turn_began = None, False, False
    try:
        async with aclosing(_follow(id)) as events:
            async for event in events:
                has_begun = has_begun or (isinstance(event, Prompted) and event.turn == prompt.turn)
                next_turn_began = bool(ended) and isinstance(event, Prompted)
                if has_begun and isinstance(event, Noticed):
                    notice(event.text)
                elif has_begun and isinstance(event, TurnEnded):
                    ended = event
                # The command that started the session waits for it to end, so that the next command finds it ended.
                if ended and (next_turn_began or not owns):
                    break
    except KeyboardInterrupt:
        await (call_directly(StopSession(id)) if owns else call_directly(InterruptTurn(id)))
        raise
    session = await call_directly(FindSession(id))
    return await show_result(id, session.harness, ended or TurnEnded(False, session.error or "the session was stopped"))


class _RawRenderer:
    """Reads and prints plain lines, so it works in a pipe as well as on a terminal."""

    def __init__(self, id: str, first: Prompted | None) -> None:
        self._id = id
        self._awaited_turns = {first.turn} if first else set()
        self._current_turn: str | None = None
        self._failed = False
        self._turn_ended = trio.Event()
        self._on_terminal = os.isatty(0)

    async def run(self) -> int:
        if self._on_terminal:
            notice(_HELP)
        cursor = 0
        # The history is shown before input is read, since the end of the input ends this command.
        while (page := await call_directly(ReadTranscript(self._id, cursor))).entries:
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
        return await _report_status(self._id) or (FAILED if self._failed else 0)

    def _show(self, event: TranscriptEvent) -> None:
        show_entry(event)
        if isinstance(event, Prompted):
            self._current_turn = event.turn
        elif isinstance(event, TurnEnded):
            if self._current_turn in self._awaited_turns:
                self._awaited_turns.remove(self._current_turn)
                self._failed |= not (event.succeeded or self._on_terminal)  # on a terminal, the user saw the failure
            self._current_turn = None
            self._turn_ended.set()

    async def _take_input(self, scope: trio.CancelScope) -> None:
        async with aclosing(_lines_typed()) as lines:
            async for line in lines:
                await self._finish_turns()
                if line == "/exit":
                    await call_directly(StopSession(self._id))
                    return
                await self._send(line)
        await self._finish_turns()
        scope.cancel()

    async def _send(self, line: str) -> None:
        turn = str(uuid.uuid4())
        self._awaited_turns.add(turn)
        try:
            check_prompt_length(line)
            await call_directly(SendTurn(self._id, line, turn))
        except Refusal as error:
            self._awaited_turns.discard(turn)
            self._failed |= not self._on_terminal
            notice(f"barry: that prompt was not sent: {error}")

    async def _finish_turns(self) -> None:
        """Waits for the turns that a pipe has sent, since a pipe delivers all its lines before any is answered."""
        while self._awaited_turns and not self._on_terminal:
            self._turn_ended = trio.Event()
            await self._turn_ended.wait()

    async def _interrupt_on_ctrl_c(self, scope: trio.CancelScope, *, task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(signal.SIGINT) as signals:
            task_status.started()
            async for _ in signals:
                if self._current_turn is None:
                    scope.cancel()
                with suppress(Refusal):
                    await call_directly(InterruptTurn(self._id))


async def _lines_typed() -> AsyncGenerator[str, None]:
    """Reads unbuffered, since a thread left waiting on `sys.stdin` holds a lock that Python needs in order to exit."""
    with io.FileIO(0, closefd=False) as keyboard:
        while line := await trio.to_thread.run_sync(keyboard.readline, abandon_on_cancel=True):
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield text
