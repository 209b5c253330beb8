"""Lets any number of tasks wait for the next change to some state."""

import trio


class ChangeSignal:
    def __init__(self) -> None:
        self.next = trio.Event()
        """Set at the next change. Take this event before you read the state, so that you miss no change."""

    def notify_all(self) -> None:
        self.next.set()
        self.next = trio.Event()
