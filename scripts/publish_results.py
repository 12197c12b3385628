"""Copies the records of output folders into results/, and rewrites every table that is made from them.

Usage: python scripts/publish_results.py [OUTPUT_FOLDER...]
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from defectbench.benchmark.results import frames
from defectbench.benchmark.results.display import gain_text, number
from defectbench.benchmark.results.entries import Measure
from defectbench.benchmark.results.leaderboard import Table, View, build_tables
from defectbench.benchmark.results.merge import read_records
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.statistics import HARMS, HELPS, INCONCLUSIVE, Estimate
from defectbench.benchmark.results.storage import write_record

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
MAIN = {"pixel_ap": "pixel AP", "accuracy": "accuracy", "box_map50": "mAP50"}
SHOTS = {"one shot": 1, "a third": None}
QUALITY = ("kid_dinov2", "kid_dinov2_window", "ic_lpips", "near_copies")
PAPER_NAMES = {"magic": "MAGIC", "tfidg": "TF-IDG", "aliaug": "Ali-AUG"}
BLOCK = re.compile(r"(<!-- scores, (.+?): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)

Columns = list[tuple[str, list[str]]]
"""Each one's title, and a cell for each of the table's entries."""


def published_records(*new_folders: str) -> list[Record]:
    """Those in results/, merged with those of the new folders that ran under the same conditions."""
    records = read_records([*(folder.parent for folder in RESULTS.glob("*/records")), *new_folders])
    return [r for r in records if (r.preset, r.protocol) == ("cpu", "fewshot") and r.shots in SHOTS.values()]


def pooled_tables(records: list[Record]) -> dict[str, Table]:
    """For each of `SHOTS`, one table of every category that was run so."""
    tables = {}
    for name, shots in SHOTS.items():
        own = [record for record in records if record.shots == shots]
        view = View(metrics=tuple(MAIN), categories=tuple({record.category for record in own}))
        found = build_tables(own, view)
        if len(found) != 1:
            titles = "".join(f"\n  {table.title}" for table in found)
            sys.exit(f"Error: the runs with {name} must make one table, but they make {len(found)}:{titles}")
        tables[name] = found[0]
    return tables


def csv_files(records: list[Record], tables: dict[str, Table]) -> dict[Path, pd.DataFrame]:
    return {
        RESULTS / "leaderboard.csv": frames.leaderboard_frame(list(tables.values())),
        RESULTS / "scores.csv.gz": frames.scores_frame(records),
    }


def pages(tables: dict[str, Table]) -> dict[Path, str]:
    """Each page's text, with its marked tables filled in."""

    def filled(block: re.Match) -> str:
        start, shots, content, end = block.groups()
        return start + _markdown(tables[shots], _columns(tables[shots], content)) + end

    return {page: BLOCK.sub(filled, page.read_text()) for page in (ROOT / "README.md", ROOT / "docs/scores.md")}


def _columns(table: Table, content: str) -> Columns:
    measures = {measure.metric.name: measure for measure in table.measures}
    main = {title: measures[name] for name, title in MAIN.items()}

    def scores(measure: Measure, training: str | None = None, interval: bool = True) -> list[str]:
        return [_number(entry.score(measure, training), interval) for entry in table.entries]

    def gains(measure: Measure, rival: str) -> list[str]:
        return [_gain(table.gain(entry, rival, measure)) for entry in table.entries]

    if content == "gains":
        columns = []
        for title, measure in main.items():
            columns += [(title, scores(measure, interval=False)), ("gain", gains(measure, "real-only"))]
        return columns
    if content == "over cut-paste":
        return [(title, gains(measure, "cut-paste")) for title, measure in main.items()]
    if content == "synthetic alone":
        return [(title, scores(measure, "synthetic")) for title, measure in main.items()]
    if content == "quality":
        return [(f"`{name}`", scores(measures[name])) for name in QUALITY]
    by_category = zip(table.parts, table.per_category(measures[content]), strict=True)
    return [(part.category, scores(measure)) for part, measure in by_category if measure.cells]


def _number(estimate: Estimate | None, interval: bool) -> str:
    return number(estimate, interval=interval).replace("-", "−") if estimate else ""


def _gain(gain: Estimate | None) -> str:
    if gain is None:
        return ""
    text = gain_text(gain).replace("-", "−").removesuffix(f" {INCONCLUSIVE}")
    return f"**{text}**" if gain.verdict in (HELPS, HARMS) else text


def _markdown(table: Table, columns: Columns) -> str:
    def line(cells: Sequence[str]) -> str:
        return "|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|\n"

    header = ["method (backbone)", *(title for title, _ in columns)]
    text = line(header) + "|---" * len(header) + "|\n"
    for row, entry in enumerate(table.entries):
        name = PAPER_NAMES.get(entry.method, entry.method) + (f" (`{entry.backbone}`)" if entry.backbone else "")
        if any(cells := [own[row] for _, own in columns]):
            text += line([name, *cells])
    return text


def main() -> None:
    merged = published_records(*sys.argv[1:])
    pooled_tables(merged)  # stops before anything is written, if the new runs do not fit
    for record in (record for record in merged if not record.home.is_relative_to(RESULTS.resolve())):
        # The pictures show licensed data and stay behind. No table needs the loss curves.
        write_record(replace(record, losses={}, sheet="", figures={}), RESULTS / record.dataset)
    records = published_records()
    tables = pooled_tables(records)
    for path, frame in csv_files(records, tables).items():
        frame.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0} if path.suffix == ".gz" else None)
    for page, text in pages(tables).items():
        page.write_text(text)


if __name__ == "__main__":
    main()
