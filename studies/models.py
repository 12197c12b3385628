"""How far the small models stand in for fully trained ones: real-only's score and cut-paste's gain at one shot.

Usage: python -m studies.models EVALUATOR CATEGORY_FOLDER... [--seeds N] [--workers N] [--out DIR]
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch

from defectbench.methods.registry import REAL_ONLY
from defectbench.networks.config import NetworkSources
from defectbench.networks.vision import resnet
from studies.trials import plan, print_table, run

YOLO_ON_RESNET = {
    "nc": 1,
    "backbone": [
        [-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]],
        [0, 1, "Index", [128, 6]],
        [0, 1, "Index", [256, 7]],
        [0, 1, "Index", [512, 8]],
    ],
    "head": [
        [3, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 1, "C3k2", [128, False]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C3k2", [64, False]],
        [[9, 6, 3], 1, "Detect", ["nc"]],
    ],
}
"""YOLO11's top-down neck and head on the small detector's backbone, so that the two start from the same weights."""


def save_yolo(path: Path) -> Path:
    """As a checkpoint that ultralytics' trainer takes."""
    os.environ["YOLO_OFFLINE"] = "1"  # no telemetry
    from ultralytics.nn.tasks import DetectionModel

    if not path.exists():
        torch.manual_seed(0)
        model = DetectionModel(YOLO_ON_RESNET, verbose=False)
        pretrained = resnet("resnet18", NetworkSources().weights("resnet18").fetch())
        model.model[0].m.load_state_dict(torch.nn.Sequential(*list(pretrained.children())[:-2]).state_dict())
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save({"model": model, "train_args": {}}, path)
    return path


def fully_trained(evaluator: str, out: Path) -> dict[str, object]:
    """The settings that put it in the small model's place at `cpu`."""
    if evaluator == "segmenter":
        return {"segmenter.model": "unet"}
    if evaluator == "classifier":
        return {"classifier.frozen": False}
    model = str(save_yolo(out / "yolo-resnet18.pt"))
    return {"detector": {"model": model, "optimizer": "AdamW", "lr": 2e-3, "size": 160, "steps": 150, "batch": 8}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluator", choices=["segmenter", "classifier", "detector"])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    models = {"small": {}, "fully trained": fully_trained(options.evaluator, options.out)}
    request = {"shots": 1, "evaluators": options.evaluator, "workers": options.workers}
    trials = {
        (model, method): plan(
            method, settings, options.folders, options.seeds, options.out, "real+synthetic", **request
        )
        for model, settings in models.items()
        for method in (REAL_ONLY, "cut-paste")
    }
    run(trials.values())
    scores = {key: np.reshape([t.score() for t in own], (-1, options.seeds)).mean(1) for key, own in trials.items()}
    gains = {model: scores[model, "cut-paste"] - scores[model, REAL_ONLY] for model in models}
    rows = []
    for model in models:
        real, gain = scores[model, REAL_ONLY], gains[model]
        rows.append([f"{model}: real-only", *(f"{value:.1f}" for value in (*real, real.mean()))])
        rows.append([f"{model}: gain", *(f"{value:+.1f}" for value in (*gain, gain.mean()))])
    print_table(["", *(folder.name for folder in options.folders), "mean"], rows)
    print(f"\nThe categories' gains correlate at {np.corrcoef(*gains.values())[0, 1]:.2f}.")


if __name__ == "__main__":
    main()
