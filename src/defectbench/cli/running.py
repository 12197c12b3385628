"""The commands that train and generate."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from defectbench.cli import options as o

if TYPE_CHECKING:
    from defectbench.benchmark.workflows.bench import Results


def bench(
    method: Annotated[
        str, Option(help="all, names from `defectbench list`, A+B, FILE.py:Class or folder:DIR, separated by commas.")
    ] = "all",
    dataset: o.Dataset = "demo",
    data: o.Data = None,
    category: o.Category = "",
    preset: o.Preset = None,
    protocol: o.Protocol = "fewshot",
    shots: o.Shots = "",
    seeds: Annotated[int, Option(min=1, help="How many seeds. A verdict needs 3, and we recommend 5.")] = 1,
    seed: o.Seed = 0,
    settings: o.Set = None,
    sweep: Annotated[
        list[str] | None, Option(help="Run several values of a setting, like magic.sigma=0.1,0.3,1. May be repeated.")
    ] = None,
    evaluators: Annotated[
        str, Option(help="Names from `defectbench list`, or FILE.py:Class.", show_default="the protocol's")
    ] = "",
    ablations: Annotated[
        bool, Option("--ablations", help="Also run the rows of each paper's ablation tables.")
    ] = False,
    out: o.Out = o.RUNS,
    workers: o.Workers = None,
    executor: Annotated[str, Option(help="local or slurm.")] = "local",
    dry_run: Annotated[bool, Option("--dry-run", help="List the jobs and what is cached, and stop.")] = False,
) -> None:
    """Compare methods with the controls real-only and cut-paste."""
    from defectbench.benchmark.config.settings import parse_assignments
    from defectbench.benchmark.results.display import grids
    from defectbench.benchmark.workflows import bench as run
    from defectbench.benchmark.workflows.session import failure_report
    from defectbench.cli.terminal import print_grid

    selection = {"dataset": dataset, "data": data, "preset": preset, "protocol": protocol, "first_seed": seed}
    extent: dict[str, object] = {"seeds": seeds, "evaluators": evaluators, "ablations": ablations, "executor": executor}
    extent["sweep"] = parse_assignments(sweep or [], "--sweep")
    request = o.make_request(method, category, shots, settings, **selection, **extent, out=out, workers=workers)
    if dry_run:
        for title, runs in run.dry_run(request):
            print(f"{'to run' if runs else 'cached'}  {title}")
        return
    results = run.bench(request)
    for table in results.tables:
        for grid in grids(table):
            print_grid(grid)
    print(f"\nleaderboard.csv, scores.csv and sheets/ are in {results.out}")
    if results.errors:
        raise failure_report(results.errors)
    if request.sweep:
        _show_sweep(results, list(request.sweep))


def _show_sweep(results: "Results", settings: list[str]) -> None:
    from defectbench.benchmark.results.breakdown import break_down
    from defectbench.benchmark.results.breakdown_display import breakdown_grid
    from defectbench.benchmark.results.leaderboard import View
    from defectbench.benchmark.results.report import FIGURES, PAGE, write_report
    from defectbench.cli.terminal import print_grid

    breakdowns = [each for setting in settings for each in break_down(results.tables, View(by=setting))]
    for breakdown in breakdowns:
        print_grid(breakdown_grid(breakdown))
    write_report(results.tables, results.out, breakdowns=breakdowns)
    print(f"\nThis table as LaTeX and its chart are in {results.out / FIGURES}, and both are in {results.out / PAGE}")


def generate(
    method: o.OneMethod,
    to: o.To,
    count: Annotated[
        int | None, Option(min=1, help="Samples of each defect type.", show_default="the preset's")
    ] = None,
    dataset: o.Dataset = "demo",
    data: o.Data = None,
    category: o.Category = "",
    preset: o.Preset = None,
    protocol: o.Protocol = "fewshot",
    shots: o.Shots = "",
    seed: o.Seed = 0,
    settings: o.Set = None,
    out: o.Out = o.RUNS,
    workers: o.Workers = None,
) -> None:
    """Write one method's synthetic set, made from the benchmark's support images."""
    from defectbench.benchmark.workflows.generate import generate

    selection = {"dataset": dataset, "data": data, "preset": preset, "protocol": protocol, "first_seed": seed}
    request = o.make_request(method, category, shots, settings, **selection, out=out, workers=workers)
    print(f"Wrote {generate(request, count, to)} images and masks to {to}")
