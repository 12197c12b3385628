"""From the folds' scores to one decision."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from defectbench.benchmark.planning.stages.evaluate import read_evaluation
from defectbench.benchmark.results.statistics import ALPHA, HARMS, HELPS, MARGIN, Estimate, cross_validated_gain
from defectbench.benchmark.workflows.verify.folds import Fold
from defectbench.benchmark.workflows.verify.rejects import MIN_GOOD_IMAGES, FoldScores, Rate, count_rejects
from defectbench.evaluators.contract import PER_IMAGE
from defectbench.methods.registry import REAL_ONLY
from defectbench.runtime.errors import UserError

MIN_SCORE = 5
"""Below this in both arms, the model has learned too little to tell them apart."""

Decision = Literal["use", "skip", "undecided"]


@dataclass(frozen=True, kw_only=True)
class ClassResult:
    score: float | None
    missed: Rate | None


@dataclass(frozen=True, kw_only=True)
class ArmResult:
    scores: list[float]
    """For each fold."""
    classes: dict[str, ClassResult]
    missed_defects: int | None = None
    """None, like the next four, where there are too few good images to choose a threshold."""
    false_rejects: int | None = None
    missed: Rate | None = None
    rejected: Rate | None = None
    thresholds: list[float] | None = None


@dataclass(frozen=True, kw_only=True)
class Verification:
    method: str
    model: str
    metric: str
    decision: Decision
    reason: str
    best_guess: Decision
    probability: float
    """Roughly, that the true gain is above 0."""
    verdict: str
    over_real_only: Estimate
    arms: dict[str, ArmResult]
    defects: int
    normals: int
    """Held-out images, defective and good."""
    format_version: int = 3


def verification(folds: list[Fold], method: str, model: str, metric: str, shows_nothing: bool) -> Verification:
    """From the finished stages. `shows_nothing` says that no sample differs visibly from its background."""
    by_arm = {name: [_fold_scores(fold, name, metric) for fold in folds] for name in (method, REAL_ONLY)}
    arms = {name: _arm(folds, name, metric, scores) for name, scores in by_arm.items()}
    ours, real = (np.array(arm.scores) for arm in arms.values())
    decision, reason, gain, probability = decide(ours, real, shows_nothing)
    return Verification(
        method=method,
        model=model,
        metric=metric,
        decision=decision,
        reason=reason,
        best_guess=decision if decision != "undecided" else "use" if gain.mean > 0 else "skip",
        probability=probability,
        verdict=gain.verdict,
        over_real_only=gain,
        arms=arms,
        defects=sum(len(fold.defects) for fold in folds),
        normals=len(by_arm[REAL_ONLY][0].good),
    )


def decide(ours: np.ndarray, real: np.ndarray, shows_nothing: bool = False) -> tuple[Decision, str, Estimate, float]:
    """From both arms' scores in each fold. Also gives the reason, the gain, and the rough probability of a gain."""
    gain, df = cross_validated_gain(ours - real), len(ours) - 1
    assert gain.high is not None
    error = (gain.high - gain.mean) / stdtrit(df, 1 - ALPHA / 2)
    table: list[tuple[bool, Decision, str]] = [
        (shows_nothing and gain.verdict != HELPS, "skip", "the samples show no defect"),
        (max(ours.mean(), real.mean()) < MIN_SCORE, "undecided", "the model learned too little, with or without them"),
        (gain.verdict == HELPS, "use", "the samples help"),
        (gain.verdict == HARMS, "skip", "the samples harm"),
        (gain.high < MARGIN, "skip", f"any gain is below {MARGIN} points"),
        (real.mean() > 100 - MARGIN, "skip", "the real defects alone leave no room for a gain"),
        (True, "undecided", "luck could explain the difference"),
    ]
    decision, reason = next((decision, reason) for holds, decision, reason in table if holds)
    return decision, reason, gain, float(stdtr(df, gain.mean / max(error, 1e-9)))


def _arm(folds: list[Fold], name: str, metric: str, by_fold: list[FoldScores]) -> ArmResult:
    scores = defaultdict(list)
    for fold in folds:
        found = read_evaluation(fold.stages[name].folder).scores
        for score in (s for s in found if s.metric == metric and s.checkpoint == "last" and s.value is not None):
            scores[score.defect_type].append(score.value or 0.0)
    totals, good = Counter(label for fold in by_fold for label in fold.classes), len(by_fold[0].good)
    rejects = count_rejects(by_fold) if good >= MIN_GOOD_IMAGES else None
    classes = {
        label: ClassResult(
            score=float(np.mean(scores[label])) if scores[label] else None,
            missed=Rate.of(rejects.missed_classes[label], total) if rejects else None,
        )
        for label, total in sorted(totals.items())
    }
    if rejects is None:
        return ArmResult(scores=scores[""], classes=classes)
    return ArmResult(
        scores=scores[""],
        classes=classes,
        missed_defects=rejects.missed_defects,
        false_rejects=rejects.false_rejects,
        missed=Rate.of(rejects.missed_defects, totals.total()),
        rejected=Rate.of(rejects.false_rejects, good),
        thresholds=rejects.thresholds,
    )


def _fold_scores(fold: Fold, name: str, metric: str) -> FoldScores:
    """A segmenter scores a whole image by its peak. A detector scores each label, by the box that matches it."""
    paths = list(fold.stages[name].folder.glob(f"*/{PER_IMAGE}"))
    if not paths:
        raise UserError(f"In one fold of --verify, every sample of {name} was dropped. Add good images, and try again.")
    with np.load(paths[0]) as file:
        arrays, count = dict(file), len(fold.defects)
    if "peaks" in arrays:
        labels = [picture.label for picture in fold.defects]
        return FoldScores(defects=arrays["peaks"][:count], good=arrays["peaks"][count:], classes=labels)
    peaks = np.zeros(count + fold.normals)
    np.maximum.at(peaks, arrays["pred_image"].astype(int), arrays["conf"])
    hits = arrays["tp_m" if metric.startswith("mask") else "tp"][:, 0]
    confidences, labels = [], []
    for index, label in enumerate(fold.types):
        found, total = arrays["conf"][hits & (arrays["pred_cls"] == index)], int((arrays["target_cls"] == index).sum())
        confidences += [*found, *[0.0] * (total - len(found))]
        labels += [label] * total
    return FoldScores(defects=np.array(confidences), good=peaks[count:], classes=labels)
