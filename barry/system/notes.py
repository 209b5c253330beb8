"""Notes for the agent from the parts of Barry that can't speak to it. They go out with its next command's result."""

from contextlib import suppress
from pathlib import Path

_FILE = "notes"


def leave_note(session_folder: Path, text: str) -> None:
    with suppress(OSError), (session_folder / _FILE).open("a", errors="replace") as file:
        file.write(f"{text}\n")


def has_notes(session_folder: Path) -> bool:
    return (session_folder / _FILE).exists()


def take_notes(session_folder: Path) -> str:
    with suppress(OSError):
        taken = (session_folder / _FILE).rename(session_folder / f"{_FILE}.taken")
        return "\n".join(dict.fromkeys(taken.read_text(errors="replace").splitlines()))
    return ""
