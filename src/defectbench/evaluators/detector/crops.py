"""The zoom at which each type of defect is looked for, and the labelled crops that the small YOLO trains on."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from defectbench.datasets.geometry import busy_points, resize_image
from defectbench.datasets.imaging.outlines import instances
from defectbench.datasets.picture import GOOD, Picture
from defectbench.evaluators.contract import Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.feeding import Shape
from defectbench.evaluators.views import Augmentation, Scale, View

MAX_SHARE_OF_CROP = 0.6
MIN_VISIBLE = 0.1
"""A defect with less than this share inside a crop gets no box there."""
OTHER_ZOOM_EVERY = 5
MASK_STRIDE = 2


class Crop(NamedTuple):
    """One training image with its labels."""

    image: np.ndarray
    boxes: np.ndarray
    """(boxes, 4): centre and size, as shares of the side."""
    parts: np.ndarray
    """At MASK_STRIDE: the number of the box that each pixel belongs to, from 1."""


def type_zooms(task: Task, config: DetectorConfig, scale: Scale) -> dict[str, float]:
    """For each type, 1, 1/2, 1/4, ...: the largest zoom at which its usual reference fits well in a crop."""
    zooms = {}
    for label in task.types:
        lengths = [
            max(max(box[2:]) for box, _ in instances(picture.mask())) * scale.factor(picture)
            for picture in task.support.of_type(label)
        ]
        halvings = np.log2(np.median(lengths) / (MAX_SHARE_OF_CROP * config.crop)) if lengths else 0
        zooms[label] = 0.5 ** max(0, int(np.ceil(halvings)))
    return zooms


@dataclass(frozen=True, kw_only=True)
class Cropper:
    """Cuts a picture's labelled crops, each at its type's zoom."""

    side: int
    min_area: int
    scale: Scale
    zooms: dict[str, float]
    augmentation: Augmentation

    def crops(self, picture: Picture, numbers: list[int]) -> list[Crop]:
        """The picture's views with those numbers."""
        image, mask = picture.image(), picture.mask()
        frames, crops = {}, []
        for number in numbers:
            zoom = self._zoom(picture.label, number)
            if zoom not in frames:
                shape = self.scale.input_shape(picture, zoom)
                frames[zoom] = resize_image(image, *shape), _part_points(mask, shape, self.min_area)
            crops.append(self._crop(*frames[zoom], self.augmentation.view(picture.label, number)))
        return crops

    def _zoom(self, label: str, number: int) -> float:
        """Test frames are seen at every type's zoom, so some crops show a defect at the zoom of another type."""
        if label == GOOD:
            return list(self.zooms.values())[number % len(self.zooms)]
        others = sorted(set(self.zooms.values()) - {self.zooms[label]})
        if others and number % OTHER_ZOOM_EVERY == OTHER_ZOOM_EVERY - 1:
            return others[number // OTHER_ZOOM_EVERY % len(others)]
        return self.zooms[label]

    def _crop(self, image: np.ndarray, parts: list[np.ndarray], view: View) -> Crop:
        rng = np.random.default_rng(view.seed)
        if parts:
            weights = np.sqrt([len(points) for points in parts])
            points = parts[rng.choice(len(parts), p=weights / weights.sum())]
        else:
            points = busy_points(image, 1, rng)
        low, high = points.min(0), points.max(0)
        max_offset = max(8, 0.35 * (self.side - (high - low).max()))
        matrix = view.matrix((low + high) / 2, max_offset, image.shape, self.side)

        boxes, numbered = [], np.zeros((self.side // MASK_STRIDE,) * 2, np.uint8)
        for points in parts[:255]:
            moved = points @ matrix[:, :2].T + matrix[:, 2] + 0.5
            inside = moved[((moved >= 0) & (moved < self.side)).all(1)]
            if len(inside) >= MIN_VISIBLE * len(points):
                low, high = inside.min(0) - view.zoom / 2, inside.max(0) + view.zoom / 2
                boxes.append([*(low + high) / 2, *(high - low)])
                columns, rows = (inside // MASK_STRIDE).astype(int).T
                numbered[rows, columns] = len(boxes)
        pixels = view.render(image, matrix, self.side, mirror=False)
        return Crop(pixels, np.reshape(boxes, (-1, 4)) / self.side, numbered)


def _part_points(mask: np.ndarray, shape: Shape, min_area: int) -> list[np.ndarray]:
    """The (x, y) of each part's pixels in a frame of `shape`. Shrinking the whole mask would break thin parts."""
    zoom, parts = np.divide(shape, mask.shape)[::-1], []
    for (x, y, width, height), part in instances(mask, min_area):
        size = zoom * (width, height)
        cells = np.maximum(1, size.round()).astype(int)
        cover = cv2.resize(part.astype(np.float32), cells.tolist(), interpolation=cv2.INTER_AREA)
        parts.append((np.argwhere(cover > 0)[:, ::-1] + 0.5) * size / cells + zoom * (x, y) - 0.5)
    return parts
