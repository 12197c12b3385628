"""What the detector declares."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from defectbench.evaluators.contract import Evaluator, Metric, Score, Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.process import evaluate
from defectbench.metrics.detection import resampled_map

MEASURES = ("precision", "recall", "map50", "map50_95")


class Detector(Evaluator):
    """How well YOLO finds and names the held-out defects."""

    Config = DetectorConfig
    version = 2
    config: DetectorConfig

    def metrics(self) -> list[Metric]:
        names = [f"{shape}_{measure}" for shape in ("box", "mask") for measure in MEASURES]
        return [Metric(n, unit="%", higher_is_better=True, priority=30 if n == "box_map50" else 0) for n in names]

    def model_name(self) -> str:
        return "YOLO's head on a frozen ResNet-18" if self.config.frozen else Path(self.config.model).name

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        return evaluate(task, self.config, folder)

    @staticmethod
    def rescore(arrays: Mapping[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray | None:
        shape, _, measure = metric.partition("_")
        if not measure.startswith("map"):
            return None
        hits = arrays["tp" if shape == "box" else "tp_m"]  # (predictions, IoU thresholds), from 0.5 up
        return resampled_map(arrays, hits[:, :1] if measure == "map50" else hits, counts)
