"""Boxes and polygons from masks. Coordinates run along pixel edges: pixel (0, 0) spans 0 to 1."""

import cv2
import numpy as np

from defectbench.datasets.imaging.shapes import Bitmap

Box = tuple[int, int, int, int]
"""Left, top, width and height."""


def instances(mask: np.ndarray, min_area: int = 1) -> list[tuple[Box, np.ndarray]]:
    """The box of each 8-connected part, with the part inside it. The largest part is never too small."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=8)
    threshold = min(min_area, stats[1:, 4].max(initial=0))
    return [
        ((x, y, w, h), labels[y : y + h, x : x + w] == label)
        for label, (x, y, w, h, area) in enumerate(stats.tolist())
        if label and area >= threshold
    ]


def parts(mask: Bitmap, min_area: int = 1) -> list[Bitmap]:
    """The 8-connected ones."""
    found = instances(mask.pixels(), min_area) if mask.bits else []
    return [Bitmap.pack(part, mask.left + x, mask.top + y) for (x, y, _, _), part in found]


def polygon(box: Box, part: np.ndarray) -> np.ndarray:
    """One (n, 2) outline that covers exactly the part's pixels. A hole is joined to it by a slit of no width."""
    # Contours run through pixel centres. On a grid three times finer, those round to the pixels' edges.
    fine = part.astype(np.uint8).repeat(3, 0).repeat(3, 1)
    contours, _ = cv2.findContours(fine, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [((c[:, 0] + 0.5) / 3).round().astype(int) for c in sorted(contours, key=cv2.contourArea, reverse=True)]
    return joined(rings) + box[:2]


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """One outline from several, each tied to the nearest point of those before it by a slit of no width."""
    outline = rings[0]
    for ring in rings[1:]:
        distances = np.square(outline[:, None] - ring[None]).sum(2)
        i, j = np.unravel_index(distances.argmin(), distances.shape)
        outline = np.concatenate([outline[: i + 1], ring[j:], ring[: j + 1], outline[i:]])
    return outline[(outline != np.roll(outline, 1, 0)).any(1)]


def outline(part: Bitmap) -> np.ndarray:
    """One (n, 2) polygon about all its pieces."""
    return joined([polygon((each.left, each.top, *each.size[::-1]), each.pixels()) for each in parts(part)])


def yolo_row(part: Bitmap, size: tuple[int, int], class_id: int, as_polygon: bool) -> str:
    """Its label in a frame of that height and width."""
    corners = np.reshape(part.box, (2, 2))
    points = outline(part) if as_polygon else np.array([corners.mean(0), corners[1] - corners[0]])
    return " ".join([str(class_id), *(f"{value:.7f}" for value in (points / size[::-1]).ravel())])
