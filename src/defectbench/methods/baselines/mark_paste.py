"""`mark-paste`: varied pastes of the references and, where those are few, marks that resemble them.

A paste looks right, but shows a model little that the reference does not. A mark goes anywhere on any normal image,
and so teaches what is odd on weaves, colours and parts that no reference shows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import cv2
import numpy as np

from defectbench.datasets.geometry import (
    box_around,
    compose,
    count_parts,
    largest_parts,
    random_point,
    similarity,
    warp_cover,
    warp_image,
    whole_mask,
)
from defectbench.datasets.imaging.visibility import in_levels_of
from defectbench.methods.baselines.marks import filled, markable, noise_shape
from defectbench.methods.baselines.warp_paste import WarpPasteConfig, varied_paste
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.window import FEATHER, blend
from defectbench.runtime.settings import Share

KINDS = ("imprint", "likeness", "blob")
"""The reference's own change of light; its shape, with the fill that is most like it; and a shape of its size."""
BLACK = 8
"""Grey levels added before a logarithm, so that noise in the dark makes no large ratio."""
MAX_SCALE, MAX_STRETCH = 0.5, 0.4
"""As logarithms."""
POSES_TRIED, FILLS_TRIED = 6, 3
MIN_CONTRAST = 1 / 3
"""Of the paste's. A fainter mark would label what nobody can see, so the paste is taken in its place."""


@dataclass(frozen=True, kw_only=True)
class MarkPasteConfig(WarpPasteConfig):
    mark_share: Share = 0.75
    """Of a type's samples are marks if it has one reference. With more references, it is divided by their number."""

    redraws: ClassVar[bool] = False
    when_typed: ClassVar[Mapping[str, Any]] = {"mark_share": 0.0}


class MarkPaste(Method):
    Config = MarkPasteConfig
    version = 1
    config: MarkPasteConfig

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        return [self._sample(draw) for draw in draws]

    def _sample(self, draw: Draw) -> Synthetic:
        placement = place(self.support, draw)
        paste = varied_paste(draw, placement, self.config)
        # Marks are spread evenly over the indices, so that the first samples of a set have the same share.
        share = self.config.mark_share / len(self.support.of_type(draw.defect_type))
        number = int(draw.index * share)
        if int((draw.index + 1) * share) == number:
            return paste
        mark = self._mark(draw, placement, KINDS[number % len(KINDS)])
        return mark if mark and _contrast(mark, draw) > MIN_CONTRAST * _contrast(paste, draw) else paste

    def _mark(self, draw: Draw, placement: Placement, kind: str) -> Synthetic | None:
        """None if the normal image has no room for it."""
        rng = draw.rng("mark")
        picture = self.support.normals[rng.integers(len(self.support.normals))]
        normal, allowed = picture.image(), markable(self.support, picture)
        if not allowed.any():
            return None
        if kind == "blob":
            mask = noise_shape(placement.mask.sum(), allowed, rng)
            return Synthetic(filled(normal, mask, allowed, rng), mask, typed=False, normal=picture)

        motion, mask = _anywhere(placement.mask, allowed, rng)
        if not mask.any():
            return None
        near = box_around(mask, 2 * FEATHER)
        onto_near = motion - [[0, 0, near[1].start], [0, 0, near[0].start]]
        carried, under = (
            warp_image(image, onto_near, mask[near].shape) for image in (placement.carried, draw.normal.image())
        )
        imprint, ground = _log(carried) - _ground(under), _ground(normal[near])
        if kind == "imprint":
            image = normal.copy()
            lit = np.exp(ground + imprint * np.exp(rng.uniform(-0.5, 0.3))) - BLACK
            image[near] = blend(normal[near], lit, mask[near])
        else:
            wanted = _strength(imprint, mask[near])
            image = min(
                (filled(normal, mask, allowed, rng) for _ in range(FILLS_TRIED)),
                key=lambda fill: np.abs(_strength(_log(fill[near]) - ground, mask[near]) - wanted).sum(),
            )
        moved = replace(placement, mask=mask, matrix=compose(motion, placement.matrix))
        return replace(moved.sample(image, mask), typed=False, normal=picture)


def _anywhere(shape: np.ndarray, allowed: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random turn, scale, stretch and shift that leaves most of the shape allowed; and that part of the shape."""
    tried, parts, origin = [], count_parts(shape), np.zeros(2)
    for _ in range(POSES_TRIED):
        scale, stretch = np.exp(rng.uniform(-1, 1, 2) * [MAX_SCALE, MAX_STRETCH])
        turn = similarity(origin, origin, rng.uniform(0, 360), scale, flip=rng.random() < 0.5)
        linear = turn[:, :2] * [stretch, 1 / stretch]
        motion = np.column_stack([linear, random_point(allowed, rng) - linear @ random_point(shape, rng)])
        mask = largest_parts(whole_mask(warp_cover(shape, motion, allowed.shape), parts) & allowed, parts)
        tried.append((mask.sum() / (shape.sum() * scale**2), motion, mask))
        if tried[-1][0] > 0.75:
            break
    return max(tried, key=lambda each: each[0])[1:]


def _log(image: np.ndarray) -> np.ndarray:
    return np.log(image.astype(np.float32) + BLACK)


def _ground(image: np.ndarray) -> np.ndarray:
    """The logarithm of a normal image without its fine texture, which the defect's own replaces."""
    return _log(cv2.GaussianBlur(image.astype(np.float32), (0, 0), 2))


def _strength(imprint: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """How much brighter than the ground the defect is in each channel, and how uneven. The two count alike."""
    return np.array([*imprint[mask].mean(0) / 3, cv2.GaussianBlur(imprint, (0, 0), 1)[mask].std()])


def _contrast(sample: Synthetic, draw: Draw) -> float:
    normal = (sample.normal or draw.normal).image()
    return float(cv2.absdiff(in_levels_of(normal, sample.image), normal)[sample.mask].mean())
