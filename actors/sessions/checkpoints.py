"""What `sessions.api` does with checkpoints: it reads a diff for the console, and saves the end of a killed session."""

from contextlib import suppress

from barry.checkpoints.review import NoCheckpoints, open_review
from barry.home import Home
from barry.protocol.checkpoints import LONGEST_PATCH, MOST_FILES_LISTED, Diff
from barry.protocol.messages import Refusal


def read_diff(home: Home, workspace: str | None, id: str) -> Diff:
    with suppress(NoCheckpoints), open_review(home, workspace or "/", id) as review:
        files, patch, notes = review.files(), review.patch(), review.notes()
        if len(patch) > LONGEST_PATCH or len(files) > MOST_FILES_LISTED:
            notes.append(f"This is only the start of the diff. `barry diff {id[:8]}` shows all {len(files):,} files.")
        return Diff(files[:MOST_FILES_LISTED], patch[:LONGEST_PATCH].decode(errors="replace"), notes)
    return Diff(notes=["There are no checkpoints, so what changed isn't known."])


def save_end_of_killed(home: Home, workspace: str, id: str) -> None:
    """At once, or the user's next edits would be taken for the session's. Opening a review takes that checkpoint."""
    with suppress(Refusal), open_review(home, workspace, id):
        pass
