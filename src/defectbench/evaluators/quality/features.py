"""Three views of a defect image, and the features that the distances compare."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from defectbench.datasets.geometry import bounds, resize_image
from defectbench.datasets.picture import Picture
from defectbench.evaluators.feeding import batch_size
from defectbench.networks import vision
from defectbench.runtime.compute import autocast, cast_frozen_weights, image_tensor, upload

INCEPTION_SIDE = 299

Extractor = Callable[[Iterable[np.ndarray], int], np.ndarray]
"""From uint8 images, and a side for networks that take any, to one row for each image."""
Resize = Callable[[np.ndarray, int], np.ndarray]
Forward = Callable[[Sequence[np.ndarray]], Tensor]


def _box(mask: np.ndarray) -> tuple[slice, slice]:
    """A square of 1.2 times the mask's box, at least 32 px, inside the frame."""
    x, y, w, h = bounds(mask)
    side = max(32, round(1.2 * max(w, h)))
    top = max(0, min(y + (h - side) // 2, mask.shape[0] - side))
    left = max(0, min(x + (w - side) // 2, mask.shape[1] - side))
    return slice(top, top + side), slice(left, left + side)


def view(picture: Picture, kind: str) -> np.ndarray:
    """`frame`; `window`, the defect close up; or `shape`, the mask of that window as an image."""
    if kind == "frame":
        return picture.image()
    box = _box(picture.mask())
    return picture.image()[box] if kind == "window" else (picture.mask()[box] * np.uint8(255))[..., None].repeat(3, 2)


def extractor(name: str, weights: Mapping[str, Path], logits: bool = False) -> Extractor:
    """The named network's features, or with `logits` its scores for ImageNet's classes."""
    resize, forward = _network(name, weights[name], logits)

    @torch.no_grad()
    def extract(images: Iterable[np.ndarray], side: int) -> np.ndarray:
        side = INCEPTION_SIDE if name.startswith("inception") else side
        resized = (resize(image, side) for image in images)
        return torch.cat([forward(batch) for batch in batched(resized, batch_size((side, side)))]).cpu().numpy()

    return extract


def _network(name: str, folder: Path, logits: bool) -> tuple[Resize, Forward]:
    if name == "inception":
        from cleanfid.resize import build_resizer

        original, resize = vision.fid_inception(folder), build_resizer("clean")
        return (
            lambda image, _: resize(image) / 128 - 1,
            lambda batch: original(upload(np.stack(batch)).permute(0, 3, 1, 2).float()),
        )
    if name == "inception_v3":
        inception = vision.inception_v3(folder)
        if logits:  # these weights were trained on pixels in [-1, 1]
            return _resize_as_torchvision, lambda batch: inception(image_tensor(batch))
        # MAGIC's KID script standardises with ImageNet's statistics, and these features must be the same as its.
        inception.fc = torch.nn.Identity()
        return _resize_as_torchvision, lambda batch: inception(_standardised(batch))
    if name == "dinov2":
        dinov2 = vision.dinov2(folder)
        cast_frozen_weights(dinov2)
        return _resize, lambda batch: _unit_scale(_in_run_precision(lambda x: dinov2(x).pooler_output, batch))
    return _resize, partial(_in_run_precision, vision.resnet(name, folder))


def _in_run_precision(network: Callable[[Tensor], Tensor], images: Sequence[np.ndarray]) -> Tensor:
    """Not for the Inceptions, whose scores stand beside published ones that were computed in fp32."""
    with autocast():
        return network(_standardised(images)).float()


def _resize(image: np.ndarray, side: int) -> np.ndarray:
    return resize_image(image, side, side)


def _resize_as_torchvision(image: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR))


def _standardised(images: Sequence[np.ndarray]) -> Tensor:
    return vision.standardise(image_tensor(images))


def _unit_scale(features: Tensor) -> Tensor:
    """Each row with a mean square of 1. KID's cubic kernel, (x·y / d + 1)³, then lies between 0 and 8."""
    return F.rms_norm(features, features.shape[1:])
