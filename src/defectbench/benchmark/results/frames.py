"""The CSV files of an output folder, as data frames."""

from typing import Any

import pandas as pd

from defectbench.benchmark.results.display import headline_measures
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.notes import cautions
from defectbench.benchmark.results.records import COLUMNS, Record, StoredScore
from defectbench.benchmark.results.statistics import Estimate

SCORE_COLUMNS = [*COLUMNS[:3], "defect_type", *COLUMNS[3:], "training", "checkpoint", "metric", "value"]
MAKING = ("seconds_fit", "seconds_generate")


def scores_frame(records: list[Record]) -> pd.DataFrame:
    """A row for each score."""
    return _of_scores([(r, [score for score in r.scores if score.value is not None]) for r in records])[SCORE_COLUMNS]


def absent_frame(records: list[Record]) -> pd.DataFrame:
    """Scores that are undefined or failed, with the reason."""
    undefined = [(r, [score for score in r.scores if score.value is None]) for r in records]
    failed = [
        (r, [StoredScore(r.evaluator, None, checkpoint="", reason=f"failed: {r.error}")]) for r in records if r.error
    ]
    return _of_scores(undefined + failed)[[*SCORE_COLUMNS[:-1], "reason"]]


def _of_scores(scores_by_record: list[tuple[Record, list[StoredScore]]]) -> pd.DataFrame:
    rows = []
    for record, scores in scores_by_record:
        name = tuple(record.columns.values())
        rows += [name + score for score in scores]
    return pd.DataFrame(rows, columns=[*COLUMNS, *StoredScore._fields]).astype({"shots": "Int64"})


def costs_frame(records: list[Record]) -> pd.DataFrame:
    """Apart from the scores, which repeat exactly where these do not."""
    rows = [(*r.columns.values(), r.evaluator, name, value) for r in records for name, value in r.costs.items()]
    return pd.DataFrame(rows, columns=[*COLUMNS, "evaluator", "cost", "value"]).astype({"shots": "Int64"})


def leaderboard_frame(tables: list[Table]) -> pd.DataFrame:
    """A row for each table, method and shown metric."""
    rows = []
    for table_number, table in enumerate(tables, 1):
        notes = " ".join(cautions(table))
        for entry in table.entries:
            who = {"table": table_number, "rank": table.ranks.get(entry.method)}
            named = who | {"method": entry.method, "backbone": entry.backbone}
            others = {measure.label: _mean(entry.score(measure)) for measure in headline_measures(table)}
            others["seconds"] = entry.cost(*MAKING)
            for measure in table.shown:
                below = {"failures": "; ".join(entry.failures), "notes": notes}
                rows.append(named | _standing(table, entry, measure) | others | _where(table, measure) | below)
    if not rows:
        return pd.DataFrame(columns=["table", "rank", "method", "backbone", "metric", "training", "score"])
    frame = pd.DataFrame(rows).astype({"rank": "Int64", "shots": "Int64"})
    return frame.round({name: 6 if name.startswith("p_corrected") else 3 for name in frame})


def summary_frame(tables: list[Table]) -> pd.DataFrame:
    """Every score's mean over categories and seeds, with its interval over seeds."""
    rows = []
    for table_number, table in enumerate(tables, 1):
        for measure in table.measures:
            where = _where(table, measure)
            for entry in table.entries:
                who = {"table": table_number, "method": entry.method, "backbone": entry.backbone}
                for training, checkpoint in entry.arms(measure):
                    what = {"metric": measure.metric.name, "training": training, "checkpoint": checkpoint}
                    rows.append(who | what | _interval("mean", entry.score(measure, training, checkpoint)) | where)
    return pd.DataFrame(rows)


def _standing(table: Table, entry: Entry, measure: Measure) -> dict[str, Any]:
    cells: dict[str, Any] = {"metric": measure.metric.name, "training": entry.training(measure) or ""}
    cells |= _interval("score", entry.score(measure))
    for rival in table.rivals:
        gain, over = table.gain(entry, rival, measure), f"over_{rival.replace('-', '_')}"
        cells |= _interval(f"gain_{over}", gain)
        cells[f"p_corrected_{over}"] = gain.p_corrected if gain else None
        cells[f"verdict_{over}"] = gain.verdict if gain else ""
        cells[f"gain_{over}_least"], cells[f"gain_{over}_most"] = (gain.least, gain.most) if gain else (None, None)
    cells["synthetic_alone"] = _mean(entry.score(measure, "synthetic"))
    if picked := entry.score(measure, checkpoint="test-picked"):
        cells["score_test_picked"] = picked.mean
    if unaugmented := entry.score(measure, "real-unaugmented"):
        cells["real_unaugmented"] = unaugmented.mean
    return cells


def _where(table: Table, measure: Measure) -> dict[str, Any]:
    parts = sorted({cell.part for cell in measure.cells})
    return {
        "seeds": len(table.seeds),
        "dataset": table.dataset,
        "categories": len(parts),
        "category_names": " ".join(part.category for part in parts),
        "data_ids": " ".join(part.data_id for part in parts),
        "preset": table.preset,
        "protocol": table.protocol,
        "shots": table.shots,
        "judge": measure.judge,
        "model": measure.model,
    }


def _mean(estimate: Estimate | None) -> float | None:
    return estimate.mean if estimate else None


def _interval(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    low, high = (estimate.low, estimate.high) if estimate else (None, None)
    return {name: _mean(estimate), f"{name}_low": low, f"{name}_high": high}


def to_csv(frame: pd.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.assign(**{name: frame[name].map(inert) for name in text}).rename(columns=inert)
    return safe.to_csv(index=False, lineterminator="\n")
