"""The U-Net of the papers' protocol, which trains from scratch on whole frames."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Arm, stepped_lr
from defectbench.evaluators.contract import Task
from defectbench.evaluators.feeding import Frame, Shape, StepFeeder, ahead, frame_cache
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.crops import ZOOMS, cut
from defectbench.evaluators.views import Augmentation
from defectbench.runtime.compute import autocast, device, image_tensor, mask_tensor, to_device
from defectbench.runtime.training import adamw


def _unit(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


class DraemUNet(nn.Module):
    """DRAEM's discriminative U-Net. From (B, 3, H, W) in [-1, 1] to (B, 1, H, W) defect logits."""

    def __init__(self) -> None:
        super().__init__()
        down, up = (3, 64, 128, 256, 512, 512, 512), (512, 512, 256, 128, 64, 64)
        self.down = nn.ModuleList(nn.Sequential(_unit(a, b), _unit(b, b)) for a, b in pairwise(down))
        self.narrow = nn.ModuleList(_unit(a, b) for a, b in pairwise(up))
        self.up = nn.ModuleList(
            nn.Sequential(_unit(width + skip, width), _unit(width, width))
            for width, skip in zip(up[1:], down[-2:0:-1], strict=True)
        )
        self.head = nn.Conv2d(up[-1], 2, 3, padding=1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)

    def forward(self, images: Tensor) -> Tensor:
        """The logits are fp32 under any autocast."""
        skips = [self.down[0](images / 2 + 0.5)]
        for stage in list(self.down)[1:]:
            skips.append(stage(F.max_pool2d(skips[-1], 2)))
        hidden = skips.pop()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            skip = skips.pop()
            hidden = narrow(F.interpolate(hidden, skip.shape[2:], mode="bilinear", align_corners=True))
            hidden = stage(torch.cat([hidden, skip], 1))
        with torch.autocast(device().type, enabled=False):  # bf16 has so few values that pixels would tie
            return self.head(hidden.float()).diff(dim=1)  # the sigmoid of this is the softmax of the two


def focal_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Gamma 2, no class weights."""
    entropy = F.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    return ((1 - (-entropy).exp()).square() * entropy).mean()


class DraemModel:
    """DRAEM's U-Net with the AnomalyDiffusion protocol's loss and schedule. Frames are stretched to a square."""

    schedule = staticmethod(stepped_lr)

    def __init__(self, task: Task, config: SegmenterConfig, arm: Arm) -> None:
        self._config, self._pictures, self._frame = config, arm.pictures, frame_cache(self.shape)
        self._augmentation = Augmentation(seed=task.seed, enabled=arm.augmented, zooms=ZOOMS)
        self._batches = arm.batches(config.steps, config.batch - config.normals, config.normals)
        self._feeder = StepFeeder(self._make_batch, config.steps)
        torch.manual_seed(task.seed)
        self.network = to_device(DraemUNet())
        self.optimizer = adamw(self.network.parameters(), weight_decay=0.0)

    def loss(self, step: int, _: np.random.Generator) -> Tensor:
        """Of that step's batch."""
        images, masks = zip(*self._feeder.batch(step), strict=True)
        with autocast():
            logits = self.network(image_tensor(images))
        return focal_loss(logits, mask_tensor(masks))

    def shape(self, picture: Picture) -> Shape:
        """The height and width at which the picture is scored."""
        return (self._config.size, self._config.size) if self._config.size else picture.size

    def logits(self, pictures: list[Picture]) -> Tensor:
        """(B, H, W) for pictures of one `shape`."""
        with autocast():
            return self.network(image_tensor([image for image, _ in ahead(self._frame, pictures)]))[:, 0]

    def _make_batch(self, step: int) -> list[Frame]:
        pictures = [self._pictures[index] for index in self._batches[step]]
        if not self._config.crop:
            return [self._frame(picture) for picture in pictures]
        return [
            cut(*self._frame(picture), self._config.crop, self._augmentation.view(picture.label, number))
            for number, picture in enumerate(pictures, step * len(pictures))
        ]
