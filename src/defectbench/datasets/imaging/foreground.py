"""Where the product is in a frame: objects on a background, or a surface that fills the frame but for its margins."""

from dataclasses import dataclass

import cv2
import numpy as np
from cachetools import LRUCache, cached
from scipy.ndimage import binary_fill_holes

from defectbench.datasets.geometry import components, dilate, disc, parts_touching, resize_image, resize_mask
from defectbench.datasets.picture import Picture, Support

WORKING_SIDE = 256
NORMALS_ASKED = 7
"""The kind of a category is what most of these show."""
MIN_SHARPNESS = 0.2
"""The share of a region's contrast that its outline must cross in one pixel. Shadows and shading cross far less."""


@dataclass(frozen=True)
class Silhouette:
    """At no more than WORKING_SIDE pixels."""

    mask: np.ndarray
    contrast: np.ndarray
    """Grey level less the fitted background, and 0 off the object: neither lighting nor shadows count."""
    found: bool
    """False where no object stands out from the border. The mask is then the whole frame."""


def is_texture(support: Support) -> bool:
    """Whether the product is a surface, and not one or more objects on a background."""
    if support.texture is not None:
        return support.texture
    return bool(np.mean([silhouette(normal).found for normal in support.normals[:NORMALS_ASKED]]) < 0.5)


def outline(support: Support, picture: Picture) -> np.ndarray:
    """The product's pixels, at no more than WORKING_SIDE."""
    return surface(picture) if is_texture(support) else silhouette(picture).mask


def foreground(support: Support, picture: Picture) -> np.ndarray:
    """Where a defect may lie, at the picture's size. A user's allowed region overrides the estimate."""
    mask = outline(support, picture) if support.allowed is None else support.allowed.mask()
    return resize_mask(mask, *picture.size)


@cached(LRUCache(256), key=lambda picture: picture.digest)
def thumbnail(picture: Picture) -> np.ndarray:
    """The image at no more than WORKING_SIDE pixels. It is shared, so do not write into it."""
    zoom = min(1.0, WORKING_SIDE / max(picture.size))
    return resize_image(picture.image(), *(max(8, round(side * zoom)) for side in picture.size))


