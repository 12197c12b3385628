"""One method's synthetic set, as the benchmark would make it, in a folder of the user's."""

import shutil
from dataclasses import replace
from pathlib import Path

from defectbench.benchmark.config.components import MethodSpec
from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.benchmark.planning.destination import filling, require_outside, require_vacant
from defectbench.benchmark.workflows.session import by_title, failure_report, make_planner, run_goals, say_dropped
from defectbench.datasets.synthetic import read_manifest, write_manifest
from defectbench.runtime.errors import UserError


def only_generator(setup: Setup) -> MethodSpec:
    """The one method of a command that writes samples."""
    if len(setup.methods) != 1 or (setup.methods[0].target is None and not setup.methods[0].parts):
        raise UserError("Give --method one method that makes samples, such as mark-paste, magic, tfidg or aliaug.")
    return setup.methods[0]


def generate(request: Request, count: int | None, to: Path | str) -> int:
    """Write `count` samples of each type for the request's first seed. Returns how many were written."""
    to = Path(to).expanduser().resolve()
    if count is not None and count < 1:
        raise UserError(f"The count must be at least 1, not {count}.")
    require_vacant(to)
    if len(request.shots) > 1:
        raise UserError("generate makes one set, so --shots takes one number.")
    setup = resolve(replace(request, seeds=1), with_controls=False)
    method = only_generator(setup)
    dataset, cases = benchmark_cases(setup, download=True)
    for category in dataset.categories:
        require_outside(to, "--to", category.root)
    planner = make_planner(setup, ())
    count = count or setup.settings.run.count
    by_case = [planner.sets(case, method, count) for case in cases]
    sets = [stage for own in by_case for stage in own]
    if errors := run_goals(setup, sets):
        raise failure_report(by_title(errors))
    for case, own in zip(cases, by_case, strict=True):
        say_dropped(case, method, own, count)

    entries = []
    with filling(to) as folder:
        for stage in sets:
            for entry in read_manifest(stage.folder)["samples"]:
                entries.append({key: value for key, value in entry.items() if key != "unclipped"})
                for name in (entry["image"], entry["mask"]):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(stage.folder / name, folder / name)
        about = {"dataset": dataset.name, "method": method.label, "backbone": method.backbone}
        about |= {"preset": setup.preset, "protocol": request.protocol}
        write_manifest(
            folder, entries, **about, shots=cases[0].shots, seed=request.first_seed, intensity_window=cases[0].levels
        )
    return len(entries)
