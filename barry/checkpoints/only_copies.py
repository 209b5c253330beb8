"""Finds what a session made that may be all that is left of something of which no checkpoint has a copy."""

import os
import re
from contextlib import suppress

from barry.checkpoints.plan import Step, UndoPlan
from barry.checkpoints.timeline import Timeline
from barry.checkpoints.values import STASH, File, Key, LeftOut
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

    def is_suspect(step: Step) -> bool:
        if not (step.key.kind == "file" and isinstance(step.current, File) and step.current.blob not in saved):
            return is_any_gone and step.key == STASH
        path = os.path.join(os.fsencode(workspace), step.key.name)
        with suppress(OSError):
            # A move keeps both of a file's times, while `cp -p` and `tar x` can set only the time of its last change.
            if os.lstat(path).st_mtime < began and (is_any_gone or (made_at(path) or began) < began):
                return True
        return is_any_gone and step.target is None and bool(_ARCHIVE.search(path))

    return {step.key for step in plan.steps if is_suspect(step)}
