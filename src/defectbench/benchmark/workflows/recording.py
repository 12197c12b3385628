"""Turns a job's finished stages into records, and puts its pictures where people look."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from defectbench.benchmark.config.components import Component, EvaluatorSpec
from defectbench.benchmark.config.settings import dump, flatten
from defectbench.benchmark.engine.scheduler import in_order
from defectbench.benchmark.engine.store import Receipt, Stage
from defectbench.benchmark.planning import identity
from defectbench.benchmark.planning.outside_sets import provenance
from defectbench.benchmark.planning.planner import Job, Planner
from defectbench.benchmark.planning.stages.evaluate import read_evaluation
from defectbench.benchmark.planning.stages.fit import Fit
from defectbench.benchmark.planning.stages.generate import TIMING, Generate
from defectbench.benchmark.results.records import Record, StoredScore, pack
from defectbench.datasets.catalog import Dataset
from defectbench.datasets.synthetic import read_manifest
from defectbench.evaluators.contract import SHEET
from defectbench.runtime.files import atomic, read_json
from defectbench.runtime.hashing import digest
from defectbench.runtime.naming import file_name


class Recorder:
    def __init__(self, planner: Planner, dataset: Dataset) -> None:
        self.setup, self.found, self.dataset = planner.setup, planner.found, dataset
        # Named now: a plug-in's files may be edited while the run goes on.
        self.versions = {m.label: identity.method_version(m, self.found) for m in self.setup.methods}
        evaluators = self.setup.evaluators + self.setup.sample_evaluators
        self.judges = {e.name: identity.judge_id(self.setup, e, self.found) for e in evaluators}

    def records(self, job: Job, errors: dict[Stage, str]) -> Iterator[Record]:
        """One for each of the job's evaluators. Where a stage failed, it holds the error and no scores."""
        for evaluator, stage in job.evaluations:
            record = self._named(job, evaluator)
            if stage in errors:
                yield replace(record, error=next(errors[failed] for failed in in_order([stage]) if failed in errors))
                continue
            record = self._scored(record, evaluator, stage)
            # What the samples cost is told once, by the evaluator that runs on every set.
            yield self._with_making(record, job) if evaluator in self.setup.sample_evaluators[:1] else record

    def _named(self, job: Job, evaluator: EvaluatorSpec) -> Record:
        setup, case, method = self.setup, job.case, job.method
        name: dict[str, Any] = {
            "dataset": self.dataset.name,
            "data_id": case.data_id,
            "category": case.support.category,
            "preset": setup.preset,
            "protocol": setup.request.protocol,
            "protocol_id": identity.protocol_id(setup),
            "shots": case.shots,
            "seed": case.seed,
            "family": method.name,
            "method_version": self.versions[method.label],
        }
        general = {"run": dump(setup.settings.run), "data": dump(setup.settings.data)}
        general["intensity_window"] = list(case.levels) if case.levels else None  # type: ignore[assignment]
        return Record(
            **name,
            run=digest(name),
            method=method.label,
            backbone=method.backbone,
            evaluator=evaluator.name,
            judge=self.judges[evaluator.name],
            metrics=evaluator.metrics,
            model=evaluator.model,
            provenance=self._provenance(job),
            references=dict(Counter(picture.label for picture in case.support.references)),
            parameters=dict(flatten(general)) | self._parameters(evaluator),
        )

    @staticmethod
    def _provenance(job: Job) -> str:
        """Of a mixture, that of the part about which least is known."""
        found = [provenance(m.folder, job.case, m.settings["references"]) for m in job.method.members if m.folder]
        return next((word for word in ("unknown", "declared", "manifest") if word in found), "")

    def _parameters(self, component: Component) -> dict[str, Any]:
        parameters = dict(flatten(component.settings, f"{component.name}."))
        parameters[f"version.{component.name}"] = component.version
        for name, weights in component.weights.items():
            parameters[f"weights.{name}"] = f"{weights.source}@{self.found[weights].revision}"
        return parameters

    def _scored(self, record: Record, evaluator: EvaluatorSpec, stage: Stage) -> Record:
        evaluation, receipt = read_evaluation(stage.folder), stage.receipt()
        assert receipt is not None
        folder = Path("sheets", file_name(self.dataset.name.partition(" (")[0]), file_name(record.category))
        stem = f"{file_name(record.method)}-seed{record.seed}-{record.run[:6]}"
        figures = {
            title: self._copied(stage.folder / name, folder / "report" / f"{stem}-{record.judge}-{file_name(name)}")
            for name, title in evaluator.figures.items()
        }
        return replace(
            record,
            scores=tuple(StoredScore(**vars(score)) for score in evaluation.scores),
            resamples={
                training: {metric: pack(values) for metric, values in by_metric.items()}
                for training, by_metric in evaluation.resamples.items()
            },
            resampling_df=evaluation.resampling_df,
            finished=receipt.finished,
            environment=receipt.environment,
            costs=_peaks([receipt]) | {f"seconds_{evaluator.name}": receipt.seconds},
            losses=_losses(stage),
            sheet=self._copied(stage.folder / SHEET, folder / f"{stem}.png"),
            figures={title: path for title, path in figures.items() if path},
        )

    def _copied(self, source: Path, target: Path) -> str:
        """`target`, which is below the output folder; or nothing if the evaluator drew no such picture."""
        if not source.is_file():
            return ""
        with atomic(self.setup.out / target) as temporary:
            shutil.copyfile(source, temporary)
        return target.as_posix()

    def _with_making(self, record: Record, job: Job) -> Record:
        """With the method's settings, and the costs, losses and machine of the stages that made its samples."""
        stages = in_order(job.sets)
        parameters = dict(record.parameters)
        for member in job.method.members:
            parameters |= self._parameters(member)
            if member.trained_backbone:
                parameters |= self._parameters(member.trained_backbone)
        receipt = job.sets[0].receipt()
        return replace(
            record,
            parameters=parameters,
            environment=receipt.environment if receipt else record.environment,
            costs=_costs_of_making(stages),
            losses={name: curve for stage in stages for name, curve in _losses(stage).items()},
        )


