"""Trains a segmentation model on an arm and scores how it finds the held-out defects."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from defectbench.datasets.geometry import resize_mask
from defectbench.datasets.picture import GOOD
from defectbench.evaluators.arms import Arm, each_arm, is_pick
from defectbench.evaluators.contract import PER_IMAGE, Score, Task
from defectbench.evaluators.feeding import batches_by_shape
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.draem import DraemModel
from defectbench.evaluators.segmenter.frozen import FrozenModel
from defectbench.evaluators.segmenter.unet import UnetModel
from defectbench.metrics import ranking
from defectbench.metrics.curves import pixel_histograms
from defectbench.runtime.progress import track
from defectbench.runtime.training import Losses, optimizer_step, train

Model = DraemModel | FrozenModel | UnetModel
MODELS: dict[str, type[Model]] = {"draem": DraemModel, "resnet18": FrozenModel, "unet": UnetModel}
PICKED_BY = ("image_auroc", "pixel_auroc", "pixel_ap", "pixel_pro")
THUMBNAIL = 64


def evaluate(task: Task, config: SegmenterConfig, folder: Path) -> list[Score]:
    """Train and test on each of the task's arms."""
    return each_arm(task, folder, lambda arm, arm_folder: _run(task, config, arm, arm_folder))


def _run(task: Task, config: SegmenterConfig, arm: Arm, folder: Path) -> list[Score]:
    model = MODELS[config.model](task, config, arm)
    best: dict[str, Any] = {}

    def step(index: int, rng: np.random.Generator) -> Losses:
        model.network.train()
        lr = model.schedule(config.lr, index, config.steps)
        loss = optimizer_step(model.optimizer, model.loss(index, rng), lr, clip=None)
        if is_pick(index, config.steps, config.test_picks):
            scores = _score(*_predict(model, task, config))
            if (total := sum(scores.get(name, 0) for name in PICKED_BY)) > best.get("total", -1):
                best.update(total=total, scores=scores)
        return {"loss": loss}

    state = {"network": model.network, "optimizer": model.optimizer}
    train("segmenter", config.steps, step, state, folder, task.seed, best)
    maps, masks, image_scores, defective = _predict(model, task, config)
    thumbnails = [cv2.resize(_sigmoid(m), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA) for m in maps]
    np.savez_compressed(
        folder / PER_IMAGE,
        histograms=pixel_histograms(maps, masks),
        image_scores=image_scores,
        defective=defective,
        peaks=np.array([_sigmoid(m.max().astype(float)) for m in maps]),
    )
    np.savez_compressed(folder / "maps.npz", maps=(np.stack(thumbnails) * 255).round().astype(np.uint8))
    scores = [Score(name, value) for name, value in _score(maps, masks, image_scores, defective).items()]
    for label in sorted({picture.label for picture in task.test_defects}):  # each type's images with the good ones
        own = [index for index, picture in enumerate(task.test) if picture.label in (label, GOOD)]
        of_type = _score([maps[i] for i in own], [masks[i] for i in own], image_scores[own], defective[own])
        scores += [Score(name, value, defect_type=label) for name, value in of_type.items()]
    if defective.all():
        scores += [Score(f"image_{m}", None, reason="no normal test image") for m in ("auroc", "ap", "f1max")]
    return scores + [Score(name, value, checkpoint="test-picked") for name, value in best.get("scores", {}).items()]


@torch.no_grad()
def _predict(
    model: Model, task: Task, config: SegmenterConfig
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray, np.ndarray]:
    """Logit maps, which unlike probabilities do not saturate into ties; masks; image scores; image labels."""
    model.network.eval()
    found: dict[int, np.ndarray] = {}
    for batch in track(batches_by_shape([model.shape(picture) for picture in task.test]), "testing"):
        logits = model.logits([task.test[index] for index in batch]).cpu().numpy()
        if not np.isfinite(logits).all():
            raise FloatingPointError("the segmenter's output is not finite")
        found.update(zip(batch, logits, strict=True))
    maps = [found[index] for index in range(len(task.test))]
    masks = [resize_mask(picture.mask(), *model.shape(picture)) for picture in task.test]
    image_scores = [image_score(_sigmoid(logits.astype(float)), config.size) for logits in maps]
    return maps, masks, np.array(image_scores), np.array([picture.label != GOOD for picture in task.test])


def image_score(probabilities: np.ndarray, size: int) -> float:
    """The maximum of a mean filter of 21 px in 256, with zeros past the border. At native size, of 5 px."""
    side = 2 * round(10 * size / 256) + 1 if size else 5
    return float(cv2.blur(probabilities, (side, side), borderType=cv2.BORDER_CONSTANT).max())


def _score(
    maps: list[np.ndarray], masks: list[np.ndarray], image_scores: np.ndarray, defective: np.ndarray
) -> dict[str, float]:
    scores = ranking.pixel_scores(maps, masks)
    return scores if defective.all() else scores | ranking.image_scores(image_scores, defective)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))
