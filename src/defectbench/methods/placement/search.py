"""Searches a normal image, over all positions and poses, for what surrounded a defect.

The misfit of a place is the weighted mean square of the difference in look. FFTs give it for all cells at once.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from cachetools import LRUCache, cached
from scipy import fft

from defectbench.datasets.geometry import middle, similarity
from defectbench.datasets.picture import Picture, pixel_digest
from defectbench.methods.placement.defects import Defect
from defectbench.methods.placement.looks import (
    DIRECTION,
    Surroundings,
    exposure,
    fine_brightness,
    grain,
    on_grid,
    scene,
    surroundings,
)

STEP = 15
POSES = [(degrees, flip) for degrees in range(0, 360, STEP) for flip in (False, True)]
"""The first is the reference's own."""
DOUBLE_TURNS = np.array([similarity(np.zeros(2), np.zeros(2), 2 * d)[:, :2] * [1, -1 if f else 1] for d, f in POSES])
"""What each pose does to a texture's direction."""
TOLERANCE = 1.7
NOISE = 0.0005
"""Misfits that differ by less than this are the same."""
TURN, MIN_TURN_GAIN = 2.0, 0.025
"""A defect turns only where its own direction has this many times the misfit, and this much more."""
MAX_TURNED_MISFIT = 0.75
"""Of a blank place's. Surroundings that no pose matches better have nothing that could turn."""
GRAIN_WEIGHT = 2.0
MAX_MISFIT, MAX_BLANK_SHARE = 0.08, 0.6
"""A place fits up to the first, plus that share of a blank place's misfit. Another tint passes, but no other colour."""
MAX_OUTSIDE = 0.12
"""The share of a defect that may lie past the frame or the allowed region, and is cut off."""
LOOSE_END = 0.2
"""A defect that its frame cut off must leave the frame again. One that does not counts as this far outside."""
PLACES_TRIED = 4


@dataclass(frozen=True, kw_only=True)
class Places:
    """The best pose of one defect in each cell of one normal image."""

    misfit: np.ndarray
    """(rows, columns). Infinite where the defect may not go."""
    pose: np.ndarray
    """(rows, columns) indices into POSES."""
    outside: float
    """The least share of the defect that lies past the frame or the allowed region in any place."""


def fits_like(misfit: np.ndarray, best: float) -> np.ndarray:
    """Whether each misfit is about as small as the best. Drawing among all these gives variety where many fit."""
    return misfit <= TOLERANCE * best + NOISE


def _zoom(defect: Defect, normal: Picture) -> float:
    """Frames of one shape are taken for one view at two resolutions, and others for crops at one resolution."""
    zooms = np.divide(normal.size, defect.reference.size)
    return float(zooms.mean()) if abs(zooms[0] / zooms[1] - 1) < 0.005 else 1.0


def _grid(defect: Defect, normal: Picture) -> tuple[int, int]:
    rows, columns = (max(1, round(side / _zoom(defect, normal) / surroundings(defect).cell)) for side in normal.size)
    return rows, columns


def _local_means(around: Surroundings, maps: np.ndarray) -> np.ndarray:
    """Of (C, rows, columns) maps, over an area about as large as the surroundings."""
    side = len(around.weight) // 2 | 1
    return np.stack([cv2.blur(channel, (side, side)) for channel in maps])


