"""Reads and writes one value in an identity's `.env` file."""

import io
import re
import threading
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from barry.protocol.messages import Refusal
from barry.system.user_files import save

_LARGEST = 1 << 20
_ESCAPES = {"'": str.maketrans({"\\": r"\\", "'": r"\'"}), '"': str.maketrans({"\\": r"\\", '"': r"\"", "\r": r"\r"})}
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
# An editor's curly quotes, or an invisible character from a web page, would be read as part of an unquoted value.
_MISREAD_LINE = re.compile(rf"[^=]*=\s*[\u2018\u201a\u201c\u201e]|[^'\"#]*[{_INVISIBLE}]")
_write_lock = threading.Lock()  # two writers would each save the file without the other's value


def read(path: Path, key: str) -> str | None:
    """`${X}` is never expanded: it would take values from the daemon's environment."""
    entries = _entries(path)
    last = next((entry for entry in reversed(entries) if entry.key and entry.key.strip(_INVISIBLE) == key), None)
    if last and _MISREAD_LINE.match(last.original.string):
        raise Refusal(f"{path}:{_line_of(last)} has curly quotes or an invisible character; type the line again.")
    return _value_in(entries, key, path)


def write(path: Path, key: str, value: str) -> None:
    """dotenv's own `set_key` leaves its draft, secrets and all, beside the file when the disk is full."""
    quote = '"' if "\r" in value else "'"  # only an escape keeps a carriage return from being read as a line's end
    line = f"{key}={quote}{value.translate(_ESCAPES[quote])}{quote}\n"
    with _write_lock:
        entries = _entries(path)
        text = "".join(_replaced(entry, line) if entry.key == key else entry.original.string for entry in entries)
        if all(entry.key != key for entry in entries):
            text += f"\n{line}" if text and not text.endswith("\n") else line
        if len(text.encode()) > _LARGEST:
            raise Refusal(f"{path} would be over the limit of 1 MiB.")
        # A quote left open further up could swallow the new line.
        if _value_in(list(parse_stream(io.StringIO(text))), key, path) != value:
            raise Refusal(f"{path} has a quote that is not closed, so nothing was changed.")
        try:
            path.parent.mkdir(exist_ok=True)
            save(path, text.encode(), new_mode=0o600)
        except OSError as error:
            raise Refusal(f"{path} can't be written: {error.strerror}.") from None


def _entries(path: Path) -> list[Binding]:
    try:
        if not path.exists():
            return []
        if not path.is_file():
            raise Refusal(f"{path} is not a regular file.")
        if path.stat().st_size > _LARGEST:
            raise Refusal(f"{path} is over the limit of 1 MiB.")
        with path.open(encoding="utf-8-sig") as file:
            return list(parse_stream(file))
    except OSError as error:
        raise Refusal(f"{path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None


def _value_in(entries: list[Binding], key: str, path: Path) -> str | None:
    """A broken line is an error only if it sets the key, or if no other line does."""
    value = {entry.key: entry.value for entry in entries}.get(key)
    sets_key = re.compile(rf"^[^\S\n]*(export\s+)?{re.escape(key)}\s*=", re.MULTILINE)
    for entry in entries:
        if entry.error and (value is None or sets_key.search(entry.original.string)):
            raise Refusal(f"{path}:{_line_of(entry)} is not a `NAME=value` line; check its quotes.")
    return value


def _line_of(entry: Binding) -> int:
    return entry.original.line + _leading_space(entry).count("\n")


def _leading_space(entry: Binding) -> str:
    """The blank lines and indentation before the entry."""
    return entry.original.string.removesuffix(entry.original.string.lstrip())


def _replaced(entry: Binding, line: str) -> str:
    is_exported = entry.original.string.split()[0] == "export"
    return _leading_space(entry) + (f"export {line}" if is_exported else line)