@cached(LRUCache(128), key=lambda picture: picture.digest)
def silhouette(picture: Picture) -> Silhouette:
    """The objects in a frame, be they dark, bright or transparent."""
    image = thumbnail(picture).astype(np.float32)
    border = _border(image.shape[:2], max(2, min(image.shape[:2]) // 40))
    residual = image - _background(image, border)
    deviation = cv2.GaussianBlur(np.abs(residual).max(2), (0, 0), 0.7)
    noise = max(1.0, float(np.quantile(deviation[border], 0.6)))
    slope = _slope(image)

    # Otsu's threshold takes in a shadow, which is about half as far from the background as its object.
    otsu, _ = cv2.threshold(np.clip(deviation, 0, 255).astype(np.uint8), 0, 255, cv2.THRESH_OTSU)
    typical = np.median(deviation[deviation > otsu]) if (deviation > otsu).any() else 0
    strong = deviation > max(otsu, 0.75 * typical, 4 * noise)
    # Glass shows little but its outline.
    sharp = 8 * max(6.0, 8 * float(np.median(slope[border])))  # Canny counts 8 for one grey level a pixel
    grey = cv2.GaussianBlur(image.mean(2), (0, 0), 0.8).round().astype(np.uint8)
    edges = (cv2.Canny(grey, 0.7 * sharp, sharp, L2gradient=True) > 0) & (deviation > 3 * noise)
    # A part of low contrast differs from a shadow by its sharp outline.
    faint = (deviation > 4 * noise) & ~dilate(strong, 2)
    brighter = residual.mean(2) > 0
    parts = [_with_sharp_outline(faint & side, strong, deviation, slope) for side in (brighter, ~brighter)]

    mask = _solid(strong | edges | (dilate(parts[0] | parts[1], 3) & (deviation > 4 * noise)))
    is_cluttered = (strong & ~mask).sum() > 0.4 * mask.sum()
    found = not is_cluttered and _looks_like_objects(mask, deviation, slope)
    return Silhouette(mask if found else np.ones_like(mask), residual.mean(2) * (mask | (not found)), found)


@cached(LRUCache(128), key=lambda picture: picture.digest)
def surface(picture: Picture) -> np.ndarray:
    """A surface's pixels: the frame without the background that shows along its sides."""
    image = thumbnail(picture).astype(np.float32)
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    height, width = image.shape[:2]
    middle = smooth[height // 4 : -height // 4, width // 4 : -width // 4].reshape(-1, 3)
    colour = np.median(middle, 0)
    deviation = np.abs(smooth - colour).max(2)
    spread = np.quantile(np.abs(middle - colour).max(1), 0.9)
    unlike = deviation > max(2 * spread, 0.5 * colour.max())
    unlike |= smooth.max(2) < 0.4 * np.quantile(middle.max(1), 0.1)
    border = _border(unlike.shape, 1)
    margins = np.zeros_like(unlike)
    for region in components(parts_touching(unlike, border)):
        # A margin runs along a side. A component of a board, or a knot in wood, only happens to touch one.
        if (region & border).sum() >= 0.25 * min(height, width) and region.mean() < 0.45:
            margins |= region
    return ~_with_sharp_outline(margins, np.zeros_like(margins), deviation, _slope(image))


def _border(shape: tuple[int, ...], width: int) -> np.ndarray:
    border = np.ones(shape, bool)
    border[width:-width, width:-width] = False
    return border


def _slope(image: np.ndarray) -> np.ndarray:
    """Grey levels a pixel, in the channel where it is steepest."""
    smooth = cv2.GaussianBlur(image, (0, 0), 0.8)
    return np.hypot(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)).max(2) / 8


def _background(image: np.ndarray, border: np.ndarray) -> np.ndarray:
    """A quadratic fitted to the border, leaving out the stretches where the object crosses it."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in border.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * y, x * x - y * y], -1).astype(np.float32)
    basis, pixels = terms[border], image[border]
    error = np.abs(pixels - np.median(pixels, 0)).max(1)
    for _ in range(4):
        inliers = error <= 2.5 * np.median(error) + 1
        coefficients = np.linalg.lstsq(basis[inliers], pixels[inliers], rcond=None)[0]
        error = np.abs(basis @ coefficients - pixels).max(1)
    return terms @ coefficients


def _with_sharp_outline(
    regions: np.ndarray, beside: np.ndarray, deviation: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """The connected regions whose outline is sharp, where it does not run along `beside` or the frame."""
    kept, steepest = np.zeros_like(regions), cv2.dilate(slope, disc(2))
    next_to_background = dilate(~regions & ~dilate(beside, 4), 1)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(regions.astype(np.uint8))
    for label in 1 + np.flatnonzero(stats[1:count, cv2.CC_STAT_AREA] >= 0.002 * regions.size):
        region = labels == label
        rim = region & next_to_background
        if rim.any() and np.median(steepest[rim]) >= MIN_SHARPNESS * np.median(deviation[region]):
            kept |= region
    return kept


def _solid(outline: np.ndarray) -> np.ndarray:
    """Close gaps, fill what is enclosed, and drop specks and whatever only lines the frame."""
    mask = cv2.morphologyEx(outline.astype(np.uint8), cv2.MORPH_CLOSE, disc(max(1, max(outline.shape) // 128)))
    # An outline that leaves the frame is open there: join its crossings along the border.
    labels = cv2.connectedComponents(mask)[1]
    for side in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        for label in np.unique(labels[side][labels[side] > 0]):
            crossings = np.flatnonzero(labels[side] == label)
            if crossings[-1] - crossings[0] < 0.9 * len(labels[side]):
                mask[side][crossings[0] : crossings[-1]] = 1
    count, labels, stats, _ = cv2.connectedComponentsWithStats(binary_fill_holes(mask).astype(np.uint8))
    areas = stats[1:count, cv2.CC_STAT_AREA]
    large = [labels == label for label in 1 + np.flatnonzero(areas >= 0.1 * areas.max(initial=0))]
    return np.any([np.zeros_like(outline), *(part for part in large if not _lines_the_frame(part))], 0)


def _lines_the_frame(part: np.ndarray) -> bool:
    """Whether over a third of its outline is the frame's, as with a tray's rim or the margin of a surface."""
    rim = part & (dilate(~part, 1) | _border(part.shape, 1))
    return bool((part & _border(part.shape, 1)).sum() > rim.sum() / 3)


def _looks_like_objects(mask: np.ndarray, deviation: np.ndarray, slope: np.ndarray) -> bool:
    """A patch of light on a surface has a soft outline, and a strip runs from one side of the frame to the other."""
    if not 0.01 < mask.mean() < 0.85:
        return False
    spans = any(min(mask.take(0, axis).mean(), mask.take(-1, axis).mean()) > 0.25 for axis in (0, 1))
    rim = mask & dilate(~mask, 1)
    near_rim = np.median(cv2.dilate(deviation, disc(3))[rim])
    steepest = np.median(cv2.dilate(slope, disc(2))[rim])
    return bool(not spans and steepest >= 0.5 * MIN_SHARPNESS * near_rim and steepest > 5 * np.median(slope[~mask]))
