"""The `augment` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from defectbench.cli import options as o
from defectbench.methods.registry import MARK_PASTE

if TYPE_CHECKING:
    from defectbench.benchmark.workflows.verify import Verification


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
    made = augment(request, count, format.lower(), to, verify, folds)
    held_out = f"{made.validation} to validate" + (f", {made.test} to test" if made.test else "")
    print(f"Wrote {to}: {made.real} real and {made.synthetic} synthetic to train on, {held_out}.")
    for label, dropped in made.dropped_by_type.items():
        print(f"{label}: {dropped} of {count} samples found no place that fits, or showed no defect, and were dropped.")
    print(f"Look at every sample in {to / PREVIEW}")
    if made.verification:
        _print_verification(made.verification)


def _print_verification(check: "Verification") -> None:
    from defectbench.benchmark.results.display import number
    from defectbench.cli.terminal import print_table

    rows = []
    for name, arm in check.arms.items():
        errors = _share(arm.missed_defects, check.defects), _share(arm.false_rejects, check.normals)
        rows.append([name, f"{sum(arm.pixel_ap) / len(arm.pixel_ap):.1f}", *errors])
    note = (
        "A missed defect is a defective image that passes, and a false reject is a good image that does not. "
        "Each fold's threshold was chosen on the other folds, and gives missed defects and false alarms equal weight."
    )
    if check.arms[check.method].thresholds is None:
        note = "Missed defects and false rejects need a threshold, and there are too few good images to choose one."
    title = f"Cross-validation on {check.defects} real defective images and {check.normals} held-out good ones"
    print_table(title, ["trained with", "pixel AP", "missed defects", "false rejects"], rows, [note])
    print()
    for rival, gain in (("cut-paste", check.over_cut_paste), ("real-only", check.over_real_only)):
        if gain:
            detail = f"95% interval; {gain.verdict}"
            print(f"Gain over {rival}: {number(gain, signed=True)} ({detail})")
    print(f"Verdict: {check.verdict}\n{_advice(check)}")


def _share(count: int | None, total: int) -> str:
    return "-" if count is None else f"{count} of {total} ({count / total:.0%})"


def _advice(check: "Verification") -> str:
    from defectbench.benchmark.results.statistics import HARMS, HELPS, NO_GAIN

    if check.verdict == HARMS:
        return "Train without these samples, or try another method."
    if check.verdict == HELPS:
        if check.over_cut_paste is None or check.over_cut_paste.verdict == HELPS:
            return "Train with these samples."
        if check.over_cut_paste.verdict == HARMS:
            return "These samples help, but those of --method cut-paste help more. Train with those."
        return "Train with these samples. They are not shown to beat those of cut-paste, which is quicker."
    if check.verdict == NO_GAIN:
        return "These samples are not worth their time. Train without them, or try another method."
    return "Nothing shows that these samples help, nor that they harm."
