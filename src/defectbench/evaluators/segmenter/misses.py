"""A picture of the defects to which the model gave its lowest scores."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from defectbench.datasets.geometry import resize_image, resize_mask
from defectbench.datasets.imaging.sheets import CELL, outlined, write_sheet
from defectbench.datasets.picture import Picture
from defectbench.evaluators.contract import PER_IMAGE

MISSES = "misses.png"
SHOWN = 3


def draw_misses(defects: Sequence[Picture], arm_folder: Path, path: Path) -> None:
    """Each missed defect with its label outlined, beside the model's map."""
    tiles = []
    with np.load(arm_folder / PER_IMAGE) as arrays, np.load(arm_folder / "maps.npz") as maps:
        for index in np.argsort(arrays["image_scores"][: len(defects)], kind="stable")[:SHOWN]:
            picture = defects[index]
            image = outlined(resize_image(picture.image(), CELL, CELL), resize_mask(picture.mask(), CELL, CELL))
            heat = cv2.applyColorMap(resize_image(maps["maps"][index], CELL, CELL), cv2.COLORMAP_INFERNO)[..., ::-1]
            tiles.append((picture.name, np.hstack([image, heat])))
    write_sheet(path, "labelled defect | the model's map", tiles, SHOWN)
