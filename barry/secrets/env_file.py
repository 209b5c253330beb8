"""An identity's `.env`."""

from pathlib import Path

import dotenv
from dotenv.parser import parse_stream

from protocol.messages import Refusal

_LARGEST = 1 << 20


def read(path: Path, key: str) -> str | None:
    """`${X}` is never expanded: it would take values from the daemon's environment."""
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > _LARGEST:
            raise Refusal(f"{path} is over the limit of 1 MiB.")
        with path.open(encoding="utf-8-sig") as file:
            entries = list(parse_stream(file))
    except OSError as error:
        raise Refusal(f"{path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
    value = {entry.key: entry.value for entry in entries}.get(key)
    if value is None and (broken := next((entry for entry in entries if entry.error), None)):
        text = broken.original.string
        line = broken.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        raise Refusal(f"{path}:{line} is not a `NAME=value` line; check its quotes.")
    return value


def write(path: Path, key: str, value: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        path.touch(mode=0o600)
        dotenv.set_key(path.resolve(), key, value)
    except OSError as error:
        raise Refusal(f"{path} can't be written: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
