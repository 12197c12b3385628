"""The references as a U-Net trains on them: in windows, augmented, and encoded once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from defectbench.datasets.picture import Support
from defectbench.diffusion.backbone import Backbone
from defectbench.diffusion.patches import Patch
from defectbench.methods.placement.defects import defects_of
from defectbench.methods.window import WindowConfig, with_rim
from defectbench.runtime.compute import image_tensor, mask_tensor, randn, upload
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.progress import track


@dataclass(frozen=True, kw_only=True)
class Batch:
    latents: Tensor
    """(B, C, h, w), drawn from the autoencoder's posterior."""
    condition: Tensor
    """`Backbone.condition` of the images, hidden under their masks."""
    masks: Tensor
    """(B, 1, h, w)."""
    types: Tensor
    """(B,) indices into `support.types`."""
    images: list[np.ndarray]
    """The views themselves, as uint8."""


class TrainingViews:
    """`count` turned and jittered views of the references' defects. With 0, each defect is taken as it is.

    `upright` views are only tilted. With `erase_rim`, a mask takes in the pixels into which its defect blurs.
    """

    def __init__(
        self,
        backbone: Backbone,
        support: Support,
        window: WindowConfig,
        count: int,
        seed: int,
        *,
        upright: bool = False,
        erase_rim: bool = False,
    ) -> None:
        patches, types = [], []
        for reference in support.references:
            image, mask = reference.image(), reference.mask()
            hole = with_rim(mask) if erase_rim else mask
            for region in [mask] if window.whole_frame else [each.outline() for each in defects_of(reference)]:
                patches.append(Patch.cut([image], hole, region, window))
                types.append(support.types.index(reference.label))
        rng = np.random.default_rng(derive_seed(seed, "views")) if count else None
        order = np.arange(max(count, len(patches))) % len(patches)
        at_once = max(1, 2**17 // window.size**2)
        self._images: list[np.ndarray] = []
        encoded = []
        for start in track(range(0, len(order), at_once), "encoding"):
            views = [patches[i].view(rng, upright) for i in order[start : start + at_once]]
            self._images += [image for (image,), _ in views]
            images, masks = image_tensor(self._images[start:]), mask_tensor([mask for _, mask in views])
            condition = backbone.condition(images, masks, nearest=window.whole_frame)
            encoded.append((*backbone.posterior(images), condition, backbone.latent_mask(masks, window.whole_frame)))
        self._mean, self._std, self._condition, self._masks = (torch.cat(part) for part in zip(*encoded, strict=True))
        self._types = upload(np.array(types)[order])

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """Random views."""
        chosen = rng.choice(len(self._mean), size, replace=len(self._mean) < size)
        picks = upload(chosen)
        mean = self._mean[picks]
        return Batch(
            latents=mean + self._std[picks] * randn(mean.shape, rng),
            condition=self._condition[picks],
            masks=self._masks[picks],
            types=self._types[picks],
            images=[self._images[index] for index in chosen],
        )
