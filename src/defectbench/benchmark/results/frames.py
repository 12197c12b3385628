"""The CSV files of an output folder, as data frames."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from defectbench.benchmark.results.leaderboard import Row, Table
from defectbench.benchmark.results.records import IDENTITY, Record
from defectbench.benchmark.results.statistics import Estimate

SCORE_COLUMNS = [*IDENTITY[:3], "defect_type", *IDENTITY[3:], "training", "checkpoint", "metric", "value"]
HEADLINES = ("pixel_ap", "image_auroc", "accuracy", "box_map50", "kid_", "ic_lpips", "near_copies", "invisible")


def scores_frame(records: list[Record]) -> pd.DataFrame:
    rows = [record.identity | score for record in records for score in record.scores if score["value"] is not None]
    return pd.DataFrame(rows, columns=SCORE_COLUMNS).astype({"shots": "Int64"})


def absent_frame(records: list[Record]) -> pd.DataFrame:
    """Scores that are undefined or failed, with the reason."""
    rows = [record.identity | score for record in records for score in record.scores if score["value"] is None]
    rows += [r.identity | {"metric": r.evaluator, "reason": f"failed: {r.error}"} for r in records if r.error]
    return pd.DataFrame(rows, columns=[*SCORE_COLUMNS[:-1], "reason"]).astype({"shots": "Int64"})


def costs_frame(records: list[Record]) -> pd.DataFrame:
    """Apart from the scores, which repeat exactly where these do not."""
    rows = [r.identity | {"evaluator": r.evaluator, "cost": k, "value": v} for r in records for k, v in r.costs.items()]
    return pd.DataFrame(rows, columns=[*IDENTITY, "evaluator", "cost", "value"]).astype({"shots": "Int64"})


def headline_metrics(table: Table) -> list[str]:
    present = sorted({metric for row in table.rows for metric, _, _ in row.entry.keys} - {table.metric})
    return [m for name in HEADLINES for m in present if m == name or (name == "kid_" and m.startswith(name))]


def _interval(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    values = (estimate.mean, estimate.low, estimate.high) if estimate else (None,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _rows(tables: list[Table]) -> Iterator[tuple[Table, Row, dict[str, Any], dict[str, Any]]]:
    for number, table in enumerate(tables, 1):
        for row in table.rows:
            who = {"table": number, "rank": row.rank, "method": row.entry.method, "backbone": row.entry.backbone}
            names, ids = zip(*table.parts, strict=True)
            where = {"dataset": table.dataset, "categories": len(names), "category_names": " ".join(names)}
            where |= {
                "data_ids": " ".join(ids),
                **{k: getattr(table, k) for k in ("preset", "protocol", "shots", "judge")},
            }
            yield table, row, who, where


def leaderboard_frame(tables: list[Table]) -> pd.DataFrame:
    rows = []
    for table, row, who, where in _rows(tables):
        entry = row.entry
        cells = who | {"metric": table.metric, "training": entry.combined} | _interval("score", row.score)
        for name, gain in (("real_only", row.over_real), ("cut_paste", row.over_cut_paste)):
            cells |= _interval(f"gain_over_{name}", gain) | {f"verdict_over_{name}": gain.verdict if gain else ""}
        others = {"synthetic_alone": entry.score(table.metric, "synthetic")}
        others |= {metric: entry.score(metric) for metric in headline_metrics(table)}
        for name, extra in (
            ("score_test_picked", entry.score(table.metric, checkpoint="test-picked")),
            ("real_unaugmented", entry.score(table.metric, "real-unaugmented")),
        ):
            others |= {name: extra} if extra else {}
        cells |= {name: estimate.mean if estimate else None for name, estimate in others.items()}
        cells |= {"seconds": entry.cost("seconds_fit", "seconds_generate"), "seeds": entry.seeds}
        rows.append(cells | where | {"holes": "; ".join(entry.holes)})
    return pd.DataFrame(rows).astype({"rank": "Int64", "shots": "Int64"}).round(3)


def summary_frame(tables: list[Table]) -> pd.DataFrame:
    """Every score's mean over categories and seeds, with its interval over seeds."""
    rows = [
        who
        | {"metric": metric, "training": training, "checkpoint": checkpoint}
        | _interval("mean", row.entry.score(metric, training, checkpoint))
        | {"seeds": len(row.entry.by_seed(metric, training, checkpoint))}
        | where
        for _, row, who, where in _rows(tables)
        for metric, training, checkpoint in row.entry.keys
    ]
    return pd.DataFrame(rows).drop(columns="rank", errors="ignore")


def to_csv(frame: pd.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    text = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    return frame.assign(**{name: frame[name].map(inert) for name in text}).to_csv(index=False, lineterminator="\n")
