"""How well the defect is found inside its box: mean IoU with the true mask, beside that of the filled box.

Usage: python -m studies.box_refinement [--loose SHARE] DATASET_FOLDER...

Each connected part of a true mask gives one box. `--loose 0.15` moves every side out by 15% of the box.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.exports.boxes import with_defects_found
from defectbench.datasets.imaging.outlines import instances
from defectbench.datasets.imaging.shapes import Shape, rectangle
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Region


def boxed(item: CheckedPhoto, slack: float) -> CheckedPhoto:
    regions, (rows, columns) = [], item.size
    for (x, y, width, height), _ in instances(item.mask()):
        dx, dy = np.ceil(slack * width), np.ceil(slack * height)
        box = rectangle(max(0, x - dx), max(0, y - dy), min(columns, x + width + dx), min(rows, y + height + dy))
        regions.append(Region(item.label, Shape(polygons=(box,))))
    return replace(item, photo=replace(item.photo, regions=tuple(regions))).measured()


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return 100 * (first & second).sum() / (first | second).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loose", type=float, default=0.0)
    parser.add_argument("folders", nargs="+")
    options = parser.parse_args()
    means = []
    print(f"{'category':16}images  filled   found  s an image")
    for folder in options.folders:
        for name, items in read_all(find_dataset(folder, None, Path()))[0].items():
            scores, start = [], time.process_time()
            for item in items:
                if item.photo.regions:
                    truth, boxes = item.mask(), boxed(item, options.loose)
                    scores.append([iou(truth, boxes.mask()), iou(truth, with_defects_found(boxes, None).mask())])
            means.append(np.mean(scores, 0))
            seconds = (time.process_time() - start) / len(scores)
            print(f"{name:16}{len(scores):6}{means[-1][0]:8.1f}{means[-1][1]:8.1f}{seconds:8.2f}")
    print("{:22}{:8.1f}{:8.1f}".format("mean", *np.mean(means, 0)))


if __name__ == "__main__":
    main()
