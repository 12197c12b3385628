"""From a dataset's name or path to its categories, read and checked."""

import importlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from defectbench.datasets import demo
from defectbench.datasets.exports import reading
from defectbench.datasets.exports.formats.settle import listing
from defectbench.datasets.folders import files, fold, subfolders
from defectbench.datasets.inspection import CheckedPhoto, inspect_category
from defectbench.datasets.public import vials
from defectbench.datasets.public.sources import DATASETS, SOURCES
from defectbench.datasets.records import Category, Photo
from defectbench.runtime.errors import UserError, unknown

DEFAULT_DATA = Path("data")


@dataclass(frozen=True)
class Dataset:
    name: str
    """As results show it."""
    categories: list[Category]


def find_dataset(
    name: str, data: Path | None, cache: Path, categories: Sequence[str] = (), normals: str = "", download: bool = False
) -> Dataset:
    """`cache` is where the rendered demo goes. With `download`, a public dataset that is not in `data/` is fetched."""
    if fold(name) == "demo":
        dataset = Dataset("demo (rendered)", demo.load(cache.resolve()))
    elif fold(name) in SOURCES:
        dataset = _public(fold(name), data, download)
    elif (path := Path(name).expanduser().resolve()).exists():
        dataset = Dataset((path if path.is_dir() else path.parent).name, reading.load(path))
    else:
        raise UserError(
            f"{unknown('dataset', name, DATASETS)} A path to your own data will do too, but {path} does not exist."
        )
    known = {fold(category.name): category for category in dataset.categories}
    for wanted in categories:
        if fold(wanted) not in known:
            raise unknown("category", wanted, [category.name for category in dataset.categories])
    chosen = [known[key] for key in dict.fromkeys(map(fold, categories))] or dataset.categories
    if normals:
        _add_normals(chosen, Path(normals).expanduser().resolve())
    return Dataset(dataset.name, chosen)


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
        found = reading.load(root)
        types = {region.label.upper() for category in found for s in category.photos for region in s.regions}
        if types != vials.PAPER_TYPES:
            raise UserError(
                f"{root} is neither MVTec AD 2's vial folder nor the paper's set with the types "
                f"{', '.join(sorted(vials.PAPER_TYPES))}. For your own vials use --dataset {root}."
            )
        return Dataset("vials (the paper's set)", found)
    raise UserError(
        f"{SOURCES[name].title} was not found in {root}. Give its folder with --data (DATA= for make), "
        f"or download it with: defectbench data fetch {name}"
    )


def _add_normals(categories: list[Category], folder: Path) -> None:
    if len(categories) > 1:
        raise UserError("data.normals belongs to one category. Choose it with --category.")
    if not (paths := files(folder)):
        raise UserError(f"data.normals names {folder}, which holds no images.")
    # The user's word settles what the export left open.
    photos = {photo.path: photo for photo in categories[0].photos}
    for path in paths:
        photo = photos.get(path, Photo(path))
        photos[path] = photo if photo.regions else replace(photo, unlabelled=False, unused="")
    categories[0].photos = list(photos.values())


def read_all(dataset: Dataset) -> tuple[dict[str, list[CheckedPhoto]], list[str]]:
    """Each category's sound images, and a line for every fault."""
    items, problems = {}, []
    for category in dataset.categories:
        items[category.name], found = inspect_category(category)
        problems += [f"{category.name}/{line}" for line in found]
    return items, problems


def reading_notes(dataset: Dataset, items: dict[str, list[CheckedPhoto]]) -> list[str]:
    """What was decided while reading, and the images of an export that are left out, by reason."""
    notes, left_out = [], defaultdict(list)
    for category in dataset.categories:
        notes += category.notes
        for item in items[category.name]:
            if category.is_export and item.photo.unused:
                left_out[item.photo.unused].append(item.name)
    return notes + [f"Left out, because {reason}: {listing(names)}" for reason, names in left_out.items()]


def problem_report(problems: list[str]) -> UserError:
    """One message that lists every faulty file."""
    lines = "".join(f"\n  {line}" for line in problems)
    return UserError(
        f"The data has {len(problems)} problem{'s' * (len(problems) > 1)}. Mend or remove these files:{lines}"
    )
