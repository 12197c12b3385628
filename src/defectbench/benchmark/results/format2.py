"""Reads records of format 2, which named neither the model that was trained nor what a set was made from."""

from typing import Any

from defectbench.benchmark.config.names import FOLDER

MODELS = {
    ("segmenter.model", "resnet18"): "a small decoder on a frozen ResNet-18",
    ("segmenter.model", "draem"): "DRAEM's U-Net",
    ("classifier.frozen", True): "small heads on a frozen ResNet-34",
    ("classifier.frozen", False): "a fine-tuned ResNet-34",
    ("detector.model", "resnet18"): "YOLO's head on a frozen ResNet-18",
    ("detector.model", "resnet18-seg"): "YOLO's head on a frozen ResNet-18",
}


def from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """The content as format 3 has it."""
    own = {key: value for key, value in content["parameters"].items() if key.startswith(f"{content['evaluator']}.")}
    model = next(
        (name for (key, value), name in MODELS.items() if own.get(key) == value), own.get("detector.model", "")
    )
    kept = {key: value for key, value in content.items() if key != "independent_seeds"}
    return kept | {"model": model, "provenance": "unknown" if FOLDER in content["family"] else ""}
