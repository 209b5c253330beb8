"""Barry's file tools. The guards judge each path before a tool runs; the searches ask about every file."""

import os
import threading
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

import re2
from msgspec import Meta
from wcmatch import glob as wildcards

from barry import Context, ReadPath, ToolError, WritePath, tool
from barry.system.user_files import save
from barry.wording import counted

MOST_EDITED_BYTES = 10 << 20
MOST_LINE_BYTES = 64 << 20
BLOCK_BYTES = 1 << 20
BINARY_SAMPLE_BYTES = 8000  # as git: a file is binary if there is a NUL this near its start
MOST_CHARACTERS = 100_000
MOST_RESULTS = 500
MOST_NAMES_IN_A_NOTE = 10
LONGEST_LINE = 2000
NEVER_SEARCHED = {".git", "node_modules", ".venv", "__pycache__"}
IN_GITIGNORE = "in .gitignore; set `ignored` to include"
IGNORE_SYNTAX = wildcards.GLOBSTAR | wildcards.DOTGLOB
GLOB_SYNTAX = IGNORE_SYNTAX | wildcards.BRACE | wildcards.MATCHBASE

Count = Annotated[int, Meta(ge=1)]

writing = threading.Lock()  # agents send several edits to one file at once


@tool(access="read")
def read(path: ReadPath, offset: Count = 1, limit: Count = 2000, numbered: bool = False) -> str:
    """Read a text file: up to `limit` lines, starting at line `offset`. `numbered` puts its number before each."""
    lines, total, size = list[bytes](), 0, 0
    with _open_file(path) as file:
        if _is_binary(file):
            raise ToolError(f"{path} is not UTF-8 text ({path.stat().st_size:,} bytes).")
        try:
            for block in _blocks_of(file):
                first, total = total, total + _count_lines(block)
                # Four bytes to a character is the most, so this keeps all that could be shown.
                if total >= offset and len(lines) < limit and size <= 4 * MOST_CHARACTERS:
                    in_range = _lines_in(block)[max(offset - 1 - first, 0) :][: limit - len(lines)]
                    lines, size = lines + in_range, size + sum(map(len, in_range))
        except LineTooLong:
            raise ToolError(f"Line {total + 1} of {path} is over the limit of 64 MiB.") from None
    if offset > max(total, 1):
        raise ToolError(f"{path} has only {total} lines.")
    shown, room, has_bad_bytes = list[str](), MOST_CHARACTERS, False
    for number, raw in enumerate(lines, offset):
        if len(line := raw.decode(errors="replace")) > room and shown:
            break
        text = line if len(line) <= room else f"{line[:room]}[{len(line) - room:,} characters of this line cut]\n"
        shown.append(f"{number}\t{text}" if numbered else text)
        room -= len(line)
        has_bad_bytes |= line.encode() != raw
    end = offset - 1 + len(shown)
    bad_bytes = "\n[bytes that are not UTF-8 are shown as \ufffd]" if has_bad_bytes else ""
    more = f"\n[{total - end} more lines; continue at offset {end + 1}]" if total > end else ""
    return "".join(shown) + bad_bytes + more


@tool(access="write")
def write(path: WritePath, content: str, exact: bool = False) -> str:
    """Create or replace a file, and any folders that it needs.

    A file that had CRLF line endings or a byte-order mark keeps them, unless `exact` is set.
    """
    if path.exists() and not path.is_file():
        raise ToolError(f"{path} is not a regular file.")
    data, kept = content.encode(), list[str]()
    with writing:
        if data and not exact and path.exists():
            with _open_file(path) as file:
                start = b"" if _is_binary(file) else file.read(BLOCK_BYTES)
            if b"\n" in data and b"\r" not in data and _uses_crlf(start):
                data = data.replace(b"\n", b"\r\n")
                kept.append("CRLF line endings")
            if start.startswith(BOM_UTF8) and not data.startswith(BOM_UTF8):
                data = BOM_UTF8 + data
                kept.append("byte-order mark")
        _save(path, data)
    note = f" It keeps its {' and '.join(kept)}; set `exact` to write the content as given." if kept else ""
    return f"Wrote {len(data)} bytes to {path}.{note}"


