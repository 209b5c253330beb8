"""Rows as a Markdown table."""

from bench.measure import Figure, Row, Target

HEADING = "| Path | p50 | p99 | Against | p50 | p99 | Ratio | Target |\n|---|--:|--:|---|--:|--:|--:|---|"


def line(row: Row) -> str:
    theirs = (row.theirs.name, *_percentiles(row.theirs), _ratio(row)) if row.theirs else ("",) * 4
    target = f"{_demand(row.target, row.ours)}: {'met' if row.is_met else '**missed**'}" if row.target else ""
    return f"| {' | '.join((row.ours.name, *_percentiles(row.ours), *theirs, target))} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _percentiles(figure: Figure) -> tuple[str, str]:
    return f"{_number(figure.p50)} {figure.unit}", _number(figure.p99) if figure.p99 else ""


def _ratio(row: Row) -> str:
    is_a_cost = row.target.kind != "times better" if row.target else row.advantage < 1
    if is_a_cost:
        return f"costs {_number(1 / row.advantage)}x"
    return f"{_number(row.advantage)}x better" if row.advantage >= 1 else f"{_number(row.advantage)} of it"


def _demand(target: Target, figure: Figure) -> str:
    return {
        "times better": f"{target.limit:g}x" if target.limit >= 1 else f"{target.limit:g} or {target.enough:,}",
        "times as much": f"at most {target.limit:g}x",
        "p50": f"at most {target.limit:g}",
        "p99": f"p99 under {target.limit:g} {figure.unit}",
    }[target.kind]
