"""The figures of MAGIC's paper, beside those of a run under its protocol. They never enter a ranking."""

import csv
from collections import defaultdict
from pathlib import Path

from defectbench.benchmark.results.entries import Entry, Measure
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.statistics import Estimate

PUBLISHED = Path(__file__).with_name("published.csv")
PROTOCOL, PAPER = "magic-paper", "MAGIC (arXiv 2507.02314)"
DATASETS = {"mvtec": "MVTec AD", "visa": "VisA", "dagm": "DAGM", "mvtec3d": "MVTec 3D-AD"}
OUR_NAMES = {"kid": "kid_inception_v3"}


def quoted_figures(table: Table) -> dict[str, dict[str, str]]:
    """By method and by our name of the metric, as the paper prints them. Empty if it has none for this table."""
    figures: dict[str, dict[str, str]] = defaultdict(dict)
    if table.protocol == PROTOCOL:
        for row in csv.DictReader(PUBLISHED.read_text(encoding="utf-8").splitlines()):
            if (row["paper"], row["dataset"]) == (PAPER, DATASETS.get(table.dataset)):
                figures[row["method"]][OUR_NAMES.get(row["metric"], row["metric"])] = row["value"]
    return figures


def as_in_paper(entry: Entry, measure: Measure) -> Estimate | None:
    """The authors' scripts report the checkpoint that scores best on the test set."""
    return entry.score(measure, checkpoint="test-picked") or entry.score(measure)


def note(table: Table) -> str:
    """How far the two kinds of row can be compared."""
    return (
        f"Quoted rows are from Tables 1 to 4 of {PAPER}, and were not measured here. They are means over all of "
        f"{DATASETS[table.dataset]}, with Stable Diffusion and full training. Measured rows cover {len(table.parts)} "
        f"of its categories at the preset {table.preset}, and their checkpoints are picked on the test set, like the "
        "paper's."
    )
