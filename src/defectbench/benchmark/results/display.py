"""Leaderboards for people: each cell as text."""

from dataclasses import dataclass, field, replace

from defectbench.benchmark.results import notes
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.paper_names import paper_names
from defectbench.benchmark.results.statistics import Estimate
from defectbench.methods.registry import REAL_ONLY

BLANK = "-"


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    cells: list[str]
    group: str = ""
    """A heading over neighbouring columns."""
    bold: frozenset[int] = frozenset()
    """Rows."""
    is_label: bool = False
    """It says what a row is, so it is repeated where a wide table is cut into blocks."""

    @property
    def heading(self) -> str:
        return f"{self.group} {self.name}".strip()


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    paper_names: dict[str, str] = field(default_factory=dict)
    """What LaTeX writes in place of a heading or a cell."""

    @property
    def header(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def rows(self) -> list[list[str]]:
        return [list(row) for row in zip(*(column.cells for column in self.columns), strict=True)]


def number(estimate: Estimate | None, signed: bool = False, interval: bool = True) -> str:
    """Like `77.9 ± 2.0`. A value below 1 gets more digits, unless it is a gain with a wide interval."""
    if estimate is None:
        return BLANK
    half = None if estimate.high is None else estimate.high - estimate.mean
    is_small = 0 < max(abs(estimate.mean), half or 0) < 0.1 if signed else 0 < abs(estimate.mean) < 1
    digits = 3 if is_small else 1
    spread = f" ± {half:.{digits}f}" if interval and half is not None else ""
    return f"{estimate.mean:{'+' if signed else ''}z.{digits}f}{spread}"


def gain_text(gain: Estimate | None) -> str:
    """Like `+6.7 ± 2.3 (p 0.012) helps`."""
    if gain is None or gain.p_corrected is None:
        return number(gain, signed=True)
    p_value = "p < 0.001" if gain.p_corrected < 0.001 else f"p {gain.p_corrected:.3f}"
    return f"{number(gain, signed=True)} ({p_value}) {gain.verdict}"


def headline_measures(table: Table) -> list[Measure]:
    """Those that stand beside the shown ones, without gains."""
    return [measure for measure in table.measures if measure.metric.priority > 0 and measure not in table.shown]


def ranking_grid(table: Table) -> Grid:
    """A row for each method, with its scores and gains on the shown measures."""
    entries = table.entries
    columns = [
        Column(name="#", cells=[str(table.ranks.get(entry.method, BLANK)) for entry in entries], is_label=True),
        *_method_columns(entries),
    ]
    for measure in table.shown:
        scores = [number(score) if (score := e.score(measure)) or not e.failures else "failed" for e in entries]
        cells = {
            "score": scores,
            "picked on test": [number(e.score(measure, checkpoint="test-picked")) for e in entries],
        }
        for rival in table.rivals:
            cells[f"over {rival}"] = [gain_text(table.gain(entry, rival, measure)) for entry in entries]
        cells["synthetic alone"] = [number(entry.score(measure, "synthetic")) for entry in entries]
        cells["unaugmented"] = [number(entry.score(measure, "real-unaugmented")) for entry in entries]
        if len(table.shown) == 1:
            columns += [Column(name=measure.label if n == "score" else n, cells=own) for n, own in cells.items()]
        else:
            columns += [Column(name=name, cells=own, group=measure.label) for name, own in cells.items()]
    below = [
        *notes.reading_notes(table),
        notes.verdict_note(table),
        *notes.failure_notes(table),
        *notes.cautions(table),
    ]
    return Grid(title=table.title, columns=_filled(columns), notes=below, paper_names=paper_names(table))


def details_grid(table: Table) -> Grid:
    """The other headline scores, and why any is undefined."""
    columns, below = _method_columns(table.entries), []
    for measure in headline_measures(table):
        columns.append(Column(name=measure.label, cells=[number(entry.score(measure)) for entry in table.entries]))
        below += notes.partial_mean(table, measure)
    floors = [
        measure.label
        for measure in headline_measures(table)
        if any(entry.family == REAL_ONLY and entry.training(measure) == "" for entry in table.entries)
    ]
    if floors:
        below.append(f"For {REAL_ONLY}, the references stand in for samples in {', '.join(floors)}.")
    below += notes.undefined_notes(table)
    return Grid(title="Other scores", columns=_filled(columns), notes=below, paper_names=paper_names(table))


def grids(table: Table) -> list[Grid]:
    """The ranking, and the other scores if there are any."""
    details = details_grid(table)
    has_scores = not all(column.is_label for column in details.columns)
    return [ranking_grid(table), details] if has_scores else [ranking_grid(table)]


def stacked(by_shots: dict[str, Grid]) -> Grid:
    """Like grids for several numbers of shots as one, with a first column for that number."""
    grids = list(by_shots.values())
    if len(grids) == 1:
        return grids[0]
    columns = [Column(name="shots", cells=[name for name, grid in by_shots.items() for _ in grid.rows], is_label=True)]
    for heading, model in {column.heading: column for grid in grids for column in grid.columns}.items():
        cells: list[str] = []
        bold: set[int] = set()
        for grid in grids:
            blank = Column(name="", cells=[BLANK] * len(grid.rows))
            own = next((column for column in grid.columns if column.heading == heading), blank)
            bold |= {len(cells) + row for row in own.bold}
            cells += own.cells
        columns.append(replace(model, cells=cells, bold=frozenset(bold)))
    return replace(grids[0], columns=columns, notes=list(dict.fromkeys(note for grid in grids for note in grid.notes)))


def _method_columns(entries: list[Entry]) -> list[Column]:
    return [
        Column(name="method", cells=[entry.method for entry in entries], is_label=True),
        Column(name="backbone", cells=[entry.backbone or BLANK for entry in entries], is_label=True),
    ]


def _filled(columns: list[Column]) -> list[Column]:
    return [column for column in columns if set(column.cells) != {BLANK}]
