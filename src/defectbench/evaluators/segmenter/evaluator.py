"""What the segmenter declares."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from defectbench.evaluators.contract import Evaluator, Metric, Score, Task
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.misses import MISSES, draw_misses
from defectbench.metrics.curves import binned_curve, resampled_curve
from defectbench.metrics.ranking import IMAGE_METRICS, PIXEL_METRICS

PRIORITIES = {"pixel_ap": 40, "image_auroc": 35}
MODELS = {
    "resnet18": "a small decoder on a frozen ResNet-18",
    "unet": "a fully trained U-Net with a ResNet-18 encoder",
    "draem": "DRAEM's U-Net",
}


class Segmenter(Evaluator):
    """How well a segmentation model finds the held-out defects, by pixel and by image."""

    Config = SegmenterConfig
    version = 2
    needs_types = False
    figures: ClassVar = {MISSES: "The segmenter's worst misses"}
    config: SegmenterConfig

    def metrics(self) -> list[Metric]:
        names = [*PIXEL_METRICS, *IMAGE_METRICS]
        return [Metric(name, unit="%", higher_is_better=True, priority=PRIORITIES.get(name, 0)) for name in names]

    def model_name(self) -> str:
        return MODELS[self.config.model]

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        from defectbench.evaluators.segmenter.training import evaluate

        scores = evaluate(task, self.config, folder)
        draw_misses(task.test_defects, folder / task.trainings[-1], folder / MISSES)
        return scores

    @staticmethod
    def rescore(arrays: Mapping[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray:
        if metric in PIXEL_METRICS:
            return 100 * PIXEL_METRICS[metric](binned_curve(*(counts @ arrays["histograms"])))
        return 100 * IMAGE_METRICS[metric](resampled_curve(arrays["image_scores"], arrays["defective"], counts))
