"""A user's labelled images in, the same images and labels with synthetic defects out."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import count as count_up
from pathlib import Path, PurePosixPath

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, evaluator_spec, resolve
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import Case, choose_levels, read_dataset
from defectbench.benchmark.planning.destination import filling, require_outside, require_vacant
from defectbench.benchmark.workflows.generate import only_generator
from defectbench.benchmark.workflows.own_cases import OwnCases
from defectbench.benchmark.workflows.preview import write_preview
from defectbench.benchmark.workflows.session import by_title, failure_report, make_planner, run_goals
from defectbench.benchmark.workflows.verify import Verification, plan_verification
from defectbench.datasets.exports.boxes import has_model_made_mask
from defectbench.datasets.exports.formats.settle import listing
from defectbench.datasets.exports.training_split import TrainingSplit, training_split
from defectbench.datasets.exports.writers.examples import RealExample, SyntheticExample
from defectbench.datasets.exports.writers.training_set import check_format, class_ids, write_training_set
from defectbench.datasets.folders import fold
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Category
from defectbench.datasets.synthetic import drawn_for, missing_samples, read_sets, write_manifest
from defectbench.evaluators.contract import SHEET
from defectbench.methods.registry import MARK_PASTE
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import write_json
from defectbench.runtime.progress import current_job, say

REDRAWS = 5
PREVIEW = Path(".preview/index.html")
"""In a hidden folder, so that no trainer reads the sheet beside it as an image."""


@dataclass(frozen=True, kw_only=True)
class Augmented:
    """How many images were written."""

    real: int
    """To train on."""
    synthetic: int
    validation: int
    test: int
    dropped_by_type: dict[str, int]
    """Samples that found no place that fits, or showed no defect, even after being drawn again."""
    verification: Verification | None

    @property
    def dropped(self) -> int:
        return sum(self.dropped_by_type.values())


def augment(
    request: Request, count: int, format: str, to: Path | str, verify: bool = False, folds: int = 4
) -> Augmented:
    """Write the real images and `count` synthetic ones of each type to `to`."""
    to = Path(to).expanduser().resolve()
    check_format(format)
    require_vacant(to)
    setup = resolve(replace(request, methods=request.methods or (MARK_PASTE,)), with_controls=False)
    method = only_generator(setup)
    category, split = _read(setup, to)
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

    planner = make_planner(setup, [evaluator_spec(setup, "segmenter")] if verify else [])
    sets = planner.sets(case, method, count, REDRAWS)
    review = planner.evaluation(case, method, sets, evaluator_spec(setup, "diagnostics"))
    check = plan_verification(planner, cases, split, method, count, REDRAWS, folds) if verify else None
    if errors := run_goals(setup, [*sets, review, *(check.goals if check else [])]):
        raise failure_report(by_title(errors))

    real = [
        RealExample(item=item, picture=item.picture(levels), subset=subset)
        for subset, items in (("train", split.train), ("val", split.val), ("test", split.test))
        for item in items
    ]
    synthetic = list(_synthetic_examples(cases, case, split.train, sets, untyped))
    dropped_by_type = missing_samples([stage.folder for stage in sets], case.support.types, count)
    dropped = sum(dropped_by_type.values())
    if not synthetic:
        raise UserError(
            f"None of {method.label}'s {dropped} samples of {listing(case.support.types)} found a place that fits and "
            "showed a new defect, so nothing was written. Add good images that show the places where these defects "
            "lie, mark such places with --set data.allowed=MASK.png, or try another method."
        )
    verification = check.read() if check else None
    current_job.set("augment")
    with filling(to) as folder:
        entries = write_training_set([*real, *synthetic], ids, format, folder)
        about = {"method": method.label, "backbone": method.backbone, "preset": setup.preset, "format": format}
        write_manifest(folder, entries, **about, seed=case.seed, intensity_window=levels, dropped=dropped)
        files = [entry["image"] for entry in entries[len(real) :]]
        write_preview(folder / PREVIEW, f"{method.label} on {category.name}", dict(zip(files, synthetic, strict=True)))
        shutil.copyfile(review.folder / SHEET, folder / PREVIEW.with_name(SHEET))
        if verification:
            write_json(folder / "verification.json", asdict(verification))
    return Augmented(
        real=len(split.train),
        synthetic=len(synthetic),
        validation=len(split.val),
        test=len(split.test),
        dropped_by_type=dropped_by_type,
        verification=verification,
    )


def _read(setup: Setup, to: Path) -> tuple[Category, TrainingSplit]:
    dataset, items = read_dataset(setup, download=False)
    if len(dataset.categories) > 1:
        raise UserError(f"Choose one of the categories with --category: {', '.join(items)}.")
    (category,) = dataset.categories
    require_outside(to, "--to", category.root)
    if to in (setup.out, *setup.out.parents):
        raise UserError("--to must not hold the cache folder. Choose another --to or --out.")
    split = training_split(items[category.name])
    if not split.as_split().references:
        raise UserError(f"No defects are labelled in {category.root}. `defectbench data check` shows what was read.")
    for note in split.notes:
        say(note)
    return category, split


def _synthetic_examples(
    cases: OwnCases, case: Case, train: list[CheckedPhoto], sets: list[Stage], untyped: bool
) -> Iterator[SyntheticExample]:
    """Without a class for `untyped` marks, there are marks only in an export of one class, which they then have."""
    items = {item.name: item for item in train}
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
