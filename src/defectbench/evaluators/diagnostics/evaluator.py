"""Shares of the samples that are copies, invisible or misplaced, and the pictures to check them by."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from defectbench.datasets.geometry import dilate
from defectbench.datasets.imaging.foreground import foreground, is_texture
from defectbench.datasets.imaging.visibility import visible
from defectbench.datasets.picture import Picture
from defectbench.evaluators.contract import SAMPLES, SHEET, Evaluator, Metric, Origin, Score, Task
from defectbench.evaluators.diagnostics.copies import NEAR_COPY, FrameIndex, ReferenceIndex
from defectbench.evaluators.diagnostics.pictures import GALLERY, draw_contact_sheet, draw_gallery
from defectbench.runtime.progress import track

MARGIN = 4
"""Pixels about the mask in which a seam may change the image."""
MAX_FRAME_DISTANCE = 12.0
"""Grey levels between thumbnails, up to which a sample may have been painted on that normal image."""
REASONS = {
    "near_copies": "no samples",
    "changed_outside": "the samples' normal images are unknown",
    "invisible": "the samples' normal images are unknown",
    "on_object": "a texture has no object",
}


class Diagnostics(Evaluator):
    """What the usual metrics miss in a synthetic set."""

    version = 2
    needs_types = False
    figures: ClassVar = {GALLERY: SAMPLES}

    def metrics(self) -> list[Metric]:
        return [
            Metric("near_copies", unit="%", higher_is_better=False, priority=2),
            Metric("invisible", unit="%", higher_is_better=False, priority=1),
            Metric("changed_outside", unit="%", higher_is_better=False, priority=0),
            Metric("on_object", unit="%", higher_is_better=True, priority=0),
        ]

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        samples = list(zip(task.synthetic, _with_normals(task), strict=True))
        references = ReferenceIndex(task.references)
        has_object = task.support.allowed is not None or not is_texture(task.support)
        shares: dict[str, list[tuple[float, float]]] = {name: [] for name in REASONS}
        for picture, origin in track(samples, "diagnostics"):
            shares["near_copies"].append((references.likeness(picture, origin.normal) >= NEAR_COPY, 1))
            if origin.normal is not None:
                image, normal, mask = picture.image(), origin.normal.image(), picture.mask()
                outside = ~dilate(mask, MARGIN)
                changed = np.abs(image.astype(np.int16) - normal).max(2) > 2
                shares["changed_outside"].append(((changed & outside).sum(), outside.sum()))
                shares["invisible"].append((not visible(image, normal, mask), 1))
            if has_object:
                placed = (origin.unclipped or picture).mask()
                on_object = placed & foreground(task.support, origin.normal or picture)
                shares["on_object"].append((on_object.sum(), placed.sum()))
        if samples:
            draw_contact_sheet(task.support.category, samples, folder / SHEET)
            draw_gallery(task.support.types, samples, folder / GALLERY)
        return [_percent(name, pairs) for name, pairs in shares.items()]


def _percent(metric: str, parts_and_totals: list[tuple[float, float]]) -> Score:
    part, total = np.sum(parts_and_totals, 0) if parts_and_totals else (0, 0)
    return Score(metric, float(100 * part / total)) if total else Score(metric, None, reason=REASONS[metric])


def _with_normals(task: Task) -> list[Origin]:
    """The samples' origins. A set from elsewhere does not name its normal images, so they are looked for."""
    if all(origin.normal for origin in task.origins):
        return list(task.origins)
    frames = FrameIndex(task.normals)
    pairs = zip(task.synthetic, task.origins, strict=True)
    return [replace(origin, normal=_background(frames, picture)) for picture, origin in pairs]


def _background(frames: FrameIndex, picture: Picture) -> Picture | None:
    """The normal image that a sample was painted on, if it clearly was."""
    normal, distance = frames.nearest(picture)
    outside = ~picture.mask()
    if distance > MAX_FRAME_DISTANCE or normal.size != picture.size or not outside.any():
        return None
    change = np.abs(picture.image()[outside].astype(int) - normal.image()[outside])
    return normal if np.median(change) <= 2 else None
