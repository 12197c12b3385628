"""The tables that papers print: a row for each category, type, dataset, number of shots or value of a setting."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from defectbench.benchmark.config.labels import as_text
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.gains import Comparison, together
from defectbench.benchmark.results.leaderboard import Table, View
from defectbench.benchmark.results.statistics import Estimate
from defectbench.runtime.errors import UserError, unknown

MEAN = "mean"
LAYOUTS = ("method", "category", "type", "dataset", "shots")


@dataclass(frozen=True, kw_only=True)
class Spot:
    """Where one number comes from."""

    row: Any
    method: str
    table: Table
    entry: Entry
    measure: Measure


@dataclass(frozen=True, kw_only=True)
class Series:
    """One method's scores or gains on one measure, with a value for each row."""

    method: str
    entry: Entry
    measure: Measure
    values: list[Estimate | None]


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    by: str
    title: str
    spots: list[Spot]
    of_gains: bool
    """Whether it shows gains over the tables' rival, and not scores."""

    @property
    def tables(self) -> list[Table]:
        return list({id(spot.table): spot.table for spot in self.spots}.values())

    @cached_property
    def rows(self) -> list[Any]:
        """Numbers in rising order, and then the others as they come."""
        rows = list({as_text(spot.row): spot.row for spot in self.spots}.values())
        return sorted(rows, key=lambda row: row if is_number(row) else float("inf"))

    @cached_property
    def series(self) -> list[Series]:
        spots = {(as_text(spot.row), spot.method, spot.measure.label): spot for spot in self.spots}
        values: dict[Any, Any] = {key: spot.entry.score(spot.measure) for key, spot in spots.items()}
        if self.of_gains:
            rivals = [(key, spot, rival) for key, spot in spots.items() if (rival := spot.table.rival)]
            values = together([(k, Comparison(entry=s.entry, rival=r, measure=s.measure)) for k, s, r in rivals])
        series = []
        for (method, label), spot in {key[1:]: spot for key, spot in spots.items()}.items():
            if any(own := [values.get((as_text(row), method, label)) for row in self.rows]):
                series.append(Series(method=method, entry=spot.entry, measure=spot.measure, values=own))
        return series

    @cached_property
    def baselines(self) -> dict[str, Estimate]:
        """The rival's score on each measure, where the rival has no series of its own."""
        rival = self.tables[0].rival
        if rival is None or self.of_gains or any(spot.entry is rival for spot in self.spots):
            return {}
        trained = [series.measure for series in self.series if rival.training(series.measure)]
        return {measure.label: score for measure in trained if (score := rival.score(measure))}


def is_number(value: Any) -> bool:
    """True and False are not."""
    return type(value) in (int, float)


def break_down(tables: list[Table], view: View) -> list[Breakdown]:
    """Raises `UserError` if there is nothing to show."""
    by, of_gains = _spelled(view.by, tables), bool(view.against)
    if by in ("category", "type"):
        found = [_within(table, by, of_gains) for table in tables]
    else:
        found = list(_across(tables, by, view))
    if not (found := [breakdown for breakdown in found if breakdown.series]):
        raise UserError(f"These results have no {'gains' if of_gains else 'scores'} by {by}. Try another --metric.")
    return found


def _spelled(by: str, tables: list[Table]) -> str:
    if by.lower() in LAYOUTS:
        return by.lower()
    settings = {key.lower(): key for table in tables for record in table.records() for key in record.parameters}
    if by.lower() not in settings:
        raise UserError(f"{unknown('layout', by, LAYOUTS)} A setting of these runs will do too, like magic.sigma.")
    return settings[by.lower()]


def _within(table: Table, by: str, of_gains: bool) -> Breakdown:
    """The rows are parts of one table, and the last is the whole."""
    spots = []
    for entry in table.entries:
        for measure in table.shown:
            rows = dict(zip((part.category for part in table.parts), table.per_category(measure), strict=True))
            if by == "type":
                rows = {
                    name if len(table.parts) == 1 else f"{category}/{name}": replace(own, defect_type=name)
                    for category, own in rows.items()
                    for name in entry.defect_types(own)
                }
            if rows:
                rows[MEAN if by == "category" else "all types"] = measure
            spots += [Spot(row=r, method=entry.name, table=table, entry=entry, measure=m) for r, m in rows.items()]
    spots.sort(key=lambda spot: spot.measure in table.shown and spot.row in (MEAN, "all types"))
    return Breakdown(by=by, title=table.title, spots=spots, of_gains=of_gains)


def _across(tables: list[Table], by: str, view: View) -> Iterator[Breakdown]:
    """Tables that differ in nothing but `by` come together."""
    groups = defaultdict(list)
    for table in tables:
        groups[conditions(table, but=by)].append(table)
    for group in groups.values():
        row_of, spots = _row_finder(by, group), []
        for table in group:
            # A sweep is read by every evaluator's main metric, as the papers' tables of settings are.
            measures = table.shown if view.metrics or by in LAYOUTS else table.main_measures
            for entry, measure in ((entry, measure) for entry in table.entries for measure in measures):
                if (row := row_of(table, entry, measure)) is not None:
                    own = replace(measure, label=measure.metric.name) if _is_of(by, entry, measure) else measure
                    spots.append(
                        Spot(row=row, method=_without(entry.name, by, row), table=table, entry=entry, measure=own)
                    )
        yield Breakdown(by=by, title=group[0].title_without(by), spots=spots, of_gains=bool(view.against))


def conditions(table: Table, but: str) -> Hashable:
    """All that a table's scores depend on besides the method, except for `but`."""
    record = next(record for record in table.records() if record.judge == table.lead.judge)
    sections = (f"{record.evaluator}.", "version.", "weights.", "run.count")
    found: dict[str, Any] = {key: as_text(v) for key, v in record.parameters.items() if key.startswith(sections)}
    found |= {"dataset": (table.dataset, table.cells), "shots": table.shots, "metric": table.lead.metric.name}
    # A judge's name covers the protocol and these settings, and so must be the same unless one of them varies.
    varies = but in found and but not in LAYOUTS
    found["judge"] = table.protocol_id.partition("-")[0] if varies else (table.protocol_id, table.lead.judge)
    return table.preset, table.protocol, tuple(sorted((key, value) for key, value in found.items() if key != but))


def _row_finder(by: str, tables: list[Table]) -> Callable[[Table, Entry, Measure], Any]:
    datasets = Counter(table.dataset for table in tables)

    def row(table: Table, entry: Entry, measure: Measure) -> Any:
        if by == "shots":
            return table.shots or "all"
        if by == "dataset":
            covered = f"{', '.join(part.category for part in table.parts)}; seeds {as_text(table.seeds)}"
            return table.dataset if datasets[table.dataset] == 1 else f"{table.dataset} ({covered})"
        # An evaluator's setting says nothing about another evaluator's scores.
        records = [r for r in entry.records if r.judge == measure.judge or not by.startswith(f"{r.evaluator}.")]
        return next((record.parameters[by] for record in records if by in record.parameters), None)

    return row


def _is_of(setting: str, entry: Entry, measure: Measure) -> bool:
    """Whether the setting is one of the measure's evaluator."""
    return any(r.judge == measure.judge and setting.startswith(f"{r.evaluator}.") for r in entry.records)


def _without(label: str, setting: str, value: Any) -> str:
    """A method's label without one of its settings."""
    names = "|".join(map(re.escape, (setting, setting.partition(".")[2])))
    assignment = rf"(?:{names})={re.escape(as_text(value))}"
    return re.sub(rf"\[{assignment}\]|(?<=\[){assignment},|,{assignment}(?=[],])", "", label)
