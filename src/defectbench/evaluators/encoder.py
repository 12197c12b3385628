"""The frozen ResNet of the small models, and a memory of what it has computed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache, cached
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from defectbench.networks.vision import resnet, resnet_stages, standardise
from defectbench.runtime.compute import autocast, describe_device, freeze, image_tensor
from defectbench.runtime.hashing import digest, file_digest

STRIDE = 16
"""Of the last stage. The sides of an input are multiples of it."""
MEMORY_BYTES = 768 * 2**20


_memory: LRUCache = LRUCache(MEMORY_BYTES, getsizeof=lambda tensors: sum(tensor.nbytes for tensor in tensors))


def remembered[Function: Callable[..., Sequence[Tensor]]](function: Function) -> Function:
    """Keep the function's tensors in this process, for other arms, methods and seeds. They must not be changed.

    The key is the `repr` of the arguments, which must therefore name all that the result depends on.
    """

    def key(*arguments: Any) -> str:
        return digest(function.__module__, function.__qualname__, repr(arguments))

    return cached(_memory, key=key)(function)  # type: ignore[return-value]


class Encoder:
    """The stem and the first three stages of a pretrained ResNet."""

    def __init__(self, name: str, folder: Path) -> None:
        self._network = freeze(_without_batch_norm(resnet(name, folder)))
        weights = [file_digest(path) for path in sorted(folder.iterdir()) if path.is_file()]
        self._identity = digest(name, weights, describe_device())

    def __repr__(self) -> str:
        return f"Encoder({self._identity})"

    def __call__(self, images: Sequence[np.ndarray]) -> list[Tensor]:
        """Maps of 64, 64, 128 and 256 channels, at strides 2, 4, 8 and 16. Cell i is centred on pixel i × stride."""
        with autocast():
            return [stage.float() for stage in resnet_stages(self._network, image_tensor(images), 3)]

    def stem(self, images: Sequence[np.ndarray]) -> Tensor:
        """The first of those maps alone, in the precision of `autocast`."""
        with autocast():
            return self._network.conv1(standardise(image_tensor(images))).relu_()


def _without_batch_norm(network: Any) -> Any:
    """The same function in less time: each batch norm is folded into the convolution before it."""
    network.layer4 = network.fc = None
    for block in list(network.modules()):
        for conv, norm in (("conv1", "bn1"), ("conv2", "bn2"), ("0", "1")):
            if isinstance(getattr(block, norm, None), nn.BatchNorm2d):
                setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
                setattr(block, norm, nn.Identity())
    return network


class Standardise(nn.Module):
    """Gives each channel, which is the last axis, the mean 0 and the deviation 1 that it has in `features`."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        rows = features.reshape(-1, features.shape[-1])
        deviation, mean = torch.std_mean(rows[:: len(rows) // 20_000 | 1].float(), 0, correction=0)
        self.register_buffer("mean", mean)
        # The floor keeps a channel that is nearly always 0 from drowning the others.
        self.register_buffer("scale", 1 / (deviation + 0.1 * deviation.mean() + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        """A new tensor, in fp32."""
        return (features - self.mean).mul_(self.scale)
