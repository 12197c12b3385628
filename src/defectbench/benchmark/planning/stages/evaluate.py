"""Scores one method's synthetic set with one evaluator, on the test images and on resamplings of them."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from defectbench.benchmark.config.components import EvaluatorSpec
from defectbench.datasets.picture import NO_TYPE, Picture, boxed
from defectbench.datasets.synthetic import as_picture, drawn_for, read_manifest
from defectbench.evaluators.contract import PER_IMAGE, Evaluator, Origin, Score, Task
from defectbench.evaluators.resampling import degrees_of_freedom, resample_counts
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json, write_json
from defectbench.runtime.hashing import derive_seed

RESULT = "scores.json"


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What an `Evaluate` stage leaves."""

    scores: list[Score]
    resamples: dict[str, dict[str, list[float]]]
    """For each training and metric, its value on each resampling of the test images."""
    resampling_df: int


def read_evaluation(folder: Path) -> Evaluation:
    """From the folder of a finished `Evaluate` stage."""
    content = read_json(folder / RESULT)
    return Evaluation(**content | {"scores": [Score(**score) for score in content["scores"]]})


@dataclass(frozen=True, kw_only=True)
class Prepare:
    """An evaluator's work on the real images, done once for all methods."""

    evaluator: EvaluatorSpec
    task: Task

    def run(self, folder: Path) -> None:
        self.evaluator.build().prepare(self.task, folder)


@dataclass(frozen=True, kw_only=True)
class Evaluate:
    evaluator: EvaluatorSpec
    task: Task
    """Without the samples, which are read from `sets`."""
    sets: tuple[Path, ...]
    as_boxes: bool = False
    """A sample's mask is the box that `augment` writes for it."""

    def run(self, folder: Path) -> None:
        evaluator = self.evaluator.build()
        given = list(self._samples())
        samples = [(picture, origin) for picture, origin in given if origin.typed or not evaluator.needs_types]
        if self.sets and not samples:
            main = max(self.evaluator.metrics, key=lambda metric: metric.priority)
            absent = [
                Score(main.name, None, reason="the samples have no type" if given else "every sample was dropped")
            ]
            write_json(folder / RESULT, asdict(Evaluation(scores=absent, resamples={}, resampling_df=0)))
            return
        task = replace(
            self.task,
            synthetic=tuple(picture for picture, _ in samples),
            origins=tuple(origin for _, origin in samples),
        )
        scores = [self._checked(score) for score in evaluator.evaluate(task, folder)]

        names = [picture.scene or picture.name for picture in task.test]
        scenes, labels = [names.index(name) for name in names], [picture.label for picture in task.test]
        # Seeded by the test images alone, so that every arm and seed gets the same resamplings.
        counts = resample_counts(scenes, labels, derive_seed([picture.digest for picture in task.test]))
        evaluation = Evaluation(
            scores=scores,
            resamples=_resample(evaluator, scores, counts, folder),
            resampling_df=degrees_of_freedom(scenes, labels),
        )
        write_json(folder / RESULT, asdict(evaluation))

    def _samples(self) -> Iterator[tuple[Picture, Origin]]:
        normals = {picture.name: picture for picture in self.task.normals}
        # An image with defects of several types is a reference for each of them.
        references = {(picture.name, picture.label): picture for picture in self.task.references}
        for root in self.sets:
            for entry in read_manifest(root)["samples"]:
                typed, unclipped = entry["type"] != NO_TYPE, None
                entry["type"] = drawn_for(entry, self.task.support.types)
                if "unclipped" in entry:
                    unclipped = as_picture(root, entry | {"mask": entry["unclipped"], "digest": entry["digest"] + "-u"})
                origin = Origin(
                    typed=typed,
                    normal=normals.get(entry.get("normal", "")),
                    reference=references.get((entry.get("reference", ""), entry["type"])),
                    unclipped=unclipped,
                )
                picture = as_picture(root, entry)
                yield boxed(picture, entry["box"]) if self.as_boxes and "box" in entry else picture, origin

    def _checked(self, score: Score) -> Score:
        name = self.evaluator.target.name
        if score.metric not in [metric.name for metric in self.evaluator.metrics]:
            raise UserError(f"{name}.evaluate returned '{score.metric}', which {name}.metrics does not declare.")
        if score.value is None:
            return score
        if not math.isfinite(score.value):
            raise UserError(f"{name}'s {score.metric} is {score.value}. An undefined score is None, with a reason.")
        return replace(score, value=float(score.value))


def _resample(
    evaluator: Evaluator, scores: list[Score], counts: np.ndarray, folder: Path
) -> dict[str, dict[str, list[float]]]:
    """Done here, so that a record holds all that a verdict needs and no table runs an evaluator's code."""
    resamples: dict[str, dict[str, list[float]]] = {}
    for score in scores:
        is_overall = score.value is not None and not score.defect_type and score.checkpoint == "last"
        if not is_overall or not (folder / score.training / PER_IMAGE).is_file():
            continue
        with np.load(folder / score.training / PER_IMAGE) as arrays:
            values = evaluator.rescore(dict(arrays), score.metric, counts)
        if values is None:
            continue
        if np.shape(values) != (len(counts),) or not np.isfinite(values).all():
            name = type(evaluator).__name__
            raise UserError(f"{name}.rescore must return one finite {score.metric} for each row of counts.")
        resamples.setdefault(score.training, {})[score.metric] = np.asarray(values, float).tolist()
    return resamples
