"""Trains a ResNet-34 to tell the defect types apart, and scores it on the held-out defects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache
from safetensors.torch import load_file, save
from torch import Tensor, nn

from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Arm, each_arm, is_pick, stepped_rate
from defectbench.evaluators.config import ClassifierConfig
from defectbench.evaluators.contract import Score, Task
from defectbench.evaluators.crops import frame
from defectbench.networks.vision import resnet, resnet_stages
from defectbench.runtime.compute import autocast, device, image_tensor, place
from defectbench.runtime.progress import track
from defectbench.runtime.training import adamw, descend, train

FEATURES = "features.safetensors"
Inputs = Callable[[Sequence[Picture]], Tensor]


def prepare(task: Task, config: ClassifierConfig, folder: Path) -> None:
    if config.frozen and len(task.types) > 1:
        trunk = resnet("resnet34", task.weights["resnet34"])
        real = track(task.references + task.test_defects, "features")
        (folder / FEATURES).write_bytes(save({p.digest: _features(trunk, p, config.size) for p in real}))


def evaluate(task: Task, config: ClassifierConfig, folder: Path) -> list[Score]:
    if len(task.types) < 2:
        return [Score("accuracy", None, training, reason="one defect type") for training in task.trainings]
    inputs = _frozen_features(task, config) if config.frozen else _pixels(config)
    return each_arm(task, folder, lambda arm, place: _run(task, config, arm, inputs, place))


def _pixels(config: ClassifierConfig) -> Inputs:
    """In 0..1 and not standardised, as the protocol has it."""
    return lambda pictures: image_tensor([frame(picture, config.size)[0] for picture in pictures]) / 2 + 0.5


def _features(trunk: Any, picture: Picture, size: int) -> Tensor:
    """(384, size / 16, size / 16): the third stage, with the second pooled to it for small defects."""
    *_, second, third = resnet_stages(trunk, image_tensor([frame(picture, size)[0]]), 3)
    return torch.cat([F.max_pool2d(second, 2), third], 1)[0].half().cpu().contiguous()


def _frozen_features(task: Task, config: ClassifierConfig) -> Inputs:
    assert task.prepared is not None
    trunk, real = resnet("resnet34", task.weights["resnet34"]), load_file(task.prepared / FEATURES)
    synthetic: LRUCache = LRUCache(2048)

    def features(picture: Picture) -> Tensor:
        if picture.digest not in real and picture.digest not in synthetic:
            synthetic[picture.digest] = _features(trunk, picture, config.size)
        return real[picture.digest] if picture.digest in real else synthetic[picture.digest]

    return lambda pictures: torch.stack([features(picture) for picture in pictures]).to(device()).float()


def _network(task: Task, config: ClassifierConfig) -> nn.Module:
    if config.frozen:
        torch.manual_seed(task.seed)
        head = [nn.BatchNorm2d(384), nn.Dropout(0.2), nn.Conv2d(384, 64, 1), nn.ReLU(), nn.AdaptiveMaxPool2d(1)]
        return place(nn.Sequential(*head, nn.Flatten(), nn.Linear(64, len(task.types))))
    network = resnet("resnet34", task.weights["resnet34"]).requires_grad_(True)
    torch.manual_seed(task.seed)
    network.fc = nn.Linear(network.fc.in_features, len(task.types))
    return place(network)


def _run(task: Task, config: ClassifierConfig, arm: Arm, inputs: Inputs, folder: Path) -> list[Score]:
    network, types = _network(task, config), task.types
    optimizer, steps = adamw(network.parameters(), decay=0.0), config.steps_per_type * len(types)
    truth = np.array([types.index(picture.label) for picture in task.test_defects])
    best: dict[str, Any] = {}

    @torch.no_grad()
    def correct() -> np.ndarray:
        with autocast():
            return np.array([int(network.eval()(inputs([p])).argmax()) for p in task.test_defects]) == truth

    def step(index: int, rng: np.random.Generator) -> dict[str, float]:
        pictures = [arm.defect(rng) for _ in range(config.batch)]
        batch, labels = (inputs(pictures), torch.tensor([types.index(p.label) for p in pictures], device=device()))
        with autocast():
            loss = F.cross_entropy(network.train()(batch).float(), labels)
        value = descend(optimizer, loss, stepped_rate(config.rate, index, steps), clip=None)
        if is_pick(index, steps, config.test_picks):
            best["accuracy"] = max(best.get("accuracy", 0.0), 100 * float(correct().mean()))
        return {"loss": value}

    train("classifier", steps, step, {"network": network, "optimizer": optimizer}, folder, task.seed, best)
    hits = correct()
    np.savez_compressed(folder / "per_image.npz", correct=hits)
    last = Score("accuracy", 100 * float(hits.mean()))
    by_type = [
        replace(last, value=100 * float(hits[truth == i].mean()), defect_type=types[i]) for i in np.unique(truth)
    ]
    return [last, *by_type, *(replace(last, value=value, checkpoint="test-picked") for value in best.values())]
