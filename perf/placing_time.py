"""Seconds to choose a sample's normal image and place its defect, on one core, with nothing cached at the start.

Usage: placing_time.py [CATEGORY_FOLDER...]. With no folder, it takes rendered vials at three sizes.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.demo.render import render
from defectbench.datasets.picture import GOOD, Picture, Support, from_arrays
from defectbench.methods.placement.place import place

SAMPLES = 32
"""Of each type, as `cpu` makes."""


def vials(size: tuple[int, int]) -> Support:
    def picture(seed: int, kind: str | None = None) -> Picture:
        image, mask = render(seed, kind, size)
        return from_arrays(f"{kind}-{seed}", kind or GOOD, (image * 255).round().astype(np.uint8), mask)

    references = tuple(picture(100 + seed, kind) for kind in ("crack", "particle") for seed in range(4))
    return Support(f"vials, {size[1]}×{size[0]}", tuple(map(picture, range(24))), references)


def category(folder: Path) -> Support:
    setup = resolve(Request(methods="sham", dataset=folder, preset="cpu"), with_controls=False)
    return benchmark_cases(setup, download=False)[1][0].support


def main() -> None:
    cv2.setNumThreads(1)
    folders = [Path(name) for name in sys.argv[1:]]
    for support in map(category, folders) if folders else map(vials, [(256, 256), (640, 640), (1200, 1920)]):
        start = time.process_time()
        for label in support.types:
            for index in range(SAMPLES):
                if drawn := draw(support, 0, label, index):
                    place(support, drawn)
        seconds = (time.process_time() - start) / (SAMPLES * len(support.types))
        print(f"| {support.category} | {seconds:.3f} s |", flush=True)


if __name__ == "__main__":
    main()
