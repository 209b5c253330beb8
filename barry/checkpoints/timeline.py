"""Works out from a workspace's journal what one session, or one run, changed. Nothing here touches the disk.

A checkpoint sees that something has changed, and not who changed it. A change is put down to the session that acted
last before it was found. What changes while every session waits for a prompt is taken to be the user's own work.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from barry.checkpoints.values import LISTED, Change, Checkpoint, File, Folder, Key, LeftOut, Version
from barry.protocol.messages import Refusal


class Event(NamedTuple):
    """One change, as this session's timeline sees it."""

    position: int
    """Of the checkpoint that found it, in the journal."""
    before: Version
    after: Version
    source: Literal["own", "undo", "meanwhile", "outside"]
    """`meanwhile`: the session was open, but it was waiting for a prompt, or another session had acted since."""
    other_sessions: tuple[str, ...]
    """The others that were at work."""


class Timeline:
    def __init__(self, journal: Sequence[Checkpoint], sessions: Collection[str]) -> None:
        """`sessions` is one session, or all of a run's."""
        self.events: defaultdict[Key, list[Event]] = defaultdict(list)
        self._journal, self._sessions = journal, sessions
        self._positions = [place for place, it in enumerate(journal) if it.session in sessions and it.kind in LISTED]
        open_sessions = set[str]()
        for position, checkpoint in enumerate(journal):
            is_own = bool(checkpoint.authors) and checkpoint.authors[0] in sessions
            source: Literal["own", "undo", "meanwhile", "outside"] = "meanwhile" if open_sessions else "outside"
            if is_own:
                source = "undo" if checkpoint.kind == "undone" else "own"
            others = tuple(id for id in checkpoint.authors if id not in sessions)
            for change in checkpoint.changes:
                self.events[change.key].append(Event(position, change.before, change.after, source, others))
            if checkpoint.session in sessions and checkpoint.kind == "start":
                open_sessions.add(checkpoint.session)
            elif checkpoint.kind == "end":
                open_sessions.discard(checkpoint.session)

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The ones that a user can name. The first is number 1."""
        return [self._journal[position] for position in self._positions]

    def position_of(self, number: int) -> int:
        if not 1 <= number <= len(self._positions):
            raise Refusal(f"there is no checkpoint {number}; they go from 1 to {len(self._positions)}.")
        return self._positions[number - 1]

    def changes(self, since: int = 1) -> Iterator[Change]:
        """The net effect of the session's own work since a checkpoint. An undo doesn't count."""
        start = self.position_of(since)
        for key in sorted(self.events):
            own = [it for it in self.events[key] if it.source == "own" and it.position > start]
            if own and own[0].before != own[-1].after:
                yield Change(key, own[0].before, own[-1].after)

    def files_changed_by_checkpoint(self) -> list[int]:
        """For each of `checkpoints`, how many files the session changed since the one before."""
        counts = [0] * (len(self._positions) + 1)
        for key, events in self.events.items():
            own = (it for it in events if it.source == "own" and is_file_change(key, it))
            for index in {bisect_left(self._positions, event.position) for event in own}:
                counts[index] += 1
        return counts[:-1]

    def files_changed_meanwhile(self) -> list[bytes]:
        sources = {key: {event.source for event in events} for key, events in self.events.items()}
        keys = (key for key, found in sources.items() if "meanwhile" in found and "own" not in found)
        return sorted(key.name for key in keys if any(is_file_change(key, it) for it in self.events[key]))

    def irreversible(self, since: int = 1) -> list[str]:
        later = (it for it in self._journal[self.position_of(since) :] if it.session in self._sessions)
        return [*dict.fromkeys(text for checkpoint in later for text in checkpoint.irreversible)]


def is_file(version: Version) -> bool:
    """Whether a diff shows it. A file that is ignored isn't shown, as in git, though a large or denied one is."""
    return isinstance(version, File) or (
        isinstance(version, LeftOut) and version.reason != "ignored" and version.edition != 0
    )


def is_file_change(key: Key, change: Change | Event) -> bool:
    versions = (change.before, change.after)
    only_left_out = any(isinstance(it, LeftOut) and not is_file(it) for it in versions)
    return key.kind == "file" and any(map(is_file, versions)) and not only_left_out


def change_word(change: Change) -> Literal["added", "modified", "deleted"]:
    if change.before is None or isinstance(change.before, Folder):
        return "added"
    return "deleted" if change.after is None or isinstance(change.after, Folder) else "modified"
