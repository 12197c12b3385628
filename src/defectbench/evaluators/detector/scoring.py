"""ultralytics' metrics from the matches on each test image. It runs in YOLO's process."""

from pathlib import Path

import numpy as np
from ultralytics.utils.metrics import ap_per_class

from defectbench.evaluators.contract import PER_IMAGE, Score

Matches = dict[str, np.ndarray]
"""One test image's predictions and labels, under ultralytics' names.

`conf` and `pred_cls` are (predictions,) and `target_cls` is (labels,). `tp`, and for masks `tp_m`, are
(predictions, 10): whether a prediction matches a label at each IoU threshold from 0.5 to 0.95.
"""


def score(matches: list[Matches], types: list[str], folder: Path) -> list[Score]:
    """ultralytics' metrics, overall and by type. The matches are saved for `rescore`."""
    columns = {key: np.concatenate([image[key] for image in matches]) for key in matches[0]}
    for key in ("pred", "target"):
        columns[f"{key}_image"] = np.repeat(range(len(matches)), [len(image[f"{key}_cls"]) for image in matches])
    np.savez_compressed(folder / PER_IMAGE, **columns)  # type: ignore[arg-type]

    scores = []
    for shape, key in (("box", "tp"), ("mask", "tp_m")):
        if key not in columns:
            continue
        result = ap_per_class(columns[key], columns["conf"], columns["pred_cls"], columns["target_cls"])
        _, _, precision, recall, _, ap, classes, *_ = result
        by_class = {"precision": precision, "recall": recall, "map50": ap[:, 0], "map50_95": ap.mean(1)}
        for measure, values in by_class.items():
            metric = f"{shape}_{measure}"
            scores.append(Score(metric, 100 * float(values.mean())))
            for k, value in zip(classes, values, strict=True):
                scores.append(Score(metric, 100 * float(value), defect_type=types[k]))
    return scores
