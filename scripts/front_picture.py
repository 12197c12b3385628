"""Draws docs/demo.png: a real defect of each type on rendered vials, and each method's first sample of it.

Usage: python scripts/front_picture.py WORK_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from defectbench import api
from defectbench.datasets.demo import render, write_rendered
from defectbench.datasets.geometry import bounds
from defectbench.datasets.synthetic import read_manifest
from defectbench.methods.registry import METHODS

PICTURE = Path(__file__).parents[1] / "docs/demo.png"
SHOWN = ("cut-paste", "magic", "tfidg", "aliaug", "defectfill")
FRAME, TILE = 384, 128
"""A tile has the frame's own pixels, so that nothing is blurred by enlarging it."""


def tile(image: Path, mask: Path) -> np.ndarray:
    x, y, width, height = bounds(np.asarray(Image.open(mask)) > 0)
    left, top = np.clip([x + (width - TILE) // 2, y + (height - TILE) // 2], 0, FRAME - TILE)
    return np.asarray(Image.open(image).convert("RGB"))[top : top + TILE, left : left + TILE]


def samples(work: Path, method: str) -> list[np.ndarray]:
    folder = work / method
    if not folder.exists():
        api.generate(api.Request(methods=method, dataset=work / "vials", preset="quick", out=work / "runs"), 1, folder)
    by_type = {entry["type"]: entry for entry in read_manifest(folder)["samples"]}
    return [tile(folder / by_type[name]["image"], folder / by_type[name]["mask"]) for name in render.DEFECT_TYPES]


def main() -> None:
    work = Path(sys.argv[1])
    data = work / "vials"
    write_rendered(data, normals=24, test_normals=2, defects=3, size=FRAME)  # so each type has one reference
    real = [tile(data / f"test/{t}/000.png", data / f"ground_truth/{t}/000_mask.png") for t in render.DEFECT_TYPES]
    columns = {"real defect": real} | {METHODS[name].title or name: samples(work, name) for name in SHOWN}
    margin, pitch = 28, TILE + 6
    width, height = margin + pitch * len(columns), margin + pitch * len(real)
    figure = Figure((width / 100, height / 100), dpi=100)
    for column, (title, tiles) in enumerate(columns.items()):
        left = margin + column * pitch
        figure.text((left + TILE / 2) / width, 1 - 0.7 * margin / height, title, ha="center")
        for row, (name, pixels) in enumerate(zip(render.DEFECT_TYPES, tiles, strict=True)):
            bottom = height - margin - row * pitch - TILE
            figure.figimage(pixels, left, bottom)
            if not column:
                figure.text(8 / width, (bottom + TILE / 2) / height, name, rotation=90, va="center")
    figure.savefig(PICTURE)


if __name__ == "__main__":
    main()
