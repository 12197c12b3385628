"""The metrics as torchmetrics classes. They keep every batch, and compute the exact score at the end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from defectbench.metrics.distances import fid, kid
from defectbench.metrics.inputs import as_labels, as_numbers, as_planes
from defectbench.metrics.ranking import image_scores, pixel_scores


class _Collecting(Metric):
    is_differentiable = False
    full_state_update = False

    def __init__(self, states: tuple[str, ...], **options: Any) -> None:
        super().__init__(**options)
        for name in states:
            self.add_state(name, default=[], dist_reduce_fx="cat")

    def forward(self, *batch: Any, **options: Any) -> Any:
        """`update`, and return this batch's own result. One that has none, such as good images alone, gives None."""
        self.update(*batch, **options)
        alone = type(self)(sync_on_compute=False).to(self.device)  # type: ignore[call-arg]
        alone.update(*batch, **options)
        try:
            self._forward_cache = alone.compute()
        except ValueError:
            self._forward_cache = None
        return self._forward_cache

    def _keep(self, name: str, array: np.ndarray) -> None:
        getattr(self, name).append(torch.tensor(np.ascontiguousarray(array), device=self.device))

    def _kept(self, name: str) -> Tensor:
        if not len(getattr(self, name)):
            raise ValueError(f"update() has not been given any {name}.")
        return dim_zero_cat(getattr(self, name))

    def _as_tensors(self, scores: dict[str, float]) -> dict[str, Tensor]:
        return {name: torch.tensor(value, device=self.device) for name, value in scores.items()}


class PixelScores(_Collecting):
    """`pixel_scores` over many batches, whose images may differ in size.

    >>> metric = PixelScores()
    >>> metric.update(torch.tensor([[[0.9, 0.1]]]), torch.tensor([[[1, 0]]]))
    >>> float(metric.compute()["pixel_auroc"])
    100.0
    """

    higher_is_better = True

    def __init__(self, **options: Any) -> None:
        super().__init__(("maps", "masks", "shapes"), **options)

    def update(self, maps: Any, masks: Any) -> None:
        maps = [as_numbers(plane, "maps") for plane in as_planes(maps, "maps")]
        masks = [as_labels(plane, "masks") for plane in as_planes(masks, "masks")]
        if [plane.shape for plane in maps] != [plane.shape for plane in masks]:
            raise ValueError("The maps and the masks differ in number or in shape.")
        for scores, mask in zip(maps, masks, strict=True):
            self._keep("maps", scores.ravel())
            self._keep("masks", mask.ravel())
            self._keep("shapes", np.array([mask.shape]))

    def compute(self) -> dict[str, Tensor]:
        shapes = self._kept("shapes").tolist()

        def planes(name: str) -> list[Tensor]:
            parts = self._kept(name).split([height * width for height, width in shapes])
            return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

        return self._as_tensors(pixel_scores(planes("maps"), planes("masks")))


class ImageScores(_Collecting):
    """`image_scores` over many batches."""

    higher_is_better = True

    def __init__(self, **options: Any) -> None:
        super().__init__(("scores", "labels"), **options)

    def update(self, scores: Any, labels: Any) -> None:
        scores, labels = as_numbers(scores, "scores").ravel(), as_labels(labels, "labels").ravel()
        if len(scores) != len(labels):
            raise ValueError(f"There are {len(scores)} scores and {len(labels)} labels.")
        self._keep("scores", scores)
        self._keep("labels", labels)

    def compute(self) -> dict[str, Tensor]:
        return self._as_tensors(image_scores(self._kept("scores"), self._kept("labels")))


class _Distance(_Collecting):
    higher_is_better = False

    def __init__(self, **options: Any) -> None:
        super().__init__(("real_features", "generated_features"), **options)

    def update(self, features: Any, real: bool) -> None:
        """Add (n, d) features of real or of generated images."""
        self._keep("real_features" if real else "generated_features", as_numbers(features, "features"))


class KID(_Distance):
    """`kid` over many batches of features: call `update(features, real=True)` and `update(features, real=False)`."""

    def compute(self) -> Tensor:
        return torch.tensor(kid(self._kept("real_features"), self._kept("generated_features")), device=self.device)


class FID(_Distance):
    """`fid` over many batches of features: call `update(features, real=True)` and `update(features, real=False)`."""

    def compute(self) -> Tensor:
        return torch.tensor(fid(self._kept("real_features"), self._kept("generated_features")), device=self.device)
