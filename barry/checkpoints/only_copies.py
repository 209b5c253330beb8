"""Finds what a session made that may be all that is left of something of which no checkpoint has a copy."""

import os
import re
from contextlib import suppress

from barry.checkpoints.plan import Step, UndoPlan
from barry.checkpoints.timeline import Timeline
from barry.checkpoints.values import File, Key, LeftOut, Stash
from barry.system.stamps import made_at

_FILE_CLOCK_SECONDS = 2  # the coarsest tick of a file system's clock
_ARCHIVE = re.compile(rb"\.(?:tar|t?gz|t?bz2|t?xz|zst|zip|7z|rar)\Z")


def maybe_the_only_copies(plan: UndoPlan, timeline: Timeline, number: int, workspace: str) -> set[Key]:
    """After `mv data data.old`, with `data` ignored, the new files are the user's. So may an archive or a stash be."""
    last_events = (timeline.events[key][-1] for key in plan.lost)
    is_any_gone = any(isinstance(it.before, LeftOut) and it.after is None for it in last_events)
    began = timeline.checkpoints[number - 1].time - _FILE_CLOCK_SECONDS
    saved = {it.before.blob for events in timeline.events.values() for it in events[:1] if isinstance(it.before, File)}
    saved |= {step.target.blob for step in plan.steps if isinstance(step.target, File)}

    def was_moved_here(step: Step, path: bytes) -> bool:
        """A move keeps both of a file's times, while `cp -p` and `tar x` can set only the time of its last change."""
        with suppress(OSError):
            if isinstance(step.current, File) and step.current.blob not in saved and os.lstat(path).st_mtime < began:
                return is_any_gone or (made_at(path) or began) < began
        return False

    files = (it for it in plan.steps if it.key.kind == "file")
    moved = {it.key for it in files if was_moved_here(it, os.path.join(os.fsencode(workspace), it.key.name))}
    return moved | {it.key for it in plan.steps if is_any_gone and (_removes_an_archive(it) or _only_drops_stashes(it))}


def _removes_an_archive(step: Step) -> bool:
    is_a_new_file = step.key.kind == "file" and isinstance(step.current, File) and step.target is None
    return is_a_new_file and bool(_ARCHIVE.search(step.key.name))


def _only_drops_stashes(step: Step) -> bool:
    """A step that also brings a stash back must be done, since the undo takes that stash's changes out of the files."""
    kept = step.target.entries if isinstance(step.target, Stash) else ()
    return isinstance(step.current, Stash) and set(kept) < set(step.current.entries)