def _peaks(receipts: list[Receipt]) -> dict[str, float]:
    """Of the host's memory and, if one was used, of the GPU's."""
    peaks = {"peak_gb": max((receipt.peak_bytes for receipt in receipts), default=0) / 1e9}
    on_gpu = max((receipt.peak_gpu_bytes for receipt in receipts), default=0)
    return peaks | ({"peak_gpu_gb": on_gpu / 1e9} if on_gpu else {})


def _costs_of_making(stages: list[Stage]) -> dict[str, float]:
    receipts = {stage: receipt for stage in stages if (receipt := stage.receipt())}
    costs = _peaks(list(receipts.values()))
    sampling_seconds, images = 0.0, 0
    for stage, receipt in receipts.items():
        costs[f"seconds_{stage.kind}"] = costs.get(f"seconds_{stage.kind}", 0.0) + receipt.seconds
        if isinstance(stage.work, Generate):
            sampling_seconds += read_json(stage.folder / TIMING)["seconds"]
            images += len(read_manifest(stage.folder)["samples"])
    if images:
        costs["seconds_per_image"] = sampling_seconds / images
    return costs


def _losses(stage: Stage) -> dict[str, list[list[float]]]:
    """Each training's curves as (step, loss), to four digits."""
    owner = [stage.kind]
    if isinstance(stage.work, Fit) and stage.work.recipe.method.per_type:
        owner += stage.work.recipe.support.types
    receipt = stage.receipt()
    losses = {}
    for name, expected in receipt.files.items() if receipt else ():
        path = Path(name)
        if path.parent.name == "losses" and stage.holds(name, expected):
            prefix = "/".join([*(path.parts[:-2] or owner), path.stem])
            for term, curve in read_json(stage.folder / path).items():
                losses[f"{prefix}/{term}"] = [[step, float(f"{loss:.4g}")] for step, loss in curve]
    return losses
