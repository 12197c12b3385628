"""One self-contained HTML page, with its charts also as files."""

import base64
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from defectbench.benchmark.results import charts
from defectbench.benchmark.results.by_category import category_grid
from defectbench.benchmark.results.display import Grid, grids, number, stacked
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.statistics import HARMS, HELPS, MIN_SEEDS
from defectbench.methods.registry import REAL_ONLY
from defectbench.runtime.files import atomic, write_text

PAGE, FIGURES = "report.html", "figures"


def write_report(tables: list[Table], folder: Path, gains_by_category: bool = False) -> None:
    """Write `report.html` into the folder, and each chart into `figures/` as SVG and as PDF."""
    by_series, numbers = defaultdict(list), {id(table): number for number, table in enumerate(tables, 1)}
    for table in tables:
        by_series[_all_but_shots(table)].append(table)
    colours, sections = charts.colours_of(tables), []
    for series in by_series.values():
        drawn = [_save(charts.of_table(table, series, colours), folder, numbers[id(table)]) for table in series]
        sections.append(_section(series, gains_by_category) | {"charts": drawn[0]})
    environment = Environment(loader=PackageLoader(__name__.rpartition(".")[0], "."), autoescape=True)
    write_text(folder / PAGE, environment.get_template(PAGE).render(sections=sections))


def verdict(table: Table) -> str:
    """The table's answer in a sentence or two."""
    rival, metric = next(iter(table.rivals)), table.lead.label
    gains = [(entry.method, gain) for entry in table.entries if (gain := table.gain(entry, rival, table.lead))]
    if not gains:
        return f"There is no verdict: {metric} has no {rival} arm to compare with."
    if not any(gain.verdict for _, gain in gains):
        method, gain = gains[0]
        why = f"it needs {MIN_SEEDS} seeds" if len(table.seeds) < MIN_SEEDS else f"{metric} cannot be resampled"
        return f"There is no verdict: {why}. The best change in {metric} is {number(gain, True)}, by {method}."
    helps, harms = ([f"{m} ({number(g, True)})" for m, g in gains if g.verdict == word] for word in (HELPS, HARMS))
    beaten = "real defects alone" if rival == REAL_ONLY else rival
    sentence = f"No method is shown to beat {beaten} in {metric}."
    if helps:
        sentence = f"Better than {beaten} in {metric}: {', '.join(helps)}."
    return f"{sentence} Worse: {', '.join(harms)}." if harms else sentence


def _all_but_shots(table: Table) -> tuple[object, ...]:
    runs = table.dataset, table.preset, table.protocol, table.protocol_id, table.cells
    return *runs, table.lead.label, table.lead.judge


def _save(figures: dict[str, Figure], folder: Path, table_number: int) -> dict[str, str]:
    """Returns each as the page embeds it."""
    drawn = {}
    for title, figure in figures.items():
        stem = f"table{table_number}-{title.lower().replace(' ', '-')}"
        files = {kind: charts.saved(figure, kind) for kind in ("svg", "pdf")}
        for kind, content in files.items():
            with atomic(folder / FIGURES / f"{stem}.{kind}") as temporary:
                temporary.write_bytes(content)
        drawn[title] = _data_uri(files["svg"], "svg+xml")
    return drawn


def _section(series: list[Table], gains_by_category: bool) -> dict[str, Any]:
    """Tables that differ only in their shots share each grid. The charts and pictures are the first one's."""
    by_title: dict[str, dict[str, Grid]] = defaultdict(dict)
    for table in series:
        shots, (ranking, *details) = str(table.shots or "all"), grids(table)
        by_title["Leaderboard"][shots] = ranking
        if len(table.parts) > 1:
            by_title["By category"][shots] = category_grid(table, gains_by_category)
        for grid in details:
            by_title[grid.title][shots] = grid
    first, is_one = series[0], len(series) == 1
    return {
        "title": first.title if is_one else replace(first, shots=None).title,
        "verdicts": [(verdict(table), table.title) for table in series],
        "grids": {title: stacked(by_shots) for title, by_shots in by_title.items()},
        "shown": "" if is_one else f"{first.shots}-shot" if first.shots else "all references",
        "figures": _figures(first),
    }


def _figures(table: Table) -> dict[str, list[tuple[str, str]]]:
    """Under each title and category, every method's picture of the first seed."""
    found = defaultdict(list)
    for entry in table.entries:
        for record in entry.records:
            for title, name in record.figures.items() if record.seed == table.seeds[0] else ():
                path = (record.home / name).resolve()
                if path.is_file() and path.is_relative_to(record.home.resolve()):
                    caption = f"{entry.method} ({entry.backbone})" if entry.backbone else entry.method
                    found[f"{title}: {record.category}"].append((caption, _data_uri(path.read_bytes(), "png")))
    return dict(sorted(found.items()))


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
