"""From a dataset's name or path to its categories, read and checked."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from defectbench.datasets import demo
from defectbench.datasets.account import account
from defectbench.datasets.exports import reading
from defectbench.datasets.exports.formats.goodness import OTHER_CLASSES
from defectbench.datasets.folders import files, fold, subfolders
from defectbench.datasets.groups import grouped
from defectbench.datasets.inspection import CheckedPhoto, inspect_category
from defectbench.datasets.public import mvtec, vials
from defectbench.datasets.public.sources import DATASETS, SOURCES
from defectbench.datasets.records import Category, Declarations, Photo
from defectbench.runtime.errors import UserError, unknown

DEFAULT_DATA = Path("data")


@dataclass(frozen=True)
class Dataset:
    name: str
    """As results show it."""
    categories: list[Category]
    group: str = ""
    """The pattern of `data.group`."""


def find_dataset(
    name: str,
    data: Path | None,
    cache: Path,
    categories: Sequence[str] = (),
    declared: Declarations | None = None,
    download: bool = False,
) -> Dataset:
    """`cache` is where the rendered demo goes. With `download`, a public dataset that is not in `data/` is fetched."""
    declared = declared or Declarations()
    if fold(name) == "demo":
        dataset = Dataset("demo (rendered)", demo.load(cache.resolve()))
    elif fold(name) in SOURCES:
        dataset = _public(fold(name), data, download)
    elif (path := Path(name).expanduser().resolve()).exists():
        dataset = Dataset((path if path.is_dir() else path.parent).name, reading.load(path, declared))
    else:
        raise UserError(
            f"{unknown('dataset', name, DATASETS)} A path to your own data will do too, but {path} does not exist."
        )
    known = {fold(category.name): category for category in dataset.categories}
    for wanted in categories:
        if fold(wanted) not in known:
            raise unknown("category", wanted, [category.name for category in dataset.categories])
    chosen = [known[key] for key in dict.fromkeys(map(fold, categories))] or dataset.categories
    if declared.defects:
        _keep_defects(chosen, declared.defects)
    if declared.normals:
        _add_normals(chosen, Path(declared.normals).expanduser().resolve())
    return Dataset(dataset.name, chosen, declared.group)


def _public(name: str, data: Path | None, download: bool) -> Dataset:
    from defectbench.datasets.public.fetch import UNFINISHED, fetch

    root = (data or DEFAULT_DATA / name).expanduser().resolve()
    # A folder that the user named and that is missing is more likely a slip than a wish for gigabytes.
    if download and (data is None or root.is_dir()) and (not subfolders(root) or (root / UNFINISHED).exists()):
        fetch(name, root)
    loader = importlib.import_module(f"defectbench.datasets.public.{name}")
    for folder in [root, *subfolders(root)] if root.is_dir() else []:  # an archive may add a level
        if found := loader.load(folder):
            return Dataset("vials (MVTec AD 2)" if name == "vials" else name, found)
    if name == "vials" and subfolders(root):
        found = reading.load(root, Declarations())
        types = {region.label.upper() for category in found for s in category.photos for region in s.regions}
        if types != vials.PAPER_TYPES:
            raise UserError(
                f"{root} is neither MVTec AD 2's vial folder nor the paper's set with the types "
                f"{', '.join(sorted(vials.PAPER_TYPES))}. For your own vials use --dataset {root}."
            )
        return Dataset("vials (the paper's set)", found)
    if mvtec.find_categories(root):
        raise UserError(
            f"{root} is not {SOURCES[name].title} as published, but in MVTec's layout. Use --dataset {root}"
        )
    raise UserError(
        f"{SOURCES[name].title} was not found in {root}. Give its folder with --data (DATA= for make), "
        f"or download it with: defectbench data fetch {name}"
    )


def _keep_defects(categories: list[Category], names: tuple[str, ...]) -> None:
    """Other classes keep their labels, and make no image defective."""
    photos = [photo for category in categories for photo in category.photos]
    known = {region.label for photo in photos for region in photo.regions + photo.other_regions}
    known |= {name for category in categories for name in category.classes.names.values()}
    wanted = set(map(fold, names))
    if missing := wanted - set(map(fold, known)):
        raise unknown("class in data.defects", min(missing), sorted(known))
    for category in categories:
        for index, photo in enumerate(category.photos):
            if others := tuple(region for region in photo.regions if fold(region.label) not in wanted):
                kept = tuple(region for region in photo.regions if fold(region.label) in wanted)
                category.photos[index] = replace(photo, regions=kept, other_regions=others, good_because=OTHER_CLASSES)


def _add_normals(categories: list[Category], folder: Path) -> None:
    if len(categories) > 1:
        raise UserError("data.normals belongs to one category. Choose it with --category.")
    if not (paths := files(folder)):
        raise UserError(f"data.normals names {folder}, which holds no images.")
    (category,) = categories
    photos, others = {photo.path: photo for photo in category.photos}, category.other_files or {}
    has_photographs = any(path in photos for path in paths)
    for path in paths:
        if path in others and has_photographs:  # a mask or a plot among them
            continue
        photo = photos.get(path) or Photo(path, doubt="silence")
        # The user's word outranks a name only in the very folder that it is about, and never a label.
        if photo.doubt == "silence" or (photo.doubt == "name" and path.parent == folder):
            photos[path] = replace(photo, doubt="", unused="", good_because="data.normals says so")
            others.pop(path, None)
    category.photos = list(photos.values())


def read_all(dataset: Dataset) -> tuple[dict[str, list[CheckedPhoto]], list[str]]:
    """Each category's sound images, and a line for every fault."""
    items, problems = {}, []
    for category in dataset.categories:
        sound, found = inspect_category(category)
        # A benchmark in MVTec's layout keeps the split that its file names give.
        items[category.name] = grouped(sound, dataset.group, by_looks=category.is_export)
        problems += [f"{category.name}/{line}" for line in found]
    return items, problems


def reading_notes(dataset: Dataset, items: dict[str, list[CheckedPhoto]]) -> list[str]:
    """The account of the user's own data, and what was decided while reading."""
    notes = []
    for category in dataset.categories:
        own = [] if category.other_files is None else account(category, items[category.name]).lines()
        notes += [f"{category.name}: " * (len(dataset.categories) > 1) + note for note in own + category.notes]
    return notes


def problem_report(problems: list[str]) -> UserError:
    """One message that lists every faulty file."""
    lines = "".join(f"\n  {line}" for line in problems)
    return UserError(
        f"The data has {len(problems)} problem{'s' * (len(problems) > 1)}. Mend or remove these files:{lines}"
    )
