"""Makes a method's samples at `cpu`, and scores a model that is trained on them. Every job is cached."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, resolve
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import Case, benchmark_cases
from defectbench.benchmark.planning.stages.evaluate import read_evaluation
from defectbench.benchmark.workflows.session import by_title, failure_report, make_planner, run_goals
from defectbench.datasets.picture import Picture
from defectbench.datasets.synthetic import read_sets


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One method on one category with one seed."""

    setup: Setup
    case: Case
    sets: list[Stage]
    evaluation: Stage

    def samples(self) -> list[tuple[Picture, Picture]]:
        """Each with its normal image."""
        normals = {picture.name: picture for picture in self.case.support.normals}
        return [(picture, normals[entry["normal"]]) for entry, picture in read_sets([s.folder for s in self.sets])]

    def contrasts(self) -> np.ndarray:
        """Of each sample: the mean change of its normal image inside the mask, in grey levels."""
        return np.array([difference(sample, normal, sample.mask()) for sample, normal in self.samples()])

    def score(self) -> float:
        """The evaluator's main metric. NaN where it is undefined."""
        main = max(self.setup.evaluators[0].metrics, key=lambda metric: metric.priority).name
        scores = read_evaluation(self.evaluation.folder).scores
        value = next(score.value for score in scores if score.metric == main and not score.defect_type)
        return np.nan if value is None else value


def difference(one: Picture, other: Picture, mask: np.ndarray) -> float:
    """The mean absolute difference inside `mask`, in grey levels."""
    return float(np.abs(one.image()[mask].astype(float) - other.image()[mask]).mean())


def plan(
    method: str,
    settings: dict[str, object],
    folders: Sequence[Path],
    seeds: int,
    out: Path,
    training: str = "synthetic",
    **options: object,
) -> list[Trial]:
    """A trial for each seed on each folder, which is one category in MVTec AD's layout. `options` are `Request`'s."""
    trials = []
    for folder in folders:
        data = {"dataset": folder.parent, "categories": folder.name, "seeds": seeds, "evaluators": "segmenter"}
        request = Request(methods=method, settings=settings, preset="cpu", out=out, **data | options)
        setup = resolve(request, with_controls=False)
        planner, (spec,), (evaluator,) = make_planner(setup, setup.evaluators), setup.methods, setup.evaluators
        for case in benchmark_cases(setup, download=False)[1]:
            sets = planner.sets(case, spec, setup.settings.run.count)
            evaluation = planner.evaluation(case, spec, sets, evaluator, (training,))
            trials.append(Trial(setup=setup, case=case, sets=sets, evaluation=evaluation))
    return trials


def run(groups: Iterable[Sequence[Trial]]) -> None:
    """All their jobs, on all cores."""
    trials = sorted((trial for group in groups for trial in group), key=lambda trial: trial.case.title)
    if errors := run_goals(trials[0].setup, [stage for trial in trials for stage in (*trial.sets, trial.evaluation)]):
        raise failure_report(by_title(errors))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown."""
    print("", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), sep="\n")
