"""The forms in which `barry audit` prints decisions. Each takes them a page at a time, so its memory stays flat."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from barry.cli.shared import options
from barry.cli.shared.output import cell, echo, notice, show_json, show_list, show_table
from barry.protocol.audit import Record, timestamp

_FIELDS = "session identity workspace cwd point tool subject arguments verdict reason bounds".split()


class Output:
    """A table."""

    def __init__(self) -> None:
        self._has_rows = False

    def add(self, records: Sequence[Record]) -> None:
        if records:
            self._print(records)
            self._has_rows = True
            sys.stdout.flush()

    def finish(self) -> None:
        if not self._has_rows:
            notice("No decisions match.")

    def _print(self, records: Sequence[Record]) -> None:
        rows = [(timestamp(r.time), r.session[:8], r.point, r.verdict, r.tool, r.subject, _reason(r)) for r in records]
        show_table(("time", "session", "point", "verdict", "tool", "call", "reason"), rows)


class _Lines(Output):
    def _print(self, records: Sequence[Record]) -> None:
        for it in records:
            parts = (timestamp(it.time), it.session[:8], it.point, it.tool, it.subject, _reason(it))
            echo("  ".join(map(cell, parts)).rstrip(), label=it.verdict)


class _JsonLines(Output):
    def _print(self, records: Sequence[Record]) -> None:
        for record in records:
            show_json(_fields_of(record), one_line=True)


class _JsonList(Output):
    def _print(self, records: Sequence[Record]) -> None:
        print(
            ",\n" if self._has_rows else "[", ",\n".join(json.dumps(_fields_of(it)) for it in records), sep="", end=""
        )

    def finish(self) -> None:
        print("]" if self._has_rows else "[]", flush=True)


class _Csv(Output):
    def __init__(self) -> None:
        super().__init__()
        self._writer = csv.writer(sys.stdout)
        self._writer.writerow(["time", *_FIELDS])

    def _print(self, records: Sequence[Record]) -> None:
        self._writer.writerows(map(_as_text, _fields_of(record).values()) for record in records)


class _Summary(Output):
    def __init__(self) -> None:
        super().__init__()
        self._counts = Counter[tuple[str, str, str]]()

    def _print(self, records: Sequence[Record]) -> None:
        self._counts.update((it.verdict, ", ".join(it.bounds), it.tool) for it in records)

    def finish(self) -> None:
        headings, rows = ("count", "verdict", "bounds", "tool"), [(n, *key) for key, n in self._counts.most_common()]
        show_list(
            [dict(zip(headings, row, strict=True)) for row in rows], headings, rows, if_empty="No decisions match."
        )


def output_for(form: str | None, *, follows: bool) -> Output:
    plain = (_JsonLines if follows else _JsonList) if options.current().json else _Lines if follows else Output
    return {"jsonl": _JsonLines, "csv": _Csv, "summary": _Summary}.get(form or "", plain)()


def _reason(record: Record) -> str:
    return "" if record.verdict == "allow" else record.reason


def _fields_of(record: Record) -> dict[str, Any]:
    return {"time": timestamp(record.time)} | {name: getattr(record, name) for name in _FIELDS}


def _as_text(value: Any) -> str:
    """A spreadsheet would run a cell that starts as a formula does, unless an apostrophe comes first."""
    text = cell(json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
