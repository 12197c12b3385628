"""The shared placement: which normal image a reference's defect goes on, and where."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from cachetools import LRUCache, cached

from defectbench.datasets.exports.backgrounds import Background
from defectbench.datasets.geometry import (
    apply,
    bounds,
    box_around,
    count_parts,
    dilate,
    largest_parts,
    parts_touching,
    random_point,
    resize_mask,
    similarity,
    warp_cover,
    warp_image,
    warp_mask,
    whole_mask,
)
from defectbench.datasets.imaging.foreground import foreground
from defectbench.datasets.picture import Picture, Support
from defectbench.methods.contract import Draw, Synthetic
from defectbench.methods.placement.defects import Defect, all_labelled, defect_of
from defectbench.methods.placement.light import match_light
from defectbench.methods.placement.looks import exposure
from defectbench.methods.placement.search import Places, draw_poses, fits_at_all, fits_like, rough_misfit, search

NORMALS_SEEN, NORMALS_SEARCHED = 32, 4
SAME_LOOK = 0.025
"""Normal images whose misfits differ by less are as good. A closer choice repeats the reference, and teaches less."""
EXPOSURE_WEIGHT = 0.03
"""The light is matched afterwards, so only a large difference in exposure speaks against a normal image."""
CLEAR_CHANGE = 32
"""Grey levels."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    mask: np.ndarray
    """(H, W) bool in the normal image."""
    matrix: np.ndarray
    """From the reference's pixels to the normal's."""
    defect: Defect = field(repr=False)
    allowed: np.ndarray = field(repr=False)
    """Where a method that changes the mask may take it."""
    gap: np.ndarray = field(repr=False)
    """The part of the mask that shows background where the normal image has the product, as at a broken tip."""
    carried: np.ndarray = field(repr=False)
    """The reference image, moved so that its defect lies under the mask, in the normal image's light."""

    def sample(self, image: np.ndarray, mask: np.ndarray, unclipped: np.ndarray | None = None) -> Synthetic:
        """A sample with a defect in this place, labelled as the reference's defect is."""
        if not self.defect.is_one_instance:
            return Synthetic(image, mask, unclipped)
        x, y, width, height = bounds(mask)
        low, high = np.array([x, y], float), np.array([x + width, y + height], float)
        if self.defect.drawn.box and (mask & self.mask).any():
            # As loose as the user draws them. The box round a turned box would be too large, so its ellipse turns.
            corners = apply(self.matrix, np.reshape(self.defect.drawn.box, (4, 2)) - 0.5) + 0.5
            reach = np.hypot(corners[1] - corners[0], corners[3] - corners[0]) / 2
            low, high = np.minimum(low, corners.mean(0) - reach), np.maximum(high, corners.mean(0) + reach)
        left, top, right, bottom = np.clip([low, high], 0, mask.shape[::-1]).round(2).ravel().tolist()
        return Synthetic(image, mask, unclipped, box=(left, top, right, bottom))


def free_area(support: Support, normal: Picture) -> np.ndarray:
    """All of the frame, less what the user's allowed region leaves out and what real labels take."""
    free = np.ones(normal.size, bool) if support.allowed is None else resize_mask(support.allowed.mask(), *normal.size)
    return free & ~normal.taken() if isinstance(normal, Background) else free


@cached(LRUCache(512), key=lambda support, defect, normal: (support.allowed, defect, normal.digest))
def _places(support: Support, defect: Defect, normal: Picture) -> Places:
    return search(defect, normal, free_area(support, normal))


def _likely_normals(support: Support, defect: Defect, rng: np.random.Generator) -> list[Picture]:
    """The first few, in a random order, that have the defect's colour and weave. Or else the nearest of those seen."""
    seen = []
    for index in rng.permutation(len(support.normals))[:NORMALS_SEEN]:
        normal = support.normals[index]
        other_exposure = EXPOSURE_WEIGHT * np.log(exposure(normal) / exposure(defect.reference)) ** 2
        seen.append((max(0, rough_misfit(defect, normal) + other_exposure - SAME_LOOK), normal))
        if sum(excess == 0 for excess, _ in seen) == NORMALS_SEARCHED:
            break
    nearest = sorted(seen, key=lambda pair: pair[0])[:NORMALS_SEARCHED]
    return [normal for excess, normal in nearest if excess == 0] or [normal for _, normal in nearest]


