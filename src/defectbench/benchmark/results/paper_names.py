"""Methods and metrics as a paper writes them."""

import re

from defectbench.benchmark.results.leaderboard import Table
from defectbench.methods.registry import METHODS

_WORDS = {
    **{word: word.upper() for word in ("ap", "auroc", "pro", "kid", "fid", "ic", "is", "lpips")},
    "iou": "IoU",
    "f1max": "F1-max",
    "map50": "mAP50",
    "dinov2": "DINOv2",
    "resnet34": "ResNet-34",
    "inception": "Inception",
}


def paper_names(table: Table) -> dict[str, str]:
    """By the labels that the table's grids use. An arrow points to the better side of a metric."""
    names = {}
    for measure in table.measures:
        words = re.sub(r"[^_@]+", lambda word: _WORDS.get(word[0], word[0]), measure.label).replace("_", " ")
        names[measure.label] = f"{words[:1].upper()}{words[1:]} {'↑' if measure.metric.higher_is_better else '↓'}"
    for entry in table.entries:
        if entry.family in METHODS and (title := METHODS[entry.family].title):
            for label in (entry.method, entry.name, f"{entry.family} ({entry.backbone})"):
                names[label] = title + label.removeprefix(entry.family)
    return names
