"""The sizes past which a command is refused rather than read."""

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_BRACE_WORDS = 10_000
LONGEST_PATH = 4096
"""The kernel's own limit."""


class CommandTooLarge(Exception):
    """The message names the limit that was passed."""


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise CommandTooLarge(f"it has more than {MAX_DEPTH} nested levels")
    return depth + 1


def check_length(length: int, subject: str) -> None:
    if length > MAX_BYTES:
        raise CommandTooLarge(f"{subject} is longer than 1 MiB")
