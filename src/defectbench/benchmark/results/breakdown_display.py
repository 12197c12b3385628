"""A breakdown as text, and as numbers."""

import pandas as pd

from defectbench.benchmark.config.labels import as_text
from defectbench.benchmark.results import notes
from defectbench.benchmark.results.breakdown import LAYOUTS, Breakdown, Series
from defectbench.benchmark.results.display import BLANK, Column, Grid, number
from defectbench.benchmark.results.entries import Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.paper_names import paper_names
from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate


def breakdown_grid(breakdown: Breakdown) -> Grid:
    """A group of columns for each method, with the best in bold."""
    tables = breakdown.tables
    columns = [Column(name=breakdown.by, cells=list(map(as_text, breakdown.rows)), is_label=True)]
    for series in breakdown.series:
        cells = [_cell(value, breakdown) for value in series.values]
        columns.append(
            Column(name=series.measure.label, group=series.method, cells=cells, bold=_best(series, breakdown))
        )
    below = [note for table in tables for note in notes.reading_notes(table, _measures(breakdown, table))]
    below += [*_baseline_note(breakdown), "The best is in bold."]
    title = breakdown.title
    if breakdown.of_gains:
        title += f"; gains over {tables[0].rival_name}"
        below.append("* marks helps or harms. The chance that any such mark in this table is false is at most 5%.")
    below += [note for table in tables for note in notes.failure_notes(table) + notes.cautions(table)]
    names = {label: name for table in tables for label, name in paper_names(table).items()}
    return Grid(title=title, columns=columns, notes=list(dict.fromkeys(below)), paper_names=names)


def breakdown_frame(breakdowns: list[Breakdown]) -> pd.DataFrame:
    """The same cells as numbers, in columns named like `magic (mini) pixel_ap`."""
    frames = []
    for table_number, breakdown in enumerate(breakdowns, 1):
        table = breakdown.tables[0]
        columns: dict[str, object] = {"table": table_number, "dataset": table.dataset, "preset": table.preset}
        columns |= {"protocol": table.protocol, "shots": table.shots, breakdown.by: breakdown.rows}
        for series in breakdown.series:
            name = f"{series.method} {series.measure.label}"
            columns[name] = [round(value.mean, 3) if value else None for value in series.values]
            if breakdown.of_gains:
                columns[f"{name} verdict"] = [value.verdict if value else "" for value in series.values]
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True).replace({"shots": {"all": None}}).astype({"shots": "Int64"})


def _measures(breakdown: Breakdown, table: Table) -> list[Measure]:
    names = {series.measure.metric.name for series in breakdown.series}
    return [measure for measure in table.measures if measure.metric.name in names]


def _baseline_note(breakdown: Breakdown) -> list[str]:
    """A sweep's rows have no place for the control."""
    scores = [f"{label} {number(score)}" for label, score in breakdown.baselines.items()]
    return [f"{breakdown.tables[0].rival_name} has {', '.join(scores)}."] if scores else []


def _best(series: Series, breakdown: Breakdown) -> frozenset[int]:
    """The rows in which it is the best method. In a sweep of one method, its best row."""
    peers = [
        other for other in breakdown.series if other.measure.label == series.measure.label and other.entry.is_ranked
    ]
    sign = 1 if breakdown.of_gains or series.measure.metric.higher_is_better else -1
    is_sweep = len(peers) == 1 and breakdown.by not in LAYOUTS
    best = set()
    for row, value in enumerate(series.values if series.entry.is_ranked else ()):
        others = series.values if is_sweep else [peer.values[row] for peer in peers]
        if value and all(sign * value.mean >= sign * other.mean - 1e-9 for other in others if other):
            best.add(row)
    return frozenset(best)


def _cell(value: Estimate | None, breakdown: Breakdown) -> str:
    if value is None:
        return BLANK
    text = number(value, signed=breakdown.of_gains, interval=breakdown.by not in ("category", "type"))
    return text + ("*" if value.verdict in (HELPS, HARMS) else "")
