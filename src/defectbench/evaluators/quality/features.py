"""Three views of a defect image, and the features that the distances compare."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from defectbench.datasets.geometry import bounds, resize_image
from defectbench.datasets.picture import Picture
from defectbench.networks import vision
from defectbench.runtime.compute import device, image_tensor

Extractor = Callable[[np.ndarray, int], np.ndarray]
"""From a uint8 image, and a side for networks that take any, to one vector."""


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
    """One image a call, so that no feature depends on what else was in a batch."""
    if name == "inception":
        from cleanfid.resize import build_resizer

        clean, resize = vision.clean_inception(weights[name]), build_resizer("clean")
        return lambda image, _: _vector(
            clean(torch.from_numpy(resize(image)).permute(2, 0, 1)[None].float().to(device()))
        )
    if name == "inception_v3":
        inception = vision.inception_v3(weights[name])
        if not logits:
            inception.fc = torch.nn.Identity()

        def bilinear(image: np.ndarray) -> np.ndarray:
            return np.asarray(Image.fromarray(image).resize((299, 299), Image.Resampling.BILINEAR))

        return lambda image, _: _vector(inception(vision.standardise(image_tensor([bilinear(image)]))))
    network = vision.dinov2(weights[name]) if name == "dinov2" else vision.resnet(name, weights[name])

    def extract(image: np.ndarray, side: int) -> np.ndarray:
        output = network(vision.standardise(image_tensor([resize_image(image, side, side)])))
        return _vector(output.pooler_output if name == "dinov2" else output)

    return extract


def _vector(batch: torch.Tensor) -> np.ndarray:
    return batch[0].detach().float().cpu().numpy()
