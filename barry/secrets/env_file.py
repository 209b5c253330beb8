"""An identity's `.env`."""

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
_SLIPS = {  # what comes along from a word processor or a web page, and would pass for part of an unquoted value
    r"[^=]*=\s*[\u2018\u201a\u201c\u201e]": "has curly quotes; use straight ones",
    rf"[^'\"#]*[{_INVISIBLE}]": "has an invisible character; type the line again",
}
_writing = threading.Lock()  # two writers would each save the file without the other's value


def read(path: Path, key: str) -> str | None:
    """`${X}` is never expanded: it would take values from the daemon's environment."""
    entries = _entries(path)
    for entry in [it for it in entries if it.key and it.key.strip(_INVISIBLE) == key][-1:]:
        if slip := next((words for pattern, words in _SLIPS.items() if re.match(pattern, entry.original.string)), None):
            raise Refusal(f"{path}:{_line_of(entry)} {slip}.")
    return _value_in(entries, key, path)


def write(path: Path, key: str, value: str) -> None:
    """dotenv's own `set_key` leaves its draft, secrets and all, beside the file when the disk is full."""
    quote = '"' if "\r" in value else "'"  # only an escape keeps a carriage return from being read as a line's end
    line = f"{key}={quote}{value.translate(_ESCAPES[quote])}{quote}\n"
    with _writing:
        entries = _entries(path)
        text = "".join(_replaced(it, line) if it.key == key else it.original.string for it in entries)
        if all(it.key != key for it in entries):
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
    """A broken line matters if it names the key, or may be hiding it."""
    value = {entry.key: entry.value for entry in entries}.get(key)
    sets_key = re.compile(rf"^[^\S\n]*(export\s+)?{re.escape(key)}\s*=", re.MULTILINE)
    for entry in entries:
        if entry.error and (value is None or sets_key.search(entry.original.string)):
            raise Refusal(f"{path}:{_line_of(entry)} is not a `NAME=value` line; check its quotes.")
    return value


def _line_of(entry: Binding) -> int:
    return entry.original.line + _lead(entry).count("\n")


def _lead(entry: Binding) -> str:
    """The blank lines and indentation before it."""
    return entry.original.string.removesuffix(entry.original.string.lstrip())


def _replaced(entry: Binding, line: str) -> str:
    is_exported = entry.original.string.split()[0] == "export"
    return _lead(entry) + (f"export {line}" if is_exported else line)
