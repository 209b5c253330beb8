"""Wakes whoever waits for a change."""

import trio


class Bell:
    def __init__(self) -> None:
        self.next = trio.Event()
        """Set by the next ring. Take it before you look at the state, and no change in between is missed."""

    def ring(self) -> None:
        self.next.set()
        self.next = trio.Event()
