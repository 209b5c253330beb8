"""Prints data on stdout and notices on stderr, with colour and aligned tables only on a terminal.

All text passes through `printable`, since much of it was written by an agent or came with a repository.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence

import asyncclick as click
import msgspec

from barry.cli.shared import options
from barry.wording import printable

FAILED = 1
EXIT_STATUS = {"allow": 0, "deny": 3, "ask": 4}

_COLOURS = {
    **dict.fromkeys(("allow", "active", "running", "succeeded", "ok"), "green"),
    **dict.fromkeys(("ask", "restarting", "warning", "queued", "paused", "missed", "skipped"), "yellow"),
    **dict.fromkeys(("deny", "failed", "problem", "broken"), "red"),
}

Cell = str | int | Sequence[str] | None


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def echo(text: str = "", *, label: str = "") -> None:
    """`label` is a verdict or a state, to go before the text."""
    if label in _COLOURS and wants_colour():
        label = click.style(label, fg=_COLOURS[label], bold=True)
    print(f"{label}: {printable(text)}" if label else printable(text), flush=True)


def notice(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notice(f"warning: {warning}")


def show_json(value: object, *, one_line: bool = False) -> None:
    indent = 2 if sys.stdout.isatty() and not one_line else None
    print(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=indent), flush=True)


def show_json_or_text(value: object, text: str) -> None:
    if options.current().json:
        show_json(value)
    else:
        echo(text)


def cell(value: Cell) -> str:
    """A value as one line of text, with no tab in it."""
    text = "" if value is None else str(value) if isinstance(value, str | int) else ", ".join(value)
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def aligned(fields: Mapping[str, Cell]) -> str:
    """`name  value` lines, for the fields that have a value."""
    width = max(map(len, fields))
    return "\n".join(f"{name:<{width}}  {cell(value)}" for name, value in fields.items() if value)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, if_empty: str = "") -> None:
    """In a pipe, the rows are tab-separated and have no headings."""
    lines = [[cell(value) for value in row] for row in rows]
    if not lines:
        if if_empty:
            notice(if_empty)
    elif sys.stdout.isatty():
        _draw_table(headings, lines)
    else:
        print("\n".join(map("\t".join, lines)), flush=True)


def show_list(values: object, headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, if_empty: str = "") -> None:
    """Prints `values` under `--json`, and otherwise a table of `rows`."""
    if options.current().json:
        show_json(values)
    else:
        show_table(headings, rows, if_empty=if_empty)


def _draw_table(headings: Sequence[str], lines: list[list[str]]) -> None:
    from rich.console import Console  # slow to import, and a pipe has no use for it
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(heading.upper(), overflow="fold") for heading in headings), box=None, pad_edge=False)
    for line in lines:
        table.add_row(*(Text(text, _COLOURS.get(text, "")) for text in line))
    Console().print(table)
