"""The report's charts."""

import io
from collections import defaultdict
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from defectbench.benchmark.results.entries import Entry
from defectbench.benchmark.results.frames import MAKING
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate

STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "defectbench",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
BESIDE: Any = {"fontsize": 8, "loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
COLOURS = {HELPS: "#1a7f4b", HARMS: "#b3261e"}


def colours_of(tables: list[Table]) -> dict[str, Any]:
    """One for each method, by its name on a chart, so that it is the same on all of them."""
    names = sorted({_name(entry) for table in tables for entry in table.entries})
    palette = matplotlib.color_sequences["tab10" if len(names) <= 10 else "tab20"]
    return dict(zip(names, cycle(palette)))


@matplotlib.rc_context(STYLE)
def of_table(table: Table, series: list[Table], colours: dict[str, Any]) -> dict[str, Figure]:
    """The charts that have something to show, by title. `series` holds it and the same runs with other shots."""
    drawn = {
        "Gains": _gains(table),
        "Gain against shots": _against_shots(series, colours) if series[0] is table else None,
        "Score against cost": _against_cost(table, colours),
    }
    return {title: axes.figure for title, axes in drawn.items() if axes and isinstance(axes.figure, Figure)}


@matplotlib.rc_context(STYLE)
def saved(figure: Figure, kind: str) -> bytes:
    """As `svg` or `pdf`, without a date, so that the same results give the same file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return buffer.getvalue()


def _axes(height: float) -> Axes:
    return Figure((5.2, height), layout="constrained").subplots()


def _half(estimate: Estimate) -> float:
    return 0.0 if estimate.high is None else estimate.high - estimate.mean


def _name(entry: Entry) -> str:
    """Short enough for an axis. The space keeps a legend from hiding a name that starts with an underscore."""
    name = f"{entry.method} ({entry.backbone})" if entry.backbone else entry.method
    return f" {name}" if len(name) < 36 else f" {name[:16]}…{name[-18:]}"


def _lead_gains(table: Table) -> list[tuple[str, Estimate]]:
    rival = next(iter(table.rivals))
    return [(_name(entry), gain) for entry in table.entries if (gain := table.gain(entry, rival, table.lead))]


def _gains(table: Table) -> Axes | None:
    if not (rows := _lead_gains(table)[::-1]):
        return None
    axes = _axes(1 + 0.35 * len(rows))
    for y, (_, gain) in enumerate(rows):
        colour = COLOURS.get(gain.verdict, "#555")
        axes.errorbar(gain.mean, y, xerr=_half(gain) or None, fmt="o", capsize=3, color=colour)
    axes.axvline(0, color="#999", linewidth=1)
    axes.set_yticks(range(len(rows)), [name for name, _ in rows])
    axes.set(xlabel=f"gain in {table.lead.label} over {next(iter(table.rivals))}", ylim=(-0.6, len(rows) - 0.4))
    return axes


def _against_shots(tables: list[Table], colours: dict[str, Any]) -> Axes | None:
    lines = defaultdict(list)
    for table in tables:
        for name, gain in _lead_gains(table) if table.shots else ():
            lines[name].append((table.shots, gain.mean, _half(gain)))
    if not any(len(points) > 1 for points in lines.values()):
        return None
    axes = _axes(3.2)
    for name, points in lines.items():
        x, y, half = zip(*points, strict=True)
        axes.errorbar(x, y, half, marker="o", capsize=3, label=name, color=colours[name])
    axes.axhline(0, color="#999", linewidth=1)
    shots = [table.shots for table in tables if table.shots]
    axes.set(xlabel="references of each type", ylabel=f"gain in {tables[0].lead.label}", xticks=shots)
    axes.legend(**BESIDE)
    return axes


def _against_cost(table: Table, colours: dict[str, Any]) -> Axes | None:
    """By the score of the samples alone, where the protocol has that arm."""
    alone = any(entry.score(table.lead, "synthetic") for entry in table.entries)
    points = [
        (_name(entry), seconds, score.mean)
        for entry in table.entries
        if (seconds := entry.cost(*MAKING)) and (score := entry.score(table.lead, "synthetic" if alone else None))
    ]
    if not points:
        return None
    axes = _axes(3.0)
    for name, seconds, value in points:
        axes.scatter(seconds, value, label=name, color=colours[name])
    ylabel = f"{table.lead.label}, synthetic alone" if alone else table.lead.label
    costs = [seconds for _, seconds, _ in points]
    axes.set(
        xscale="log" if max(costs) > 30 * min(costs) else "linear", xlabel="seconds to fit and generate", ylabel=ylabel
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.legend(**BESIDE)
    return axes
