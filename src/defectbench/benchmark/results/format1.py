"""Reads records of format 1, which declared no metrics and kept each test image's results in `records/arrays`."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from defectbench.benchmark.results.records import COLUMNS, StoredScore, pack
from defectbench.evaluators.resampling import degrees_of_freedom, resample_counts
from defectbench.metrics.curves import binned_curve, resampled_curve
from defectbench.metrics.detection import resampled_map
from defectbench.metrics.ranking import IMAGE_METRICS, PIXEL_METRICS
from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import derive_seed, digest, file_digest

PRIORITIES = {"pixel_ap": 40, "image_auroc": 35, "box_map50": 30, "accuracy": 20, "ic_lpips": 7}
PRIORITIES |= {"near_copies": 2, "invisible": 1}
LOWER_IS_BETTER = ("kid_", "fid_", "shape_kid_", "near_copies", "changed_outside", "invisible")
MAIN_METRICS = {"segmenter": ["pixel_ap"], "detector": ["box_map50"], "classifier": ["accuracy"]}
"""For a failed record, which has no scores to take its metrics from."""
FIGURE_TITLES = {"gallery": "Samples", "misses": "The segmenter's worst misses"}


def from_format_1(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content as format 2 has it. No evaluator is asked, since today's need not know the old arrays."""
    columns = {name: content[name] for name in COLUMNS}
    names = dict.fromkeys(score["metric"] for score in content["scores"]) or MAIN_METRICS.get(content["evaluator"], [])
    scenes, labels = tuple(content["units"]), tuple(content["strata"])
    resamples = {}
    for training, name in content["arrays"].items():
        arrays, counts = _arrays(folder / "records/arrays" / name), _counts(scenes, labels, content["data_id"])
        found = {metric: _resampled(arrays, metric, counts) for metric in names}
        resamples[training] = {metric: pack(values) for metric, values in found.items() if values is not None}
    return {
        **columns,
        **{key: content[key] for key in ("evaluator", "error", "costs", "parameters", "losses")},
        "run": digest(columns),
        "protocol_id": content["judge"],  # one digest stood for all the evaluators and the number of samples
        "family": content["method"].partition("[")[0],
        "method_version": content["edition"],
        "metrics": list(map(_declared, names)),
        "scores": [StoredScore(**score) for score in content["scores"]],
        "resamples": resamples,
        "resampling_df": degrees_of_freedom(scenes, labels),
        "sheet": content["pictures"].get("sheet", ""),
        "figures": {FIGURE_TITLES[kind]: path for kind, path in content["pictures"].items() if kind in FIGURE_TITLES},
    }


def _declared(name: str) -> dict[str, Any]:
    unit, priority = "%", PRIORITIES.get(name, 0)
    if "kid_" in name:
        unit = "×1000"
    elif any(word in name for word in ("fid_", "lpips", "local_is_")):
        unit = ""
    if name.startswith("kid_"):
        priority = 8 if name.endswith("_window") else 9
    return {"name": name, "unit": unit, "higher_is_better": not name.startswith(LOWER_IS_BETTER), "priority": priority}


def _arrays(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file() or file_digest(path) != path.stem:
        raise UserError(f"{path} is missing or damaged. Copy the whole of records/ from where it was made.")
    with np.load(path) as arrays:
        return dict(arrays)


@cache
def _counts(scenes: tuple[int, ...], labels: tuple[str, ...], data_id: str) -> np.ndarray:
    return resample_counts(scenes, labels, derive_seed(data_id))


def _resampled(arrays: dict[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray | None:
    if metric == "accuracy":
        of_defects = counts[:, : len(arrays["correct"])]
        return 100 * of_defects @ arrays["correct"] / of_defects.sum(1)
    if metric in PIXEL_METRICS:
        return 100 * PIXEL_METRICS[metric](binned_curve(*(counts @ arrays["histograms"])))
    if metric in IMAGE_METRICS:
        return 100 * IMAGE_METRICS[metric](resampled_curve(arrays["image_scores"], arrays["defective"], counts))
    if "_map" in metric and (key := "tp" if metric.startswith("box") else "tp_m") in arrays:
        return resampled_map(arrays, arrays[key][:, :1] if metric.endswith("map50") else arrays[key], counts)
    return None
