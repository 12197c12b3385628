"""Lays one defect on another: first by the moments of their masks, and then by a smooth warp."""

from collections.abc import Sequence

import cv2
import numpy as np

from defectbench.datasets.geometry import box_around, dilate, resize_image, resize_mask, similarity

MAX_AREA = 900
"""Larger defects are shrunk to this many pixels."""
BANDS = ((1.6, 5.0), (0.8, 2.5), (0.6, 1.2))
"""Each keeps the detail between two Gaussian blurs, from coarse to fine."""
COARSE, MIDDLE, FINE = range(3)
SCHEDULE = (COARSE,) * 4 + (MIDDLE,) * 4
"""The band that each step of the warp's fit looks at."""
STIFFNESS = 0.1
ROTATIONS = np.array(
    [
        [similarity(np.zeros(2), np.zeros(2), angle, flip=flip)[:, :2] for flip in (False, True)]
        for angle in range(0, 360, 10)
    ]
)
KNOTS = np.stack(np.meshgrid(*[np.linspace(-1.8, 1.8, 4)] * 2), -1).reshape(-1, 2)
"""The centres of the warp's bumps, in standard deviations of the mask."""


class Patch:
    """A defect's detail, in grey."""

    def __init__(self, image: np.ndarray, mask: np.ndarray, normal: np.ndarray | None = None) -> None:
        zoom = min(1.0, np.sqrt(MAX_AREA / mask.sum()))
        near = box_around(mask, round(8 / zoom))
        shape = [max(2, round(side * zoom)) for side in mask[near].shape]
        self.inside = resize_mask(mask[near], *shape)
        points = np.argwhere(self.inside)[:, ::-1]
        self.centre = points.mean(0)
        centred = points - self.centre
        variances, axes = np.linalg.eigh(centred.T @ centred / len(points) + 0.5 * np.eye(2))
        self.spread = axes * np.sqrt(variances) @ axes.T
        self.points = centred @ np.linalg.inv(self.spread)
        """(n, 2), with a mean of 0 and a deviation of 1 in every direction. That undoes any stretching."""

        self.bands = [_with_gradients(band) for band in self._bands(image[near])]
        self.outline = _with_gradients(cv2.GaussianBlur(self.inside.astype(np.float32), (0, 0), 1.5))
        known = [[] for _ in BANDS] if normal is None else [[band[self.inside]] for band in self._bands(normal[near])]
        self._known = [np.linalg.qr(np.column_stack([np.ones(len(points)), *own]))[0] for own in known]

    def _bands(self, image: np.ndarray) -> list[np.ndarray]:
        """The blurs take in the defect alone, so its surroundings make no difference."""
        grey = resize_image(image, *self.inside.shape).mean(2, dtype=np.float32)
        weight = dilate(self.inside, 1).astype(np.float32) + 1e-3

        def blurred(sigma: float) -> np.ndarray:
            return cv2.GaussianBlur(grey * weight, (0, 0), sigma) / cv2.GaussianBlur(weight, (0, 0), sigma)

        return [blurred(low) - blurred(high) for low, high in BANDS]

    def unexplained(self, values: np.ndarray, band: int) -> np.ndarray:
        """Values at `points`, without their mean and without any multiple of the normal image's."""
        return values - self._known[band] @ (self._known[band].T @ values)

    def detail(self, band: int) -> np.ndarray:
        """The band's unexplained values, with a length of 1."""
        return _unit(self.unexplained(self.bands[band][self.inside, 0], band))


def best_poses(patch: Patch, references: Sequence[Patch], count: int) -> list[tuple[Patch, np.ndarray]]:
    """The references that fit best before warping, each with where the patch's points lie in it."""
    some = slice(None, None, max(1, len(patch.points) // 200))
    ours = np.column_stack([patch.detail(COARSE), patch.outline[patch.inside, 0]])[some]
    ours = _unit(ours - ours.mean(0))
    found = []
    for reference in references:
        matrices = ROTATIONS @ reference.spread
        places = (patch.points[some] @ matrices + reference.centre).reshape(-1, len(ours), 2)
        fit = np.zeros(matrices.shape[:2])
        for layer, own in zip((reference.bands[COARSE], reference.outline), ours.T, strict=True):
            theirs = _sample(layer, places)[..., 0].T
            fit += (own @ _unit(theirs - theirs.mean(0))).reshape(fit.shape)
        is_peak = (fit >= np.roll(fit, 1, 0)) & (fit >= np.roll(fit, -1, 0))
        found += [(value, reference, matrix) for value, matrix in zip(fit[is_peak], matrices[is_peak], strict=True)]
    found.sort(key=lambda pose: -pose[0])
    return [(reference, patch.points @ matrix + reference.centre) for _, reference, matrix in found[:count]]


def detail_correlation(patch: Patch, reference: Patch, start: np.ndarray) -> float:
    """Of the finest band, after Gauss-Newton steps on a warp that matches the coarser bands and the outline."""
    bumps = np.exp(-np.square(patch.points[:, None] - KNOTS).sum(2) / 1.5)
    basis = np.column_stack([np.full(len(start), 2), patch.points, bumps]) * np.trace(reference.spread) / 2
    warp, places = np.zeros(2 * basis.shape[1]), start
    outline = patch.outline[patch.inside, 0]
    outline_weight = 1 / (np.linalg.norm(outline - outline.mean()) + 1e-3)

    def linearised(layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = _sample(layer, places[None])[0]
        return values[:, 0], np.hstack([values[:, 1:2] * basis, values[:, 2:] * basis])

    for band in SCHEDULE:
        theirs, slopes = (patch.unexplained(part, band) for part in linearised(reference.bands[band]))
        length, ours = np.linalg.norm(theirs) + 1e-6, patch.detail(band)
        theirs, slopes = theirs / length, slopes / length
        slopes -= np.outer(theirs, theirs @ slopes)  # a correlation does not change with the contrast
        their_outline, outline_slopes = linearised(reference.outline)
        jacobian = np.vstack([slopes, outline_weight * outline_slopes])
        errors = np.concatenate([ours / max(0.3, ours @ theirs) - theirs, outline_weight * (outline - their_outline)])
        warp += np.linalg.solve(
            jacobian.T @ jacobian + STIFFNESS * np.eye(len(warp)), jacobian.T @ errors - STIFFNESS * warp
        )
        places = start + basis @ warp.reshape(2, -1).T
    return float(patch.detail(FINE) @ _unit(patch.unexplained(linearised(reference.bands[FINE])[0], FINE)))


def _with_gradients(values: np.ndarray) -> np.ndarray:
    return np.dstack([values, *np.gradient(values)[::-1]])


def _sample(layer: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(layer, places.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values, axis=0) + 1e-6)
