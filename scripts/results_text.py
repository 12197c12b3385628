"""The tables and sentences that the README and docs/scores.md take from the published records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from defectbench.benchmark.results.display import gain_text, number
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.paper_names import paper_names
from defectbench.benchmark.results.statistics import HARMS, HELPS, INCONCLUSIVE, NO_GAIN, Estimate
from defectbench.methods.registry import CUT_PASTE, REAL_ONLY

MAIN = {"pixel_ap": "pixel AP", "accuracy": "accuracy", "box_map50": "mAP50"}
MODELS = {"pixel_ap": "segmenter", "accuracy": "classifier", "box_map50": "detector"}
QUALITY = ("kid_dinov2", "kid_dinov2_window", "ic_lpips", "near_copies")
FINDINGS = {
    HELPS: "Shown to help",
    HARMS: "Shown to harm",
    NO_GAIN: "Shown to add under 2 points",
    INCONCLUSIVE: "Still open, since the gain may be luck",
}

Columns = list[tuple[str, list[str]]]
"""Each one's title, and a cell for each row."""


def block(table: Table, content: str) -> str:
    """The Markdown that stands below `<!-- scores, SHOTS: CONTENT -->`."""
    if content == "scope":
        return _scope(table)
    if content == "findings":
        return _findings(table)
    return _markdown(
        [("method (backbone)", [name_of(table, entry) for entry in table.entries]), *_columns(table, content)]
    )


def name_of(table: Table, entry: Entry) -> str:
    """As its paper spells it, with its backbone."""
    return paper_names(table).get(entry.name, entry.name)


def curves(tables: list[Table]) -> dict[str, list[Estimate]]:
    """Each method's score in each of the tables, which differ in their shots."""
    scores = defaultdict(list)
    for table in tables:
        for entry in table.entries:
            scores[entry.method].append(entry.score(table.lead))
    return scores


def references_worth(score: float, shots: Sequence[int], real_scores: Sequence[float]) -> float | None:
    """The references with which real-only reaches `score`, on a line through its scores over log(shots).

    None outside the measured range, or if real-only's scores do not rise.
    """
    if not real_scores[0] <= score <= real_scores[-1] or (np.diff(real_scores) <= 0).any():
        return None
    return float(np.exp(np.interp(score, real_scores, np.log(shots))))


def worth_table(tables: list[Table]) -> str:
    """Each score, with the real defects that real-only would need for it."""
    shots, scores = [table.shots for table in tables], curves(tables)
    real = [score.mean for score in scores[REAL_ONLY]]

    def cell(method: str, score: float) -> str:
        worth = None if method == REAL_ONLY else references_worth(score, shots, real)
        return f"{score:.1f}" + (f" (worth {worth:.1f})" if worth else "")

    columns = [
        (f"{count} real", [cell(method, own[index].mean) for method, own in scores.items()])
        for index, count in enumerate(shots)
    ]
    return _markdown([("pixel AP", list(scores)), *columns]) + "\n" + _scope(tables[0])


def _scope(table: Table) -> str:
    categories = [part.category for part in table.parts]
    text = f"Scores go from 0 to 100, and are means over {len(table.seeds)} seeds on {_listed(categories)}.\n"
    for measure in table.shown:
        name, own = measure.metric.name, sorted({cell.part.category for cell in measure.cells})
        only = "" if own == categories else f", on the {len(own)} categories with several types"
        text += f"The {MODELS[name]} ({MAIN[name]}) is {measure.model}{only}.\n"
    return text


def _findings(table: Table) -> str:
    lines = []
    for verdict, heading in FINDINGS.items():
        clauses = []
        for measure in table.shown:
            gains = [(entry, table.gain(entry, REAL_ONLY, measure)) for entry in table.entries]
            names = [
                name_of(table, entry).partition(" (")[0] for entry, gain in gains if gain and gain.verdict == verdict
            ]
            if names:
                every = len(names) == len(gains) - 1
                clauses.append(f"for the {MODELS[measure.metric.name]}, {'every method' if every else _listed(names)}")
        if clauses or verdict == HELPS:
            lines.append(f"- **{heading}:** {'; '.join(clauses) or 'no method'}.\n")
    better = [
        f"{name_of(table, entry)} for the {MODELS[measure.metric.name]}"
        for measure in table.shown
        for entry in table.entries
        if (gain := table.gain(entry, CUT_PASTE, measure)) and gain.verdict == HELPS
    ]
    return "".join(lines) + f"- **Shown to beat cut-paste:** {_listed(better) or 'no method'}.\n"


def _columns(table: Table, content: str) -> Columns:
    measures = {measure.metric.name: measure for measure in table.measures}
    main = {MAIN[measure.metric.name]: measure for measure in table.shown}

    def scores(measure: Measure, training: str | None = None, interval: bool = True) -> list[str]:
        return [_number(entry.score(measure, training), interval) for entry in table.entries]

    def gains(measure: Measure, rival: str) -> list[str]:
        return [_gain(table.gain(entry, rival, measure)) for entry in table.entries]

    if content == "gains":
        columns = []
        for title, measure in main.items():
            columns += [(title, scores(measure, interval=False)), ("gain", gains(measure, REAL_ONLY))]
        return columns
    if content == "over cut-paste":
        return [(title, gains(measure, CUT_PASTE)) for title, measure in main.items()]
    if content == "synthetic alone":
        return [(title, scores(measure, "synthetic")) for title, measure in main.items()]
    if content == "quality":
        return [(f"`{name}`", scores(measures[name])) for name in QUALITY]
    by_category = zip(table.parts, table.per_category(measures[content]), strict=True)
    return [(part.category, scores(measure, interval=False)) for part, measure in by_category if measure.cells]


def _number(estimate: Estimate | None, interval: bool) -> str:
    return number(estimate, interval=interval).replace("-", "−") if estimate else ""


def _gain(gain: Estimate | None) -> str:
    if gain is None:
        return ""
    text = gain_text(gain).replace("-", "−").removesuffix(f" {INCONCLUSIVE}")
    return f"**{text}**" if gain.verdict in (HELPS, HARMS) else text


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _markdown(columns: Columns) -> str:
    """Without the rows that have only a name."""

    def line(cells: Iterable[str]) -> str:
        return "|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|\n"

    rows = [row for row in zip(*(cells for _, cells in columns), strict=True) if any(row[1:])]
    return line(title for title, _ in columns) + "|---" * len(columns) + "|\n" + "".join(map(line, rows))
