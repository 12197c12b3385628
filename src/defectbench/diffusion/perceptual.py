"""How different two images look inside a mask."""

from pathlib import Path

from torch import Tensor

from defectbench.networks.vision import lpips_vgg


class Lpips:
    """From the folder of the network `vgg16`."""

    def __init__(self, vgg16: Path) -> None:
        self._metric = lpips_vgg(vgg16)
        self._metric.spatial = True

    def __call__(self, images: Tensor, others: Tensor, masks: Tensor) -> Tensor:
        """(B,): the mean of LPIPS's map over each mask."""
        return (self._metric(images, others) * masks).sum((1, 2, 3)) / masks.sum((1, 2, 3))
