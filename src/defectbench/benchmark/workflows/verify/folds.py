"""The folds of the cross-validation, and the model that is trained in each."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from defectbench.benchmark.config.components import EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.settings import Changes
from defectbench.benchmark.config.setup import Setup, evaluator_spec, method_specs
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import Case
from defectbench.benchmark.planning.planner import Planner
from defectbench.benchmark.workflows.own_cases import OwnCases
from defectbench.benchmark.workflows.verify.rejects import MIN_GOOD_IMAGES
from defectbench.datasets.exports.backgrounds import without_other_types
from defectbench.datasets.exports.instances import defect_bitmaps, surviving_size
from defectbench.datasets.exports.training_split import TrainingSplit
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD, Picture
from defectbench.datasets.split import Split, flatten, scenes, split_normals, without_leaks
from defectbench.methods.registry import REAL_ONLY
from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import digest

MIN_FOLDS, MAX_FOLDS = 3, 20
MIN_JUDGED_AREA = 16
MAX_NORMAL_PIXELS = 30e6
MAX_DETECTOR_SIZE = 1280
METRICS = {"yolo": "box_map50", "coco": "box_map50", "yolo-seg": "mask_map50", "mvtec": "pixel_ap"}
"""Of the kind of model that each format is for."""


@dataclass(frozen=True, kw_only=True)
class Fold:
    types: list[str]
    defects: tuple[Picture, ...]
    normals: int
    """What is held out."""
    stages: dict[str, Stage]
    """The evaluation of the method, and of real-only."""


def choose_model(setup: Setup, format: str, split: TrainingSplit) -> EvaluatorSpec:
    """The evaluator for this format, at a size at which the defects survive. The user's own settings stand."""
    defects = [item for item in split.train + split.val if item.label != GOOD]
    name = "segmenter" if format == "mvtec" else "detector"
    usual = evaluator_spec(setup, name).settings
    changes: Changes = {}
    if name == "detector":
        # Turning a box would enlarge it, and ultralytics does not turn images either.
        size = min(surviving_size(defects, share=0.9), MAX_DETECTOR_SIZE)
        changes = {"detector.size": max(usual["size"], size), "detector.rotation": False}
        if format == "yolo-seg" and "seg" not in (file := Path(usual["model"])).stem:
            changes["detector.model"] = f"{file.stem}-seg{file.suffix}"
    elif "segmenter.size" not in setup.request.settings:
        smallest = min(item.defect_pixels * usual["size"] ** 2 / np.prod(item.size) for item in defects)
        if smallest < MIN_JUDGED_AREA and any(max(item.size) > usual["size"] for item in defects):
            changes = {"segmenter.size": 0, "segmenter.crop": usual["crop"] or 256}
    model = evaluator_spec(setup, name, changes | setup.request.settings)
    if format == "yolo-seg" and "seg" not in Path(model.settings["model"]).stem:
        raise UserError("--format yolo-seg is verified on masks, so detector.model must segment, like resnet18-seg.")
    return model


def plan_folds(
    planner: Planner,
    cases: OwnCases,
    split: TrainingSplit,
    method: MethodSpec,
    model: EvaluatorSpec,
    count: int,
    redraws: int,
    folds: int,
) -> list[Fold]:
    """Over the defects of train and val. The test set is left alone."""
    dealt = _deal([item for item in split.train + split.val if item.label != GOOD], folds)
    normals, test_normals = _split_good_images(split)
    if not model.settings["size"] and test_normals:
        test_normals = test_normals[: max(MIN_GOOD_IMAGES, int(MAX_NORMAL_PIXELS / np.prod(test_normals[0].size)))]
    (real_only,), planned = method_specs(planner.setup, REAL_ONLY), []
    for number, held_out in enumerate(dealt):
        known = flatten([other for other in dealt if other is not held_out])
        part = Split(_apart_from(normals, held_out), known, test_normals, held_out)
        case = cases.case(part, planner.setup.request.first_seed + 1 + number)
        judged = _as_labelled(case, part, cases) if model.name == "detector" else case
        as_boxes = model.name == "detector" and "seg" not in Path(model.settings["model"]).stem
        stages = {}
        for arm in (method, real_only):
            sets = planner.sets(case, arm, count, redraws)
            stages[arm.label] = planner.evaluation(judged, arm, sets, model, ("real+synthetic",), as_boxes)
        if judged.test_defects:
            types, tested = case.support.types, judged.test_defects
            planned.append(Fold(types=types, defects=tested, normals=len(test_normals), stages=stages))
    if len(planned) < MIN_FOLDS:
        raise UserError("--verify needs more images of each class: in too many folds, no class is left to learn from.")
    return planned


def _deal(defects: list[CheckedPhoto], folds: int) -> list[list[CheckedPhoto]]:
    """Groups in turn, type by type, so that each fold has its share of every type. Identical images count once."""
    distinct = list({item.image_digest: item for item in defects}.values())
    groups = sorted(scenes(distinct), key=lambda scene: scene[0].label)
    if len(groups) < MIN_FOLDS:
        raise UserError(f"--verify needs at least {MIN_FOLDS} distinct defect images, and there are {len(groups)}.")
    return [flatten(groups[k::folds]) for k in range(min(folds, len(groups)))]


def _split_good_images(split: TrainingSplit) -> tuple[list[CheckedPhoto], list[CheckedPhoto]]:
    """As for the training set, so that the backbone is shared, unless that holds out too few for a threshold."""
    normals = [item for item in split.train if item.label == GOOD]
    held_out = [item for item in split.val if item.label == GOOD]
    if not held_out:
        normals, held_out = split_normals(normals)
    groups = scenes(normals)
    while len(held_out) < MIN_GOOD_IMAGES and len(groups) > 1:
        held_out = held_out + groups.pop()
    distinct = without_leaks(Split(flatten(groups), [], held_out, []))
    return distinct.normals, distinct.test_normals


def _apart_from(good: list[CheckedPhoto], defects: list[CheckedPhoto]) -> list[CheckedPhoto]:
    """The good images that are of no group with these defects."""
    groups = {item.photo.scene for item in defects} - {""}
    return [item for item in good if item.photo.scene not in groups]


def _as_labelled(case: Case, split: Split, cases: OwnCases) -> Case:
    """A detector learns from, and is tested on, the user's own instances. A class with no reference is not tested."""
    levels, tested = cases.levels, []
    references = [
        without_other_types(part.picture(levels), item.picture(levels))
        for item in split.references
        for part in item.by_type()
    ]
    for item, picture in zip(split.test_defects, case.test_defects, strict=True):
        if labels := tuple(label for label in defect_bitmaps(item) if label[0] in case.support.types):
            own = picture.digest + digest(repr(labels))
            tested.append(replace(picture, label=labels[0][0], labels=labels, digest=own))  # `combined` is no class
    return replace(case, support=replace(case.support, references=tuple(references)), test_defects=tuple(tested))
