"""Small pieces of the sentences that Barry says to people."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_CHOICES_SHOWN = 12


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def first_few(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the near miss or else a short list of the choices."""
    known = sorted(choices)
    spellings = {form.lower(): name for name in known for form in (name.rpartition(":")[2], name)}
    near = [name for name in known if name.rpartition(":")[2] == wrong]
    near += [spellings[form] for form in get_close_matches(wrong[:100].lower(), spellings, n=1, cutoff=0.7)]
    if near:
        return f" Did you mean `{near[0]}`?"
    return f" Choose from {listed(known)}." if 0 < len(known) <= _CHOICES_SHOWN else ""


def printable(text: str) -> str:
    """Text that can't drive a terminal. Newlines and tabs stay."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.{min(power, 1)}f} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def in_dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.6f}".rstrip("0")


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", name).lower()
