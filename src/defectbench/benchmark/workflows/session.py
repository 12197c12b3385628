"""What every command that runs stages does first and last: find the weights, say what is to come, and run it."""

import shutil
from collections import Counter
from collections.abc import Sequence

from defectbench.benchmark.config.components import Component, EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.hardware import local_hardware
from defectbench.benchmark.config.setup import Setup
from defectbench.benchmark.engine.scheduler import Watcher, execute, local_workers, pending
from defectbench.benchmark.engine.slurm import slurm_workers
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import Case
from defectbench.benchmark.planning.estimates import disk_needed, time_needed
from defectbench.benchmark.planning.planner import Planner
from defectbench.benchmark.planning.weights import Found, check_backbone, gather, needed_weights
from defectbench.datasets.synthetic import missing_samples
from defectbench.networks.hub import Weights
from defectbench.runtime import memo
from defectbench.runtime.devices import NO_CUDA_ON_MACOS, NO_DRIVER, check_cuda
from defectbench.runtime.errors import UserError
from defectbench.runtime.progress import say


def make_planner(setup: Setup, evaluators: Sequence[EvaluatorSpec], download: bool = True) -> Planner:
    """With the weights of the setup's methods and of `evaluators` found."""
    return Planner(setup, find_weights(setup, [*setup.members, *evaluators], download))


def find_weights(setup: Setup, components: Sequence[Component], download: bool) -> dict[Weights, Found]:
    """Also says what the run will use."""
    if download:
        setup.require_hardware()
    needs = needed_weights(components)
    downloads = [weights.source or weights.setting for weights in needs if not weights.on_disk()]
    say(f"Preset {setup.preset}, protocol {setup.request.protocol}. To download: {', '.join(downloads) or 'nothing'}.")
    say(_hardware_note(setup))
    found = gather(needs, download)
    for component in components:
        if isinstance(component, MethodSpec):
            check_backbone(component, found)
    return found


def _hardware_note(setup: Setup) -> str:
    """A GPU that is there but not used, or not used for `fast`, must not pass in silence."""
    hardware, run = setup.hardware, setup.settings.run
    note = f"Device: {hardware.describe()}."
    if hardware.problem or setup.request.executor == "slurm" or run.device == "cpu":
        return f"{note} {hardware.problem}".strip()
    if (problem := check_cuda().problem) and problem not in (NO_DRIVER, NO_CUDA_ON_MACOS):
        return f"{note} A GPU is left unused, since {problem}."
    if hardware.gpus and setup.preset == "cpu" and setup.request.preset is None:
        return f"{note} {local_hardware('fast', run).problem}"
    return note


def run_goals(setup: Setup, goals: Sequence[Stage], watcher: Watcher | None = None) -> dict[Stage, str]:
    """The errors of the stages that did not finish."""
    memo.save(setup.out)
    stages = pending(goals)
    if not stages:
        say("Every job is cached.")
        return {}
    count, slurm = setup.request.workers, setup.request.executor == "slurm"
    cards = [gpu.id for gpu in setup.hardware.gpus]
    workers = slurm_workers(count, setup.settings.slurm, setup.out) if slurm else local_workers(count, cards)
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(stage.kind for stage in stages).items())
    needed = disk_needed(stages, len(workers), setup.settings.run.keep_models)
    say(f"{len(stages)} jobs to run ({kinds}), {len(workers)} at a time.")
    say(f"They need {time_needed(stages, len(workers), setup.preset)}, and {max(0.1, needed / 1e9):.1f} GB of disk.")
    setup.out.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(setup.out).free):
        raise UserError(f"Only {free / 1e9:.1f} GB are free for {setup.out}. Free some space or choose another --out.")
    return execute(stages, workers, setup.settings.run.keep_models, watcher)


def say_dropped(case: Case, method: MethodSpec, sets: Sequence[Stage], count: int) -> None:
    """A set that is smaller than was asked for must not pass in silence."""
    if method.folder is None and sets:
        for label, dropped in missing_samples([stage.folder for stage in sets], case.support.types, count).items():
            where = f"{method.label}, {case.title}, {label}"
            say(f"{where}: {dropped} of {count} samples found no place that fits, and were dropped.")


def by_title(errors: dict[Stage, str]) -> dict[str, str]:
    """The errors as users see them."""
    return {stage.title: error for stage, error in errors.items()}


def failure_report(errors: dict[str, str]) -> UserError:
    """One message for all the jobs that failed, from their errors by title."""
    jobs = "1 job" if len(errors) == 1 else f"{len(errors)} jobs"
    lines = "".join(f"\n  {title}: {error}" for title, error in errors.items())
    return UserError(f"{jobs} did not finish. The same command goes on from here.{lines}")
