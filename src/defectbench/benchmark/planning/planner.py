"""Turns methods and cases into stages, each keyed on its settings, its inputs' content and its code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from defectbench.benchmark.config.components import Component, EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.setup import Setup
from defectbench.benchmark.engine.reads import changed_files
from defectbench.benchmark.engine.sources import source_digest
from defectbench.benchmark.engine.store import Stage, Work
from defectbench.benchmark.planning.cases import Case
from defectbench.benchmark.planning.identity import files_in_settings, own_code, settings_without_paths
from defectbench.benchmark.planning.outside_sets import read_outside_set
from defectbench.benchmark.planning.stages.backbone import TrainBackbone
from defectbench.benchmark.planning.stages.copy_set import CopySet
from defectbench.benchmark.planning.stages.evaluate import Evaluate, Prepare
from defectbench.benchmark.planning.stages.fit import Fit
from defectbench.benchmark.planning.stages.generate import Generate
from defectbench.benchmark.planning.stages.mix import Mix
from defectbench.benchmark.planning.stages.recipe import Recipe
from defectbench.benchmark.planning.weights import Found
from defectbench.datasets.picture import Picture, Support
from defectbench.evaluators.contract import Task
from defectbench.networks.hub import Weights
from defectbench.runtime.environment import library_versions
from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import derive_seed, digest

KINDS: dict[type, str] = {
    TrainBackbone: "backbone",
    Fit: "fit",
    Generate: "generate",
    CopySet: "copy_set",
    Mix: "mix",
    Prepare: "prepare",
    Evaluate: "evaluate",
}
URGENCY: dict[type, int] = {TrainBackbone: 4, Generate: 3, Fit: 2, Prepare: 1}
"""Long chains first; and a fit's samples before the next fit, so that large fits do not pile up."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """A method on a case: the stages that make its samples, and those that score them."""

    case: Case
    method: MethodSpec
    sets: list[Stage]
    evaluations: list[tuple[EvaluatorSpec, Stage]]

    @property
    def goals(self) -> list[Stage]:
        return [*self.sets, *(stage for _, stage in self.evaluations)]


