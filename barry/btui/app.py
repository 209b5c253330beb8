"""The session's own screen: its transcript with each verdict, the call that waits, and a line for the next turn."""

import asyncio
import os
from typing import Any

from msgspec.structs import replace
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Input, RichLog, Static

from barry.btui import lines
from barry.btui.daemon import Daemon
from barry.btui.runs import Runs
from barry.btui.waiting import WaitingBox
from barry.home import SESSION_TOKEN
from barry.protocol.audit import AuditEntry, ReadLatest
from barry.protocol.gate import Approve, ListWaiting
from barry.protocol.messages import Refusal, Request
from barry.protocol.sessions import InterruptTurn, ReadTranscript, SendTurn, StopSession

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
        self._heading, self._asking = Static(classes="heading"), WaitingBox()
        self._transcript = RichLog(wrap=True, min_width=20, max_lines=20_000, auto_scroll=False)
        self._transcript.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._transcript, self._asking)
        yield Input(placeholder="The next turn. /exit ends the session.", select_on_focus=False)
        yield Footer()

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def on_input_submitted(self, typed: Input.Submitted) -> None:
        text = typed.value.strip()
        if text and await self._send(StopSession(self._session) if text == "/exit" else SendTurn(self._session, text)):
            typed.input.clear()

    async def action_interrupt(self) -> None:
        await self._send(InterruptTurn(self._session))

    async def action_answer(self, allow: bool, for_session: bool) -> None:
        box = self._asking
        if box.waiting and len(self.screen_stack) == 1 and (box.may_allow if allow else box.may_deny):
            await self._send(Approve(box.waiting.id, allow, for_session))

    def action_runs(self) -> None:
        if len(self.screen_stack) == 1:
            self.push_screen(Runs(self._daemon))

    def action_scroll(self, pages: int) -> None:
        log = self._asking if self._asking.waiting and self._asking.max_scroll_y else self._transcript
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
        """Says whether the session is still live."""
        cursor, news = self._cursor, list[tuple[str, Text | None]]()
        while (page := await self._daemon.call(ReadTranscript(self._session, cursor))).entries:
            cursor = page.cursor
            news += ((entry.time, lines.of_event(entry.event)) for entry in page.entries)
        if SESSION_TOKEN not in os.environ:  # a session may neither read the audit nor approve
            self._asking.show([it for it in await self._daemon.call(ListWaiting()) if it.session == self._session])
            news += ((it.time, lines.of_decision(it)) for it in await self._new_decisions())
        self._cursor = cursor
        for _, text in sorted(news, key=lambda it: it[0]):
            if text:
                self._write(text)
        self._heading.update(lines.of_session(page.session))
        return page.session.status == "running"

    async def _new_decisions(self) -> list[AuditEntry]:
        request, found = ReadLatest(self._session, after=self._last_decision, limit=1000), list[AuditEntry]()
        while page := await self._daemon.call(request):
            found += page
            request = replace(request, before=page[-1].id)
        self._last_decision = found[0].id if found else self._last_decision
        return found[::-1]

    def _write(self, text: Text) -> None:
        self._transcript.write(text, scroll_end=self._transcript.is_vertical_scroll_end)
