"""The built-in evaluators, by name. Nothing heavy is imported here, so `list` answers at once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BuiltInEvaluator:
    class_name: str
    """In `evaluators/<name>/evaluator.py`."""
    description: str
    always: bool = False
    """It looks at the samples alone, and runs on every synthetic set without being asked for."""


EVALUATORS = {
    "quality": BuiltInEvaluator("Quality", "KID, FID, IC-LPIPS and Local IS"),
    "classifier": BuiltInEvaluator("Classifier", "accuracy in naming a defect's type"),
    "segmenter": BuiltInEvaluator("Segmenter", "AUROC, AP, F1-max, IoU and PRO of a segmentation model"),
    "detector": BuiltInEvaluator("Detector", "precision, recall and mAP of a detection model"),
    "diagnostics": BuiltInEvaluator("Diagnostics", "copies, invisible and misplaced defects; always runs", always=True),
}


def evaluator_module(name: str) -> str:
    """The module that holds a built-in evaluator's class."""
    return f"defectbench.evaluators.{name}.evaluator"
