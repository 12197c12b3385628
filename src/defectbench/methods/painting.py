"""Runs a generator over the windows of a batch."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from defectbench.datasets.geometry import resize_image, warp_mask
from defectbench.methods.contract import Draw
from defectbench.methods.upright import turned, upright_turn
from defectbench.methods.window import Window, WindowConfig
from defectbench.runtime.compute import image_tensor, mask_tensor, to_images

Painter = Callable[[list[int], list[Window], Tensor, Tensor], Tensor]
"""(positions in the batch, their windows, (B, 3, S, S) normals, (B, 1, S, S) masks) to (B, 3, S, S) images."""


def paint(
    draws: Sequence[Draw],
    masks: Sequence[np.ndarray],
    config: WindowConfig,
    painter: Painter,
    poses: Sequence[np.ndarray] = (),
) -> list[np.ndarray]:
    """Full frames, from one call of `painter` for each canvas size.

    `poses` are the maps from each draw's reference to its normal image. With them, `painter` sees upright windows.
    """
    windows = [Window.around(mask, config) for mask in masks]
    normals = [window.image(draw.normal.image()) for window, draw in zip(windows, draws, strict=True)]
    window_masks = [window.mask(mask) for window, mask in zip(windows, masks, strict=True)]
    turns = [upright_turn(pose, window_masks[i]) for i, pose in enumerate(poses)]
    for i, turn in enumerate(turns):
        normals[i], window_masks[i] = turned(normals[i], turn), warp_mask(window_masks[i], turn, window_masks[i].shape)
    frames: dict[int, np.ndarray] = {}
    for size in sorted({window.size for window in windows}):
        group = [i for i, window in enumerate(windows) if window.size == size]
        inputs = image_tensor([normals[i] for i in group]), mask_tensor([window_masks[i] for i in group])
        for i, canvas in zip(group, to_images(painter(group, [windows[i] for i in group], *inputs)), strict=True):
            canvas = turned(canvas, turns[i], back=True) if turns else canvas
            frames[i] = windows[i].paste(draws[i].normal.image(), masks[i], canvas)
    return [frames[i] for i in range(len(draws))]


def with_grain(
    image: np.ndarray, reference: np.ndarray, mask: np.ndarray, config: WindowConfig, share: float = 1.0
) -> np.ndarray:
    """A large defect is scaled down to its canvas. This adds, inside the mask, what that loses of `reference`."""
    window = Window.around(mask, config)
    if window.zoom >= 1:
        return image
    scaled = resize_image(window.image(reference), window.height, window.width)
    grain = (reference[window.area].astype(np.float32) - scaled) * mask[window.area][..., None]
    image = image.copy()
    image[window.area] = (image[window.area] + share * grain).clip(0, 255).round()
    return image
