"""Boxes and polygons from masks. Coordinates run along pixel edges: pixel (0, 0) spans 0 to 1."""

import cv2
import numpy as np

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


def yolo_rows(mask: np.ndarray, class_id: int, polygons: bool, min_area: int = 1) -> list[str]:
    """A YOLO label row for each connected part of the mask."""
    scale, rows = np.array(mask.shape[::-1]), []
    for (x, y, w, h), part in instances(mask, min_area):
        points = polygon((x, y, w, h), part) if polygons else np.array([[x + w / 2, y + h / 2], [w, h]])
        rows.append(" ".join([str(class_id), *(f"{value:.7f}" for value in (points / scale).ravel())]))
    return rows
