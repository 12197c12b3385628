"""Writes a training set in the formats that trainers read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from defectbench.datasets.outlines import instances, polygon, yolo_rows
from defectbench.datasets.picture import GOOD, Picture
from defectbench.datasets.synthetic import save_png
from defectbench.runtime.errors import unknown
from defectbench.runtime.files import write_json, write_text
from defectbench.runtime.naming import file_name
from defectbench.runtime.progress import track

FORMATS = ("yolo", "yolo-seg", "coco", "mvtec")


@dataclass(frozen=True)
class Example:
    picture: Picture
    parts: tuple[Picture, ...]
    """The image once for each defect type in it."""
    subset: str
    """`train` or `val`."""
    origin: dict[str, Any]
    """Where it came from, for the manifest. Its `kind` is `real` or `synthetic`."""


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)


def export(examples: Sequence[Example], name: str, folder: Path) -> list[dict[str, Any]]:
    """Every image as a lossless PNG at its own size. Returns the manifest's entries."""
    types = sorted({part.label for example in examples for part in example.parts})
    categories = [{"id": index, "name": label} for index, label in enumerate(types, 1)]
    coco: dict[str, Any] = {
        s: {"info": {}, "categories": categories, "images": [], "annotations": []} for s in ("train", "val")
    }
    entries, counts = [], Counter[str]()
    for example in track(examples, "writing"):
        kind, picture = example.origin["kind"], example.picture
        stem = f"{kind}_{counts[kind]:05}"
        counts[kind] += 1
        if name == "mvtec":
            subset, truth = ("train", "ground_truth_train") if example.subset == "train" else ("test", "ground_truth")
            image = f"{subset}/{file_name(picture.label)}/{stem}.png"
            if picture.label != GOOD:
                save_png(picture.mask(), folder / truth / file_name(picture.label) / f"{stem}_mask.png")
        else:
            image = f"images/{example.subset}/{stem}.png"
        save_png(picture.image(), folder / image)
        if name == "coco":
            _add_to_coco(coco[example.subset], example, f"{stem}.png", types)
        elif name != "mvtec":
            rows = [r for p in example.parts for r in yolo_rows(p.mask(), types.index(p.label), name == "yolo-seg")]
            write_text(folder / "labels" / example.subset / f"{stem}.txt", "".join(row + "\n" for row in rows))
        entries.append({"image": image, "subset": example.subset, "type": picture.label, **example.origin})

    if name == "coco":
        for subset, document in coco.items():
            write_json(folder / "annotations" / f"instances_{subset}.json", document)
    elif name != "mvtec":
        # With no `path`, ultralytics looks beside this file, so the folder can move.
        description = {"train": "images/train", "val": "images/val", "names": dict(enumerate(types))}
        write_text(folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True, sort_keys=False))
    return entries


def _add_to_coco(document: dict[str, Any], example: Example, file: str, types: list[str]) -> None:
    image_id, (height, width) = len(document["images"]) + 1, example.picture.size
    document["images"].append({"id": image_id, "file_name": file, "width": width, "height": height})
    for part in example.parts:
        for box, pixels in instances(part.mask()):
            ids = {
                "id": len(document["annotations"]) + 1,
                "image_id": image_id,
                "category_id": types.index(part.label) + 1,
            }
            shape = {
                "bbox": list(box),
                "area": int(pixels.sum()),
                "segmentation": [polygon(box, pixels).ravel().tolist()],
            }
            document["annotations"].append(ids | shape | {"iscrowd": 0})