def fitting_normal(support: Support, defect: Defect, rng: np.random.Generator) -> Picture | None:
    """A random one of the normal images on which the defect fits best. None if it fits on none of those tried."""
    normals, misfits = [], []
    for normal in _likely_normals(support, defect, rng):
        places = _places(support, defect, normal)
        # A region that the user drew outranks our measure.
        if fits_at_all(defect, normal, places) or (support.allowed is not None and free_area(support, normal).any()):
            normals.append(normal)
            misfits.append(places.misfit.min())
            if misfits[-1] <= SAME_LOOK:
                break
    return normals[fits_like(np.array(misfits) - SAME_LOOK, min(misfits)).argmax()] if normals else None


def pose_on(support: Support, defect: Defect, normal: Picture, rng: np.random.Generator) -> np.ndarray:
    """The 2×3 map from the reference's pixels to a fitting place on this normal image."""
    outline, product = defect.outline(), foreground(support, normal)
    points = cv2.convexHull(cv2.findNonZero(outline.view(np.uint8))).reshape(-1, 2)
    found = draw_poses(defect, normal, _places(support, defect, normal), rng)
    poses = [_into_frame(pose, points, normal.size) for pose in found]
    # A missing tip fits a little past the end of a screw too, where nothing is missing.
    on_product = np.array([(warp_mask(outline, pose, normal.size) & product).sum() for pose in poses])
    return poses[np.argmax(on_product >= 0.9 * on_product.max())]


def _into_frame(pose: np.ndarray, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shifted back if the points stick out. The search is true to a cell, and a defect at the edge may be thinner."""
    moved = apply(pose, points)
    shift = np.maximum(0, -moved.min(0)) - np.maximum(0, moved.max(0) + 1 - size[::-1])
    return np.column_stack([pose[:, :2], pose[:, 2] + shift.round()])


def place(support: Support, draw: Draw) -> Placement:
    """Where the draw's defect goes. The same draw gives every method the same place."""
    defect, size, normal = defect_of(draw), draw.normal.size, draw.normal.image()
    matrix = pose_on(support, defect, draw.normal, draw.rng("placement"))
    outline, labelled, free = defect.outline(), defect.labelled(), free_area(support, draw.normal)
    if not (warp_mask(outline, matrix, size) & free).any():  # the allowed region is smaller than a cell of the search
        rng = draw.rng("small region")
        matrix = similarity(random_point(outline, rng), random_point(free, rng))
    mask = whole_mask(warp_cover(outline, matrix, size), count_parts(outline))
    intact = warp_mask(~all_labelled(draw.reference), matrix, size)
    carried = match_light(warp_image(draw.reference.image(), matrix, size), normal, mask, intact)
    if defect.drawn.box:
        mask = _with_attachments(mask, warp_mask(labelled, matrix, size), carried, normal)
    product = foreground(support, draw.normal)
    # The estimate of the product may be wrong, so it takes from the mask only what the paste leaves as it was.
    allowed = free & (product | mask & (_change(carried, normal) >= CLEAR_CHANGE))
    kept = largest_parts(mask & allowed, count_parts(outline))
    if kept.sum() < 0.25 * mask.sum() or kept.sum() < 0.9 * (mask & allowed).sum():
        kept = largest_parts(mask & free, count_parts(outline))
    gap = kept & product & ~warp_mask(foreground(replace(support, allowed=None), draw.reference), matrix, size)
    return Placement(mask=kept, matrix=matrix, defect=defect, allowed=allowed | kept, gap=gap, carried=carried)


def _change(carried: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(H, W): the largest difference of any channel."""
    return np.maximum.reduce(cv2.split(cv2.absdiff(carried, normal)))


def _with_attachments(mask: np.ndarray, box: np.ndarray, carried: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """An outline that was found inside a box may stop short. It grows over all that clearly differs and touches it."""
    near = box_around(box | mask)
    change = _change(carried[near], normal[near])
    clear = max(0.5 * np.quantile(change[box[near]], 0.98), 3 * float(np.median(change)), 8)
    grown = mask.copy()
    grown[near] = parts_touching(mask[near] | (dilate(change >= clear, 1) & box[near]), mask[near])
    return grown
