"""Whether a large defect in a full-size frame keeps its texture, although a generator sees it scaled down.

Usage: large_defects.py DIR. It renders brushed metal at 1024 px with pitted patches of about 400 px.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from products import noise
from trials import plan, print_table, run

from defectbench.datasets.picture import Picture
from defectbench.datasets.synthetic import save_png

SIDE = 1024
BLURS = (0.0, 1.5, 4.0, 10.0)
"""Each band of texture is the difference between two neighbouring Gaussian blurs, in pixels."""
METHODS = ("cut-paste", "magic", "tfidg", "aliaug")


def render(rng: np.random.Generator, defective: bool) -> tuple[np.ndarray, np.ndarray]:
    """An image and its mask."""
    shape = SIDE, SIDE
    metal = rng.uniform(140, 160) + 4 * noise(rng, (1, SIDE), 1.5) + 2 * noise(rng, shape, 0.7)
    y, x = np.mgrid[:SIDE, :SIDE] - rng.uniform(300, SIDE - 300, (2, 1, 1))
    mask = (np.hypot(x, y) < rng.uniform(160, 210) + 15 * noise(rng, shape, 30)) & defective
    pitted = 100 + 9 * noise(rng, shape, 1) - 45 * (noise(rng, shape, 4) > 0.8)
    return np.where(mask, pitted, metal).clip(0, 255).astype(np.uint8), mask


def write_category(root: Path) -> None:
    """In MVTec AD's layout."""
    rng = np.random.default_rng(0)
    for index in range(15):
        save_png(render(rng, defective=False)[0], root / f"train/good/{index}.png")
    for index in range(9):
        image, mask = render(rng, defective=True)
        save_png(image, root / f"test/pitting/{index}.png")
        save_png(mask, root / f"ground_truth/pitting/{index}_mask.png")


def texture(picture: Picture) -> list[float]:
    """The standard deviation of each band, well inside the mask."""
    grey = picture.image().mean(2)
    inside = cv2.erode(picture.mask().astype(np.uint8), np.ones((41, 41))) > 0
    blurred = [cv2.GaussianBlur(grey, (0, 0), sigma) if sigma else grey for sigma in BLURS]
    return [float(band[inside].std()) for band in np.diff(blurred, axis=0)]


def main(work: Path) -> None:
    write_category(root := work / "data/metal")
    trials = {method: plan(method, {"run.count": 6}, [root], 1, work / "runs") for method in METHODS}
    run(trials.values())
    real = np.median([texture(picture) for picture in trials["cut-paste"][0].case.support.references], 0)
    rows = []
    for method, (trial,) in trials.items():
        own = np.median([texture(sample) for sample, _ in trial.samples()], 0)
        rows.append([method, *(f"{share:.0%}" for share in own / real)])
    print_table(["of the references' texture", "fine", "medium", "coarse"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
