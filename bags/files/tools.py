"""Barry's file tools. The guards judge each path before a tool runs; the searches ask about every file."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import re2
from msgspec import Meta
from wcmatch import glob as wildcards

from barry import Context, ReadPath, ToolError, WritePath, tool

MOST_BYTES = 10 << 20
MOST_CHARACTERS = 100_000
MOST_RESULTS = 500
LONGEST_LINE = 2000
NEVER_SEARCHED = {".git", "node_modules", ".venv", "__pycache__"}
IGNORE_SYNTAX = wildcards.GLOBSTAR | wildcards.DOTGLOB
GLOB_SYNTAX = IGNORE_SYNTAX | wildcards.BRACE | wildcards.MATCHBASE

Count = Annotated[int, Meta(ge=1)]

writing = threading.Lock()  # agents send several edits to one file at once


@tool(access="read")
def read(path: ReadPath, offset: Count = 1, limit: Count = 2000, numbered: bool = False) -> str:
    """Read a text file: up to `limit` lines, starting at line `offset`. `numbered` puts its number before each."""
    if b"\0" in (content := _bytes_of(path))[:8000]:
        raise ToolError(f"{path} is not UTF-8 text ({len(content):,} bytes).")
    lines = [line.decode(errors="replace") for line in content.splitlines(keepends=True)]
    if offset > max(len(lines), 1):
        raise ToolError(f"{path} has only {len(lines)} lines.")
    shown, room = list[str](), MOST_CHARACTERS
    for number, line in enumerate(lines[offset - 1 : offset - 1 + limit], offset):
        if shown and len(line) > room:
            break
        text = line if len(line) <= room else f"{line[:room]}[{len(line) - room:,} characters of this line cut]\n"
        shown.append(f"{number}\t{text}" if numbered else text)
        room -= len(line)
    end = offset - 1 + len(shown)
    more = f"\n[{len(lines) - end} more lines; continue at offset {end + 1}]" if len(lines) > end else ""
    return "".join(shown) + more


@tool(access="write")
def write(path: WritePath, content: str) -> str:
    """Create or replace a file, and any folders that it needs."""
    if path.exists() and not path.is_file():
        raise ToolError(f"{path} is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing:
        return f"Wrote {path.write_bytes(content.encode())} bytes to {path}."


@tool(access="write")
def edit(path: WritePath, old_string: str, new_string: str, replace_all: bool = False) -> str:
    """Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set."""
    old, new = old_string.encode(), new_string.encode()
    with writing:
        content = _bytes_of(path)
        if b"\r\n" in content and b"\r" not in old + new:  # models write bare newlines whatever the file has
            crlf = old.replace(b"\n", b"\r\n")
            old, new = (crlf, new.replace(b"\n", b"\r\n")) if crlf in content else (old, new)
        count = content.count(old) if old else 0
        if count == 0:
            is_near = old.split() and b" ".join(old.split()) in b" ".join(content.split())
            hint = "It is there with other whitespace. " if is_near else ""
            raise ToolError(f"`old_string` is not in {path}. {hint}Read the file, and copy the text exactly.")
        if count > 1 and not replace_all:
            raise ToolError(f"`old_string` occurs {count} times. Add the lines around it, or set `replace_all`.")
        path.write_bytes(content.replace(old, new))
    return f"Replaced {count} in {path}."


@tool(access="read")
def glob(pattern: str, context: Context, path: ReadPath = Path("."), ignored: bool = False) -> str:
    """List the files under `path` that match a glob, such as `*.py` or `src/**/*.{ts,tsx}`.

    What .gitignore names is left out, unless `ignored` is set.
    """
    return _listing(_shown(file, context) for file in _readable_files(path, pattern, context, ignored))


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
    """
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    try:
        expression = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        raise ToolError(f"`pattern` is not a valid regular expression: {error}") from None

    def matches_in(file: Path) -> list[str]:
        content = _bytes_of(file).replace(b"\r\n", b"\n")
        if b"\0" in content or not expression.search(content):  # far quicker than line by line
            return []
        lines, name = content.removesuffix(b"\n").split(b"\n"), _shown(file, context)
        hits = {index for index, line in enumerate(lines) if expression.search(line)}
        if names_only:
            return [name] if hits else []
        near = {index for hit in hits for index in range(max(hit - around, 0), min(hit + around + 1, len(lines)))}
        return [
            (":" if index in hits else "-").join(
                [name, str(index + 1), lines[index][:LONGEST_LINE].decode(errors="replace")]
            )
            for index in sorted(near)
        ]

    def matches() -> Iterator[str]:
        for file in _readable_files(path, glob, context, ignored):
            with suppress(OSError, ToolError):
                yield from matches_in(file)

    return _listing(matches())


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


def _files_under(top: Path, workspace: Path, ignored: bool) -> Iterator[str]:
    above = [folder for folder in reversed(top.parents) if folder.is_relative_to(workspace) and not ignored]
    inherited = {str(top): [rule for folder in above for rule in _ignore_rules(folder)]}
    for folder, folders, names in os.walk(top):
        rules = inherited.pop(folder) + ([] if ignored or ".gitignore" not in names else _ignore_rules(Path(folder)))
        kept = set(folders) - NEVER_SEARCHED
        folders[:] = sorted(it for it in kept if not _is_ignored(os.path.join(folder, it), rules, is_folder=True))
        inherited |= {os.path.join(folder, name): rules for name in folders}
        files = (os.path.join(folder, name) for name in sorted(names))
        yield from (file for file in files if not _is_ignored(file, rules, is_folder=False))


def _readable_files(top: Path, pattern: str, context: Context, ignored: bool) -> list[Path]:
    if not top.exists():
        raise ToolError(f"{top} is not there.")
    inside = os.path.join(top, "")
    if (pattern := pattern.removeprefix(inside).removeprefix("./")).startswith(("/", "../", "~/")):
        raise ToolError("A glob starts from `path`. Give the folder there, and the rest as the glob.")
    matcher = wildcards.compile(pattern, flags=GLOB_SYNTAX)
    every = _files_under(top, context.workspace, ignored)
    found = [top] if top.is_file() else [Path(file) for file in every if matcher.match(file.removeprefix(inside))]
    rulings = context.check_all({"read": file} for file in found)
    return [file for file, ruling in zip(found, rulings, strict=True) if ruling.allowed]


def _bytes_of(path: Path) -> bytes:
    if path.is_dir():
        raise ToolError(f"{path} is a folder. `glob` lists its files.")
    if not path.is_file():
        raise ToolError(f"{path} is {'not a regular file' if path.exists() else 'not there'}.")
    if path.stat().st_size > MOST_BYTES:
        raise ToolError(f"{path} is over the limit of 10 MiB.")
    return path.read_bytes()


def _shown(file: Path, context: Context) -> str:
    return str(file.relative_to(context.workspace) if file.is_relative_to(context.workspace) else file)


def _listing(results: Iterable[str]) -> str:
    lines, room = list[str](), MOST_CHARACTERS
    for line in results:
        if len(lines) == MOST_RESULTS or (room := room - len(line)) < 0:
            return "\n".join([*lines, f"[cut at {len(lines)} results; narrow the search]"])
        lines.append(line)
    return "\n".join(lines) or "No matches."
