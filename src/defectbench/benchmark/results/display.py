"""Leaderboards for people: each cell as text."""

from dataclasses import dataclass, field, replace

from defectbench.benchmark.results import notes, quoted
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.paper_names import paper_names
from defectbench.benchmark.results.statistics import Estimate, Gain
from defectbench.methods.registry import REAL_ONLY, SHAM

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
    """Like `+6.7 ± 2.3 helps`."""
    return f"{number(gain, signed=True)} {gain.verdict}".strip() if gain else BLANK


def range_text(gain: Gain | None) -> str:
    """The smallest and the largest of the categories' own gains."""
    return f"{gain.least:+z.1f} to {gain.most:+z.1f}" if gain and gain.least != gain.most else BLANK


def headline_measures(table: Table) -> list[Measure]:
    """Those that stand beside the shown ones, without gains."""
    return [measure for measure in table.measures if measure.metric.priority > 0 and measure not in table.shown]


def ranking_grid(table: Table) -> Grid:
    """A row for each method, with its scores and its gains over the main rival."""
    entries, gains = table.entries, table.gains.get(table.rival_name, {})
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
        cells |= _gain_cells(table.rival_name, [gains.get((entry.method, measure)) for entry in entries])
        cells["synthetic alone"] = [number(entry.score(measure, "synthetic")) for entry in entries]
        cells["unaugmented"] = [number(entry.score(measure, "real-unaugmented")) for entry in entries]
        if len(table.shown) == 1:
            columns += [Column(name=measure.label if n == "score" else n, cells=own) for n, own in cells.items()]
        else:
            columns += [Column(name=name, cells=own, group=measure.label) for name, own in cells.items()]
    below = notes.reading_notes(table, table.shown) + notes.verdict_notes(table, gains)
    below += notes.failure_notes(table) + notes.cautions(table)
    return Grid(title=table.title, columns=_filled(columns), notes=below, paper_names=paper_names(table))


def side_grid(table: Table, question: str) -> Grid:
    """The gains over the second rival, or those of `sham`. Each such table has a 5% of its own."""
    gains = table.gains[question]
    entries = [entry for entry in table.entries if any((entry.method, measure) in gains for measure in table.shown)]
    rival, columns = table.rival_name if question == SHAM else question, _method_columns(entries)
    for measure in table.shown:
        cells = _gain_cells(rival, [gains.get((entry.method, measure)) for entry in entries])
        columns += [Column(name=name, cells=own, group=measure.label) for name, own in cells.items()]
    title = "A method that paints nothing" if question == SHAM else f"Gains over {rival}"
    return Grid(
        title=title, columns=_filled(columns), notes=notes.model_notes(table.shown), paper_names=paper_names(table)
    )


def _gain_cells(rival: str, gains: list[Gain | None]) -> dict[str, list[str]]:
    return {f"over {rival}": list(map(gain_text, gains)), "by category": list(map(range_text, gains))}


def details_grid(table: Table) -> Grid:
    """The other headline scores, and why any is undefined."""
    columns, below = _method_columns(table.entries), notes.model_notes(headline_measures(table))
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


def quoted_grid(table: Table) -> Grid:
    """Its scores, and below them those that a paper gives for the same protocol and dataset."""
    figures, entries = quoted.quoted_figures(table), table.entries
    columns = [
        Column(name="method", cells=[entry.name for entry in entries] + list(figures), is_label=True),
        Column(name="source", cells=["measured"] * len(entries) + ["quoted"] * len(figures), is_label=True),
    ]
    for measure in table.measures:
        theirs = [by_metric.get(measure.metric.name) for by_metric in figures.values()]
        if any(theirs):
            ours = [number(quoted.as_in_paper(entry, measure)) for entry in entries]
            columns.append(Column(name=measure.label, cells=ours + [value or BLANK for value in theirs]))
    below = [quoted.note(table)] if figures else []
    return Grid(title="Beside the published figures", columns=columns, notes=below, paper_names=paper_names(table))


def grids(table: Table) -> list[Grid]:
    """The ranking, and then each further table that has anything to show."""
    questions = sorted(name for name, gains in table.gains.items() if gains and name != table.rival_name)
    others = [*(side_grid(table, question) for question in questions), details_grid(table), quoted_grid(table)]
    return [ranking_grid(table), *(grid for grid in others if not all(column.is_label for column in grid.columns))]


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
