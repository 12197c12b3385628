"""The shared placement: carries a reference defect to the same kind of place on a normal image."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from defectbench.datasets.foreground import foreground, is_texture, outline
from defectbench.datasets.geometry import (
    apply,
    bounds,
    centroid,
    components,
    compose,
    dilate,
    random_point,
    resize_mask,
    similarity,
    square_around,
    warp_image,
    warp_mask,
)
from defectbench.datasets.picture import Support
from defectbench.methods.contract import Draw
from defectbench.methods.placement.exposure import Overlay, match_on_object, match_on_surface
from defectbench.methods.placement.habits import learn_habits
from defectbench.methods.placement.pose import estimate_pose
from defectbench.methods.placement.surfaces import surface_candidates
from defectbench.methods.window import regions

TRIES = 8
MAX_SHIFT = 0.008
"""Of the frame's longer side."""
MAX_ROTATION = 5.0
MAX_SCALE = 0.1
MISALIGNMENT = 2
"""Pixels by which the outlines of two aligned parts may differ."""
MIN_GAP = 0.2
"""The share of a mask from which the defect counts as missing material."""
RIGID = 0.8
"""The overlap of two parts' outlines from which they have one shape, so that whatever sticks out is the defect."""


@dataclass(frozen=True)
class Placement:
    mask: np.ndarray
    matrix: np.ndarray
    """From the reference's pixels to the normal's."""
    overlay: Overlay = field(repr=False)
    on_surface: bool

    def missing_material(self) -> np.ndarray:
        """Where the mask takes a piece off an object. Another mask must cover it too, or the rest is left floating."""
        gap = self.mask & ~self.overlay.product
        return gap if not self.on_surface and gap.sum() >= MIN_GAP * self.mask.sum() else np.zeros_like(gap)

    def carried(self, draw: Draw) -> np.ndarray:
        """The reference image, moved so that its defect lies under the mask, in the normal image's light."""
        moved = warp_image(draw.reference.image(), self.matrix, draw.normal.size)
        match = match_on_surface if self.on_surface else match_on_object
        return match(moved, draw.normal.image(), self.mask, self.overlay)


def reference_region(draw: Draw) -> np.ndarray:
    """The defect of the draw's reference that the sample follows."""
    parts = regions(draw.reference.mask())
    return parts[draw.rng("region").integers(len(parts))]


def place(support: Support, draw: Draw) -> Placement:
    """Where the draw's defect goes. The same draw gives every method the same place."""
    rng, region, size = draw.rng("placement"), reference_region(draw), draw.normal.size
    allowed, texture = foreground(support, draw.normal), is_texture(support)

    def share(matrix: np.ndarray) -> float:
        return (warp_mask(region, matrix, size) & allowed).sum() / (region.sum() * abs(np.linalg.det(matrix[:, :2])))

    if texture:
        habits = learn_habits(support.of_type(draw.reference.label))
        matrix = _first(surface_candidates(habits, draw.reference, region, draw.normal, rng), share, 0.9)
    else:
        pose = estimate_pose(draw.reference, region, draw.normal, rng)
        matrix = _first([*_jittered(pose, region, size, rng), pose], share, share(pose) - 0.02)
    own_outline = resize_mask(outline(support, draw.reference), *draw.reference.size)
    mask, product = warp_mask(region, matrix, size), warp_mask(own_outline, matrix, size)
    if not texture and support.allowed is None and mask.any() and _has_same_shape(product, allowed, mask):
        # A defect may stick out of a rigid object, as a bent tip does, or lie beside it.
        on_either = mask & (allowed | product)
        if on_either.sum() >= 0.25 * mask.sum():
            mask = _with_leftovers(on_either, allowed, product)
    else:
        if share(matrix) < (0.1 if support.allowed is None else 0.5):
            matrix = _anywhere(region, allowed, share, rng)
        mask, product = warp_mask(region, matrix, size) & allowed, warp_mask(own_outline, matrix, size)
    intact = warp_mask(~draw.reference.mask(), matrix, size)
    comparable = intact & (product == resize_mask(outline(support, draw.normal), *size))
    return Placement(mask, matrix, Overlay(product=product, comparable=comparable), on_surface=texture)


def _jittered(
    pose: np.ndarray, region: np.ndarray, size: tuple[int, int], rng: np.random.Generator
) -> list[np.ndarray]:
    centre, extent = apply(pose, centroid(region)), max(bounds(region)[2:])
    reach = min(MAX_SHIFT * max(size), 0.1 * extent)
    freedom = min(1.0, 0.2 * max(size) / extent)  # the ends of a large defect would swing far
    jitters = [
        similarity(
            centre,
            centre + rng.uniform(-reach, reach, 2),
            rng.uniform(-MAX_ROTATION, MAX_ROTATION) * freedom,
            1 + rng.uniform(-MAX_SCALE, MAX_SCALE) * freedom,
        )
        for _ in range(TRIES)
    ]
    return [compose(jitter, pose) for jitter in jitters]


def _anywhere(
    region: np.ndarray, allowed: np.ndarray, share: Callable[[np.ndarray], float], rng: np.random.Generator
) -> np.ndarray:
    """For a defect whose own place is not allowed, or is not there. It keeps its direction."""
    candidates = [
        similarity(centroid(region), random_point(allowed, rng), scale=1 + rng.uniform(0, MAX_SCALE))
        for _ in range(TRIES)
    ]
    # This last one lands a pixel of the defect on an allowed pixel, so some mask always remains.
    certain = similarity(random_point(region, rng), random_point(allowed, rng))
    return _first([*candidates, certain], share, 0.9)


def _with_leftovers(mask: np.ndarray, normal_part: np.ndarray, reference_part: np.ndarray) -> np.ndarray:
    """Where a piece is missing or bent away, all of it must go, or the end of a tip is left floating."""
    missing = normal_part & ~reference_part
    near = square_around(mask, 3 * max(8, *bounds(mask)[2:]))
    grown = mask.copy()
    for piece in components((missing & ~dilate(reference_part, MISALIGNMENT))[near]):
        if (piece & mask[near]).any() and (piece & ~mask[near]).sum() <= mask.sum():
            grown[near] |= dilate(piece, MISALIGNMENT + 1) & missing[near]
    return grown


def _has_same_shape(product: np.ndarray, other: np.ndarray, mask: np.ndarray) -> bool:
    """Away from the mask, and within a few of its lengths, so that other parts in the frame do not count."""
    near = square_around(mask, 4 * max(8, *bounds(mask)[2:]))
    ours, theirs = (product & ~mask)[near], (other & ~mask)[near]
    shared = (ours & dilate(theirs, MISALIGNMENT)) | (theirs & dilate(ours, MISALIGNMENT))
    return bool(shared.sum() >= RIGID * (ours | theirs).sum())


def _first(candidates: list[np.ndarray], score: Callable[[np.ndarray], float], enough: float) -> np.ndarray:
    """The first candidate that is good enough, or else the best."""
    scores = []
    for candidate in candidates:
        scores.append(score(candidate))
        if scores[-1] >= enough:
            return candidate
    return candidates[int(np.argmax(scores))]
