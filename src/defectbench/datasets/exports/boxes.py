"""Finds the defect inside a labelled box, from what tells the box's pixels apart from those round it.

Three cues are added with weights from a logistic regression on the five development categories. The result is
model-made: it says which pixels a generator should follow, and never replaces the user's box.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_fill_holes, distance_transform_edt

from defectbench.datasets.imaging.images import IntensityRange
from defectbench.datasets.imaging.shapes import Bitmap, Shape, painted
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import DrawnDefect
from defectbench.datasets.records import Region

WORKING_SIDE = 36
"""A box is shrunk to about this side, squared, which bounds the time."""
MIN_SIDE = 4
MAX_SURROUNDING_PIXELS = 8000
MIN_SHARE = 0.03
"""Of the box. If less is found, the search has failed."""

WEIGHT_EXCLUSIVE, WEIGHT_UNLIKE_NEARBY, WEIGHT_UNLIKE_ANY = 4.0, 1.8, 1.3
THRESHOLD = 3.6
CORNER_START, CORNER_PENALTY = 0.9, 4.0


def has_model_made_mask(item: CheckedPhoto) -> bool:
    """Whether `with_defects_found` drew any part of its mask."""
    return any(isinstance(region.source, Shape) and region.source.model_made for region in item.photo.regions)


def with_defects_found(item: CheckedPhoto, levels: IntensityRange | None) -> CheckedPhoto:
    """The item with its instances listed, and each box narrowed to the defect in it."""
    if len(item.photo.regions) == 1 and not isinstance(item.photo.regions[0].source, Shape):
        return item
    image, labelled = item.picture(levels).image(), item.mask()
    masks = painted((item.bitmap(each) for each in item.photo.outlines if _corners(item, each) is None), item.size)
    regions, drawn = [], []
    for region in item.photo.regions:
        bitmap, corners = item.bitmap(region), _corners(item, region)
        if not bitmap.bits:
            continue
        if corners is not None:
            near = _surroundings(bitmap)
            top, left = near[0].start, near[1].start
            mask = painted([bitmap], labelled[near].shape, left, top)
            found = mask & masks[near]  # the user's own mask of that defect is preferred
            if model_made := not found.any():
                found = mask & find_defect(image[near], corners - (left, top), labelled[near] & ~mask)
            bitmap = Bitmap.pack(found, left, top) if found.any() else bitmap
            region = replace(region, source=Shape(bitmaps=(bitmap,), model_made=model_made))
        regions.append(region)
        box = None if corners is None else tuple(corners.round(2).ravel().tolist())
        drawn.append((region.label, DrawnDefect(bitmap, box)))
    has_instances = all(isinstance(region.source, Shape) for region in regions)  # a mask file knows none
    item = replace(item, drawn=tuple(drawn if has_instances else ()), labelled=Bitmap.pack(labelled))
    return replace(item, photo=replace(item.photo, regions=tuple(regions))).measured()


def _surroundings(box: Bitmap) -> tuple[slice, slice]:
    """All of the frame that the search in this box looks at."""
    (left, top, right, bottom), margin = box.box, 16 + max(box.size)
    return slice(max(0, top - margin), bottom + margin), slice(max(0, left - margin), right + margin)


def _corners(item: CheckedPhoto, region: Region) -> np.ndarray | None:
    corners = region.source.box_corners(item.size) if isinstance(region.source, Shape) else None
    return None if corners is None else item.upright(region, corners)


def find_defect(image: np.ndarray, corners: np.ndarray, other_defects: np.ndarray) -> np.ndarray:
    """The (H, W) mask of the defect in the box with these (4, 2) corners. `other_defects` are no surroundings."""
    along, across = corners[1] - corners[0], corners[3] - corners[0]
    width, height = (max(1, round(float(np.linalg.norm(side)))) for side in (along, across))
    margin = max(8, int(np.sqrt(width * height) / 2))
    # From a canvas on which the box is upright to the image. OpenCV's coordinates are those of pixel centres.
    axes = np.column_stack([along / width, across / height])
    to_image = np.column_stack([axes, corners[0] + axes @ np.full(2, 0.5 - margin) - 0.5])
    canvas = width + 2 * margin, height + 2 * margin

    def on_canvas(pixels: np.ndarray, border: int) -> np.ndarray:
        return cv2.warpAffine(
            pixels, to_image, canvas, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border
        )

    box = np.pad(np.ones((height, width), bool), margin)
    in_frame = on_canvas(np.ones(image.shape[:2], np.uint8), cv2.BORDER_CONSTANT) > 0
    free = in_frame & ~box & (on_canvas(other_defects.astype(np.uint8), cv2.BORDER_CONSTANT) == 0)
    found = box
    if min(width, height) >= MIN_SIDE:
        found = _segment(on_canvas(image, cv2.BORDER_REFLECT_101), box & in_frame, free)
    if found.sum() < MIN_SHARE * box.sum() or not free.any():
        found = _radius(box) <= 1  # the best guess where the pixels say nothing
    return cv2.warpAffine(found.astype(np.uint8), to_image, image.shape[1::-1], flags=cv2.INTER_NEAREST) > 0


def _segment(canvas: np.ndarray, box: np.ndarray, free: np.ndarray) -> np.ndarray:
    zoom = min(1.0, WORKING_SIDE / np.sqrt(max(1, box.sum())))
    small = tuple(max(1, round(side * zoom)) for side in box.shape[::-1])

    def shrunk(pixels: np.ndarray) -> np.ndarray:
        return cv2.resize(pixels.astype(np.float32), small, interpolation=cv2.INTER_AREA)

    inside, outside = shrunk(box) > 0.01, shrunk(free) > 0.99
    if outside.sum() < 30 or not inside.any():
        return np.zeros_like(box)
    # Weak evidence must not fill a corner, or the sample would show the box's own edges.
    score = _score(shrunk(canvas), inside, outside) - CORNER_PENALTY * np.maximum(0, _radius(inside) - CORNER_START)
    smooth = _blur(score * inside, 0.7) / (_blur(inside, 0.7) + 1e-6)
    found = binary_fill_holes((cv2.resize(smooth, box.shape[::-1]) > THRESHOLD) & box)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(found.astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    return np.isin(labels, 1 + np.flatnonzero(areas >= 0.1 * areas.max(initial=0)))


def _score(image: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """For each pixel inside, how much speaks for the defect. `image` is (h, w, 3)."""
    side = np.sqrt(inside.sum())
    stride = 1 + outside.sum() // MAX_SURROUNDING_PIXELS
    colour, grey = _blur(image, 0.7), image.mean(2)
    spread = np.sqrt(colour[inside].var(0).sum()) + 2
    position = np.moveaxis(np.indices(inside.shape), 0, 2) / side

    def distances(features: np.ndarray, to: np.ndarray, step: int) -> np.ndarray:
        """Squared, from each pixel inside to each pixel of `to`."""
        centred = (features - features[inside].mean(0)).astype(np.float32)
        first, second = centred[inside], centred[to][::step]
        return np.maximum(0, np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T)

    def novelty(features: np.ndarray) -> np.ndarray:
        """The distance to the three likest pixels outside."""
        return _peaks(np.sqrt(np.partition(distances(features, outside, stride), 3, 1)[:, :3].mean(1)), inside)

    # The share of a pixel's look-alikes that lie in the box. Those just outside count most against it.
    roughness = np.log(2 + np.sqrt(_blur(np.square(grey - _blur(grey, 1.5)), 1.5)))
    look = np.dstack([colour / spread, _blur(image, 2) / spread, 1.5 * roughness, position])
    nearness = np.exp(-distance_transform_edt(~inside)[outside][::stride] / (0.3 * side + 1)).astype(np.float32)
    alike_inside = np.exp(-distances(look, inside, 1) / 0.32).sum(1)
    alike_outside = stride * np.exp(-distances(look, outside, stride) / 0.32) @ nearness
    exclusive = np.zeros(inside.shape, np.float32)
    exclusive[inside] = alike_inside / (alike_inside + 2 * alike_outside)

    patches = sliding_window_view(np.pad(image, ((1, 1), (1, 1), (0, 0)), "reflect"), (3, 3), (0, 1))
    return (
        WEIGHT_EXCLUSIVE * exclusive
        + WEIGHT_UNLIKE_NEARBY * novelty(np.dstack([colour / spread, 2 * position]))
        + WEIGHT_UNLIKE_ANY * novelty(patches.reshape(*inside.shape, -1))
    )


def _peaks(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Each value against the largest of its row or column: a box is tight, so each holds some of the defect."""
    low, high = np.quantile(values, [0.1, 0.9])
    scaled = np.zeros(inside.shape, np.float32)
    scaled[inside] = np.clip((values - low) / (high - low + 1e-6), 0, 1.5)
    scaled = _blur(scaled, 0.8)
    tops = np.minimum(scaled.max(0, keepdims=True), scaled.max(1, keepdims=True))
    return np.square(scaled / np.maximum(tops, 0.3))  # the floor spares the empty rows of a loose box


def _radius(box: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the middle of the box: 1 on the ellipse that fits in it, and 1.41 at its corners."""
    x, y, width, height = cv2.boundingRect(box.astype(np.uint8))
    rows, columns = np.indices(box.shape) + 0.5
    return 2 * np.hypot((columns - x) / width - 0.5, (rows - y) / height - 0.5)


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma)
