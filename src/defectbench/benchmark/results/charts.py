"""The report's charts."""

import io
from dataclasses import replace
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from defectbench.benchmark.config.labels import as_text
from defectbench.benchmark.results.breakdown import Breakdown, is_number
from defectbench.benchmark.results.entries import Measure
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
    """One for each method, by its name, so that it is the same on all charts."""
    entries = [entry for table in tables for entry in table.entries]
    names = sorted({entry.name for entry in entries} | {replace(entry, method=entry.family).name for entry in entries})
    palette = matplotlib.color_sequences["tab10" if len(names) <= 10 else "tab20"]
    return dict(zip(names, cycle(palette)))


@matplotlib.rc_context(STYLE)
def of_table(table: Table, colours: dict[str, Any]) -> dict[str, Figure]:
    """The charts that have something to show, by title."""
    drawn = {"Gains": _gains(table), "Score against cost": _against_cost(table, colours)}
    return {title: axes.figure for title, axes in drawn.items() if axes and isinstance(axes.figure, Figure)}


@matplotlib.rc_context(STYLE)
def of_breakdown(breakdown: Breakdown, colours: dict[str, Any]) -> Figure:
    """A panel for each measure. Numbers lie on a scale and are joined by lines, and other rows stand apart."""
    rows, measures = breakdown.rows, {series.measure.label: series.measure for series in breakdown.series}
    is_ordered = breakdown.by == "shots" or all(map(is_number, rows))
    methods = list(dict.fromkeys(series.method for series in breakdown.series))
    across = min(3, len(measures)) if is_ordered else 1
    down, width = -(-len(measures) // across), 3.6 if is_ordered else max(3.6, 0.6 * len(rows))
    figure = Figure((width * across + 1.8, 3.2 * down), layout="constrained")
    for number, (label, measure) in enumerate(measures.items(), 1):
        axes = figure.add_subplot(down, across, number)
        places = np.array(rows if all(map(is_number, rows)) else range(len(rows)), float)
        for series in (series for series in breakdown.series if series.measure.label == label):
            shift = 0 if is_ordered else 0.6 * ((methods.index(series.method) + 0.5) / len(methods) - 0.5)
            points = [(x + shift, v.mean, _half(v)) for x, v in zip(places, series.values, strict=True) if v]
            x, y, half = zip(*points, strict=True)
            colour = colours.get(series.method, colours[series.entry.name])
            axes.errorbar(
                x,
                y,
                half,
                fmt="o-" if is_ordered else "o",
                markersize=4,
                linewidth=1,
                label=_short(series.method),
                color=colour,
            )
        if breakdown.of_gains:
            axes.axhline(0, color="#999", linewidth=1)
        elif label in breakdown.baselines:
            axes.axhline(
                breakdown.baselines[label].mean,
                color="#999",
                linestyle="--",
                label=f" {breakdown.tables[0].rival_name}",
            )
        if places.min() > 0 and places.max() >= 8 * places.min():
            axes.set_xscale("log")
            axes.minorticks_off()
        slant: Any = {} if is_ordered else {"rotation": 30, "ha": "right"}
        axes.set_xticks(places, list(map(as_text, rows)), **slant)
        axes.set(xlabel=breakdown.by, ylabel=f"gain in {label}" if breakdown.of_gains else label)
        _name_model(axes, measure)
    handles = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles.keys(), loc="outside right upper", fontsize=8, frameon=False)
    return figure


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


def _short(name: str) -> str:
    """Short enough for an axis. The space keeps a legend from hiding a name that starts with an underscore."""
    return f" {name}" if len(name) < 36 else f" {name[:16]}…{name[-18:]}"


def _name_model(axes: Axes, measure: Measure) -> None:
    axes.set_title(measure.model, fontsize=8, loc="left", color="#555")


def _gains(table: Table) -> Axes | None:
    gains = table.gains.get(table.rival_name, {})
    rows = [(_short(e.name), gain) for e in table.entries[::-1] if (gain := gains.get((e.method, table.lead)))]
    if not rows:
        return None
    axes = _axes(1.2 + 0.35 * len(rows))
    for y, (_, gain) in enumerate(rows):
        colour = COLOURS.get(gain.verdict, "#555")
        axes.errorbar(gain.mean, y, xerr=_half(gain) or None, fmt="o", capsize=3, color=colour)
    axes.axvline(0, color="#999", linewidth=1)
    axes.set_yticks(range(len(rows)), [name for name, _ in rows])
    axes.set(xlabel=f"gain in {table.lead.label} over {table.rival_name}", ylim=(-0.6, len(rows) - 0.4))
    _name_model(axes, table.lead)
    return axes


def _against_cost(table: Table, colours: dict[str, Any]) -> Axes | None:
    """By the score of the samples alone, where the protocol has that arm."""
    alone = any(entry.score(table.lead, "synthetic") for entry in table.entries)
    points = [
        (entry.name, seconds, score.mean)
        for entry in table.entries
        if (seconds := entry.cost(*MAKING)) and (score := entry.score(table.lead, "synthetic" if alone else None))
    ]
    if not points:
        return None
    axes = _axes(3.0)
    for name, seconds, value in points:
        axes.scatter(seconds, value, label=_short(name), color=colours[name])
    ylabel = f"{table.lead.label}, synthetic alone" if alone else table.lead.label
    costs = [seconds for _, seconds, _ in points]
    axes.set(
        xscale="log" if max(costs) > 30 * min(costs) else "linear", xlabel="seconds to fit and generate", ylabel=ylabel
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.legend(**BESIDE)
    _name_model(axes, table.lead)
    return axes