def _mean_misfits(around: Surroundings, look: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(rows, columns): how far the mean look about each cell is from that under `weight`, whatever its direction."""
    return np.square(_local_means(around, look) - around.mean(weight)[:, None, None])[: DIRECTION.start].sum(0)


def rough_misfit(defect: Defect, normal: Picture) -> float:
    """Tells another colour or weave, or one that runs another way, with no search over poses."""
    around = surroundings(defect)
    nearest = _mean_misfits(around, scene(normal, _grid(defect, normal)), around.weight).min()
    return float(nearest + np.square(grain(defect.reference) - grain(normal)).sum())


def fits_at_all(defect: Defect, normal: Picture, places: Places) -> bool:
    """Whether the best place is good enough for a sample."""
    around = surroundings(defect)
    if places.outside > MAX_OUTSIDE:
        return False
    if places.misfit.min() <= MAX_MISFIT + MAX_BLANK_SHARE * around.variance:
        return True
    # No place matches gravel cell by cell, nor the rest of a defect that its label missed. But then the normal image
    # is all over what the reference is further out: as varied, and of that mean look.
    look = scene(normal, _grid(defect, normal))
    spread = (around.outer * (around.look - around.mean(around.outer)[:, None, None]) ** 2).sum()
    usual_spread = np.median((_local_means(around, look**2) - _local_means(around, look) ** 2).sum(0))
    usual_misfit = np.median(_mean_misfits(around, look, around.outer))
    return bool(spread <= MAX_MISFIT / 2 + 2 * usual_spread and usual_misfit <= MAX_MISFIT / 2)


def _posed(layers: np.ndarray) -> np.ndarray:
    """(C, poses, n, n) from (C, n, n)."""
    shape, pixels = layers.shape[1:], np.dstack(list(layers))
    matrices = [similarity(middle(shape), middle(shape), degrees, flip=flip) for degrees, flip in POSES]
    return np.stack([cv2.warpAffine(pixels, matrix, shape) for matrix in matrices]).transpose(3, 0, 1, 2)


def _spectra(templates: np.ndarray, shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    """By channel, without the empty ones. Most rows of a padded template are empty, so it is padded axis by axis."""
    return {
        channel: fft.fft(fft.rfft(template[:, ::-1, ::-1], shape[1]), shape[0], axis=1)
        for channel, template in enumerate(templates)
        if np.abs(template).max() > 1e-9
    }


def _fft_shape(maps: np.ndarray) -> tuple[int, ...]:
    """Rounded up, so that frames of about one size share their templates."""
    return tuple(16 * -(-side // 16) for side in maps.shape[1:])


def _correlation(maps: np.ndarray, spectra: dict[int, np.ndarray], half: int) -> np.ndarray:
    """(poses, rows, columns), summed over channels. `maps` is (C, rows, columns) with a margin of `half` cells."""
    shape = _fft_shape(maps)
    product = sum(spectrum * fft.rfft2(maps[channel], shape) for channel, spectrum in spectra.items())
    return fft.irfft2(product, shape)[:, 2 * half : maps.shape[1], 2 * half : maps.shape[2]]


@cached(LRUCache(4))
def _look_spectra(around: Surroundings, shape: tuple[int, ...]) -> dict[int, np.ndarray]:
    posed = _posed(np.stack([*(-2 * around.weight * around.look), around.weight]))
    posed[DIRECTION] = np.einsum("pij,jpyx->ipyx", DOUBLE_TURNS, posed[DIRECTION])
    # Resampling changes the sum of the weights a little, which would favour some poses.
    return _spectra(posed / posed[-1].sum((1, 2), keepdims=True), shape)


def misfits(defect: Defect, normal: Picture) -> np.ndarray:
    """(poses, rows, columns): Σ w (scene − look)², multiplied out so that each term is a correlation."""
    around = surroundings(defect)
    half = len(around.weight) // 2
    look = np.pad(scene(normal, _grid(defect, normal)), ((0, 0), (half, half), (half, half)), "edge")
    maps = np.stack([*look, np.square(look).sum(0)])
    varying = _correlation(maps, _look_spectra(around, _fft_shape(maps)), half)
    # The whole frame surrounds a defect too: a faint grain is clear there, where an edge outweighs it nearby.
    against_grain = np.square(DOUBLE_TURNS @ grain(defect.reference) - grain(normal)).sum(1)
    constant = (around.weight * around.look**2).sum() + GRAIN_WEIGHT * np.maximum(0, against_grain - against_grain[0])
    return np.maximum(0, varying + constant[:, None, None].astype(np.float32))


@cached(LRUCache(4), key=lambda around, forbidden: (around, pixel_digest(forbidden)))
def _outside(around: Surroundings, forbidden: np.ndarray) -> np.ndarray:
    """(poses, rows, columns): the share of the defect that lies on forbidden cells or past the frame."""
    half = len(around.weight) // 2
    maps = np.stack([np.pad(forbidden, half, constant_values=1), np.pad(np.ones_like(forbidden), half)])
    posed = _posed(np.stack([around.body, LOOSE_END * around.beyond]))
    return _correlation(maps, _spectra(posed, _fft_shape(maps)), half)


def search(defect: Defect, normal: Picture, allowed: np.ndarray) -> Places:
    """`allowed` is (H, W) bool: where on the normal image a defect may lie."""
    around, misfit = surroundings(defect), misfits(defect, normal)
    # One of many poses will match a random texture by chance. So would a small shift, which keeps the direction.
    upright = cv2.erode(misfit[0], np.ones((5, 5), np.uint8))
    most = np.minimum(np.minimum(upright / TURN, upright - MIN_TURN_GAIN), MAX_TURNED_MISFIT * around.variance)
    is_needless_turn = misfit > most
    is_needless_turn[0] = False
    outside = np.where(is_needless_turn, np.float32(np.inf), _outside(around, on_grid(~allowed, upright.shape)))
    least_outside = float(outside.min())
    misfit[outside > max(MAX_OUTSIDE / 2, least_outside + 0.01)] = np.inf
    best = misfit.min(0)
    pose = np.where(fits_like(misfit[0], best.min()), 0, misfit.argmin(0)).astype(np.uint8)
    return Places(misfit=best, pose=pose, outside=least_outside)


def draw_poses(defect: Defect, normal: Picture, places: Places, rng: np.random.Generator) -> list[np.ndarray]:
    """2×3 maps from the reference's pixels to the normal's, for a few of the places that fit, in a random order."""
    fitting = fits_like(places.misfit, places.misfit.min())
    # A ticket for every cell: if rounding lets one more fit on another processor, the draw still stands.
    tickets = np.where(fitting, rng.random(fitting.shape), np.inf).ravel()
    brightness, zoom, found = fine_brightness(normal.image(), exposure(normal)), _zoom(defect, normal), []
    for index in np.argsort(tickets)[: min(PLACES_TRIED, fitting.sum())]:
        cell = np.unravel_index(index, fitting.shape)
        target = ((np.array(cell) + 0.5) * normal.size / fitting.shape - 0.5)[::-1]
        degrees, flip = POSES[int(places.pose[cell])]
        found.append(_refine(surroundings(defect), brightness, target, degrees, flip, zoom))
    refined = np.array([misfit for misfit, _ in found])
    return [found[index][1] for index in np.flatnonzero(fits_like(refined, refined.min()))]


def _refine(
    around: Surroundings, brightness: np.ndarray, target: np.ndarray, degrees: float, flip: bool, zoom: float
) -> tuple[float, np.ndarray]:
    """From a cell to the pixel, so that a thread or a weave stays in step. Returns the misfit too."""
    offsets = np.mgrid[-2:3, -2:3].reshape(2, -1).T
    origin, stride, turn = np.zeros(2), around.cell * zoom / 2, 0.0
    turn_cost = 1.1 if degrees or flip else TURN
    for _ in range(3):
        stride = max(1.0, stride)
        turns = np.array([turn, *(set(range(-6, 7, 3)) - {turn})])
        points = np.stack([around.points @ similarity(origin, origin, degrees + t, zoom, flip)[:, :2].T for t in turns])
        shifts = (stride * offsets).round()
        where = (points[:, None] + (target + shifts)[:, None]).reshape(-1, len(around.points), 2).astype(np.float32)
        seen = cv2.remap(brightness, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        misfits = (seen - around.brightness).var(1).reshape(len(turns), -1)
        # On a blank surface every move fits, so each costs a little, and a turn costs more.
        cost = (misfits + NOISE) * (1 + 0.01 * np.square(offsets).sum(1)) * np.where(turns, turn_cost, 1)[:, None]
        best_turn, best_shift = np.unravel_index(cost.argmin(), cost.shape)
        target, turn, stride = target + shifts[best_shift], float(turns[best_turn]), stride / 3
    matrix = similarity(around.centre, target, degrees + turn, zoom, flip)
    matrix[:, 2] = np.floor(matrix[:, 2] + 0.51)  # a whole shift copies the pixels, and blurs none
    return float(misfits[best_turn, best_shift]), matrix
