"""Training pairs: an image without the defect, and the reference with it."""

from dataclasses import replace

import cv2
import numpy as np

from defectbench.datasets.geometry import centroid, dilate, random_point, resize_image, warp_image
from defectbench.datasets.picture import Picture, Support
from defectbench.diffusion.patches import Patch
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.placement.defects import Defect, defects_of
from defectbench.methods.placement.place import fitting_normal, pose_on
from defectbench.methods.window import blend, with_rim

INPUTS_PER_DEFECT = 6
UNPAIRED_INPUTS_PER_DEFECT = 24


def training_pairs(support: Support, config: AliAugConfig, rng: np.random.Generator) -> list[tuple[str, Patch]]:
    """(type, patch) with the patch's images being the input and the target."""
    pairs = []
    support = replace(support, allowed=None)  # a sound spot is one wherever it lies
    for reference in support.references:
        mask = reference.mask()
        for defect in defects_of(reference)[: 1 if config.window.whole_frame else None]:
            region = mask if config.window.whole_frame else defect.outline()
            for _ in range(INPUTS_PER_DEFECT if config.paired else UNPAIRED_INPUTS_PER_DEFECT):
                if not config.paired:
                    source = resize_image(support.normals[rng.integers(len(support.normals))].image(), *reference.size)
                elif config.eraser == "aligned" and (normal := fitting_normal(support, defect, rng)):
                    source = _replaced(defect, normal, pose_on(support, defect, normal, rng))
                else:
                    source = _inpainted(reference, region, rng)
                pairs.append((reference.label, Patch.cut([source, reference.image()], mask, region, config.window)))
    return pairs


def _inpainted(reference: Picture, region: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sound spot is inpainted too, or the model would learn to look for traces that real normals lack."""
    decoy = np.roll(region, (random_point(np.ones_like(region), rng) - centroid(region)).astype(int), (1, 0))
    erased = with_rim(reference.mask() | decoy)
    return cv2.inpaint(reference.image(), erased.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def _replaced(defect: Defect, normal: Picture, pose: np.ndarray) -> np.ndarray:
    reference, region = defect.reference, defect.outline()
    sound = warp_image(normal.image(), cv2.invertAffineTransform(pose), reference.size).astype(np.float32)
    erased = with_rim(reference.mask())
    ring = dilate(with_rim(region), 5) & ~erased
    if ring.any():
        sound += np.median(reference.image()[ring] - sound[ring], axis=0)
    return blend(reference.image(), sound, erased)
