"""How a place looks: its brightness, its colour, and the strength and direction of its texture."""

from dataclasses import dataclass

import cv2
import numpy as np
from cachetools import LRUCache, cached

from defectbench.datasets.geometry import bounds, middle, resize_image
from defectbench.datasets.picture import Picture
from defectbench.methods.placement.defects import Defect, all_labelled

BLACK = 0.15
"""Added to each brightness, as a share of the image's mean, so that noise in the dark counts for little."""
TEXTURE_WEIGHT = 1.3
RIM = 2
"""Pixels about its mask into which a real defect blurs."""
FALLOFF = 4
"""Cells over which the weight of the surroundings falls to 1/e, at least. They tell a screw's head from its neck."""
SEAM_WEIGHT = 3
"""Extra weight, with a quarter of that falloff, for the pixels that the paste has to meet."""
IN_BOX_WEIGHT = 0.3
"""An outline that was found in a box is a guess, and often takes in sound parts. So its pixels count a little too."""
DIRECTION = slice(4, 6)
"""The channels that turn with the image. The texture's direction is a vector at twice its angle."""
GRID_SIDE = 112
"""A frame is searched on a grid of at most this many cells squared."""
MAX_REACH = 20
"""Cells from a defect's centre to the end of its surroundings. A larger defect gets larger cells."""
POINTS = 512
MAX_PIXELS = 4e6
"""A larger frame is shrunk before it is described."""


@cached(LRUCache(4096), key=lambda picture: (picture.digest, picture.labelled))
def exposure(picture: Picture) -> float:
    """The mean grey level away from any defect."""
    intact = ~all_labelled(picture)
    return 1 + float(np.mean(cv2.mean(picture.image(), intact.view(np.uint8) if intact.any() else None)[:3]))


def log_levels(image: np.ndarray, mean: float) -> np.ndarray:
    """Logarithms of the levels over their mean: another exposure changes nothing, and glare is still glare."""
    return cv2.LUT(image, np.log(np.arange(256) / mean + BLACK).astype(np.float32))


def describe(image: np.ndarray, picture: Picture) -> list[np.ndarray]:
    """Six maps of all or part of the picture's image: brightness, two of colour, and three of texture."""
    shrink = np.ceil(np.sqrt(np.prod(picture.size) / MAX_PIXELS))
    image, mean = resize_image(image, *(max(1, round(side / shrink)) for side in image.shape[:2])), exposure(picture)
    red, green, blue = (log_levels(channel, mean) for channel in cv2.split(image))
    brightness = (red + green + blue) / 3
    dx, dy = (cv2.Scharr(brightness, cv2.CV_32F, *axis, scale=1 / 32) for axis in ((1, 0), (0, 1)))
    squared = dx * dx + dy * dy + np.float32(1e-9)
    # The root of the slope, so that a faint grain still counts beside a strong edge.
    strength = TEXTURE_WEIGHT * np.sqrt(np.sqrt(squared))
    scale = strength / squared
    return [brightness, red - green, blue - green, strength, scale * (dx * dx - dy * dy), scale * 2 * dx * dy]


