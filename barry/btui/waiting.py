"""The box for a call that waits. The call can be allowed only once its last line has been on the screen."""

import time

from textual.widgets import RichLog

from barry.btui import lines
from barry.protocol.gate import Waiting

_READING_SECONDS = 0.5  # a key that was meant for the call before must not answer this one
_ANSWERS = "F5 allow once  ·  F6 allow for the session  ·  F8 deny"
_READ_ON = "PgDn to the end of the call to allow it  ·  F8 deny"


class WaitingBox(RichLog, can_focus=False):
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

    def show(self, every: list[Waiting]) -> None:
        """Called at each poll. A box that has just appeared has no width yet, so it is filled by the next call."""
        first = every[0] if every else None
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
        self.border_title = "Allow this call?" + (f" ({len(every) - 1} more waiting)" if len(every) > 1 else "")
        self.border_subtitle = _ANSWERS if self._end_was_seen else _READ_ON
