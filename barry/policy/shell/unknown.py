"""Text that can't be known beforehand.

An expanded word is an ordinary string with a NUL wherever its text is unknown. No real argument can hold a
NUL, so a command can't forge the placeholder, and it survives joining and slicing.
"""

UNKNOWN = "\0"
UNKNOWN_WORDS = UNKNOWN * 2
"""Unknown and unquoted, so the shell may split it into several words."""
ELLIPSIS = "…"
"""Takes the place of unknown text in a path or a message."""


def is_opaque(word: str) -> bool:
    """Whether nothing at all is known of the word."""
    return UNKNOWN in word and not word.strip(UNKNOWN)


def could_be(word: str, text: str) -> bool:
    if UNKNOWN not in word:
        return word == text
    return text.startswith(word.partition(UNKNOWN)[0]) and text.endswith(word.rpartition(UNKNOWN)[2])


def with_ellipses(word: str) -> str:
    return word.replace(UNKNOWN_WORDS, ELLIPSIS).replace(UNKNOWN, ELLIPSIS)
