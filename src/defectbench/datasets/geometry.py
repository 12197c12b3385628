"""Operations on images and masks as arrays. Points are (x, y); matrices are 2×3 affine maps."""

import cv2
import numpy as np


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """By area when it shrinks, and bicubically when it grows."""
    if image.shape[:2] == (height, width):
        return image
    shrinks = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def resize_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pixels at least half covered. A mask too thin for that keeps its best-covered pixels."""
    if mask.shape == (height, width):
        return mask
    how = cv2.INTER_AREA if height * width < mask.size else cv2.INTER_LINEAR
    cover = cv2.resize(mask.astype(np.float32), (width, height), interpolation=how)
    peak = float(cover.max())
    return (cover >= (0.5 if peak >= 0.5 else peak / 2)) & (cover > 0)


def warp_image(image: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Onto a canvas of `size` (height, width). The image is reflected past its border."""
    return cv2.warpAffine(image, matrix, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT_101)


def warp_cover(mask: np.ndarray, matrix: np.ndarray, size: tuple[int, int], mirror: bool = False) -> np.ndarray:
    """The share of each pixel that the moved mask covers, from 0 to 255."""
    border = cv2.BORDER_REFLECT_101 if mirror else cv2.BORDER_CONSTANT
    return cv2.warpAffine(mask.astype(np.uint8) * 255, matrix, size[::-1], borderMode=border)


def warp_mask(mask: np.ndarray, matrix: np.ndarray, size: tuple[int, int], mirror: bool = False) -> np.ndarray:
    """With `mirror`, the mask is reflected past the border as `warp_image` reflects its image."""
    return warp_cover(mask, matrix, size, mirror) > 127


def whole_mask(cover: np.ndarray, parts: int) -> np.ndarray:
    """The pixels that a resampled mask covers by half, or by less if it would then fall into more than `parts`."""
    for level in (127, 80, 40, 0):
        if 0 < count_parts(mask := cover > level) <= parts:
            break
    return mask


def similarity(
    source: np.ndarray, target: np.ndarray, degrees: float = 0.0, scale: float = 1.0, flip: bool = False
) -> np.ndarray:
    """The map that takes point `source` to `target`, turning, scaling and mirroring about it."""
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    linear = np.array([[cos, -sin], [sin, cos]]) @ np.diag([-1.0 if flip else 1.0, 1.0])
    return np.column_stack([linear, target - linear @ source])


def compose(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The map that applies `first` and then `second`."""
    return second @ np.vstack([first, [0, 0, 1]])


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where the map takes a point, or (n, 2) points."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def middle(size: tuple[int, ...]) -> np.ndarray:
    """The centre of an image of this height and width."""
    return np.array([size[1] - 1, size[0] - 1]) / 2


def centroid(mask: np.ndarray) -> np.ndarray:
    """The mean position of a mask's pixels."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    return cv2.boundingRect(mask.astype(np.uint8))


def box_around(mask: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns of the mask's box and a margin, cut to fit the frame."""
    x, y, w, h = bounds(mask)
    return slice(max(0, y - margin), y + h + margin), slice(max(0, x - margin), x + w + margin)


def square_around(mask: np.ndarray, side: int) -> tuple[slice, slice]:
    """The rows and columns of a square centred on the mask's box, moved or cut to fit the frame."""
    x, y, w, h = bounds(mask)
    height, width = min(side, mask.shape[0]), min(side, mask.shape[1])
    top = int(np.clip(y + (h - height) // 2, 0, mask.shape[0] - height))
    left = int(np.clip(x + (w - width) // 2, 0, mask.shape[1] - width))
    return slice(top, top + height), slice(left, left + width)


def random_point(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the mask's pixels."""
    row, column = divmod(int(rng.choice(np.flatnonzero(mask))), mask.shape[1])
    return np.array([column, row], float)


def disc(radius: int) -> np.ndarray:
    """A round structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """The mask grown by `radius` pixels in every direction."""
    grown, near = np.zeros(mask.shape, bool), box_around(mask, radius)
    if mask[near].size:
        grown[near] = cv2.dilate(mask[near].astype(np.uint8), disc(radius)) > 0
    return grown


def components(mask: np.ndarray) -> list[np.ndarray]:
    """The 8-connected parts of a mask."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)
    return [labels == index for index in range(1, count)]


def count_parts(mask: np.ndarray) -> int:
    """How many 8-connected parts a mask has."""
    return cv2.connectedComponents(mask[box_around(mask, 1)].astype(np.uint8))[0] - 1


def largest_parts(mask: np.ndarray, count: int) -> np.ndarray:
    """The mask without all but its `count` largest parts."""
    near, kept = box_around(mask, 1), np.zeros_like(mask)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask[near].astype(np.uint8))
    kept[near] = np.isin(labels, 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:count])
    return kept


def parts_touching(mask: np.ndarray, where: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` that reach `where`."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return mask & np.isin(labels, labels[where & mask])


def busy_points(image: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points drawn mostly where there is detail, so that an empty background takes little of the training."""
    small = resize_image(image, 64, 64).mean(2).astype(np.float32)
    detail = cv2.blur(np.abs(cv2.Laplacian(small, cv2.CV_32F)), (3, 3)).ravel().astype(float)
    detail += 0.1 * detail.mean() + 1e-6
    rows, columns = np.divmod(rng.choice(detail.size, count, p=detail / detail.sum()), 64)
    return (np.column_stack([columns, rows]) + rng.random((count, 2))) * np.array(image.shape[1::-1]) / 64


def smooth_noise(size: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """(size, size) Gaussian noise that varies over about `cells` steps a side."""
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)
