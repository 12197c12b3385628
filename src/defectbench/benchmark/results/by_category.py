"""The table that papers print: a row for each category, and a group of columns for each method."""

from dataclasses import dataclass

import pandas as pd

from defectbench.benchmark.results import notes
from defectbench.benchmark.results.display import BLANK, Column, Grid, number
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.paper_names import paper_names
from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate

MEAN = "mean"


@dataclass(frozen=True, kw_only=True)
class Series:
    """One method's scores or gains on one measure: a value for each category, and then their mean."""

    entry: Entry
    measure: Measure
    values: list[Estimate | None]

    @property
    def method(self) -> str:
        return f"{self.entry.method} ({self.entry.backbone})" if self.entry.backbone else self.entry.method


def category_grid(table: Table, gains: bool) -> Grid:
    """With the best of each row and measure in bold. With `gains`, the cells are gains over the table's rival."""
    all_series = _series(table, gains)
    columns = [Column(name="category", cells=_row_names(table), is_label=True)]
    for series in all_series:
        rivals = [other for other in all_series if other.measure == series.measure]
        sign = 1 if gains or series.measure.metric.higher_is_better else -1
        bold = {
            row
            for row, value in enumerate(series.values)
            if value and all(sign * value.mean >= sign * other.mean - 1e-9 for r in rivals if (other := r.values[row]))
        }
        cells = [_cell(value, gains) for value in series.values]
        columns.append(Column(name=series.measure.label, group=series.method, cells=cells, bold=frozenset(bold)))
    below = [*notes.reading_notes(table), "The best is in bold."]
    if gains:
        below.append("* marks a gain with a verdict: its p, corrected for all the table's cells, is at most 0.05.")
    title = f"{table.title}; gains over {next(iter(table.rivals))}" if gains else table.title
    below += notes.failure_notes(table) + notes.cautions(table)
    return Grid(title=title, columns=columns, notes=below, paper_names=paper_names(table))


def category_frame(tables: list[Table], gains: bool) -> pd.DataFrame:
    """The same cells as numbers, in columns named like `magic (mini) pixel_ap`."""
    frames = []
    for table_number, table in enumerate(tables, 1):
        columns: dict[str, object] = {"table": table_number, "dataset": table.dataset, "preset": table.preset}
        columns |= {"protocol": table.protocol, "shots": table.shots, "category": _row_names(table)}
        for series in _series(table, gains):
            name = f"{series.method} {series.measure.label}"
            columns[name] = [round(value.mean, 3) if value else None for value in series.values]
            if gains:
                columns[f"{name} verdict"] = [value.verdict if value else "" for value in series.values]
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True).astype({"shots": "Int64"})


def _row_names(table: Table) -> list[str]:
    return [*(part.category for part in table.parts), MEAN]


def _series(table: Table, gains: bool) -> list[Series]:
    rows = {measure: [*table.per_category(measure), measure] for measure in table.shown}
    rival = next(iter(table.rivals.values()))
    found = table.gains_on(list(dict.fromkeys(row for own in rows.values() for row in own))) if gains else {}
    all_series = []
    for entry in table.entries:
        for measure, own in rows.items():
            if gains:
                values = [found.get((entry.method, rival.method, row)) if rival else None for row in own]
            else:
                values = [entry.score(row) for row in own]
            if any(values):
                all_series.append(Series(entry=entry, measure=measure, values=values))
    return all_series


def _cell(value: Estimate | None, is_gain: bool) -> str:
    if value is None:
        return BLANK
    return number(value, signed=is_gain, interval=False) + ("*" if value.verdict in (HELPS, HARMS) else "")
