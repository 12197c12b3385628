"""Scores a synthetic set's likeness to held-out defects, and its diversity.

For `real-only` the references stand in for the synthetic set, which gives the real-against-real floor.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch

from defectbench.datasets.geometry import resize_image
from defectbench.datasets.picture import Picture
from defectbench.evaluators.contract import Score, Task
from defectbench.evaluators.feeding import ahead, batch_size
from defectbench.evaluators.quality.config import QualityConfig
from defectbench.evaluators.quality.features import extractor, view
from defectbench.evaluators.quality.ic_lpips import ic_lpips, lpips_vectors
from defectbench.metrics.distances import fid, kid, subset_kid
from defectbench.metrics.inception_score import inception_score
from defectbench.networks.vision import lpips_vgg
from defectbench.runtime.compute import image_tensor
from defectbench.runtime.progress import track

FEATURES = "features.npz"
NAMES = {"frame": "{}", "window": "{}_window", "shape": "shape_{}"}
TOO_FEW = "fewer than two real or generated images"
SHAPE_SIDE = 32
GROUP = 8


def prepare(task: Task, config: QualityConfig, folder: Path) -> None:
    """Save the real images' features in `folder`."""
    np.savez(folder / FEATURES, **_features(task, config, task.references + task.test_defects))  # type: ignore[arg-type]


def evaluate(task: Task, config: QualityConfig, folder: Path) -> list[Score]:
    """The distances, and for a synthetic set its diversity."""
    assert task.prepared is not None
    stored, known = dict(np.load(task.prepared / FEATURES)), len(task.references)
    start = 0 if config.against_references and task.synthetic else known
    real_labels = np.array([p.label for p in (task.references + task.test_defects)[start:]])
    ours = [p for name in task.types for p in [s for s in task.synthetic if s.label == name][: config.max_per_type]]
    features = _features(task, config, ours) if ours else {kind: stored[kind][:known] for kind in NAMES}
    pictures = ours or list(task.references)
    labels = np.array([picture.label for picture in pictures])
    # FID is mostly bias at these sizes, so the floor is only comparable at the references' own count.
    matched = np.concatenate(
        [np.flatnonzero(labels == name)[: sum(p.label == name for p in task.references)] for name in task.types]
    )
    rng = np.random.default_rng(task.seed)

    scores = []
    for kind, pattern in NAMES.items():
        x, y = features[kind], stored[kind][start:]

        def kid_of(name: str, x: np.ndarray = x, y: np.ndarray = y) -> float | None:
            a, b = x[labels == name], y[real_labels == name]
            if min(len(a), len(b)) < 2:
                return None
            return 1000 * (subset_kid(a, b, config.kid_subsets, rng) if config.kid_subsets else kid(a, b))

        scores += _by_type(pattern.format(f"kid_{config.network}"), task, kid_of, TOO_FEW)
        if kind != "shape":
            name = pattern.format(f"fid_{config.network}")
            compared = {name: x} if ours else {}
            if len(matched) == known:
                compared[f"{name}_matched"] = x[matched]
            for metric, a in compared.items():
                enough = min(len(a), len(y)) >= 2
                scores.append(Score(metric, fid(a, y) if enough else None, reason="" if enough else TOO_FEW))
    return scores + _diversity(task, config, ours) if ours else scores


def _features(task: Task, config: QualityConfig, pictures: Sequence[Picture]) -> dict[str, np.ndarray]:
    extract = extractor(config.network, task.weights)
    sides = {"frame": config.size, "window": config.size // 2, "shape": config.size // 4}
    parts: dict[str, list[np.ndarray]] = {kind: [] for kind in sides}
    # In groups, so that a picture is decoded once for its three views, and a large set is never all in memory.
    for group in ahead(_views, track(list(batched(pictures, GROUP)), "features")):
        for kind, side in sides.items():
            parts[kind].append(extract(group[kind], max(28, side)))
    return {kind: np.concatenate(rows) for kind, rows in parts.items()}


def _views(pictures: Sequence[Picture]) -> dict[str, list[np.ndarray]]:
    return {kind: [view(picture, kind) for picture in pictures] for kind in NAMES}


def _diversity(task: Task, config: QualityConfig, synthetic: list[Picture]) -> list[Score]:
    metric, scores = lpips_vgg(task.weights["vgg16"]), []
    for name, kind, side in (("ic_lpips", "frame", config.lpips_size), ("shape_ic_lpips", "shape", SHAPE_SIDE)):

        def spread(defect_type: str, kind: str = kind, side: int = side) -> float | None:
            def vectors(pictures: Sequence[Picture]) -> Iterator[torch.Tensor]:
                own = [picture for picture in pictures if picture.label == defect_type]
                for group in track(list(batched(own, min(GROUP, batch_size((side, side))))), "LPIPS"):
                    images = [resize_image(view(picture, kind), side, side) for picture in group]
                    yield from lpips_vectors(metric, image_tensor(images))

            return ic_lpips(torch.stack(list(vectors(task.references))), vectors(synthetic))

        scores += _by_type(name, task, spread, "no reference has two generated images nearest to it")
    classify = extractor(config.classifier, task.weights, logits=True)
    logits = classify((view(p, "window") for p in track(synthetic, "Local IS")), max(32, config.size // 2))
    labels = np.array([picture.label for picture in synthetic])
    for defect_type in (*task.types, ""):  # the category's own is that of all samples together
        own = logits[labels == defect_type] if defect_type else logits
        value = inception_score(own) if len(own) > 1 else None
        name, reason = f"local_is_{config.classifier}", "" if value else TOO_FEW
        scores.append(Score(name, value, defect_type=defect_type, reason=reason))
    return scores


def _by_type(metric: str, task: Task, measure: Callable[[str], float | None], reason: str) -> list[Score]:
    """A score for each type, and for the category the mean of those that are defined."""
    values = {name: measure(name) for name in task.types}
    defined = [value for value in values.values() if value is not None]
    values[""] = float(np.mean(defined)) if defined else None
    return [Score(metric, v, defect_type=name, reason=reason if v is None else "") for name, v in values.items()]
