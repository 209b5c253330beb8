"""Rows as a Markdown table, and as a chart."""

from collections.abc import Sequence
from pathlib import Path

from bench.measure import Figure, Row, Target

HEADING = "| Path | p50 | p99 | Against | p50 | p99 | Ratio | Target |\n|---|--:|--:|---|--:|--:|--:|---|"
_OURS, _THEIRS, _INK = "#1f6feb", "#b6bec8", "#24292f"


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


def draw(rows: Sequence[Row], path: Path) -> None:
    """Each path on which Barry has a peer to beat: its advantage as a bar, and its target as a mark."""
    import matplotlib
    from matplotlib.figure import Figure as Chart

    raced = [(it, it.theirs, it.target) for it in rows if it.theirs and it.target and it.target.kind == "times better"]
    raced = [entry for entry in reversed(raced) if entry[2].limit >= 1]
    chart = Chart(figsize=(9, 0.42 * len(raced) + 1), layout="constrained")
    axes = chart.add_subplot(xscale="log", xlim=(0.5, 1000), xlabel="times faster than the peer, at the median")
    labels = [f"{row.ours.name}\nagainst {peer.name}".replace("`", "") for row, peer, _ in raced]
    colours = [_OURS if row.is_met else _THEIRS for row, _, _ in raced]
    axes.barh(labels, [row.advantage - 1 for row, _, _ in raced], left=1, height=0.6, color=colours)
    axes.scatter([target.limit for _, _, target in raced], labels, marker="|", s=260, color=_INK, label="target")
    for place, (row, _, target) in enumerate(raced):
        axes.text(max(row.advantage, target.limit) * 1.08, place, f"{_number(row.advantage)}x", va="center")
    axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "barry"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
