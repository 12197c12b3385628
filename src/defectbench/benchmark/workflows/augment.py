"""A user's labelled images in, the same images and labels with synthetic defects out."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import count as count_up
from pathlib import Path, PurePosixPath

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, evaluator_spec, resolve
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import Case, choose_levels, read_dataset
from defectbench.benchmark.planning.destination import filling, require_outside, require_vacant
from defectbench.benchmark.planning.stages.evaluate import read_evaluation
from defectbench.benchmark.workflows.exclusions import excluded, read_exclusions
from defectbench.benchmark.workflows.generate import only_generator
from defectbench.benchmark.workflows.own_cases import OwnCases
from defectbench.benchmark.workflows.preview import write_preview
from defectbench.benchmark.workflows.session import by_title, failure_report, make_planner, run_goals
from defectbench.benchmark.workflows.verify.decision import Verification, verification
from defectbench.benchmark.workflows.verify.folds import MAX_FOLDS, METRICS, MIN_FOLDS, choose_model, plan_folds
from defectbench.datasets.account import account
from defectbench.datasets.exports.boxes import has_model_made_mask
from defectbench.datasets.exports.instances import surviving_size
from defectbench.datasets.exports.training_split import TrainingSplit, training_split
from defectbench.datasets.exports.writers.examples import ExportedExample, SyntheticExample
from defectbench.datasets.exports.writers.training_set import check_format, class_ids, write_training_set
from defectbench.datasets.folders import fold
from defectbench.datasets.groups import grouped
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Category
from defectbench.datasets.synthetic import drawn_for, missing_samples, read_sets, write_manifest
from defectbench.evaluators.contract import SHEET
from defectbench.methods.registry import MARK_PASTE
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import write_json
from defectbench.runtime.naming import listing
from defectbench.runtime.progress import current_job, say

REDRAWS = 5
MAX_COUNT = 10_000
USUAL_IMGSZ = 640
PREVIEW = Path(".preview/index.html")
"""In a hidden folder, so that no trainer reads the sheet beside it as an image."""


@dataclass(frozen=True, kw_only=True)
class ClassCount:
    """Images that show one class."""

    real: int
    held_out: int
    synthetic: int
    excluded: int


@dataclass(frozen=True, kw_only=True)
class Augmented:
    """How many images were written."""

    real: int
    """To train on."""
    synthetic: int
    validation: int
    test: int
    classes: dict[str, ClassCount]
    dropped_by_type: dict[str, int]
    """Samples that found no place that fits, or showed no defect, even after being drawn again."""
    imgsz: int
    """At which YOLO still sees the smallest defect."""
    verification: Verification | None

    @property
    def dropped(self) -> int:
        return sum(self.dropped_by_type.values())


def augment(
    request: Request,
    count: int,
    format: str,
    to: Path | str,
    verify: bool = False,
    folds: int = 4,
    exclude: Path | str | None = None,
) -> Augmented:
    """Write the real images and `count` synthetic ones of each type to `to`, less those that `exclude` lists."""
    to = Path(to).expanduser().resolve()
    _check_options(count, format, to, folds)
    exclusions = read_exclusions(Path(exclude).expanduser()) if exclude else []
    own = Path(request.dataset).expanduser()  # a folder called `demo` is the user's, not ours
    request = replace(request, dataset=str(own.resolve())) if own.exists() else request
    setup = resolve(replace(request, methods=request.methods or (MARK_PASTE,)), with_controls=False)
    method = only_generator(setup)
    category, items, split = _read(setup, to)
    untyped = not all(member.typed for member in method.members)
    ids = class_ids(category, format, untyped)
    if len({region.label for photo in category.photos for region in photo.regions}) > 1:
        method = method.with_types()
    if levels := choose_levels([split.as_split()], setup.settings.data):
        say(f"16-bit images: {levels[0]} is black and {levels[1]} is white.")
    cases = OwnCases(category, setup.settings.data, levels)
    case = cases.case(split.as_split(), request.first_seed)
    if any(has_model_made_mask(part) for item in split.as_split().references for part in cases.references(item)):
        say("The defect inside each box was outlined automatically, for the method to follow. Your boxes are kept.")
    imgsz = max(USUAL_IMGSZ, surviving_size([item for item in split.train + split.val if item.photo.regions]))

    model = choose_model(setup, format, split) if verify else None
    planner = make_planner(setup, [model] if model else [])
    sets = planner.sets(case, method, count, REDRAWS)
    review = planner.evaluation(case, method, sets, evaluator_spec(setup, "diagnostics"))
    planned = plan_folds(planner, cases, split, method, model, count, REDRAWS, folds) if model else []
    if errors := run_goals(setup, [*sets, review, *(stage for fold in planned for stage in fold.stages.values())]):
        raise failure_report(by_title(errors))

    made = list(_synthetic_examples(cases, case, items, sets, untyped))
    dropped_by_type = missing_samples([stage.folder for stage in sets], case.support.types, count)
    dropped = sum(dropped_by_type.values())
    if not made:
        raise UserError(
            f"None of {method.label}'s {dropped} samples of {listing(case.support.types)} found a place that fits and "
            "showed a new defect, so nothing was written. Add good images that show the places where these defects "
            "lie, mark such places with --set data.allowed=MASK.png, or try another method."
        )
    struck = excluded(made, exclusions)
    struck_names = {sample.name for sample in struck}
    synthetic = [sample for sample in made if sample.name not in struck_names]
    earlier = [item for item in items if item.photo.origin is not None]
    exported = [
        ExportedExample(item=item, picture=item.picture(levels), subset=subset)
        for subset, own_items in (("train", split.train + earlier), ("val", split.val), ("test", split.test))
        for item in own_items
    ]
    verified = None
    if model:
        invisible = [score.value for score in read_evaluation(review.folder).scores if score.metric == "invisible"]
        verified = verification(planned, method.label, model.model, METRICS[format], set(invisible) == {100})
    current_job.set("augment")
    with filling(to) as folder:
        entries = write_training_set([*exported, *synthetic], ids, format, folder)
        about = {"method": method.label, "backbone": method.backbone, "preset": setup.preset, "format": format}
        left_out = {"dropped": dropped, "excluded": len(struck), "left_out": account(category, items).left_out}
        write_manifest(folder, entries, **about, seed=case.seed, intensity_window=levels, **left_out)
        write_preview(folder / PREVIEW, f"{method.label} on {category.name}", synthetic, struck)
        shutil.copyfile(review.folder / SHEET, folder / PREVIEW.with_name(SHEET))
        if verified:
            write_json(folder / "verification.json", asdict(verified))
    return Augmented(
        real=len(split.train),
        synthetic=len(synthetic) + len(earlier),
        validation=len(split.val),
        test=len(split.test),
        classes=_class_counts(split, earlier, synthetic, struck),
        dropped_by_type=dropped_by_type,
        imgsz=imgsz,
        verification=verified,
    )


def _check_options(count: int, format: str, to: Path, folds: int) -> None:
    check_format(format)
    require_vacant(to)
    if not 1 <= count <= MAX_COUNT:
        raise UserError(f"The count must be from 1 to the limit of {MAX_COUNT:,}, not {count}.")
    if not MIN_FOLDS <= folds <= MAX_FOLDS:
        raise UserError(f"The folds must be from {MIN_FOLDS} to {MAX_FOLDS}, not {folds}.")


def _read(setup: Setup, to: Path) -> tuple[Category, list[CheckedPhoto], TrainingSplit]:
    dataset, by_category = read_dataset(setup, download=False)
    if len(dataset.categories) > 1:
        raise UserError(f"Choose one of the categories with --category: {', '.join(by_category)}.")
    (category,) = dataset.categories
    require_outside(to, "--to", category.root)
    if to in (setup.out, *setup.out.parents):
        raise UserError("--to must not hold the cache folder. Choose another --to or --out.")
    items = by_category[category.name]
    items = items if category.is_export else grouped(items, "", by_looks=True)
    split = training_split(items)
    if not split.as_split().references:
        raise UserError(f"No defects are labelled in {category.root}. `defectbench data check` shows what was read.")
    for note in split.notes:
        say(note)
    return category, items, split


def _class_counts(
    split: TrainingSplit, earlier: list[CheckedPhoto], samples: list[SyntheticExample], struck: list[SyntheticExample]
) -> dict[str, ClassCount]:
    def counted(items: list[CheckedPhoto]) -> Counter[str]:
        return Counter(label for item in items for label in {region.label for region in item.photo.regions})

    real, held_out = counted(split.train), counted(split.val + split.test)
    synthetic = counted(earlier) + Counter(sample.picture.label for sample in samples)
    left_out = Counter(sample.picture.label for sample in struck)
    return {
        label: ClassCount(
            real=real[label], held_out=held_out[label], synthetic=synthetic[label], excluded=left_out[label]
        )
        for label in sorted(real + held_out + synthetic + left_out)
    }


def _synthetic_examples(
    cases: OwnCases, case: Case, photos: list[CheckedPhoto], sets: list[Stage], untyped: bool
) -> Iterator[SyntheticExample]:
    """Without a class for `untyped` marks, there are marks only in an export of one class, which they then have."""
    items = {item.name: item for item in photos}
    normals = {picture.name: picture for picture in case.support.normals}
    taken = {fold(PurePosixPath(name).stem) for name in items}  # the export may be an earlier run's output
    stems = (stem for number in count_up() if (stem := f"synthetic_{number:05}") not in taken)
    for entry, picture in read_sets([stage.folder for stage in sets]):
        label = drawn_for(entry, case.support.types)
        (reference,) = [part for part in cases.references(items[entry["reference"]]) if part.label == label]
        yield SyntheticExample(
            picture=picture if untyped else replace(picture, label=label),
            name=PurePosixPath(f"{next(stems)}.png"),
            background=items[entry["normal"]],
            normal=normals[entry["normal"]],
            reference=reference.picture(cases.levels),
            from_model_made_mask=has_model_made_mask(reference),
            seed=entry["seed"],
            box=tuple(entry["box"]) if "box" in entry else None,
        )