class Planner:
    def __init__(self, setup: Setup, found: dict[Weights, Found]) -> None:
        self.setup, self.found = setup, found
        self._device = setup.hardware.choice
        self._source_digest = cache(source_digest)
        self._files: dict[str, list[Any]] = {}

    def job(self, case: Case, method: MethodSpec) -> Job:
        """All that `bench` does for one method on one case."""
        count = self.setup.settings.run.count
        sets = self.sets(case, method, count)
        typed_sets = sets if method.with_types() == method else self.sets(case, method.with_types(), count)
        evaluations = [
            (evaluator, self.evaluation(case, method, typed_sets if evaluator.needs_types else sets, evaluator))
            for evaluator in self.setup.evaluators + (self.setup.sample_evaluators if sets else ())
        ]
        return Job(case=case, method=method, sets=sets, evaluations=evaluations)

    def sets(self, case: Case, method: MethodSpec, count: int, redraws: int = 0) -> list[Stage]:
        """The stages that write the synthetic set. Nothing held out enters their keys or their work."""
        support = case.support
        if method.parts:
            return [self._mix(case, method, count, redraws)]
        if method.folder is not None:
            pictures = tuple(read_outside_set(method.folder, case, count, method.settings["references"]))
            work = CopySet(category=support.category, pictures=pictures)
            return [self._stage(work, f"read {method.label}, {case.title}", key=[support.category, _content(pictures)])]
        if method.target is None:
            return []
        weights = self._paths(method)
        backbone = []
        if method.trained_backbone:
            backbone.append(self._backbone(method.trained_backbone, support))
            weights["backbone"] = backbone[0].folder / "model"
        supports = [support]
        if method.per_type and method.typed:
            supports = [replace(support, references=tuple(support.of_type(name))) for name in support.types]
        stages = []
        for part in supports:
            recipe = Recipe(method=method, support=part, seed=case.draw_seed, weights=weights)
            title = f"{method.label}, {case.title}" + (f", {part.types[0]}" if method.per_type else "")
            if method.when_typed and method.with_types() == method:
                title += ", typed samples"
            stages.append(self._generate(recipe, title, count, redraws if method.redraws else 0, backbone))
        return stages

    def evaluation(
        self,
        case: Case,
        method: MethodSpec,
        sets: list[Stage],
        evaluator: EvaluatorSpec,
        trainings: tuple[str, ...] | None = None,
        as_boxes: bool = False,
    ) -> Stage:
        """The stage that scores `sets`, with the protocol's arms unless `trainings` names others."""
        protocol = self.setup.protocol
        trainings = (trainings or protocol.trainings) if sets else protocol.real_trainings
        task = Task(
            support=case.support,
            test_normals=case.test_normals,
            test_defects=case.test_defects,
            weights=self._paths(evaluator),
        )
        key = [settings_without_paths(evaluator), _support_key(case.support), _content(task.test)]
        needs = list(sets)
        if evaluator.prepares:
            title = f"prepare {evaluator.name}, {case.support.category}"
            needs.append(self._stage(Prepare(evaluator=evaluator, task=task), title, key=key, component=evaluator))
            task = replace(task, prepared=needs[-1].folder)
        task = replace(task, trainings=trainings, seed=derive_seed("judge", case.draw_seed))
        return self._stage(
            Evaluate(evaluator=evaluator, task=task, sets=tuple(stage.folder for stage in sets), as_boxes=as_boxes),
            f"{evaluator.name} {method.label}, {case.title}",
            key=[key, trainings, as_boxes, task.seed, [(picture.name, picture.scene) for picture in task.test]],
            needs=needs,
            component=evaluator,
        )

    def _mix(self, case: Case, method: MethodSpec, count: int, redraws: int) -> Stage:
        """From each part's whole set, which is then cached for that method alone too."""
        if count < len(method.parts):
            raise UserError(f"The mixture {method.label} needs a count of at least {len(method.parts)}.")
        sets = [self.sets(case, part, count, redraws) for part in method.parts]
        folders = tuple(tuple(stage.folder for stage in own) for own in sets)
        work = Mix(sets=folders, count=count, types=len(case.support.types))
        needs = [stage for own in sets for stage in own]
        return self._stage(work, f"mix {method.label}, {case.title}", key=[count, list(map(len, sets))], needs=needs)

    def _generate(self, recipe: Recipe, title: str, count: int, redraws: int, backbone: list[Stage]) -> Stage:
        method, support = recipe.method, recipe.support
        settings = settings_without_paths(method)
        key = [support.category, _support_key(support), recipe.seed]
        needs, fit_folder = list(backbone), None
        if method.fits:
            unread = (*method.sampling_only, "samples_per_batch")
            fit_settings = {name: value for name, value in settings.items() if name.partition(".")[0] not in unread}
            work = Fit(recipe=recipe)
            needs.append(self._stage(work, f"fit {title}", key=[key, fit_settings], needs=backbone, component=method))
            fit_folder = needs[-1].folder
        names_in_manifest = [picture.name for picture in support.normals + support.references]
        return self._stage(
            Generate(recipe=recipe, fit=fit_folder, count=count, redraws=redraws),
            f"generate {title}",
            key=[key, settings, count, redraws, names_in_manifest],
            needs=needs,
            component=method,
        )

    def _backbone(self, backbone: Component, support: Support) -> Stage:
        work, key = (
            TrainBackbone(backbone=backbone, normals=support.normals),
            [backbone.settings, _content(support.normals)],
        )
        return self._stage(work, f"backbone {support.category}", key=key, component=backbone)

    def _reads(self, component: Component | None) -> Path | None:
        """The log of the files that a plug-in has read."""
        if component is None or component.source is None:
            return None
        return self.setup.out / "store/reads" / f"{digest(component.name, component.source.files)}.jsonl"

    def _outside_files(self, component: Component) -> list[Any]:
        """All that a plug-in's results depend on besides its settings and weights."""
        name = digest(component.name, component.settings)
        if (log := self._reads(component)) and name not in self._files:
            self._files[name] = [own_code(component), files_in_settings(component), changed_files(log)]
        return self._files.get(name, [])

    def _paths(self, component: Component) -> dict[str, Path]:
        return {name: self.found[weights].path for name, weights in component.weights.items()}

    def _stage(
        self, work: Work, title: str, *, key: Any, needs: Sequence[Stage] = (), component: Component | None = None
    ) -> Stage:
        """`component` is the method or evaluator whose code and weights the work uses."""
        kind, roots = KINDS[type(work)], [type(work).__module__]
        if component is not None:
            assert component.target is not None
            roots += component.source.files if component.source else [component.target.module]
            found = {name: self.found[weights] for name, weights in component.weights.items()}
            weights = {name: [each.content, each.configs] for name, each in found.items()}
            key = [key, component.target.name, self._outside_files(component), weights]
        code = {root: self._source_digest(root) for root in roots}
        made_with = [list(code.values()), library_versions(), vars(self._device)]
        full_key = digest(kind, key, made_with, [need.key for need in needs])
        return Stage(
            kind=kind,
            key=full_key,
            title=title,
            folder=self.setup.out / "store" / kind / full_key,
            work=work,
            needs=tuple(needs),
            code=code,
            device=self._device,
            reads=self._reads(component),
            urgency=URGENCY.get(type(work), 0),
            intermediate=isinstance(work, Fit),
        )


def _content(pictures: Sequence[Picture]) -> str:
    return digest([(picture.label, picture.digest) for picture in pictures])


def _support_key(support: Support) -> list[Any]:
    allowed = support.allowed.digest if support.allowed else None
    instances = digest([repr((reference.drawn, reference.labelled)) for reference in support.references])
    return [_content(support.normals), _content(support.references), instances, support.texture, allowed]
