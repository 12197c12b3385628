"""The small model: a decoder that trains on a frozen ResNet-18's features, which are computed once."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from defectbench.datasets.geometry import dilate
from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Arm, Pool
from defectbench.evaluators.contract import Task
from defectbench.evaluators.encoder import Encoder, remembered
from defectbench.evaluators.feeding import Shape, frame
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.evaluators.segmenter.crops import ZOOMS, cut, zoom_for_thin_defects
from defectbench.evaluators.segmenter.decoder import Decoder, pixel_features
from defectbench.evaluators.views import POSES, Augmentation, Axes, Scale, pool_crops, posed, views_per_type
from defectbench.runtime.compute import to_device, upload
from defectbench.runtime.muon import Muon
from defectbench.runtime.training import cosine_lr

PIXELS_KEPT = 32
"""Of each crop, from each of three regions: the defect, a ring about it, and all that is not the defect."""
PIXELS_A_STEP = (7, 3, 6)
"""From those regions. The ring teaches where a defect ends."""
RING = 10
WEIGHT_DECAY = 1.5
SMOOTHING = 0.05
"""Of the labels. Without this and the decay, the weights drift by chance in directions that no reference fixes."""


@dataclass(frozen=True, kw_only=True)
class _Cropper:
    side: int
    scale: Scale
    zoom: float
    augmentation: Augmentation

    def crops(self, picture: Picture, numbers: list[int]) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each view: the crop, points (x, y) in it, and their labels."""
        whole, crops = frame(picture, self.scale.input_shape(picture, self.zoom)), []
        for number in numbers:
            view = self.augmentation.view(picture.label, number)
            image, mask = cut(*whole, self.side, view)
            regions = mask, dilate(mask, RING) & ~mask, ~mask
            choices = [np.flatnonzero(region) if region.any() else np.arange(mask.size) for region in regions]
            # One from each of equal parts of a region, which covers it more evenly than free draws.
            shares = (
                np.arange(PIXELS_KEPT) + np.random.default_rng(view.seed + 1).random((3, PIXELS_KEPT))
            ) / PIXELS_KEPT
            pixels = np.concatenate(
                [own[(row * len(own)).astype(int)] for own, row in zip(choices, shares, strict=True)]
            )
            points = np.column_stack([pixels % self.side, pixels // self.side]).astype(np.float32)
            crops.append((image, points, mask.ravel()[pixels]))
        return crops


@remembered
def _encode_pool(encoder: Encoder, cropper: _Cropper, pool: Pool, count: int) -> list[Tensor]:
    """Features (crops, pixels, 512) and labels (crops, pixels)."""
    batches = []
    for crops in pool_crops(pool, count, cropper.side, cropper.crops):
        images, points, labels = zip(*crops, strict=True)
        features = pixel_features(encoder(images), upload(np.stack(points))).half().cpu()
        batches.append([features, torch.tensor(np.stack(labels))])
    return [torch.cat(column).contiguous() for column in zip(*batches, strict=True)]


@remembered
def _encode_frames(encoder: Encoder, pictures: list[Picture], shape: Shape, mirrored: Axes) -> list[Tensor]:
    """All levels but the stem, which is as large as the others together and quick to compute again."""
    return [level.half().cpu() for level in encoder(posed(pictures, shape, mirrored))[1:]]


class FrozenModel:
    """Frames keep their proportions, and are enlarged where the references' defects are thin."""

    schedule = staticmethod(cosine_lr)

    def __init__(self, task: Task, config: SegmenterConfig, arm: Arm) -> None:
        self._encoder, self._scale = Encoder("resnet18", task.weights["resnet18"]), Scale.of(task.normals, config.size)
        self._zoom = zoom_for_thin_defects(task, self._scale, config.max_zoom) if config.size else 1.0
        self._poses = POSES[:2] if arm.augmented else POSES[:1]
        augmentation = Augmentation(seed=task.seed, enabled=arm.augmented, zooms=ZOOMS)
        side = config.crop or config.size or 256
        cropper = _Cropper(side=side, scale=self._scale, zoom=self._zoom, augmentation=augmentation)
        counts = [views_per_type(config.views, task.types)] * (len(arm.pools) - 1) + [config.views]
        pools = [_encode_pool(self._encoder, cropper, *pair) for pair in zip(arm.pools, counts, strict=True)]
        features, labels = (torch.cat(column) for column in zip(*pools, strict=True))
        sizes = [len(pool[0]) for pool in pools]
        self._batches = arm.batches(config.steps, config.batch - config.normals, config.normals, sizes)
        self._features, self._labels = upload(features.flatten(0, 1)), upload(labels.flatten().float())
        torch.manual_seed(task.seed)
        self.network = to_device(Decoder(pools[-1][0]))
        self.optimizer = Muon(self.network.parameters(), WEIGHT_DECAY)

    def loss(self, step: int, rng: np.random.Generator) -> Tensor:
        """Of that step's batch."""
        within = [k * PIXELS_KEPT + rng.choice(PIXELS_KEPT, n, replace=False) for k, n in enumerate(PIXELS_A_STEP)]
        rows = upload(3 * PIXELS_KEPT * self._batches[step][:, None] + np.concatenate(within))
        logits = self.network(F.embedding(rows, self._features))
        return F.binary_cross_entropy_with_logits(logits, SMOOTHING + (1 - 2 * SMOOTHING) * self._labels[rows])

    def shape(self, picture: Picture) -> Shape:
        """The height and width at which the picture is scored."""
        return self._scale.shape(picture)

    def logits(self, pictures: list[Picture]) -> Tensor:
        """(B, H, W) for pictures of one `shape`."""
        maps = [self._maps(pictures, mirrored, self._zoom * zoom) for mirrored, zoom in self._poses]
        return torch.stack(maps).mean(0)

    def _maps(self, pictures: list[Picture], mirrored: Axes, zoom: float) -> Tensor:
        shape = self._scale.input_shape(pictures[0], zoom)
        deeper = _encode_frames(self._encoder, pictures, shape, mirrored)
        maps = []
        # One at a time is faster, as it fits the processor's cache.
        for index, image in enumerate(posed(pictures, shape, mirrored)):
            stem = self._encoder.stem([image])
            maps.append(self.network.maps([stem, *(upload(level[index, None]).to(stem.dtype) for level in deeper)]))
        resized = F.interpolate(torch.cat(maps), self.shape(pictures[0]), mode="bilinear", antialias=True)[:, 0]
        return resized.flip([1 + axis for axis in mirrored])
