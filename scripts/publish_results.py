"""Copies the records of output folders into results/, and rewrites every table and chart that is made from them.

Usage: python scripts/publish_results.py [OUTPUT_FOLDER...]
"""

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
from results_charts import as_svg, gains_chart, shots_chart
from results_text import MAIN, block, worth_table

from defectbench.benchmark.results import frames
from defectbench.benchmark.results.leaderboard import Table, View, build_tables
from defectbench.benchmark.results.merge import read_records
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.storage import write_record
from defectbench.methods.registry import ALL, MARK_PASTE, RIVALS

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
SEEDS = range(3)
"""A category enters a table once it has at least these."""
CURVE_METHODS = (*RIVALS, MARK_PASTE)
ALL_METHODS = (*ALL, MARK_PASTE, "defectfill")
SHOTS = {"one shot": 1, "a third": None}
CURVE_SHOTS = (1, 2, 4)
TESTED = (*MAIN, "image_auroc", "pixel_pro")
"""The metrics whose gains can be given verdicts. Their resamplings are most of a record's size."""
BLOCK = re.compile(r"(<!-- scores, (.+?): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def published_records(*new_folders: str) -> list[Record]:
    """Those in results/, merged with those of the new folders that ran under the same conditions."""
    records = read_records([*(folder.parent for folder in RESULTS.glob("*/records")), *new_folders])
    shots = {*SHOTS.values(), *CURVE_SHOTS}
    return [r for r in records if (r.preset, r.protocol) == ("cpu", "fewshot") and r.shots in shots]


def pooled_tables(records: list[Record]) -> dict[str, Table]:
    """For each of `SHOTS`, one table of all its finished categories."""
    finished = {name: _finished(records, ALL_METHODS, [shots]) for name, shots in SHOTS.items()}
    return {name: _one_table(own, tuple(MAIN)) for name, own in finished.items() if own}


def curve_tables(records: list[Record]) -> list[Table]:
    """The segmenter's, for each of `CURVE_SHOTS`, all on the same categories."""
    own = [r for r in _finished(records, CURVE_METHODS, CURVE_SHOTS) if r.method in CURVE_METHODS]
    return [_one_table([r for r in own if r.shots == shots], ("pixel_ap",)) for shots in CURVE_SHOTS]


def _finished(records: list[Record], methods: Sequence[str], shots: Sequence[int | None]) -> list[Record]:
    """Those with these shots, of the categories on which these methods have all their runs."""
    done = defaultdict(set)
    for record in records:
        done[record.category].add((record.method, record.shots, record.seed))
    wanted = set(product(methods, shots, SEEDS))
    return [record for record in records if record.shots in shots and wanted <= done[record.category]]


def _one_table(records: list[Record], metrics: tuple[str, ...]) -> Table:
    found = build_tables(records, View(metrics=metrics, categories=tuple({record.category for record in records})))
    if len(found) != 1:
        titles = "".join(f"\n  {table.title}" for table in found)
        sys.exit(f"Error: these runs must make one table, but they make {len(found)}:{titles}")
    return found[0]


def slimmed(record: Record) -> Record:
    """The pictures show licensed data and stay behind. No gain needs the loss curves, or the arm of samples alone."""
    resamples = {
        training: {metric: values for metric, values in by_metric.items() if metric in TESTED}
        for training, by_metric in record.resamples.items()
        if training != "synthetic"
    }
    return replace(record, resamples=resamples, losses={}, sheet="", figures={})


def made_from(records: list[Record]) -> tuple[dict[Path, pd.DataFrame], dict[Path, str]]:
    """The CSV files; and the charts, and the pages with their marked blocks filled in."""
    tables, curve = pooled_tables(records), curve_tables(records)

    def filled(found: re.Match) -> str:
        start, shots, content, end = found.groups()
        return start + (worth_table(curve) if content == "worth" else block(tables[shots], content)) + end

    csv_files = {
        RESULTS / "leaderboard.csv": frames.leaderboard_frame([*tables.values(), *curve]),
        RESULTS / "scores.csv.gz": frames.scores_frame(records),
    }
    texts = {page: BLOCK.sub(filled, page.read_text()) for page in (ROOT / "README.md", ROOT / "docs/scores.md")}
    texts[ROOT / "docs/gains.svg"] = as_svg(gains_chart(tables["one shot"]))
    texts[ROOT / "docs/shots.svg"] = as_svg(shots_chart(curve))
    return csv_files, texts


def main() -> None:
    merged = published_records(*sys.argv[1:])
    pooled_tables(merged)  # these stop before anything is written, if the new runs do not fit
    curve_tables(merged)
    for record in (record for record in merged if not record.home.is_relative_to(RESULTS.resolve())):
        write_record(slimmed(record), RESULTS / record.dataset)
    csv_files, texts = made_from(published_records())
    for path, frame in csv_files.items():
        frame.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0} if path.suffix == ".gz" else None)
    for path, text in texts.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
