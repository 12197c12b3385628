"""The report's charts, as SVG."""

import io
from collections import defaultdict
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate

STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "defectbench",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLOURS = {HELPS: "#1a7f4b", HARMS: "#b3261e"}


def _axes(height: float) -> Axes:
    return Figure((5.2, height), layout="constrained").subplots()


def _svg(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return buffer.getvalue()


def _half(estimate: Estimate) -> float:
    return 0.0 if estimate.high is None else estimate.high - estimate.mean


@matplotlib.rc_context(STYLE)
def gains(table: Table) -> bytes | None:
    rows = [(row.entry.method, row.over_real) for row in table.rows if row.over_real][::-1]
    if not rows:
        return None
    axes = _axes(1 + 0.35 * len(rows))
    for y, (_, gain) in enumerate(rows):
        axes.errorbar(
            gain.mean, y, xerr=_half(gain) or None, fmt="o", capsize=3, color=COLOURS.get(gain.verdict, "#555")
        )
    axes.axvline(0, color="#999", linewidth=1)
    axes.set_yticks(range(len(rows)), [name if len(name) < 36 else f"{name[:16]}…{name[-18:]}" for name, _ in rows])
    axes.set(xlabel=f"gain in {table.metric} over real-only", ylim=(-0.6, len(rows) - 0.4))
    return _svg(axes)


@matplotlib.rc_context(STYLE)
def against_shots(tables: list[Table]) -> bytes | None:
    """From tables that differ in their shots alone."""
    lines = defaultdict(list)
    for table in tables:
        for row in table.rows:
            if table.shots and row.over_real:
                lines[row.entry.method].append((table.shots, row.over_real.mean, _half(row.over_real)))
    if not any(len(points) > 1 for points in lines.values()):
        return None
    axes = _axes(3.2)
    for method, points in lines.items():
        x, y, half = zip(*points, strict=True)
        axes.errorbar(x, y, half, marker="o", capsize=3, label=f" {method}")
    axes.axhline(0, color="#999", linewidth=1)
    axes.set(
        xlabel="references of each type",
        ylabel=f"gain in {tables[0].metric}",
        xticks=[t.shots for t in tables if t.shots],
    )
    axes.legend(frameon=False)
    return _svg(axes)


@matplotlib.rc_context(STYLE)
def against_cost(table: Table) -> bytes | None:
    points = [
        (row.entry.method, seconds, score.mean)
        for row in table.rows
        if (seconds := row.entry.cost("seconds_fit", "seconds_generate"))
        and (score := row.entry.score(table.metric, "synthetic") or row.score)
    ]
    if not points:
        return None
    axes = _axes(3.0)
    for method, seconds, value in points:
        axes.scatter(seconds, value, label=f" {method}")
    alone = any(row.entry.score(table.metric, "synthetic") for row in table.rows)
    axes.set(xscale="log", xlabel="seconds to fit and generate", ylabel=table.metric + ", synthetic alone" * alone)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return _svg(axes)
