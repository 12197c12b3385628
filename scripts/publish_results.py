"""Copies the records of output folders into results/, and rewrites every table and chart that is made from them.

Usage: python scripts/publish_results.py [OUTPUT_FOLDER...]
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from results_charts import as_svg, gains_chart, shots_chart
from results_text import MAIN, Tables, block

from defectbench.benchmark.results import frames
from defectbench.benchmark.results.leaderboard import View, build_tables
from defectbench.benchmark.results.merge import read_records
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.storage import write_record

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
SHOTS = {"one shot": 1, "two shots": 2, "four shots": 4, "a third": None}
SEEDS = range(5)
TESTED = (*MAIN, "image_auroc", "pixel_pro")
"""The metrics whose gains can be given verdicts. Their resamplings are most of a record's size."""
BLOCK = re.compile(r"(<!-- scores, (.+?): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def published_records(*new_folders: str) -> list[Record]:
    """Those in results/, merged with those of the new folders that ran under the same conditions."""
    records = read_records([*(folder.parent for folder in RESULTS.glob("*/records")), *new_folders])
    return [r for r in records if (r.preset, r.protocol) == ("cpu", "fewshot") and r.shots in SHOTS.values()]


def pooled_tables(records: list[Record]) -> Tables:
    """For each of `SHOTS` that was run, one table of the categories that have all their seeds."""
    tables = {}
    for name, shots in SHOTS.items():
        own = [record for record in records if record.shots == shots]
        done = {(record.category, record.seed) for record in own}
        if own := [record for record in own if all((record.category, seed) in done for seed in SEEDS)]:
            scored = {score.metric for record in own for score in record.scores}
            metrics = tuple(metric for metric in MAIN if metric in scored)
            found = build_tables(own, View(metrics=metrics, categories=tuple({record.category for record in own})))
            if len(found) != 1:
                titles = "".join(f"\n  {table.title}" for table in found)
                sys.exit(f"Error: the runs with {name} must make one table, but they make {len(found)}:{titles}")
            tables[name] = found[0]
    return tables


def slimmed(record: Record) -> Record:
    """The pictures show licensed data and stay behind. No gain needs the loss curves, or the arm of samples alone."""
    resamples = {
        training: {metric: values for metric, values in by_metric.items() if metric in TESTED}
        for training, by_metric in record.resamples.items()
        if training != "synthetic"
    }
    return replace(record, resamples=resamples, losses={}, sheet="", figures={})


def csv_files(records: list[Record], tables: Tables) -> dict[Path, pd.DataFrame]:
    return {
        RESULTS / "leaderboard.csv": frames.leaderboard_frame(list(tables.values())),
        RESULTS / "scores.csv.gz": frames.scores_frame(records),
    }


def pages(tables: Tables) -> dict[Path, str]:
    """Each page's text, with its marked blocks filled in."""

    def filled(found: re.Match) -> str:
        start, shots, content, end = found.groups()
        return start + block(tables, shots, content) + end

    return {page: BLOCK.sub(filled, page.read_text()) for page in (ROOT / "README.md", ROOT / "docs/scores.md")}


def charts(tables: Tables) -> dict[Path, str]:
    return {
        ROOT / "docs/gains.svg": as_svg(gains_chart(tables["one shot"])),
        ROOT / "docs/shots.svg": as_svg(shots_chart(tables)),
    }


def main() -> None:
    merged = published_records(*sys.argv[1:])
    pooled_tables(merged)  # stops before anything is written, if the new runs do not fit
    for record in (record for record in merged if not record.home.is_relative_to(RESULTS.resolve())):
        write_record(slimmed(record), RESULTS / record.dataset)
    records = published_records()
    tables = pooled_tables(records)
    for path, frame in csv_files(records, tables).items():
        frame.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0} if path.suffix == ".gz" else None)
    for path, text in (pages(tables) | charts(tables)).items():
        path.write_text(text)


if __name__ == "__main__":
    main()
