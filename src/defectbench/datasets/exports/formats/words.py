"""What the names of folders, files, classes and flags say."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from defectbench.datasets.folders import GOOD_NAMES, IMAGE_FOLDERS, fold
from defectbench.datasets.records import Subset

GOOD_WORDS = {*GOOD_NAMES, "okay", "pass", "passed", "defectfree", "nondefective", "nodefect"}
GOOD_WORDS |= {"io", "gut", "良品", "合格", "正常"}
DEFECT_WORDS = {"ng", "nok", "nio", "bad", "defect", "defects", "defective", "abnormal", "anomaly", "anomalies"}
DEFECT_WORDS |= {"anomalous", "fail", "failed", "faulty", "reject", "rejects", "rejected", "damaged", "scrap"}
DEFECT_WORDS |= {"schlecht", "不良", "不良品", "不合格", "异常", "異常", "缺陷"}
NEGATIONS = {"no", "non", "not", "n", "without"}

IMAGE_WORDS = {*IMAGE_FOLDERS, "jpegimages", "photos", "pictures"}
MASK_WORDS = {"masks", "mask", "gt", "groundtruth", "segmentationclass", "segmentationclasspng", "segmentationobject"}
MASK_WORDS |= {"segmentationobjectpng"}
LABEL_WORDS = {"labels", "label", "annotations", "annotation", "ann", "seg", "segmentation", "labeltxt"}
PREVIEW_WORDS = {"preview", "previews", "overlay", "overlays", "vis", "viz", "visualization", "visualizations"}
PREVIEW_WORDS |= {"visualisation", "visualisations", "visualized", "plots", "thumbnails", "thumbs", "predictions"}
PREVIEW_WORDS |= {"predict", "pred", "heatmap", "heatmaps"}
FILLER_WORDS = {"data", "obj", "set", "parts", "samples", "default", "xml", "xmls", "txt", "json", "yolo", "voc"}
FILLER_WORDS |= {"dir", "folder"}

SUBSETS: dict[str, Subset] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SUBSETS |= {"val": "val", "valid": "val", "validation": "val"}

LAYOUT_WORDS = IMAGE_WORDS | MASK_WORDS | LABEL_WORDS | FILLER_WORDS | set(SUBSETS)
"""They say how an export is laid out, and nothing of what an image shows."""


def words(name: str) -> list[str]:
    """`NG_parts-2` gives `ng` and `parts`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"ground[ _-]truth", "groundtruth", fold(name)))


def is_layout(name: str) -> bool:
    """Whether a folder is like `images`, `train2017` or `obj_train_data`."""
    return bool(found := words(name)) and set(found) <= LAYOUT_WORDS


def says_good(name: str) -> bool:
    """Whether the name as a whole means good: `OK_2` and `no defect` do. `normal_light` and `No.2 NG` do not."""
    first, *rest = [word for word in words(re.sub(r"(?i)no\W*\d", "number", name)) if word not in LAYOUT_WORDS] or [""]
    if first in NEGATIONS:
        return bool(rest) and set(rest) <= DEFECT_WORDS
    return {first, *rest} <= GOOD_WORDS or (first in DEFECT_WORDS and rest == ["free"])


def is_good_class(label: str) -> bool:
    """Somebody drew it, so it is a defect unless its name is plain. `pass 2` may be a weld's."""
    return says_good(label) and not re.search(r"\d", label)


def mentions_defect(name: str, classes: Iterable[str] = ()) -> bool:
    """Whether it holds a word like `NG`, a phrase like `not ok`, or the name of one of the defect classes."""
    if says_good(name):
        return False
    found = set(words(name))
    if found & DEFECT_WORDS or (found & GOOD_WORDS and found & NEGATIONS):
        return True
    singular = found | {word.removesuffix(ending) for word in found for ending in ("s", "es")}
    return any(words(label) and set(words(label)) <= singular for label in classes)


def is_background(label: str) -> bool:
    """The class that LabelMe, CVAT and Roboflow reserve for what is no object."""
    return fold(label).strip("_") == "background"


def is_ignored(label: str) -> bool:
    """The class for areas that nobody could judge: LabelMe's `__ignore__`, or what other tools' users call it."""
    return re.sub(r"[\W_]", "", fold(label)) in ("ignore", "ignored", "ignoredregions", "dontcare")


def subset_named(name: str) -> Subset:
    """The split that a folder such as `valid`, `test2017`, `obj_train_data` or `normal_test` stands for."""
    found = set(words(name)) - GOOD_WORDS - DEFECT_WORDS
    return subset_mentioned(name) if found <= LAYOUT_WORDS else ""


def subset_mentioned(name: str) -> Subset:
    """The one split in a name such as `instances_val2017`."""
    subsets = {SUBSETS[word] for word in words(name) if word in SUBSETS}
    return subsets.pop() if len(subsets) == 1 else ""


def subset_of(folder: PurePath) -> Subset:
    """What the innermost of a path's split folders says."""
    return next(filter(None, map(subset_named, reversed(folder.parts))), "")