@tool(access="write")
def edit(path: WritePath, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace exact text in a file of up to 10 MiB. `old_string` must occur once, unless `replace_all` is set."""
    old, new = old_string.encode(), new_string.encode()
    with writing:
        content = _bytes_of(path)
        mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        content, old, new = (it.removeprefix(mark) for it in (content, old, new))
        if b"\r" not in old + new:  # models write bare newlines whatever the file has
            old, new = _with_line_endings_of(content, old, new)
        count = content.count(old) if old else 0
        if count == 0:
            is_near = old.split() and b" ".join(old.split()) in b" ".join(content.split())
            hint = "It is there with other whitespace. " if is_near else ""
            raise ToolError(f"`old_string` is not in {path}. {hint}Read the file, and copy the text exactly.")
        if count > 1 and not replace_all:
            raise ToolError(f"`old_string` occurs {count} times. Add the lines around it, or set `replace_all`.")
        _save(path, mark + content.replace(old, new))
    return f"Replaced {count} in {path}."


@tool(access="read")
def glob(pattern: str, context: Context, path: ReadPath = Path("."), ignored: bool = False) -> str:
    """List the files under `path` that match a glob, such as `*.py` or `src/**/*.{ts,tsx}`.

    What .gitignore names is left out, unless `ignored` is set. Notes in brackets say what was left out.
    """
    skipped = Skipped(context)
    files = _readable_files(path, pattern, context, ignored, skipped)
    return _listing((_display_path(file, context) for file in files), skipped)


@tool(access="read")
def grep(
    pattern: str,
    context: Context,
    path: ReadPath = Path("."),
    glob: str = "*",
    ignore_case: bool = False,
    around: Annotated[int, Meta(ge=0, le=50)] = 0,
    names_only: bool = False,
    ignored: bool = False,
) -> str:
    """Search the files under `path` for a regular expression (RE2). `glob` narrows the files.

    `around` adds that many lines on each side of a match. What .gitignore names is left out, unless `ignored` is set.
    Notes in brackets say what was left out.
    """
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    try:
        expression = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        raise ToolError(f"`pattern` is not a valid regular expression: {error}") from None
    skipped = Skipped(context)

    def matches_in(path: Path) -> Iterator[str]:
        name = _display_path(path, context)
        with _open_file(path) as file:
            if _is_binary(file):
                skipped.add("binary or UTF-16", path)
                return
            for number, line, match_start in _matching_lines(file, expression, 0 if names_only else around):
                if names_only:
                    yield name
                    return
                yield ("-" if match_start is None else ":").join([name, str(number), _excerpt(line, match_start or 0)])

    def matches() -> Iterator[str]:
        for file in _readable_files(path, glob, context, ignored, skipped):
            try:
                yield from matches_in(file)
            except LineTooLong:
                skipped.add("from a line of over 64 MiB onwards", file)
            except ToolError:
                skipped.add("not a regular file", file)
            except OSError as error:
                skipped.add(str(error.strerror).lower(), file)

    return _listing(matches(), skipped)


# Reading


class LineTooLong(Exception):
    """A line would take too much memory."""


def _open_file(path: Path) -> BinaryIO:
    if path.is_dir():
        raise ToolError(f"{path} is a folder. `glob` lists its files.")
    if not path.is_file():
        raise ToolError(f"{path} is {'not a regular file' if path.exists() else 'not there'}.")
    return path.open("rb")


def _bytes_of(path: Path) -> bytes:
    with _open_file(path) as file:
        if path.stat().st_size > MOST_EDITED_BYTES:
            raise ToolError(f"{path} is over the limit of 10 MiB.")
        return file.read()


def _is_binary(file: BinaryIO) -> bool:
    sample = file.read(BINARY_SAMPLE_BYTES)
    file.seek(0)
    return b"\0" in sample


def _blocks_of(file: BinaryIO) -> Iterator[bytes]:
    """Whole lines, about a block of them at a time, so that a file of any size fits. A byte-order mark is left out."""
    block = file.read(BLOCK_BYTES).removeprefix(BOM_UTF8)
    while block:
        if len(rest_of_line := file.readline(MOST_LINE_BYTES + 1)) > MOST_LINE_BYTES:
            if whole_lines := block[: block.rfind(b"\n") + 1]:
                yield whole_lines
            raise LineTooLong
        yield block + rest_of_line
        block = file.read(BLOCK_BYTES)


def _count_lines(block: bytes) -> int:
    return block.count(b"\n") + (not block.endswith(b"\n"))


def _lines_in(block: bytes) -> list[bytes]:
    """With their endings. Only LF ends a line, as for git and grep."""
    return BytesIO(block).readlines()


def _matching_lines(file: BinaryIO, expression: Any, around: int) -> Iterator[tuple[int, bytes, int | None]]:
    """Each line's number and text, and where in it the match starts. That is None for a line `around` a match."""
    before: deque[tuple[int, bytes, None]] = deque(maxlen=around)
    number = shown_until = 0
    for block in _blocks_of(file):
        block = block.replace(b"\r\n", b"\n")
        first, number = number + 1, number + _count_lines(block)
        if first > shown_until and not expression.search(block):  # far quicker than line by line
            last_lines = block.removesuffix(b"\n").rsplit(b"\n", around)[-around:] if around else []
            before.extend((at, line, None) for at, line in enumerate(last_lines, number + 1 - len(last_lines)))
            continue
        for at, line in enumerate(block.removesuffix(b"\n").split(b"\n"), first):
            if match := expression.search(line):
                yield from before
                yield at, line, match.start()
                before.clear()
                shown_until = at + around
            elif at <= shown_until:
                yield at, line, None
            else:
                before.append((at, line, None))


def _excerpt(line: bytes, match_start: int) -> str:
    """Of a long line, the part with the match."""
    start = max(min(match_start - LONGEST_LINE // 2, len(line) - LONGEST_LINE), 0)
    head, tail = (f"[{size:,} bytes cut]" if size > 0 else "" for size in (start, len(line) - start - LONGEST_LINE))
    return head + line[start : start + LONGEST_LINE].decode(errors="replace") + tail


# Writing


def _uses_crlf(text: bytes) -> bool:
    """Whether most of its lines end that way."""
    return 2 * text.count(b"\r\n") > text.count(b"\n")


def _with_line_endings_of(content: bytes, old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """`old` and `new` with the line endings that `content` has where `old` is."""
    if b"\n" in old:
        is_crlf = old.replace(b"\n", b"\r\n") in content
    elif (line_end := content.find(b"\n", max(content.find(old), 0))) >= 0:
        is_crlf = content.endswith(b"\r", 0, line_end)
    else:
        is_crlf = _uses_crlf(content)
    return (old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")) if is_crlf else (old, new)


def _save(path: Path, data: bytes) -> None:
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, data)
    except OSError as error:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise ToolError(f"{path} was not written: {error.strerror}.") from None


# Finding files


class Skipped:
    """What a search left out, by cause."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names: dict[str, list[str]] = {}
        self._unnamed: Counter[str] = Counter()

    def add(self, cause: str, path: Path, *, is_folder: bool = False) -> None:
        self._names.setdefault(cause, []).append(_display_path(path, self._context) + "/" * is_folder)

    def count(self, cause: str) -> None:
        """Count a file without naming it, since the guards denied it or weren't asked about it."""
        self._names.setdefault(cause, [])
        self._unnamed[cause] += 1

    def notes(self) -> Iterator[str]:
        for cause, names in self._names.items():
            parts = names[:MOST_NAMES_IN_A_NOTE]
            if len(names) > len(parts):
                parts.append(f"{len(names) - len(parts):,} more")
            if self._unnamed[cause]:
                parts.append(counted(self._unnamed[cause], "file"))
            yield f"[skipped {', '.join(parts)}: {cause}]"


class IgnoreRule(NamedTuple):
    """A line of a .gitignore. Git isn't asked, since a repository's settings can make it run a program."""

    folder: Path
    matcher: "wildcards.WcMatcher[str]"
    ignores: bool
    folders_only: bool


def _ignore_rules(folder: Path) -> list[IgnoreRule]:
    rules = []
    with suppress(OSError, ToolError):
        for line in map(str.rstrip, _bytes_of(folder / ".gitignore").decode("utf-8-sig", "replace").splitlines()):
            if (name := line.removeprefix("!").rstrip("/")) and not line.startswith("#"):
                matcher = wildcards.compile(name.lstrip("/") if "/" in name else f"**/{name}", flags=IGNORE_SYNTAX)
                rules.append(IgnoreRule(folder, matcher, not line.startswith("!"), line.endswith("/")))
    return rules


def _is_ignored(path: str, rules: list[IgnoreRule], *, is_folder: bool) -> bool:
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.matcher.match(path[len(str(rule.folder)) :].lstrip("/")):
            return rule.ignores
    return False


def _files_under(top: Path, workspace: Path, ignored: bool, skipped: Skipped) -> Iterator[tuple[str, bool]]:
    """Each file, with whether it is ignored."""

    def cannot_list(error: OSError) -> None:
        skipped.add(str(error.strerror).lower(), Path(error.filename), is_folder=True)

    def is_entered(folder: str, rules: list[IgnoreRule]) -> bool:
        if os.path.basename(folder) in NEVER_SEARCHED or os.path.islink(folder):
            skipped.add("searched only when given as `path`", Path(folder), is_folder=True)
        elif _is_ignored(folder, rules, is_folder=True):
            skipped.add(IN_GITIGNORE, Path(folder), is_folder=True)
        else:
            return True
        return False

    above = [folder for folder in reversed(top.parents) if folder.is_relative_to(workspace) and not ignored]
    inherited = {str(top): [rule for folder in above for rule in _ignore_rules(folder)]}
    for folder, folders, names in os.walk(top, onerror=cannot_list):
        rules = inherited.pop(folder) + ([] if ignored or ".gitignore" not in names else _ignore_rules(Path(folder)))
        folders[:] = [name for name in sorted(folders) if is_entered(os.path.join(folder, name), rules)]
        inherited |= {os.path.join(folder, name): rules for name in folders}
        files = (os.path.join(folder, name) for name in sorted(names))
        yield from ((file, _is_ignored(file, rules, is_folder=False)) for file in files)


def _readable_files(top: Path, pattern: str, context: Context, ignored: bool, skipped: Skipped) -> list[Path]:
    if not top.exists():
        raise ToolError(f"{top} is not there.")
    inside = os.path.join(top, "")
    if (pattern := pattern.removeprefix(inside).removeprefix("./")).startswith(("/", "../", "~/")):
        raise ToolError("A glob starts from `path`. Give the folder there, and the rest as the glob.")
    matcher = wildcards.compile(pattern, flags=GLOB_SYNTAX)
    matches = [] if top.is_dir() else [top]
    for file, is_ignored in () if matches else _files_under(top, context.workspace, ignored, skipped):
        if not matcher.match(file.removeprefix(inside)):
            continue
        if is_ignored:
            skipped.count(IN_GITIGNORE)
        else:
            matches.append(Path(file))
    readable = []
    for path, decision in zip(matches, context.check_all({"read": it} for it in matches), strict=True):
        if decision.allowed:
            readable.append(path)
        else:
            skipped.count("denied by this session's bounds")
    return readable


def _display_path(file: Path, context: Context) -> str:
    """A name that isn't UTF-8 would fail the whole result."""
    path = file.relative_to(context.workspace) if file.is_relative_to(context.workspace) else file
    return os.fsencode(path).decode(errors="backslashreplace")


def _listing(results: Iterable[str], skipped: Skipped) -> str:
    lines, room = list[str](), MOST_CHARACTERS
    for line in results:
        if len(lines) == MOST_RESULTS or (room := room - len(line)) < 0:
            lines.append(f"[cut at {len(lines)} results; narrow the search]")
            break
        lines.append(line)
    return "\n".join([*(lines or ["No matches."]), *skipped.notes()])
