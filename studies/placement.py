"""Where a method's samples land: on the part, and at the directions and edge distances that real defects have.

Usage: python -m studies.placement METHOD [CATEGORY_FOLDER...] [--preset NAME] [--seed N] [--set KEY=VALUE] [--out DIR]

With no folder, it takes the rendered products. The outlines here are plain thresholds, which owe nothing to
placement's own estimate.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import binary_fill_holes
from skimage.filters import threshold_otsu
from skimage.measure import regionprops

from defectbench import api
from defectbench.benchmark.config.settings import parse_assignments
from defectbench.datasets.synthetic import save_png
from studies.products import RENDERERS, product

SURFACES = ("commutator", "magnetic_tile", "fabric", "leather", "road", "grained_strip")
SLACK_DEGREES, SLACK_PIXELS = 1, 1
"""What drawing a mask on whole pixels moves."""


def outline(category: str, image: np.ndarray) -> np.ndarray:
    """The part, by a rule that suits this one category."""
    grey = image.mean(2)
    if category == "cookie":
        return binary_fill_holes(image[..., 0].astype(int) - image[..., 2] > 35)
    if category in SURFACES:  # but for near-black that reaches the frame
        return binary_fill_holes(cv2.blur(grey, (3, 3)) > 0.3 * np.median(grey))
    return binary_fill_holes(grey < threshold_otsu(grey))


def direction_and_distance(mask: np.ndarray, part: np.ndarray) -> tuple[float | None, float]:
    """Degrees, or None for a round mask; and pixels from the part's edge."""
    (shape,) = regionprops(mask.astype(np.uint8))
    is_long = shape.axis_major_length > 2 * shape.axis_minor_length
    depth = cv2.distanceTransform(np.pad(part | mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    return (np.degrees(shape.orientation) % 180 if is_long else None), float(depth[mask].min())


def is_within(angle: float | None, real: list[float]) -> bool:
    """In the shortest arc that holds all the real directions."""
    if angle is None or not real:
        return angle is None
    ordered = np.sort(real)
    gaps = np.diff(ordered, append=ordered[0] + 180)
    past_gap_start = (angle - ordered[gaps.argmax()]) % 180
    return not SLACK_DEGREES < past_gap_start < gaps.max() - SLACK_DEGREES


def report(request: api.Request, root: Path, work: Path, true_outlines: dict[str, np.ndarray]) -> None:
    def part_of(path: Path) -> np.ndarray:
        known = true_outlines.get(path.stem)
        return outline(root.name, np.asarray(Image.open(path).convert("RGB"))) if known is None else known

    real = defaultdict(list)
    for path in sorted(root.glob("ground_truth/*/*")):
        (image,) = (root / "test" / path.parent.name).glob(path.stem.removesuffix("_mask") + ".*")
        real[path.parent.name].append(direction_and_distance(np.asarray(Image.open(path)) > 0, part_of(image)))
    made = work / f"{root.name}-samples"
    api.generate(replace(request, dataset=str(root)), None, made)
    areas, on_part, directions, distances = [], [], [], []
    for entry in json.loads((made / "manifest.json").read_text())["samples"]:
        mask, part = np.asarray(Image.open(made / entry["mask"])) > 0, part_of(root / entry["normal"])
        areas.append(mask.sum())
        on_part.append((mask & part).sum())
        if entry["type"] not in real:  # a mark of no type has no range to keep
            continue
        angle, distance = direction_and_distance(mask, part)
        real_angles, real_distances = zip(*real[entry["type"]], strict=True)
        directions.append(is_within(angle, [each for each in real_angles if each is not None]))
        distances.append(min(real_distances) - SLACK_PIXELS <= distance <= max(real_distances) + SLACK_PIXELS)
    habits = [
        f"{100 * np.mean(each):.0f}%" if each and root.name in SURFACES else "" for each in (directions, distances)
    ]
    print(f"| {root.name} | {100 * sum(on_part) / sum(areas):.1f}% | {' | '.join(habits)} |", flush=True)


def write_product(name: str, root: Path) -> dict[str, np.ndarray]:
    """In MVTec AD's layout. Returns the true outlines."""
    made = product(name)
    for picture in made.support.normals:
        save_png(picture.image(), root / "train/good" / f"{picture.name}.png")
    for picture in made.real:
        save_png(picture.image(), root / "test" / picture.label / f"{picture.name}.png")
        save_png(picture.mask(), root / "ground_truth" / picture.label / f"{picture.name}_mask.png")
    return made.outlines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--preset", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    settings = parse_assignments(options.set)
    chosen = {"methods": options.method, "preset": options.preset, "first_seed": options.seed}
    request = api.Request(**chosen, settings=settings, out=options.out, workers=0)
    print("| category | mask area on the part | direction in range | edge distance in range |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as work:
        for root in options.folders:
            report(request, root, Path(work), {})
        for name in () if options.folders else RENDERERS:
            report(request, Path(work, name), Path(work), write_product(name, Path(work, name)))


if __name__ == "__main__":
    main()
