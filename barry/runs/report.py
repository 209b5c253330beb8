"""A report as text, for a terminal or a notice."""

from collections.abc import Iterator

from barry.protocol.report import Report, ReportedRun
from barry.wording import counted, in_dollars

_LONGEST_LINE = 300


def report_as_text(report: Report) -> str:
    more_failed = report.counts.get("failed", 0) - len(report.failed)
    sections = {
        "Failed": [
            *(line for run in report.failed for line in _failure(run)),
            *[f"and {more_failed:,} more: `barry action runs`"] * (more_failed > 0),
        ],
        "Missed": [f"{it.schedule}: {counted(it.count, 'slot')} {it.outcome}" for it in report.missed],
        "Waiting": [f"{_one_line(it.subject or it.tool)}: `barry approve {it.id}`" for it in report.waiting],
        "Done": [f"{_name_of(run)}: {', '.join(work_of(run)) or run.status}" for run in report.done],
        "Denied": [
            f"{', '.join(it.bounds) or 'Barry'}: {counted(it.count, 'call')}, the latest `{_one_line(it.latest)}`"
            for it in report.denials
        ],
        "Not shown": report.problems,
    }
    paragraphs = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([*paragraphs, _totals(report)])


def work_of(run: ReportedRun) -> Iterator[str]:
    yield from [run.status] * (run.status == "cancelled")
    yield from [f"branch {run.branch}"] * bool(run.branch)
    yield from (f"pull request {it}" for it in run.pull_requests)
    yield from [f"{counted(run.files_changed or 0, 'file')} changed"] * bool(run.files_changed)
    yield from ["cost unknown"] if run.cost_usd is None else [in_dollars(run.cost_usd)] * bool(run.cost_usd)


def _failure(run: ReportedRun) -> Iterator[str]:
    yield f"{_name_of(run)}: {_one_line(run.error or '')}"
    yield "  " + "; ".join(filter(None, [", ".join(work_of(run)), f"see `barry action logs {run.id[:8]}`"]))


def _totals(report: Report) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in report.counts.items())
    if not counts:
        return f"No runs since {report.since}."
    unknown = f"unknown for {counted(report.runs_of_unknown_cost, 'run')}" if report.runs_of_unknown_cost else ""
    known = in_dollars(report.cost_usd) if report.cost_usd or not unknown else ""
    cost = ", and ".join(filter(None, (known, unknown)))
    return f"Runs since {report.since}: {counts}. Tokens: {report.tokens:,}. Cost: {cost}."


def _name_of(run: ReportedRun) -> str:
    return f"{run.schedule or run.action} ({run.id[:8]})"


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
