"""The `augment` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from defectbench.cli import options as o
from defectbench.methods.registry import MARK_PASTE

if TYPE_CHECKING:
    from defectbench.benchmark.workflows.augment import Augmented
    from defectbench.benchmark.workflows.verify.decision import Verification
    from defectbench.benchmark.workflows.verify.rejects import Rate


def augment(
    path: Annotated[
        str, Argument(help="Your labelled images: COCO, YOLO, VOC, CVAT, Label Studio, LabelMe or mask images.")
    ],
    to: o.To,
    method: o.OneMethod = MARK_PASTE,
    count: Annotated[int, Option(min=1, help="Synthetic images of each defect type.")] = 50,
    format: Annotated[str, Option(help="yolo, yolo-seg, coco or mvtec.")] = "yolo",
    verify: Annotated[
        bool, Option("--verify", help="Also test, by cross-validation, whether the samples help.")
    ] = False,
    folds: Annotated[int, Option(min=3, help="For --verify. Each one fits the method again.")] = 4,
    exclude: Annotated[Path | None, Option(help="Leave out the samples that the preview page listed here.")] = None,
    category: o.Category = "",
    preset: o.Preset = None,
    seed: o.Seed = 0,
    settings: o.Set = None,
    out: o.Out = o.RUNS,
    workers: o.Workers = None,
) -> None:
    """Turn your labelled images into a training set with synthetic defects."""
    from defectbench.benchmark.workflows.augment import PREVIEW, augment

    request = o.make_request(
        method, category, "", settings, dataset=path, preset=preset, first_seed=seed, out=out, workers=workers
    )
    made = augment(request, count, format.lower(), to, verify, folds, exclude)
    _print_counts(made, count, to)
    if format.lower().startswith("yolo"):
        print(f"Train with imgsz={made.imgsz} or more, so that the smallest defect survives.")
    print(f"Look at every sample in {to / PREVIEW}")
    if made.verification:
        _print_verification(made.verification)


def _print_counts(made: "Augmented", count: int, to: Path) -> None:
    from defectbench.cli.terminal import print_table

    held_out = f"{made.validation} to validate" + (f", {made.test} to test" if made.test else "")
    title = f"Wrote {to}: {made.real} real and {made.synthetic} synthetic to train on, {held_out}."
    rows = [[label, *map(str, vars(counts).values())] for label, counts in made.classes.items()]
    print_table(title, ["images of", "real, to train on", "real, held out", "synthetic", "struck out"], rows)
    for label, dropped in made.dropped_by_type.items():
        print(f"{label}: {dropped} of {count} samples found no place that fits, or showed no defect, and were dropped.")


def _print_verification(check: "Verification") -> None:
    from defectbench.benchmark.results.display import number
    from defectbench.cli.terminal import print_table

    rows = [
        [label, name, "-" if own.score is None else f"{own.score:.1f}", _rate(own.missed), ""]
        for label in check.arms[check.method].classes
        for name, own in ((name, arm.classes[label]) for name, arm in check.arms.items())
    ]
    for name, arm in check.arms.items():
        rows.append(["all", name, f"{sum(arm.scores) / len(arm.scores):.1f}", _rate(arm.missed), _rate(arm.rejected)])
    note = (
        f"The model is {check.model}. A false reject is a good image that does not pass. In brackets are 95% "
        "intervals. Each fold's threshold was chosen on the other folds, and gives the two errors equal weight."
    )
    if check.arms[check.method].thresholds is None:
        note = (
            f"The model is {check.model}. There are too few good images to choose a threshold, and so to count errors."
        )
    title = f"Cross-validation on {check.defects} real defective images and {check.normals} held-out good ones"
    print_table(title, ["class", "trained with", check.metric, "missed defects", "false rejects"], rows, [note])
    print(f"\nGain in {check.metric} over real-only: {number(check.over_real_only, signed=True)} (95% interval)")
    print(f"Decision: {check.decision}, because {check.reason}.")
    if check.decision == "undecided":
        chance = 5 * round(20 * min(0.95, max(0.05, check.probability)))
        print(f"Best guess: {check.best_guess}. The chance that the samples help is roughly {chance}%.")


def _rate(rate: "Rate | None") -> str:
    return f"{rate.count} of {rate.total} ({rate.low:.0f} to {rate.high:.0f}%)" if rate else "-"
