"""Label Studio's JSON and JSON-MIN: a list of tasks, with coordinates in percent of the image's sides."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, number, stated_size
from defectbench.datasets.folders import IMAGE_SUFFIXES, fold
from defectbench.datasets.imaging import shapes
from defectbench.datasets.imaging.images import upright_size
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.records import Region

NAME = "Label Studio JSON"

GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")

Result = dict[str, Any]
"""A region or a choice, with its `value` merged in."""


def recognises(document: Any) -> bool:
    """Whether a JSON document is in this format."""
    task = document[0] if isinstance(document, list) and document else document
    if not isinstance(task, dict):
        return False
    is_full = isinstance(task.get("data"), dict) and ("annotations" in task or "completions" in task)
    tasks = document if isinstance(document, list) else []
    return is_full or any(isinstance(each, dict) and "annotation_id" in each for each in tasks)


def read(findings: Findings, source: Path, document: Any) -> None:
    """Add a statement for each task. Predictions and drafts are not labels."""
    tasks = document if isinstance(document, list) else [document]
    classes = {fold(name) for task in tasks for result in _short_results(task, set()) or [] for name in _names(result)}
    choices = {key for task in tasks for key, value in task.items() if _is_choice(key, value, classes)}
    for task in tasks:
        is_full = isinstance(task.get("data"), dict)
        image = findings.listed_image(_image_name(task["data"] if is_full else task), source)
        if image is None:
            continue
        results = _accepted_results(task) if is_full else _short_results(task, choices)
        said = Statement(
            image=image,
            source=source,
            format=NAME,
            regions=tuple(_region(result, image) for result in results or [] if _has_shape(result)),
            flags=tuple(name for result in results or [] if not _has_shape(result) for name in _names(result)),
            doubt="its task was skipped or never annotated" if results is None else "",
        )
        findings.statements.append(said)


def _image_name(data: dict[str, Any]) -> str:
    """From an upload's path, a storage address or `/data/local-files/?d=...`."""
    for value in data.values():
        if isinstance(value, str):
            name = unquote(value.rpartition("?d=")[2].partition("?")[0])
            if name.lower().endswith(IMAGE_SUFFIXES):
                return name
    raise ValueError("a task names no image file")


def _accepted_results(task: dict[str, Any]) -> list[Result] | None:
    """Of the annotation marked as ground truth, or else of the last one with a shape. None if there is none."""
    annotations = task.get("annotations") or task.get("completions") or []
    done = [each for each in annotations if not each.get("was_cancelled") and not each.get("skipped")]
    candidates = [_merged(each["result"]) for each in [each for each in done if each.get("ground_truth")] or done]
    with_shapes = [results for results in candidates if any(map(_has_shape, results))]
    if with_shapes:
        return with_shapes[-1]
    return [result for results in candidates for result in results] if candidates else None


def _merged(results: list[dict[str, Any]]) -> list[Result]:
    """A shape and its class may be two results with one id."""
    by_id: dict[Any, Result] = defaultdict(dict)
    for index, result in enumerate(results):
        if "value" in result:  # a relation has none
            size = {key: result[key] for key in ("original_width", "original_height") if key in result}
            by_id[result.get("id", index)] |= result["value"] | size
    return list(by_id.values())


def _is_choice(key: str, value: Any, classes: set[str]) -> bool:
    """In JSON-MIN, a choice looks like the task's other data. So it is known by its name, or by a verdict in it."""
    if not isinstance(value, str) or any(suffix in value.lower() for suffix in IMAGE_SUFFIXES):
        return False
    is_verdict = set(words.words(value)) <= words.DEFECT_WORDS | words.GOOD_WORDS | words.NEGATIONS
    says_defect = fold(value) in classes or (is_verdict and words.mentions_defect(value))
    return "choice" in key.lower() or words.says_good(value) or says_defect


def _short_results(task: dict[str, Any], choices: set[str]) -> list[Result] | None:
    """JSON-MIN has each control's values under its name. A shape is repeated under the control that gives its class."""
    if not task.get("annotation_id"):
        return None
    results: dict[Any, Result] = defaultdict(dict)
    for key, value in task.items():
        for index, each in enumerate(value if isinstance(value, list) else [value]):
            result = each if isinstance(each, dict) else {"choices": [each]} if key in choices and each else {}
            place = repr([result.get(name) for name in GEOMETRY]) if _has_shape(result) else (key, index)
            results[(key, index) if _names(result) and _names(results[place]) else place] |= result
    return list(filter(None, results.values()))


def _has_shape(result: Result) -> bool:
    return any(key in result for key in ("x", "points", "rle"))


def _names(result: Result) -> list[str]:
    """Its classes, or else its choices."""
    labels = [name for key, names in result.items() if key.endswith("labels") for name in names]
    return [class_name(name) for name in labels or result.get("choices", [])]


def _region(result: Result, image: Path) -> Region:
    size = stated_size(result.get("original_height"), result.get("original_width")) or upright_size(image)
    return Region(class_name(next(iter(_names(result)), None)), _shape(result, size))


def _shape(result: Result, size: tuple[int, int]) -> Shape:
    def pixels(x: Any, y: Any) -> tuple[float, float]:
        return number(x) * size[1] / 100, number(y) * size[0] / 100

    if "rle" in result:
        return Shape(bitmaps=(Bitmap.pack(decode_brush(result["rle"], size)),), size=size)
    if "points" in result:
        outline = shapes.polygon([value for point in result["points"] for value in pixels(*point)])
        return Shape(polygons=(outline,), size=size)
    (x, y), rotation = pixels(result["x"], result["y"]), number(result.get("rotation") or 0)
    if "radiusX" in result:
        outline = shapes.ellipse(x, y, *pixels(result["radiusX"], result["radiusY"]), rotation)
        return Shape(polygons=(outline,), size=size)
    if "height" not in result:
        return Shape(polygons=shapes.dots([x, y]), size=size)
    width, height = pixels(result["width"], result["height"])
    # Unlike CVAT, it rotates a box about its top left corner.
    return Shape(polygons=(shapes.rotated(shapes.rectangle(x, y, x + width, y + height), rotation, (x, y)),), size=size)


def decode_brush(packed: list[int], size: tuple[int, int]) -> np.ndarray:
    """The mask of a brush stroke: the alpha of an RGBA image, in the bit stream of thi.ng's rle-pack."""
    shapes.require_drawable(*size)
    bits, position = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush mask is cut short")
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError("a brush mask does not have the size of its image")
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeats = take(1)
        length = take(length_bits[take(2)]) + 1
        values[filled : filled + length] = take(value_bits) if repeats else [take(value_bits) for _ in range(length)]
        filled += length
    alpha = values[3::4].reshape(size)
    return alpha > alpha.max() / 2
