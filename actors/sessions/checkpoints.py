"""What `sessions.api` does with checkpoints: the console's diff and undo, and the end of a killed session."""

import hashlib
from contextlib import suppress

from barry.checkpoints.plan import lines_of, name_of
from barry.checkpoints.review import NoCheckpoints, open_review
from barry.home import Home
from barry.protocol.checkpoints import LONGEST_PATCH, MOST_FILES_LISTED, Diff, UndoAnswer
from barry.protocol.messages import Refusal
from barry.wording import printable


def read_diff(home: Home, workspace: str | None, id: str) -> Diff:
    with suppress(NoCheckpoints), open_review(home, workspace or "/", id) as review:
        files, patch, notes = review.files(), review.patch(), review.notes()
        if len(patch) > LONGEST_PATCH or len(files) > MOST_FILES_LISTED:
            notes.append(f"This is only the start of the diff. `barry diff {id[:8]}` shows all {len(files):,} files.")
        return Diff(files[:MOST_FILES_LISTED], patch[:LONGEST_PATCH].decode(errors="replace"), notes)
    return Diff(notes=["There are no checkpoints, so what changed isn't known."])


def undo(home: Home, workspace: str | None, id: str, confirm: str | None) -> UndoAnswer:
    with open_review(home, workspace or "/", id) as review:
        if review.is_running:
            raise Refusal("it is still running. Stop it first.")
        plan = review.plan(1, [], force=False)
        shared = [f"warning: another session, {other[:8]}, was at work here too." for other in plan.shared]
        lines = [printable(line) for line in (*lines_of(plan), *shared, *review.beyond_reach(plan, 1))]
        if not plan.steps:
            return UndoAnswer([*lines, "There is nothing to undo."])
        if confirm != (digest := hashlib.sha256(ascii(plan.steps).encode()).hexdigest()):
            return UndoAnswer(["The workspace has changed, so this is the plan now:"] * bool(confirm) + lines, digest)
        is_partial = bool(plan.lost or review.irreversible(plan, 1))
        result, redo_number = review.undo(plan, 1, [], force=False)
    failures = [f"{name_of(key)} was not put back: {cause}." for key, cause in result.failures.items()]
    outcome = "The rest is done" if failures or is_partial else "Done"
    done = f"{outcome}. `barry undo {id[:8]} --to {redo_number}` takes this undo back."
    return UndoAnswer([*map(printable, (*result.notes, *failures)), done])


def save_end_of_killed(home: Home, workspace: str, id: str) -> None:
    """At once, or the user's next edits would be taken for the session's. Opening a review takes that checkpoint."""
    with suppress(Refusal), open_review(home, workspace, id):
        pass
