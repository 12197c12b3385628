"""Runs a generator over the windows of a batch."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np
from torch import Tensor

from defectbench.methods.contract import Draw
from defectbench.methods.window import Window, WindowConfig
from defectbench.runtime.compute import image_tensor, mask_tensor, to_images

Painter = Callable[[list[int], list[Window], Tensor, Tensor], Tensor]
"""(positions in the batch, their windows, (B, 3, H, W) normals, (B, 1, H, W) masks) to (B, 3, H, W) images."""


def paint(
    draws: Sequence[Draw],
    masks: Sequence[np.ndarray],
    config: WindowConfig,
    painter: Painter,
    poses: Sequence[np.ndarray] = (),
) -> list[np.ndarray]:
    """Full frames, from one call of `painter` for each shape of canvas.

    `poses` are the maps from each draw's reference to its normal image. With them, `painter` sees upright windows.
    """
    windows = [Window.around(mask, config, pose) for mask, pose in zip_longest(masks, poses)]
    frames: dict[int, np.ndarray] = {}
    for shape in sorted({window.canvas for window in windows}):
        group = [i for i, window in enumerate(windows) if window.canvas == shape]
        normals = image_tensor([windows[i].image(draws[i].normal.image()) for i in group])
        painted = painter(
            group, [windows[i] for i in group], normals, mask_tensor([windows[i].mask(masks[i]) for i in group])
        )
        for i, canvas in zip(group, to_images(painted), strict=True):
            frames[i] = windows[i].paste(draws[i].normal.image(), masks[i], canvas)
    return [frames[i] for i in range(len(draws))]