def on_grid(values: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """The mean of an (H, W) map in each cell."""
    return cv2.resize(values.astype(np.float32, copy=False), grid[::-1], interpolation=cv2.INTER_AREA)


def _smooth(cells: np.ndarray) -> np.ndarray:
    """So that a match does not depend on where the cells' borders fall."""
    return cv2.GaussianBlur(cells, (3, 3), 0.6)


@cached(LRUCache(256), key=lambda picture, grid: (picture.digest, grid))
def scene(picture: Picture, grid: tuple[int, int]) -> np.ndarray:
    """(6, rows, columns): the look of each cell of a normal image."""
    return np.stack([_smooth(on_grid(values, grid)) for values in describe(picture.image(), picture)])


@cached(LRUCache(4096), key=lambda picture: (picture.digest, picture.labelled))
def grain(picture: Picture) -> np.ndarray:
    """(2,): the direction of the whole frame's texture."""
    return np.array([values.mean() for values in describe(picture.image(), picture)[DIRECTION]])


@dataclass(frozen=True, kw_only=True, eq=False)
class Surroundings:
    """What lies about a defect, on a square of n × n cells."""

    centre: np.ndarray
    """The square's middle, in the reference's pixels."""
    cell: int
    """A cell's side in those pixels."""
    look: np.ndarray
    """(6, n, n)."""
    weight: np.ndarray
    """(n, n), with a sum of 1. It is 0 on the defect, and falls with the distance from it."""
    outer: np.ndarray
    """(n, n), with a sum of 1: what is surely no part of the defect. An outline may miss some, but a box does not."""
    body: np.ndarray
    """(n, n), with a sum of 1: the defect itself."""
    beyond: np.ndarray
    """(n, n), with a sum of 1 or 0: where a defect that the frame cuts off would go on."""
    points: np.ndarray
    """(POINTS, 2) pixels from the centre, as dense as the weight."""
    brightness: np.ndarray
    """(POINTS,) at those pixels."""

    def mean(self, weight: np.ndarray) -> np.ndarray:
        """(6,): the mean look under `weight` or `outer`."""
        return (weight * self.look).sum((1, 2))

    @property
    def variance(self) -> float:
        """The misfit of a blank place of the same mean colour and roughness."""
        return float((self.weight * self.look**2).sum() - np.square(self.mean(self.weight)[: DIRECTION.start]).sum())


def fine_brightness(image: np.ndarray, mean: float) -> np.ndarray:
    """(H, W), with the pixels' noise blurred away."""
    return cv2.GaussianBlur(log_levels(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), mean), (5, 5), 0.8)


@cached(LRUCache(1024))
def surroundings(defect: Defect) -> Surroundings:
    """Other defects of the reference, and what lies past its frame, have no weight."""
    reference, labelled = defect.reference, defect.labelled()
    x, y, width, height = bounds(labelled)
    cell = int(np.ceil(np.sqrt(labelled.size) / GRID_SIDE))
    falloff = max(FALLOFF * cell, 0.2 * np.sqrt(labelled.sum()))
    reach = np.hypot(width, height) / 2 + RIM + 3 * falloff
    cell *= int(np.ceil(reach / cell / MAX_REACH))
    cells = 2 * int(np.ceil(reach / cell)) + 1
    side = cells * cell
    corner = np.array([x + (width - side) // 2, y + (height - side) // 2])

    def square(pixels: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        shift = np.column_stack([np.eye(2), -corner])
        return cv2.warpAffine(pixels.view(np.uint8), shift, (side, side), flags=cv2.INTER_NEAREST, borderMode=border)

    def distance_to(mask: np.ndarray) -> np.ndarray:
        return cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_5)

    def share(values: np.ndarray) -> np.ndarray:
        coarse = on_grid(values, (cells, cells))
        return coarse / max(float(coarse.sum()), 1e-9)

    image, in_frame = square(reference.image()), square(np.ones_like(labelled), cv2.BORDER_CONSTANT)
    body = square(labelled) & in_frame
    distance = distance_to(body)
    unsound = defect.outline() | (all_labelled(reference) & ~labelled)
    doubted = IN_BOX_WEIGHT * body if defect.drawn.box else 0
    intact = np.where(in_frame & (distance_to(square(unsound)) > RIM), 1, doubted)
    nearness = np.exp(-distance / falloff) + SEAM_WEIGHT * np.exp(-4 * distance / falloff)
    weight = (nearness * (distance < RIM + 3 * falloff) * intact).astype(np.float32)
    # A defect that fills its frame has no surroundings, so it is compared itself.
    weight = weight if weight.any() else body.astype(np.float32)
    outer = weight * (distance > RIM + (0 if defect.drawn.box else 1.5 * falloff))
    maps = describe(image, reference)
    like_maps = on_grid(weight, maps[0].shape)
    cover = _smooth(on_grid(like_maps, (cells, cells))) + 1e-12
    total = np.cumsum(weight, dtype=float)
    picked = np.searchsorted(total, (np.arange(POINTS) + 0.5) / POINTS * total[-1])
    return Surroundings(
        centre=corner + middle((side, side)),
        cell=cell,
        look=np.stack([_smooth(on_grid(like_maps * values, (cells, cells))) / cover for values in maps]),
        weight=share(weight),
        outer=share(outer if outer.any() else weight),
        body=share(body),
        beyond=share(square(labelled) & (1 - in_frame) & (distance <= 2 * cell)),
        points=np.column_stack([picked % side, picked // side]) - middle((side, side)),
        brightness=fine_brightness(image, exposure(reference)).ravel()[picked],
    )
