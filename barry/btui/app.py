"""The session's own screen: its transcript with each verdict, the call that waits, and a line for the next turn."""

import asyncio
import os
import time
from typing import Any

from msgspec.structs import replace
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Input, RichLog, Static

from barry.btui import lines
from barry.btui.daemon import Daemon
from barry.btui.runs import RunsScreen
from barry.home import SESSION_TOKEN
from barry.protocol.audit import AuditEntry, ReadLatest
from barry.protocol.gate import Approve, ListWaiting, Waiting
from barry.protocol.messages import Refusal, Request
from barry.protocol.sessions import InterruptTurn, ReadTranscript, SendTurn, StopSession
from barry.protocol.transcript import Noticed, TranscriptEntry

_READING_SECONDS = 0.5  # a key that was meant for the call before must not answer this one
_ANSWER_HINT = "F5 allow once  ·  F6 allow for the session  ·  F8 deny"
_SCROLL_HINT = "PgDn to the end of the call to allow it  ·  F8 deny"


class WaitingBox(RichLog, can_focus=False):
    """Shows a call that waits. The call can be allowed only once its last line has been on the screen."""

    def __init__(self) -> None:
        super().__init__(wrap=True, min_width=20, auto_scroll=False)
        self.waiting: Waiting | None = None
        self._drawn: tuple[str, int] | None = None
        """The call's id, and the width that its lines were wrapped to."""
        self._shown_at = 0.0
        self._end_was_seen = False

    @property
    def may_deny(self) -> bool:
        return time.monotonic() > self._shown_at + _READING_SECONDS

    @property
    def may_allow(self) -> bool:
        return self.may_deny and self._end_was_seen

    def show(self, calls: list[Waiting]) -> None:
        """Called at each poll. A box that has just appeared has no width yet, so the next poll fills it."""
        first = calls[0] if calls else None
        if first != self.waiting:
            self.waiting, self._shown_at, self._end_was_seen, self._drawn = first, time.monotonic(), False, None
            self.clear()
        self.display = bool(first)
        width = self.scrollable_content_region.width
        if first and width and self._drawn != (first.id, width):
            self._drawn = (first.id, width)
            self.clear().write(lines.of_waiting(first), width=width)
            self.scroll_home(animate=False, immediate=True)
        elif self._drawn and self.scroll_offset.y + self.scrollable_content_region.height >= len(self.lines):
            self._end_was_seen = True
        self.border_title = "Allow this call?" + (f" ({len(calls) - 1} more waiting)" if len(calls) > 1 else "")
        self.border_subtitle = _ANSWER_HINT if self._end_was_seen else _SCROLL_HINT


_POLL_SECONDS = 0.3


class Btui(App[None]):
    CSS = """
    .heading { padding: 0 1; background: $panel; height: 1; }
    RichLog, OptionList { height: 1fr; padding: 0 1; border: none; background: $background; scrollbar-size: 0 1; }
    WaitingBox { display: none; height: auto; max-height: 50%; border: round $warning; border-subtitle-style: bold; }
    """
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input, OptionList, RichLog"
    BINDINGS = [
        Binding("ctrl+d", "quit", "Detach", priority=True),
        Binding("ctrl+c", "interrupt", "Interrupt", priority=True),
        Binding("f2", "runs", "Runs"),
        Binding("f5", "answer(True, False)", show=False),
        Binding("f6", "answer(True, True)", show=False),
        Binding("f8", "answer(False, False)", show=False),
        Binding("pageup", "scroll(-1)", "Scroll", key_display="PgUp/PgDn"),
        Binding("pagedown", "scroll(1)", show=False),
    ]

    def __init__(self, daemon: Daemon, session: str) -> None:
        super().__init__()
        self._daemon, self._session = daemon, session
        self._cursor = self._last_decision = 0
        self._ask_reasons: set[str] = set()
        self._heading, self._waiting_box = Static(classes="heading"), WaitingBox()
        self._transcript = RichLog(wrap=True, min_width=20, max_lines=20_000, auto_scroll=False)
        self._transcript.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._transcript, self._waiting_box)
        yield Input(placeholder="The next turn. /exit ends the session.", select_on_focus=False)
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def on_input_submitted(self, submitted: Input.Submitted) -> None:
        text = submitted.value.strip()
        if text and await self._send(StopSession(self._session) if text == "/exit" else SendTurn(self._session, text)):
            submitted.input.clear()

    async def action_interrupt(self) -> None:
        await self._send(InterruptTurn(self._session))

    async def action_answer(self, allow: bool, for_session: bool) -> None:
        box = self._waiting_box
        if box.waiting and len(self.screen_stack) == 1 and (box.may_allow if allow else box.may_deny):
            await self._send(Approve(box.waiting.id, allow, for_session))

    def action_runs(self) -> None:
        if len(self.screen_stack) == 1:
            self.push_screen(RunsScreen(self._daemon))

    def action_scroll(self, pages: int) -> None:
        log = self._waiting_box if self._waiting_box.waiting and self._waiting_box.max_scroll_y else self._transcript
        log.scroll_relative(y=pages * log.size.height, animate=False)

    async def _send(self, request: Request[Any]) -> bool:
        try:
            await self._daemon.call(request)
        except Refusal as error:
            self._write(lines.plain(f"barry: {error}", "red"))
            return False
        return True

    async def _follow(self) -> None:
        while True:
            try:
                if not await self._catch_up():
                    self.exit()
                    return
            except Refusal as error:
                self._heading.update(lines.plain(f"Waiting: {error}", "yellow"))
            await asyncio.sleep(_POLL_SECONDS)

    async def _catch_up(self) -> bool:
        """Shows what is new, and returns whether the session is still live."""
        cursor, entries, decisions = self._cursor, list[TranscriptEntry](), list[AuditEntry]()
        while (page := await self._daemon.call(ReadTranscript(self._session, cursor))).entries:
            cursor = page.cursor
            entries += page.entries
        if SESSION_TOKEN not in os.environ:  # a session may neither read the audit nor approve
            calls = await self._daemon.call(ListWaiting())
            self._waiting_box.show([call for call in calls if call.session == self._session])
            decisions = await self._new_decisions()
        self._cursor = cursor
        self._ask_reasons |= {decision.reason for decision in decisions if decision.verdict == "ask"}
        additions = [(entry.time, lines.of_event(entry.event)) for entry in entries if not self._repeats_an_ask(entry)]
        additions += ((decision.time, lines.of_decision(decision)) for decision in decisions)
        for _, text in sorted(additions, key=lambda addition: addition[0]):
            if text:
                self._write(text)
        self._heading.update(lines.of_session(page.session))
        return page.session.status == "running"

    def _repeats_an_ask(self, entry: TranscriptEntry) -> bool:
        """A call that waits is shown as its verdict and its box, so a notice that repeats the reason is left out."""
        return isinstance(entry.event, Noticed) and any(reason in entry.event.text for reason in self._ask_reasons)

    async def _new_decisions(self) -> list[AuditEntry]:
        request, decisions = ReadLatest(self._session, after=self._last_decision, limit=1000), list[AuditEntry]()
        while page := await self._daemon.call(request):
            decisions += page
            request = replace(request, before=page[-1].id)
        self._last_decision = decisions[0].id if decisions else self._last_decision
        return decisions[::-1]

    def _write(self, text: Text) -> None:
        self._transcript.write(text, scroll_end=self._transcript.is_vertical_scroll_end)
