"""How many warped and faded pastes `near_copies` flags, and how many held-out real defects. Usage: DATASET..."""

import sys
from itertools import cycle, islice

import cv2
import numpy as np

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.datasets.geometry import centroid, dilate, resize_image, similarity, warp_image, warp_mask
from defectbench.datasets.picture import Picture, Support, from_arrays
from defectbench.evaluators.diagnostics.copies import NEAR_COPY, ReferenceIndex
from defectbench.methods.placement.elastic import perturb

PASTES = 40


def paste(reference: Picture, normal: Picture, rng: np.random.Generator) -> tuple[Picture, Picture]:
    """The sample and its normal image. The defect is turned, scaled, stretched and bent, and 40 to 100% opaque."""
    image, mask, centre = reference.image(), reference.mask(), centroid(reference.mask())
    for _ in range(100):  # a pose that would leave the frame is drawn again
        pose = similarity(centre, centre, rng.uniform(0, 360), np.exp(rng.uniform(-0.2, 0.2)), rng.random() < 0.5)
        turned = warp_mask(mask, pose, mask.shape)
        if turned.sum() > 0.9 * abs(np.linalg.det(pose[:, :2])) * mask.sum():
            image, mask = warp_image(image, pose, mask.shape), turned
            break
    image, mask = perturb(image, mask, rng, rng.uniform(0.5, 1.5))
    background = resize_image(normal.image(), *reference.size)
    opacity = rng.uniform(0.4, 1) * cv2.GaussianBlur(dilate(mask, 1).astype(np.float32), (0, 0), 0.8)[..., None]
    pasted = (opacity * image + (1 - opacity) * background).round().clip(0, 255).astype(np.uint8)
    return from_arrays("paste", reference.label, pasted, mask), from_arrays("normal", normal.label, background)


def pastes(support: Support, seed: int) -> list[tuple[Picture, Picture]]:
    rng = np.random.default_rng(seed)
    pairs = islice(zip(cycle(support.references), cycle(support.normals)), PASTES)
    return [paste(reference, normal, rng) for reference, normal in pairs]


def main() -> None:
    print("| category | pastes | pastes, normal image unknown | held-out real defects |")
    for data in sys.argv[1:]:
        for case in benchmark_cases(resolve(Request(dataset=data, preset="cpu"), False), download=False)[1]:
            index, made = ReferenceIndex(case.support.references), pastes(case.support, seed=1)
            groups = made, [(sample, None) for sample, _ in made], [(defect, None) for defect in case.test_defects]
            flags = [[index.likeness(*pair) >= NEAR_COPY for pair in group] for group in groups]
            print(
                f"| {case.support.category} | " + " ".join(f"{sum(own)} of {len(own)} |" for own in flags), flush=True
            )


if __name__ == "__main__":
    main()
