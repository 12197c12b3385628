"""One self-contained HTML page, with its charts also as files."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from defectbench.benchmark.results import charts, markup
from defectbench.benchmark.results.breakdown import Breakdown, break_down, conditions
from defectbench.benchmark.results.breakdown_display import breakdown_grid
from defectbench.benchmark.results.display import Grid, grids, number, stacked
from defectbench.benchmark.results.leaderboard import Table, View
from defectbench.benchmark.results.side_by_side import side_by_side
from defectbench.benchmark.results.statistics import HARMS, HELPS, MARGIN, MIN_SEEDS, NO_GAIN
from defectbench.methods.registry import REAL_ONLY
from defectbench.runtime.files import atomic, write_text
from defectbench.runtime.naming import file_name

PAGE, FIGURES = "report.html", "figures"


def write_report(tables: list[Table], folder: Path, against: str = "", breakdowns: Sequence[Breakdown] = ()) -> None:
    """Write `report.html` into the folder. Into `figures/` go its charts as SVG and PDF, and `breakdowns` as LaTeX."""
    by_series, numbers = defaultdict(list), {id(table): number for number, table in enumerate(tables, 1)}
    for table in tables:
        by_series[conditions(table, but="shots")].append(table)
    colours, sections = charts.colours_of(tables), []
    for breakdown in breakdowns:
        grid, title = breakdown_grid(breakdown), f"By {breakdown.by}"
        prefix = f"table{numbers[id(breakdown.tables[0])]}"
        write_text(folder / FIGURES / f"{_stem(prefix, title)}.tex", markup.latex(grid))
        drawn = _save({title: charts.of_breakdown(breakdown, colours)}, folder, prefix)
        sections.append({"title": grid.title, "verdicts": [], "grids": {title: grid}, "charts": drawn, "figures": {}})
    for series in by_series.values():
        saved = [
            _save(_charts(table, series, against, colours), folder, f"table{numbers[id(table)]}") for table in series
        ]
        sections.append(_section(series, against) | {"charts": saved[0]})
    environment = Environment(loader=PackageLoader(__name__.rpartition(".")[0], "."), autoescape=True)
    write_text(folder / PAGE, environment.get_template(PAGE).render(sections=sections))


def verdict(table: Table) -> str:
    """The table's answer in a few sentences."""
    rival, metric = table.rival_name, table.lead.label
    gains = {method: gain for (method, measure), gain in table.gains.get(rival, {}).items() if measure == table.lead}
    if not gains:
        return f"There is no verdict: no method's {metric} can be compared with that of {rival}."
    if not any(gain.verdict for gain in gains.values()):
        method, gain = next(iter(gains.items()))
        why = f"it needs {MIN_SEEDS} seeds" if len(table.seeds) < MIN_SEEDS else f"{metric} cannot be resampled"
        return f"There is no verdict: {why}. The best change in {metric} is {number(gain, True)}, by {method}."
    helps, harms, no_gain = (
        ", ".join(f"{method} ({number(gain, True)})" for method, gain in gains.items() if gain.verdict == word)
        for word in (HELPS, HARMS, NO_GAIN)
    )
    beaten = "real defects alone" if rival == REAL_ONLY else rival
    sentences = [
        f"Better than {beaten} in {metric}: {helps}." if helps else f"No method is shown to beat {beaten} in {metric}."
    ]
    sentences += [f"Worse: {harms}."] if harms else []
    sentences += [f"No gain above {MARGIN}: {no_gain}."] if no_gain else []
    return " ".join(sentences)


def _charts(table: Table, series: list[Table], against: str, colours: dict[str, Any]) -> dict[str, Figure]:
    """`series` holds the table and the same runs with other shots."""
    drawn = charts.of_table(table, colours)
    if len(series) > 1 and table is series[0]:
        drawn["By shots"] = charts.of_breakdown(break_down(series, View(by="shots"))[0], colours)
    if len(table.parts) > 1:
        drawn["By category"] = charts.of_breakdown(_by_category(table, against), colours)
    for part in table.parts:
        if figure := side_by_side(table, part.category):
            drawn[f"Side by side: {part.category}"] = figure
    return drawn


def _by_category(table: Table, against: str) -> Breakdown:
    return break_down([table], View(by="category", against=against if table.gains.get(against) else ""))[0]


def _stem(prefix: str, title: str) -> str:
    return f"{prefix}-{file_name(title.lower().replace(':', '').replace(' ', '-'))}"


def _save(figures: dict[str, Figure], folder: Path, prefix: str) -> dict[str, str]:
    """Returns each as the page embeds it."""
    drawn = {}
    for title, figure in figures.items():
        files = {kind: charts.saved(figure, kind) for kind in ("svg", "pdf")}
        for kind, content in files.items():
            with atomic(folder / FIGURES / f"{_stem(prefix, title)}.{kind}") as temporary:
                temporary.write_bytes(content)
        drawn[title] = _data_uri(files["svg"], "svg+xml")
    return drawn


def _section(series: list[Table], against: str) -> dict[str, Any]:
    """Tables that differ only in their shots share each grid. The charts and pictures are the first one's."""
    by_title: dict[str, dict[str, Grid]] = defaultdict(dict)
    for table in series:
        shots, (ranking, *others) = str(table.shots or "all"), grids(table)
        by_title["Leaderboard"][shots] = ranking
        if len(table.parts) > 1:
            by_title["By category"][shots] = breakdown_grid(_by_category(table, against))
        for grid in others:
            by_title[grid.title][shots] = grid
    first, is_one = series[0], len(series) == 1
    return {
        "title": first.title if is_one else first.title_without("shots"),
        "verdicts": [(verdict(table), "; ".join(filter(None, [table.title, table.lead.model]))) for table in series],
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
                if path := record.picture(name):
                    found[f"{title}: {record.category}"].append((entry.name, _data_uri(path.read_bytes(), "png")))
    return dict(sorted(found.items()))


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
