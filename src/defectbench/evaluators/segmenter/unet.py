"""A U-Net with a pretrained ResNet-18 encoder, whose every weight trains."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Arm
from defectbench.evaluators.contract import Task
from defectbench.evaluators.feeding import Frame, Shape, StepFeeder, frame_cache
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.crops import ZOOMS, cut, zoom_for_thin_defects
from defectbench.evaluators.views import POSES, Augmentation, Axes, Scale, posed
from defectbench.networks.vision import standardise, unet
from defectbench.runtime.compute import autocast, device, image_tensor, mask_tensor
from defectbench.runtime.training import cosine_lr

ENCODER_SHARE = 0.02
"""Of the learning rate. The encoder is pretrained, and a few defects must not undo that."""
WEIGHT_DECAY = 0.05


class UnetModel:
    """It sees the crops, the zoom and the test poses that the small model does."""

    schedule = staticmethod(cosine_lr)

    def __init__(self, task: Task, config: SegmenterConfig, arm: Arm) -> None:
        self._config, self._pictures, self._scale = config, arm.pictures, Scale.of(task.normals, config.size)
        self._zoom = zoom_for_thin_defects(task, self._scale, config.max_zoom) if config.size else 1.0
        self._frame = frame_cache(lambda picture: self._scale.input_shape(picture, self._zoom))
        self._augmentation = Augmentation(seed=task.seed, enabled=arm.augmented, zooms=ZOOMS)
        self._poses = POSES[:2] if arm.augmented else POSES[:1]
        self._batches = arm.batches(config.steps, config.batch - config.normals, config.normals)
        self._feeder = StepFeeder(self._make_batch, config.steps)
        torch.manual_seed(task.seed)
        self.network = unet(task.weights["resnet18"], config.width)
        decoder = [*self.network.decoder.parameters(), *self.network.segmentation_head.parameters()]
        groups = [{"params": self.network.encoder.parameters(), "lr_share": ENCODER_SHARE}, {"params": decoder}]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)

    def loss(self, step: int, _: np.random.Generator) -> Tensor:
        """Cross-entropy and Dice's loss of that step's batch."""
        self.network.encoder.eval()  # crops about defects would give its batch norms statistics that no frame has
        images, masks = zip(*self._feeder.batch(step), strict=True)
        logits, truth = self._forward(images), mask_tensor(masks)
        found = logits.sigmoid()
        dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
        return F.binary_cross_entropy_with_logits(logits, truth) + 1 - dice

    def shape(self, picture: Picture) -> Shape:
        """The height and width at which the picture is scored."""
        return self._scale.shape(picture)

    def logits(self, pictures: list[Picture]) -> Tensor:
        """(B, H, W) for pictures of one `shape`."""
        return torch.stack([self._maps(pictures, mirrored, zoom) for mirrored, zoom in self._poses]).mean(0)

    def _maps(self, pictures: list[Picture], mirrored: Axes, zoom: float) -> Tensor:
        maps = self._forward(posed(pictures, self._scale.input_shape(pictures[0], self._zoom * zoom), mirrored))
        maps = F.interpolate(maps, self.shape(pictures[0]), mode="bilinear", antialias=True)[:, 0]
        return maps.flip([1 + axis for axis in mirrored])

    def _forward(self, images: tuple[np.ndarray, ...] | list[np.ndarray]) -> Tensor:
        with autocast():
            features = self.network.decoder(self.network.encoder(standardise(image_tensor(images))))
        with torch.autocast(device().type, enabled=False):  # bf16 has so few values that pixels would tie
            return self.network.segmentation_head(features.float())

    def _make_batch(self, step: int) -> list[Frame]:
        pictures, side = [self._pictures[index] for index in self._batches[step]], self._config.crop or 256
        return [
            cut(*self._frame(picture), side, self._augmentation.view(picture.label, number))
            for number, picture in enumerate(pictures, step * len(pictures))
        ]
