"""Whether a method's samples help on a user's data: cross-validation over the real defects."""

from dataclasses import dataclass

import numpy as np

from defectbench.benchmark.config.components import EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.setup import Setup, evaluator_spec, method_specs
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.planner import Planner
from defectbench.benchmark.planning.stages.evaluate import read_evaluation
from defectbench.benchmark.results.statistics import Estimate, cross_validated_gain
from defectbench.benchmark.workflows.own_cases import OwnCases
from defectbench.benchmark.workflows.rejects import MIN_GOOD_IMAGES, FoldScores, count_rejects
from defectbench.datasets.exports.training_split import TrainingSplit
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD
from defectbench.datasets.split import Split, flatten, scenes, split_normals, without_leaks
from defectbench.evaluators.contract import PER_IMAGE
from defectbench.evaluators.segmenter.config import SegmenterConfig
from defectbench.methods.registry import CUT_PASTE, REAL_ONLY, RIVALS
from defectbench.runtime.errors import UserError

METRIC = "pixel_ap"
MIN_FOLDS = 3
MIN_JUDGED_AREA = 16
MAX_NORMAL_PIXELS = 30e6


@dataclass(frozen=True, kw_only=True)
class ArmResult:
    pixel_ap: list[float]
    """For each fold."""
    missed_defects: int | None = None
    """Defective images that would pass. None where there are too few good images to choose a threshold."""
    false_rejects: int | None = None
    """Held-out good images that would be rejected."""
    thresholds: list[float] | None = None
    """For each fold, on the highest probability in an image."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    method: str
    verdict: str
    over_real_only: Estimate
    over_cut_paste: Estimate | None
    """None for cut-paste itself."""
    arms: dict[str, ArmResult]
    defects: int
    normals: int
    format_version: int = 3


@dataclass(frozen=True, kw_only=True)
class Check:
    method: str
    stages: dict[str, list[Stage]]
    """For each arm, the segmenter's stage in each fold."""
    defects: int
    normals: int

    @property
    def goals(self) -> list[Stage]:
        return [stage for own in self.stages.values() for stage in own]

    def read(self) -> Verification:
        """From the finished stages."""
        arms = {name: _arm(stages) for name, stages in self.stages.items()}
        ours, rivals = np.array(arms[self.method].pixel_ap), [name for name in arms if name != self.method]
        gains = {name: cross_validated_gain(ours - arms[name].pixel_ap) for name in rivals}
        gain = gains[REAL_ONLY]
        return Verification(
            method=self.method,
            verdict=gain.verdict,
            over_real_only=gain,
            over_cut_paste=gains.get(CUT_PASTE),
            arms=arms,
            defects=self.defects,
            normals=self.normals,
        )


def _arm(stages: list[Stage]) -> ArmResult:
    scores, folds = [], []
    for stage in stages:
        overall = [s for s in read_evaluation(stage.folder).scores if not s.defect_type and s.checkpoint == "last"]
        scores += [score.value for score in overall if score.metric == METRIC and score.value is not None]
        with np.load(next(stage.folder.glob(f"*/{PER_IMAGE}"))) as arrays:
            peaks, defective = arrays["peaks"], arrays["defective"]
        folds.append(FoldScores(defects=peaks[defective], good=peaks[~defective]))
    if len(folds[0].good) < MIN_GOOD_IMAGES:
        return ArmResult(pixel_ap=scores)
    return ArmResult(pixel_ap=scores, **vars(count_rejects(folds)))


def deal(defects: list[CheckedPhoto], folds: int) -> list[list[CheckedPhoto]]:
    """Scenes in turn, type by type, so that each fold has its share of every type. Identical images count once."""
    distinct = list({item.image_digest: item for item in defects}.values())
    groups = sorted(scenes(distinct), key=lambda scene: scene[0].label)
    if len(groups) < MIN_FOLDS:
        raise UserError(f"--verify needs at least {MIN_FOLDS} distinct defect images, and there are {len(groups)}.")
    return [flatten(groups[k::folds]) for k in range(min(folds, len(groups)))]


def plan_verification(
    planner: Planner, cases: OwnCases, split: TrainingSplit, method: MethodSpec, count: int, redraws: int, folds: int
) -> Check:
    """The stages of the method and the controls in each fold. A test set beside a validation set is left alone."""
    setup, items = planner.setup, split.train + (split.val or split.test)
    dealt = deal([item for item in items if item.label != GOOD], max(MIN_FOLDS, folds))
    normals, test_normals = _split_good_images(split)
    segmenter, at_own_size = _segmenter(setup, flatten(dealt))
    if at_own_size and test_normals:
        test_normals = test_normals[: max(MIN_GOOD_IMAGES, int(MAX_NORMAL_PIXELS / np.prod(test_normals[0].size)))]
    controls = [spec for name in RIVALS for spec in method_specs(setup, name)]
    stages: dict[str, list[Stage]] = {}
    for fold, held_out in enumerate(dealt):
        known = flatten([other for other in dealt if other is not held_out])
        case = cases.case(Split(normals, known, test_normals, held_out), setup.request.first_seed + 1 + fold)
        for name, arm in {arm.label: arm for arm in (method, *controls)}.items():
            sets = planner.sets(case, arm, count, redraws)
            stages.setdefault(name, []).append(planner.evaluation(case, arm, sets, segmenter, ("real+synthetic",)))
    return Check(method=method.label, stages=stages, defects=sum(map(len, dealt)), normals=len(test_normals))


def _split_good_images(split: TrainingSplit) -> tuple[list[CheckedPhoto], list[CheckedPhoto]]:
    """As for the training set, so that the backbone is shared, unless that holds out too few for a threshold."""
    normals = [item for item in split.train if item.label == GOOD]
    held_out = [item for item in split.val or split.test if item.label == GOOD]
    if not held_out:
        normals, held_out = split_normals(normals)
    groups = scenes(normals)
    while len(held_out) < MIN_GOOD_IMAGES and len(groups) > 1:
        held_out = held_out + groups.pop()
    distinct = without_leaks(Split(flatten(groups), [], held_out, []))
    return distinct.normals, distinct.test_normals


def _segmenter(setup: Setup, defects: list[CheckedPhoto]) -> tuple[EvaluatorSpec, bool]:
    """The evaluator, and whether it works at the images' own size. It does if a defect would shrink to nothing."""
    config = SegmenterConfig(**evaluator_spec(setup, "segmenter").settings)
    smallest = min(item.defect_pixels * config.size**2 / np.prod(item.size) for item in defects)
    shrinks_away = smallest < MIN_JUDGED_AREA and any(max(item.size) > config.size for item in defects)
    if shrinks_away and "segmenter.size" not in setup.request.settings:
        return evaluator_spec(setup, "segmenter", {"segmenter.size": 0, "segmenter.crop": config.crop or 256}), True
    return evaluator_spec(setup, "segmenter"), not config.size
