"""The scale at which an evaluator sees a category, and the augmented crops that every arm trains on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import batched, chain, groupby

import cv2
import numpy as np
from torch.quasirandom import SobolEngine

from defectbench.datasets.geometry import middle, resize_image, similarity
from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Pool
from defectbench.evaluators.encoder import STRIDE
from defectbench.evaluators.feeding import Shape, ahead, batch_size
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.progress import track

Axes = tuple[int, ...]

POSES: list[tuple[Axes, float]] = [((), 1.0), ((0, 1), 0.7), ((0,), 0.8), ((1,), 0.9)]
"""The ways in which a test frame is seen: the axes that are mirrored, and a further zoom."""
UPRIGHT_SHARE = 0.5
"""Of the views are only mirrored and tilted a little, since on many products a defect has a direction."""
MAX_TILT = 6
MAX_GAIN = 1.14
BLOCK = 1024
"""Views that are drawn together."""
GREY = (114, 114, 114)


@dataclass(frozen=True)
class Scale:
    """Resizes a category's frames in proportion, so that a usual one has the area of a square of `size`."""

    size: int
    """0 keeps every frame's own size."""
    usual_area: float

    @classmethod
    def of(cls, pictures: Sequence[Picture], size: int) -> "Scale":
        """For the category that `pictures` come from."""
        return cls(size, float(np.median([np.prod(picture.size) for picture in pictures])))

    def factor(self, picture: Picture) -> float:
        """The same for all frames of about the usual area, which keeps a defect's size. Others come near that area."""
        area = picture.size[0] * picture.size[1]
        return self.size / float(np.clip(self.usual_area, area / 2, area * 2)) ** 0.5 if self.size else 1.0

    def shape(self, picture: Picture) -> Shape:
        """The height and width at which the picture is scored."""
        height, width = (max(1, round(side * self.factor(picture))) for side in picture.size)
        return height, width

    def input_shape(self, picture: Picture, zoom: float) -> Shape:
        """`shape` times `zoom`, in whole cells of the encoder."""
        height, width = (STRIDE * max(2, round(side * zoom / STRIDE)) for side in self.shape(picture))
        return height, width


@dataclass(frozen=True, kw_only=True)
class View:
    """All that is random in one crop. It does not depend on the picture, so references and samples get the same."""

    number: int
    seed: int
    """For choices that need the picture."""
    spot: float
    """Which point of the defect the crop is about, in 0..1."""
    offset: np.ndarray
    """Where in the crop that point goes: x and y in -1..1."""
    degrees: float = 0.0
    zoom: float = 1.0
    flip: bool = False
    contrast: float = 1.0
    brightness: float = 1.0
    blur: float = 0.0

    def matrix(self, point: np.ndarray, max_offset: float, shape: Sequence[int], side: int) -> np.ndarray:
        """From a frame of that shape to a crop with `point` in it. Little of the crop lies outside the frame."""
        size = np.array(shape[1::-1])
        margin = np.minimum(0.4 * side, size / 2 - 4)
        centre = np.clip(point + self.offset * max_offset, margin, size - margin)
        return similarity(centre.round() + 0.5, middle((side, side)), self.degrees, self.zoom, self.flip)

    def render(self, image: np.ndarray, matrix: np.ndarray, side: int, *, mirror: bool) -> np.ndarray:
        """Past the frame's border, the image is mirrored or grey."""
        border = cv2.BORDER_REFLECT_101 if mirror else cv2.BORDER_CONSTANT
        crop = cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=border, borderValue=GREY)
        mean = np.float32(crop.mean())
        pixels = ((crop - mean) * self.contrast + mean) * self.brightness
        if self.blur:
            pixels = cv2.GaussianBlur(pixels, (0, 0), self.blur)
        return np.clip(pixels, 0, 255).round().astype(np.uint8)


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Draws the views of a pool."""

    seed: int
    enabled: bool
    """If not, crops are only shifted."""
    rotation: bool = True
    zooms: tuple[float, float]
    """The smallest and the largest."""

    def view(self, label: str, number: int) -> View:
        """The same for every pool of that label."""
        block, row = divmod(number, BLOCK)
        draws = _even_draws(derive_seed(self.seed, "views", label, block))[row]
        angle, zoom, blur, spot, x, y, contrast, brightness, half_turn, flip = draws.tolist()
        seed = derive_seed(self.seed, "view", label, number)
        shifted = View(number=number, seed=seed, spot=spot, offset=2 * np.array([x, y]) - 1)
        if not self.enabled:
            return shifted
        if self.rotation and angle >= UPRIGHT_SHARE:
            degrees = np.interp(angle, (UPRIGHT_SHARE, 1), (0, 360))
        else:
            last = UPRIGHT_SHARE if self.rotation else 1
            degrees = np.interp(angle, (0, last), (-MAX_TILT, MAX_TILT)) + 180 * round(half_turn)
        return replace(
            shifted,
            degrees=float(degrees),
            zoom=_log_between(*self.zooms, zoom),
            flip=flip >= 0.5,
            contrast=_log_between(1 / MAX_GAIN, MAX_GAIN, contrast),
            brightness=_log_between(1 / MAX_GAIN, MAX_GAIN, brightness),
            # Generators blur a little, which must not be what marks a defect.
            blur=float(np.interp(blur, (0.5, 1), (0.3, 1.0))) if blur >= 0.5 else 0.0,
        )


@lru_cache(maxsize=64)
def _even_draws(seed: int) -> np.ndarray:
    """(BLOCK, 10) numbers in 0..1, from a scrambled Sobol sequence.

    Any run of rows covers every range evenly. With independent draws, a score depended much on the luck of its views.
    """
    return SobolEngine(10, scramble=True, seed=seed).draw(BLOCK).numpy()


def _log_between(low: float, high: float, share: float) -> float:
    return low * (high / low) ** share


def pool_crops[Crop](
    pool: Pool, count: int, side: int, cut: Callable[[Picture, list[int]], list[Crop]]
) -> Iterator[Sequence[Crop]]:
    """The pool's crops in batches. `cut` gets each picture once, with the numbers of its views."""
    numbered = groupby(enumerate(pool.spread(count)), key=lambda pair: pair[1])
    jobs = [(picture, [number for number, _ in group]) for picture, group in numbered]
    crops = chain.from_iterable(ahead(lambda job: cut(*job), track(jobs, f"features of {pool.label}")))
    return batched(crops, batch_size((side, side)))


def posed(pictures: Sequence[Picture], shape: Shape, mirrored: Axes) -> list[np.ndarray]:
    """Whole test frames, resized and mirrored."""
    return list(ahead(lambda picture: np.flip(resize_image(picture.image(), *shape), mirrored), pictures))


def views_per_type(total: int, types: Sequence[str]) -> int:
    """An equal share of `total` views, rounded up."""
    return -(-total // len(types))
