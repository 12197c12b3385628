"""Labelled images as backgrounds for new defects, where an export has no good image to train on."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from defectbench.datasets.geometry import dilate, resize_image
from defectbench.datasets.picture import GOOD, Picture

RIM = 2
"""Labels miss a defect's soft edge, so this many more pixels are painted over."""
SEAM = 4
"""A generator may change pixels this far from its mask."""
INPAINTING_SIDE = 512


@dataclass(frozen=True, kw_only=True)
class Background(Picture):
    """A labelled image with its defects painted over, so that a method can take it for a good one."""

    original: Picture = field(repr=False, compare=False)

    @classmethod
    def of(cls, original: Picture) -> "Background":
        """From an image with the mask of all its defects."""
        digest = f"{original.digest}-healed"
        return cls(original.name, GOOD, digest, original.size, _Healed(original), original.scene, original=original)

    def taken(self) -> np.ndarray:
        """Where a new defect would come too near a real one."""
        return dilate(self.original.mask(), RIM + SEAM)

    def clear_of_labels(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A sample on this background, less the parts that come near a real defect. The mask may end up empty."""
        occupied = dilate(self.original.mask(), RIM)
        # Parts whose seams touch stand or fall together, so that no half of a seam is left.
        _, groups = cv2.connectedComponents(dilate(mask, SEAM).astype(np.uint8))
        kept = (groups > 0) & ~np.isin(groups, np.unique(groups[occupied]))
        return np.where(kept[..., None], image, self.image()), mask & kept

    def with_real_defects(self, sample: Picture) -> np.ndarray:
        """The sample's image, with the real defects back in their places."""
        return np.where(dilate(self.original.mask(), RIM)[..., None], self.original.image(), sample.image())


def without_other_types(part: Picture, whole: Picture) -> Picture:
    """An image as a reference of one type, with the other types painted over. A detector would learn to miss those."""
    if part.label == whole.label:
        return part
    return replace(part, digest=f"{part.digest}-{whole.digest}", _pixels=_Healed(whole, part))


@dataclass(frozen=True)
class _Healed:
    original: Picture
    kept: Picture | None = None

    def image(self) -> np.ndarray:
        image, kept = self.original.image(), self.mask()
        hole = dilate(self.original.mask() & ~kept, RIM) & ~kept
        zoom = min(1.0, INPAINTING_SIDE / max(hole.shape))
        height, width = (max(1, round(side * zoom)) for side in hole.shape)
        small_hole = cv2.resize(hole.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA) > 0
        filled = cv2.inpaint(resize_image(image, height, width), small_hole.astype(np.uint8), 3, cv2.INPAINT_TELEA)
        return np.where(hole[..., None], resize_image(filled, *hole.shape), image)

    def mask(self) -> np.ndarray:
        return self.kept.mask() if self.kept else np.zeros(self.original.size, bool)
