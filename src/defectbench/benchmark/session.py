"""What every command that runs stages does first and last: find the weights, say what is to come, and run it."""

import shutil
from collections import Counter
from collections.abc import Sequence

from defectbench.benchmark.plan import Planner
from defectbench.benchmark.request import Setup
from defectbench.benchmark.scheduler import execute, local_workers, pending
from defectbench.benchmark.slurm import slurm_workers
from defectbench.benchmark.store import Stage
from defectbench.benchmark.weights import all_weights, gather
from defectbench.runtime.errors import UserError
from defectbench.runtime.progress import say


def make_planner(setup: Setup, evaluators: tuple[str, ...], download: bool = True) -> Planner:
    needs = all_weights(setup, evaluators)
    downloads = [weights.source or weights.setting for weights in needs if not weights.on_disk()]
    say(f"Preset {setup.preset}, protocol {setup.request.protocol}. To download: {', '.join(downloads) or 'nothing'}.")
    return Planner(setup, gather(needs, download))


def run_goals(setup: Setup, goals: Sequence[Stage]) -> dict[Stage, str]:
    """The errors of the stages that did not finish."""
    stages = pending(goals)
    if not stages:
        say("Every job is cached.")
        return {}
    count, slurm = setup.request.workers, setup.request.executor == "slurm"
    workers = slurm_workers(count, setup.sections["slurm"], setup.out) if slurm else local_workers(count)
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(stage.kind for stage in stages).items())
    needed = disk_needed(stages, len(workers), setup.sections["run"].keep_models)
    say(
        f"{len(stages)} jobs to run ({kinds}), {len(workers)} at a time. They need about {needed / 1e9:.1f} GB of disk."
    )
    setup.out.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(setup.out).free):
        raise UserError(f"Only {free / 1e9:.1f} GB are free for {setup.out}. Free some space or choose another --out.")
    return execute(stages, workers, setup.sections["run"].keep_models)


def disk_needed(stages: Sequence[Stage], workers: int, keep_models: bool) -> float:
    """Bytes: PNGs at half their raw size, and full fine-tunes with the two checkpoints that overlap."""
    total, large = 0.0, []
    for stage in stages:
        recipe = stage.arguments.get("recipe")
        if recipe and stage.kind == "generate":
            height, width = recipe.support.normals[0].size
            total += stage.arguments["count"] * len(recipe.support.types) * height * width * 1.5
        elif recipe and recipe.config.get("lora_rank") == 0:
            large.append(sum(path.stat().st_size for path in recipe.weights["backbone"].glob("unet/*")))
        total += 20e6 if stage.kind in ("backbone", "fit", "prepare") else 1e6
    return total + 7 * sum(large[:workers]) + (sum(large) if keep_models else 0)


def failure_report(errors: dict[Stage, str]) -> UserError:
    lines = "".join(f"\n  {stage.title}: {error}" for stage, error in errors.items())
    return UserError(
        f"{len(errors)} job{'s' * (len(errors) > 1)} did not finish. The same command goes on from here.{lines}"
    )
