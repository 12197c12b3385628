"""Trains a ResNet-34 to tell the defect types apart, and scores it on the held-out defects."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defectbench.datasets.picture import GOOD
from defectbench.evaluators.arms import Arm, Pool, each_arm, is_pick, stepped_lr
from defectbench.evaluators.classifier.config import ClassifierConfig
from defectbench.evaluators.classifier.features import FrozenFeatures, augmented
from defectbench.evaluators.classifier.heads import Heads
from defectbench.evaluators.contract import PER_IMAGE, Score, Task
from defectbench.evaluators.feeding import StepFeeder, ahead, batch_size, frame_cache
from defectbench.networks.vision import resnet, standardise
from defectbench.runtime.compute import autocast, image_tensor, to_device, upload
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.training import Losses, adamw, cosine_lr, optimizer_step, train


def prepare(task: Task, config: ClassifierConfig, folder: Path) -> None:
    """Save the frozen features of the real images in `folder`."""
    if config.frozen and len(task.types) > 1:
        FrozenFeatures(replace(task, prepared=None), config).save_real(_pools(Arm(task, "real"), config), folder)


def evaluate(task: Task, config: ClassifierConfig, folder: Path) -> list[Score]:
    """Train and test on each of the task's arms."""
    if len(task.types) < 2:
        return [Score("accuracy", None, training=training, reason="one defect type") for training in task.trainings]
    features = FrozenFeatures(task, config) if config.frozen else None

    def run(arm: Arm, arm_folder: Path) -> list[Score]:
        model = FrozenModel(task, config, arm, features) if features else FineTunedModel(task, config, arm)
        return _train_and_test(task, config, model, arm_folder)

    return each_arm(task, folder, run)


class FrozenModel:
    """Small heads on features that are computed once."""

    schedule = staticmethod(cosine_lr)

    def __init__(self, task: Task, config: ClassifierConfig, arm: Arm, features: FrozenFeatures) -> None:
        pools = _pools(arm, config)
        parts = [features.of_pool(pool, config.rotation and arm.augmented) for pool in pools]
        sizes = [len(part) for part in parts]
        self._views, self._test = upload(torch.cat(parts)), upload(features.of_test_defects())
        self._labels = upload(np.repeat([_target(pool.label, task) for pool in pools], sizes, 0))
        self._batches = upload(
            arm.batches(_steps(task, config), config.batch, config.normals, [*sizes, 0][: len(arm.pools)])
        )
        torch.manual_seed(task.seed)
        self.network = to_device(Heads(self._views, config.heads, len(task.types)))

    def loss(self, step: int) -> Tensor:
        """Of that step's batch."""
        batch = self._batches[step]
        logits = self.network(self._views[batch])
        return F.cross_entropy(logits.flatten(0, 1), self._labels[batch].repeat(len(logits), 1))

    def test_logits(self) -> Tensor:
        """(test defects, types)."""
        return torch.cat([self.network(batch).mean(0) for batch in self._test.split(32)])


class FineTunedModel:
    """The whole network. With the config's defaults, it is that of the AnomalyDiffusion protocol."""

    schedule = staticmethod(stepped_lr)

    def __init__(self, task: Task, config: ClassifierConfig, arm: Arm) -> None:
        self._task, self._config, self._frame = task, config, frame_cache(lambda _: (config.size, config.size))
        self._pictures, self._rotation = arm.pictures, config.rotation and arm.augmented
        self._batches = arm.batches(_steps(task, config), config.batch, config.normals)
        self._feeder = StepFeeder(self._make_batch, len(self._batches))
        network = resnet("resnet34", task.weights["resnet34"]).requires_grad_(True)
        torch.manual_seed(task.seed)
        network.fc = nn.Linear(network.fc.in_features, len(task.types))
        if config.max_pooling:
            network.avgpool = nn.AdaptiveMaxPool2d(1)
            nn.init.zeros_(network.fc.weight)  # peaks are large, and random logits would shake the pretrained weights
        self.network = to_device(network)

    def loss(self, step: int) -> Tensor:
        """Of that step's batch."""
        images, labels = self._feeder.batch(step)
        return F.cross_entropy(self._logits(images), upload(labels))

    def test_logits(self) -> Tensor:
        """(test defects, types)."""
        images = (image for image, _ in ahead(self._frame, self._task.test_defects))
        size = batch_size((self._config.size, self._config.size))
        return torch.cat([self._logits(batch) for batch in batched(images, size)])

    def _make_batch(self, step: int) -> tuple[list[np.ndarray], np.ndarray]:
        pictures = [self._pictures[index] for index in self._batches[step]]
        images = [self._frame(picture)[0] for picture in pictures]
        if self._rotation:
            rng = np.random.default_rng(derive_seed(self._task.seed, "views", step))
            images = [augmented(image, rng) for image in images]
        return images, np.stack([_target(picture.label, self._task) for picture in pictures])

    def _logits(self, images: Sequence[np.ndarray]) -> Tensor:
        pixels = image_tensor(images)
        with autocast():
            if self._config.fixed_statistics:
                return self.network.eval()(standardise(pixels)).float()
            return self.network(pixels / 2 + 0.5).float()  # the protocol does not standardise


def _pools(arm: Arm, config: ClassifierConfig) -> list[Pool]:
    return arm.pools if config.normals else arm.pools[:-1]


def _target(label: str, task: Task) -> np.ndarray:
    """A normal image has no type, so it is as likely to be one as another."""
    is_named = np.array([label in (name, GOOD) for name in task.types], np.float32)
    return is_named / is_named.sum()


def _steps(task: Task, config: ClassifierConfig) -> int:
    return config.steps_per_type * len(task.types)


def _train_and_test(
    task: Task, config: ClassifierConfig, model: FrozenModel | FineTunedModel, folder: Path
) -> list[Score]:
    network, types, steps = model.network, task.types, _steps(task, config)
    optimizer = adamw(network.parameters(), weight_decay=0.0)
    truth = np.array([types.index(picture.label) for picture in task.test_defects])
    best: dict[str, Any] = {}

    @torch.no_grad()
    def correct() -> np.ndarray:
        network.eval()
        return model.test_logits().argmax(1).cpu().numpy() == truth

    def step(index: int, _: np.random.Generator) -> Losses:
        network.train()
        loss = optimizer_step(optimizer, model.loss(index), model.schedule(config.lr, index, steps), clip=None)
        if is_pick(index, steps, config.test_picks):
            best["accuracy"] = max(best.get("accuracy", 0.0), 100 * float(correct().mean()))
        return {"loss": loss}

    train("classifier", steps, step, {"network": network, "optimizer": optimizer}, folder, task.seed, best)
    hits = correct()
    np.savez_compressed(folder / PER_IMAGE, correct=hits)
    last = Score("accuracy", 100 * float(hits.mean()))
    by_type = [
        replace(last, value=100 * float(hits[truth == i].mean()), defect_type=types[i]) for i in np.unique(truth)
    ]
    return [last, *by_type, *(replace(last, value=value, checkpoint="test-picked") for value in best.values())]
