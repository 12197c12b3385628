"""Copies the records of output folders into results/, and rewrites every table that is made from them.

Usage: python scripts/publish_results.py [OUTPUT_FOLDER...]
"""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from defectbench.benchmark.results import frames
from defectbench.benchmark.results.display import number
from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table, View, build_tables
from defectbench.benchmark.results.merge import read_records
from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate
from defectbench.benchmark.results.storage import write_record

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
MAIN = {"pixel_ap": "U-Net pixel AP", "accuracy": "ResNet-34 accuracy", "box_map50": "YOLO mAP50"}
QUALITY = ("kid_dinov2", "kid_dinov2_window", "ic_lpips", "near_copies")
PAPER_NAMES = {"magic": "MAGIC", "tfidg": "TF-IDG", "aliaug": "Ali-AUG"}
BLOCK = re.compile(r"(<!-- scores, (one shot|a third): (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)

Columns = dict[str, Callable[[Entry], str]]


def published_records() -> list[Record]:
    return read_records(folder.parent for folder in RESULTS.glob("*/records"))


def pooled_table(records: list[Record], shots: int | None) -> Table:
    """Of every category that was run with these shots."""
    own = [record for record in records if record.shots == shots]
    (table,) = build_tables(own, View(metrics=tuple(MAIN), categories=tuple({record.category for record in own})))
    return table


def csv_files(records: list[Record]) -> dict[Path, pd.DataFrame]:
    tables = [pooled_table(records, shots) for shots in (1, None) if any(r.shots == shots for r in records)]
    return {
        RESULTS / "leaderboard.csv": frames.leaderboard_frame(tables),
        RESULTS / "scores.csv.gz": frames.scores_frame(records),
    }


def pages(records: list[Record]) -> dict[Path, str]:
    """Each page's text, with its marked tables filled in."""
    tables = {"one shot" if shots else "a third": pooled_table(records, shots) for shots in {r.shots for r in records}}

    def filled(block: re.Match) -> str:
        start, shots, content, end = block.groups()
        return start + _markdown(tables[shots], _columns(tables[shots], content)) + end

    return {page: BLOCK.sub(filled, page.read_text()) for page in (ROOT / "README.md", ROOT / "docs/scores.md")}


def _columns(table: Table, content: str) -> Columns:
    measures = {measure.metric.name: measure for measure in table.measures}
    columns: Columns = {}
    if content == "gains":
        for name, title in MAIN.items():
            columns[title] = lambda entry, m=measures[name]: _number(entry.score(m), interval=False)
            columns[f"gain|{name}"] = lambda entry, m=measures[name]: _gain(table.gain(entry, "real-only", m))
    elif content == "over cut-paste":
        for name, title in MAIN.items():
            columns[title] = lambda entry, m=measures[name]: _gain(table.gain(entry, "cut-paste", m))
    elif content == "synthetic alone":
        for name, title in MAIN.items():
            columns[title] = lambda entry, m=measures[name]: _number(entry.score(m, "synthetic"))
    elif content == "quality":
        for name in QUALITY:
            columns[f"`{name}`"] = lambda entry, m=measures[name]: _number(entry.score(m))
    else:
        for category, measure in _by_category(measures[content]).items():
            columns[category] = lambda entry, m=measure: _number(entry.score(m))
    return columns


def _by_category(measure: Measure) -> dict[str, Measure]:
    return {
        part.category: replace(measure, cells=tuple(cell for cell in measure.cells if cell.part == part))
        for part, _ in measure.cells
    }


def _number(estimate: Estimate | None, **style: bool) -> str:
    return number(estimate, **style).replace("-", "−") if estimate else ""


def _gain(gain: Estimate | None) -> str:
    if gain is None or gain.p_corrected is None:
        return _number(gain, signed=True)
    p_value = "p < 0.001" if gain.p_corrected < 0.001 else f"p {gain.p_corrected:.2g}"
    text = f"{_number(gain, signed=True)}, {p_value}"
    return f"**{text}, {gain.verdict}**" if gain.verdict in (HELPS, HARMS) else text


def _markdown(table: Table, columns: Columns) -> str:
    def line(cells: Sequence[str]) -> str:
        return "|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|\n"

    header = ["method (backbone)", *(title.partition("|")[0] for title in columns)]
    text = line(header) + "|---" * len(header) + "|\n"
    for entry in table.entries:
        name = PAPER_NAMES.get(entry.method, entry.method) + (f" (`{entry.backbone}`)" if entry.backbone else "")
        if any(cells := [cell(entry) for cell in columns.values()]):
            text += line([name, *cells])
    return text


def main() -> None:
    for record in read_records(sys.argv[1:]):
        # The pictures show licensed data and stay behind. No table needs the loss curves.
        write_record(replace(record, losses={}, sheet="", figures={}), RESULTS / record.dataset)
    records = published_records()
    for path, frame in csv_files(records).items():
        frame.to_csv(path, index=False, compression={"method": "gzip", "mtime": 0} if path.suffix == ".gz" else None)
    for page, text in pages(records).items():
        page.write_text(text)


if __name__ == "__main__":
    main()
