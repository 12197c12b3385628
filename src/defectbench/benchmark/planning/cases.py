"""Reads the dataset and splits it: one case for each category, number of shots and seed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from defectbench.benchmark.config.settings import DataConfig
from defectbench.benchmark.config.setup import Setup
from defectbench.benchmark.planning.destination import require_outside
from defectbench.datasets.catalog import Dataset, find_dataset, problem_report, read_all, reading_notes
from defectbench.datasets.exports.boxes import with_defects_found
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.images import IntensityRange
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import Picture, Support, from_arrays
from defectbench.datasets.records import Category, Declarations
from defectbench.datasets.split import Split, benchmark_split, by_label, draw_shots, intensity_range
from defectbench.runtime import memo
from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import derive_seed, digest
from defectbench.runtime.naming import several
from defectbench.runtime.progress import say


@dataclass(frozen=True, kw_only=True)
class Case:
    """One category with one draw of its references."""

    support: Support
    test_normals: tuple[Picture, ...]
    test_defects: tuple[Picture, ...]
    seed: int
    """As the user gives it, and as tables show it."""
    draw_seed: int
    """From which the samples, the fits and the evaluators take their randomness."""
    shots: int | None = None
    data_id: str = ""
    levels: IntensityRange | None = None

    @property
    def title(self) -> str:
        return f"{self.support.category}{f', {self.shots}-shot' if self.shots else ''}, seed {self.seed}"


def open_dataset(setup: Setup, download: bool) -> Dataset:
    """Find the request's categories and their labels. No image is decoded."""
    request, data = setup.request, setup.settings.data
    declared = Declarations(normals=data.normals, defects=several(data.defects), group=data.group, masks=data.masks)
    if download:
        setup.require_hardware()
    dataset = find_dataset(request.dataset, request.data, setup.out / "store", request.categories, declared, download)
    for category in dataset.categories:
        require_outside(setup.out, "--out", category.root)
    return dataset


def read_dataset(setup: Setup, download: bool) -> tuple[Dataset, dict[str, list[CheckedPhoto]]]:
    """Decode every image once, and stop if any file is wrong."""
    dataset = open_dataset(setup, download)
    memo.load(setup.out)
    items, problems = read_all(dataset)
    if problems:
        raise problem_report(problems)
    for note in reading_notes(dataset, items):
        say(note)
    return dataset, items


def choose_levels(splits: list[Split], config: DataConfig) -> IntensityRange | None:
    """The 16-bit values that become 0 and 255, or None if every image has 8 bits."""
    if all(not item.extremes for split in splits for item in split.support + split.test):
        return None
    black, white = intensity_range(splits) or (0, 65535)
    levels = config.black or (0 if config.white else black), config.white or white
    if levels[0] >= levels[1]:
        raise UserError(f"data.black ({levels[0]}) must be below data.white ({levels[1]}).")
    return levels


def make_case(
    category: Category,
    split: Split,
    config: DataConfig,
    levels: IntensityRange | None,
    seed: int,
    shots: int | None = None,
    draw_seed: int | None = None,
) -> Case:
    """`draw_seed` is `seed` unless it is given."""
    draw_seed = seed if draw_seed is None else draw_seed
    if not split.normals:
        raise UserError(f"{category.name} has no good images. Name a folder of them with --set data.normals=DIR.")

    def pictures(items: Sequence[CheckedPhoto]) -> tuple[Picture, ...]:
        return tuple(item.picture(levels) for item in items)

    references = draw_shots(split.references, shots, draw_seed) if shots else split.references
    texture = {"auto": category.texture, "texture": True, "object": False}[config.kind]
    support = Support(category.name, pictures(split.normals), pictures(references), texture, _allowed(config, split))
    parts = [split.normals, split.references, split.test_normals, split.test_defects]
    content = [[(p.label, p.digest) for p in pictures(part)] for part in parts]
    kind = "auto" if texture is None else "texture" if texture else "object"
    data_id = digest(content, kind, support.allowed and support.allowed.digest)[:10]
    return Case(
        support=support,
        test_normals=pictures(split.test_normals),
        test_defects=pictures(split.test_defects),
        seed=seed,
        draw_seed=draw_seed,
        shots=shots,
        data_id=data_id,
        levels=levels,
    )


def _allowed(config: DataConfig, split: Split) -> Picture | None:
    if not config.allowed:
        return None
    try:
        mask = MaskFile(Path(config.allowed).expanduser()).draw((0, 0))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the allowed region {config.allowed}: {error}") from error
    if not mask.any():
        raise UserError(f"The allowed region {config.allowed} is empty. Paint it white where defects may go.")
    for item in split.normals:
        if abs(item.size[0] * mask.shape[1] / (item.size[1] * mask.shape[0]) - 1) > 0.02:
            raise UserError(
                f"The allowed region is {mask.shape[1]}×{mask.shape[0]}, which does not scale to "
                f"{item.name} at {item.size[1]}×{item.size[0]}. Draw it on one of the good images."
            )
    return from_arrays("allowed", "allowed", mask[..., None].astype("uint8"), mask)


def category_seed(category: str, seed: int) -> int:
    """A category's own seed, so that its luck is independent of the others'. Every library takes 31 bits."""
    return derive_seed("category", fold(category), seed) % 2**31


def benchmark_cases(setup: Setup, download: bool) -> tuple[Dataset, list[Case]]:
    """A case for each category, number of shots and seed of the request."""
    dataset, items = read_dataset(setup, download)
    request, config = setup.request, setup.settings.data
    splits = [benchmark_split(items[c.name], setup.protocol.split, c.reference_count) for c in dataset.categories]
    if levels := choose_levels(splits, config):
        say(f"16-bit images: {levels[0]} is black and {levels[1]} is white.")
    cases = []
    for category, split in zip(dataset.categories, splits, strict=True):
        for note in split.notes:
            say(f"{category.name}: {note}")
        if not split.test_defects:
            say(f"{category.name} is left out: no defect type has two distinct images.")
            continue
        split = replace(split, references=[with_defects_found(item, levels) for item in split.references])
        for shots in dict.fromkeys(request.shots) or [None]:
            for label, pool in by_label(split.references).items():
                if shots and len(pool) < shots:
                    say(f"{category.name}: '{label}' has {len(pool)} references, so {shots} shots use all of them.")
            for seed in range(request.first_seed, request.first_seed + request.seeds):
                cases.append(
                    make_case(category, split, config, levels, seed, shots, category_seed(category.name, seed))
                )
    if not cases:
        raise UserError("There is nothing to test on: a defect type needs at least two distinct images.")
    return dataset, cases
