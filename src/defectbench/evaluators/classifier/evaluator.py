"""What the classifier declares."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from defectbench.evaluators.classifier.config import ClassifierConfig
from defectbench.evaluators.contract import Evaluator, Metric, Score, Task


class Classifier(Evaluator):
    """How often a ResNet-34 names the type of a held-out defect."""

    Config = ClassifierConfig
    version = 3
    config: ClassifierConfig

    def metrics(self) -> list[Metric]:
        return [Metric("accuracy", unit="%", higher_is_better=True, priority=20)]

    def model_name(self) -> str:
        return "small heads on a frozen ResNet-34" if self.config.frozen else "a fine-tuned ResNet-34"

    def prepare(self, task: Task, folder: Path) -> None:
        from defectbench.evaluators.classifier.training import prepare

        prepare(task.with_tested_types(), self.config, folder)

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        from defectbench.evaluators.classifier.training import evaluate

        return evaluate(task.with_tested_types(), self.config, folder)

    @staticmethod
    def rescore(arrays: Mapping[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray:
        correct = arrays["correct"]
        of_defects = counts[:, : len(correct)]
        return 100 * of_defects @ correct / of_defects.sum(1)
