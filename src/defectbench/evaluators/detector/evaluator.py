"""What the detector declares."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from defectbench.evaluators.contract import Evaluator, Metric, Score, Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.process import evaluate

MEASURES = ("precision", "recall", "map50", "map50_95")


class Detector(Evaluator):
    """How well YOLO finds and names the held-out defects."""

    Config = DetectorConfig
    version = 2
    config: DetectorConfig

    def metrics(self) -> list[Metric]:
        names = [f"{shape}_{measure}" for shape in ("box", "mask") for measure in MEASURES]
        return [Metric(n, unit="%", higher_is_better=True, priority=30 if n == "box_map50" else 0) for n in names]

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        return evaluate(task, self.config, folder)

    @staticmethod
    def rescore(arrays: Mapping[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray | None:
        shape, _, measure = metric.partition("_")
        if not measure.startswith("map"):
            return None
        hits = arrays["tp" if shape == "box" else "tp_m"]  # (predictions, IoU thresholds), from 0.5 up
        thresholds = hits.T[:1] if measure == "map50" else hits.T
        classes = np.unique(arrays["target_cls"])
        return 100 * np.mean([_average_precision(arrays, hit, k, counts) for hit in thresholds for k in classes], 0)


def _average_precision(arrays: Mapping[str, np.ndarray], hit: np.ndarray, k: int, counts: np.ndarray) -> np.ndarray:
    """(resamplings,): the area under class k's precision envelope. Only its spread is used, so it has no grid."""
    order = np.argsort(-arrays["conf"], kind="stable")
    order = order[arrays["pred_cls"][order] == k]
    hits = np.flatnonzero(hit[order])
    if not len(hits):
        return np.zeros(len(counts))
    drawn = counts[:, arrays["pred_image"][order[: hits[-1] + 1]]]
    found = drawn[:, hits]
    precision = found.cumsum(1) / np.maximum(drawn.cumsum(1)[:, hits], 1e-9)
    envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
    targets = counts[:, arrays["target_image"][arrays["target_cls"] == k]].sum(1)
    return (envelope * found).sum(1) / np.maximum(targets, 1e-9)
