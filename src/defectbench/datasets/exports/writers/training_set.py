"""The layouts and label files of YOLO, COCO and MVTec AD."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from defectbench.datasets.exports.instances import Instance
from defectbench.datasets.exports.writers.class_ids import ClassIds
from defectbench.datasets.exports.writers.examples import Example, file_paths
from defectbench.datasets.picture import GOOD, NO_TYPE
from defectbench.datasets.records import Category
from defectbench.datasets.synthetic import save_png
from defectbench.runtime.errors import unknown
from defectbench.runtime.files import write_json, write_text
from defectbench.runtime.naming import file_name
from defectbench.runtime.progress import track

FORMATS = ("yolo", "yolo-seg", "coco", "mvtec")
MAX_NAME_BYTES = 255


def check_format(name: str) -> None:
    """Raises if no writer has this name."""
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)


def class_ids(category: Category, format: str, untyped: bool = False) -> ClassIds:
    """Raises if the format cannot hold them, so call it before long work. `untyped` adds a class for such marks."""
    used = [(r.label, r.class_id) for photo in category.photos for r in photo.regions + photo.other_regions]
    ids = ClassIds.assign(category.classes, used, first_id=1 if format == "coco" else 0)
    if untyped and NO_TYPE not in ids.usual:
        last = max(ids.names) + 1
        ids = ClassIds(ids.names | {last: NO_TYPE}, ids.usual | {NO_TYPE: last})
    return ClassIds(ids.without_gaps(), ids.usual) if format.startswith("yolo") else ids


def write_training_set(examples: Sequence[Example], ids: ClassIds, format: str, folder: Path) -> list[dict[str, Any]]:
    """Write the images and their labels. Returns the manifest's entries."""
    subsets = [name for name in ("train", "val", "test") if any(example.subset == name for example in examples)]
    paths = file_paths(examples, [_image_folder(example, format, "test" in subsets) for example in examples])
    categories = [{"id": key, "name": name} for key, name in ids.names.items()]
    coco: dict[str, Any] = {s: {"info": {}, "categories": categories, "images": [], "annotations": []} for s in subsets}
    entries = []
    for example, path in track(list(zip(examples, paths, strict=True)), "writing"):
        example.save(folder / path)
        top, *below = path.parts
        if format == "coco":
            _add_to_coco(coco[example.subset], example, "/".join(below[1:]), ids)
        elif format != "mvtec":
            rows = [_yolo_row(each, ids, example.picture.size, format == "yolo-seg") for each in example.instances()]
            write_text(folder / PurePosixPath("labels", *below).with_suffix(".txt"), "".join(rows))
        elif example.label != GOOD:
            truth = "ground_truth" if top == "test" else f"ground_truth_{top}"
            save_png(example.mask(), folder / PurePosixPath(truth, *below).with_name(_mask_name(path.stem)))
        entries.append({"image": str(path), "subset": example.subset, "type": example.label, **example.origin})

    if format == "coco":
        for subset, document in coco.items():
            write_json(folder / "annotations" / f"instances_{subset}.json", document)
    elif format != "mvtec":
        # ultralytics insists on `val`, and the test set must pick nothing.
        # With no `path` it looks beside this file, so the folder can move.
        folders = {"train": "", "val": "images/train"} | {subset: f"images/{subset}" for subset in subsets}
        description = folders | {"names": ids.names}
        write_text(folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True, sort_keys=False))
    return entries


def _image_folder(example: Example, format: str, has_test: bool) -> str:
    """MVTec's layout needs a `test`. Val takes that name only if there is no test set."""
    if format != "mvtec":
        return f"images/{example.subset}"
    return f"{example.subset if has_test or example.subset == 'train' else 'test'}/{file_name(example.label)}"


def _mask_name(stem: str) -> str:
    return f"{stem}_mask.png" if len(f"{stem}_mask.png".encode()) <= MAX_NAME_BYTES else f"{stem}.png"


def _yolo_row(instance: Instance, ids: ClassIds, size: tuple[int, int], as_polygon: bool) -> str:
    """Cut to the frame, since ultralytics drops a whole image for one coordinate past it."""
    points = instance.outline if as_polygon else np.reshape(instance.box, (2, 2))
    shares = np.clip(points / size[::-1], 0, 1)
    values = shares if as_polygon else np.array([shares.mean(0), shares[1] - shares[0]])
    return " ".join([str(ids.of(instance)), *(f"{value:.7f}" for value in values.ravel())]) + "\n"


def _add_to_coco(document: dict[str, Any], example: Example, file: str, ids: ClassIds) -> None:
    image_id, (height, width) = len(document["images"]) + 1, example.picture.size
    document["images"].append({"id": image_id, "file_name": file, "width": width, "height": height})
    for instance in example.instances():
        left, top, right, bottom = instance.box
        annotation = {
            "id": len(document["annotations"]) + 1,
            "image_id": image_id,
            "category_id": ids.of(instance),
            "bbox": [round(value, 4) for value in (left, top, right - left, bottom - top)],
            "area": instance.area,
            "segmentation": instance.runs or [polygon.round(4).ravel().tolist() for polygon in instance.polygons],
            "iscrowd": int(instance.crowd),
        }
        document["annotations"].append(annotation)
