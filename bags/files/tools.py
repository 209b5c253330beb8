"""Barry's file tools. The guards judge each path before a tool runs; the searches ask about every file."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import re2
from msgspec import Meta
from wcmatch import glob as wildcards

from barry import Context, ReadPath, ToolError, WritePath, tool

MOST_BYTES = 10 << 20
MOST_RESULTS = 500
LONGEST_LINE = 2000
NEVER_SEARCHED = {".git", "node_modules", ".venv", "__pycache__"}
GLOB_SYNTAX = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB | wildcards.MATCHBASE

Count = Annotated[int, Meta(ge=1)]


@tool(access="read")
def read(path: ReadPath, offset: Count = 1, limit: Count = 2000) -> str:
    """Read a text file: up to `limit` lines, starting at line `offset`."""
    lines = _bytes_of(path).decode(errors="replace").splitlines(keepends=True)
    end = offset - 1 + limit
    more = f"\n[{len(lines) - end} more lines; continue at offset {end + 1}]" if len(lines) > end else ""
    return "".join(lines[offset - 1 : end]) + more


@tool(access="write")
def write(path: WritePath, content: str) -> str:
    """Create or replace a file, and any folders that it needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return f"Wrote {path.write_bytes(content.encode())} bytes to {path}."


@tool(access="write")
def edit(path: WritePath, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set."""
    content, old, new = _bytes_of(path), old_string.encode(), new_string.encode()
    if b"\r\n" in content and b"\r" not in old + new:  # models write bare newlines whatever the file has
        crlf = old.replace(b"\n", b"\r\n")
        old, new = (crlf, new.replace(b"\n", b"\r\n")) if crlf in content else (old, new)
    count = content.count(old) if old else 0
    if count == 0:
        raise ToolError(f"`old_string` is not in {path}. Read the file, and copy the text exactly.")
    if count > 1 and not replace_all:
        raise ToolError(f"`old_string` occurs {count} times. Add the lines around it, or set `replace_all`.")
    path.write_bytes(content.replace(old, new))
    return f"Replaced {count} in {path}."


@tool(access="read")
def glob(pattern: str, context: Context, path: ReadPath = Path(".")) -> str:
    """List the files under `path` that match a glob, such as `*.py` or `src/**/*.{ts,tsx}`."""
    return _listing(_shown(file, context) for file in _readable_files(path, pattern, context))


@tool(access="read")
def grep(pattern: str, context: Context, path: ReadPath = Path("."), glob: str = "*", ignore_case: bool = False) -> str:
    """Search the files under `path` for a regular expression (RE2). `glob` narrows the files."""
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    try:
        expression = re2.compile(pattern, options)
    except re2.error as error:
        raise ToolError(f"`pattern` is not a valid regular expression: {error}") from None

    def matches() -> Iterator[str]:
        for file in _readable_files(path, glob, context):
            try:
                content = _bytes_of(file)
            except (OSError, ToolError):
                continue
            lines = () if b"\0" in content else content.decode(errors="replace").splitlines()
            for number, line in enumerate(lines, 1):
                if expression.search(line):
                    yield f"{_shown(file, context)}:{number}:{line[:LONGEST_LINE]}"

    return _listing(matches())


def _bytes_of(path: Path) -> bytes:
    if not path.is_file():
        raise ToolError(f"{path} is {'not a regular file' if path.exists() else 'not there'}.")
    if path.stat().st_size > MOST_BYTES:
        raise ToolError(f"{path} is over the limit of 10 MiB.")
    return path.read_bytes()


def _readable_files(top: Path, pattern: str, context: Context) -> list[Path]:
    matcher = wildcards.compile(pattern, flags=GLOB_SYNTAX)
    found = [top] if top.is_file() else []
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - NEVER_SEARCHED)
        files = (Path(folder, name) for name in sorted(names))
        found += (file for file in files if matcher.match(str(file.relative_to(top))))
    rulings = context.check_all({"read": file} for file in found)
    return [file for file, ruling in zip(found, rulings, strict=True) if ruling.allowed]


def _shown(file: Path, context: Context) -> str:
    return str(file.relative_to(context.workspace) if file.is_relative_to(context.workspace) else file)


def _listing(results: Iterator[str]) -> str:
    lines = list(islice(results, MOST_RESULTS + 1))
    if len(lines) > MOST_RESULTS:
        lines[-1] = f"[cut at {MOST_RESULTS} results; narrow the search]"
    return "\n".join(lines) or "No matches."
