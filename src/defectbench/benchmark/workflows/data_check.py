"""How a dataset is read and split, for its owner to confirm."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import category_seed, choose_levels, make_case, open_dataset
from defectbench.datasets.account import ACCOUNT, account
from defectbench.datasets.catalog import read_all, reading_notes
from defectbench.datasets.imaging.foreground import foreground, is_texture
from defectbench.datasets.imaging.images import IntensityRange
from defectbench.datasets.imaging.sheets import CELL, close_up, outlined, whole, write_sheet
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD, Support
from defectbench.datasets.split import Split, benchmark_split, by_label, draw_shots
from defectbench.runtime.files import write_json
from defectbench.runtime.naming import file_name

SHOWN_PER_TYPE = 8
SHOWN_NORMALS = 12


@dataclass(frozen=True)
class Checked:
    dataset: str
    rows: list[dict[str, Any]]
    notes: list[str]
    problems: list[str]
    sheets: list[Path]


def check_data(request: Request, draw_sheets: bool) -> Checked:
    """Read and split the data as `bench` would, and train nothing."""
    setup = resolve(request, with_controls=False)
    dataset = open_dataset(setup, download=False)
    items, problems = read_all(dataset)
    splits = {
        c.name: benchmark_split(items[c.name], setup.protocol.split, c.reference_count) for c in dataset.categories
    }
    levels = choose_levels(list(splits.values()), setup.settings.data)
    notes = [f"16-bit images: {levels[0]} is black and {levels[1]} is white."] if levels else []
    notes += reading_notes(dataset, items)
    categories = {category.name: category for category in dataset.categories}
    rows, sheets = [], []
    for name, split in splits.items():
        references = (
            draw_shots(split.references, request.shots[0], category_seed(name, request.first_seed))
            if request.shots
            else split.references
        )
        roles = {item.name: "support" for item in split.normals + references} | {
            item.name: "test" for item in split.test
        }
        for item in items[name]:
            where = {"category": name, "image": item.name, "label": item.label, "role": roles.get(item.name, "unused")}
            rows.append(where | {"width": item.size[1], "height": item.size[0], "defect_pixels": item.defect_pixels})
        notes += [f"{name}: {note}" for note in split.notes]
        if not split.normals:
            notes.append(
                f"{name} has no good images. `augment` will use the free areas of labelled ones. "
                "`bench` needs some: name a folder of them with --set data.normals=DIR."
            )
        folder = setup.out / "sheets" / file_name(dataset.name.partition(" (")[0]) / file_name(name)
        if draw_sheets and categories[name].other_files is not None:
            write_json(folder / ACCOUNT, asdict(account(categories[name], items[name])))
            notes.append(f"Every file of {name} is listed in {folder / ACCOUNT}")
        if draw_sheets and by_label(items[name]):
            sheets.append(folder / "labels.png")
            _overlay_sheet(sheets[-1], name, items[name], levels)
        if draw_sheets and split.support:
            shown = Split(split.normals or split.references, [], [], [])
            support = make_case(categories[name], shown, setup.settings.data, levels, request.first_seed).support
            kind = "a surface" if is_texture(support) else "one or more objects on a background"
            notes.append(f"{name} is taken for {kind}. If that is wrong, set data.kind or data.allowed.")
            sheets.append(folder / "foreground.png")
            _foreground_sheet(sheets[-1], support, kind)
    return Checked(dataset.name, rows, notes, problems, sheets)


def _overlay_sheet(path: Path, category: str, items: list[CheckedPhoto], levels: IntensityRange | None) -> None:
    tiles = []
    for label, own in by_label(items).items():
        for item in own[: 2 if label == GOOD else SHOWN_PER_TYPE]:
            picture = item.picture(levels)
            mask = picture.mask()
            near = close_up(mask if mask.any() else ~mask)
            tile = np.hstack([whole(picture.image(), mask), outlined(near.image(picture.image()), near.mask(mask))])
            tiles.append((f"{label}: {Path(item.name).name}", tile))
    write_sheet(path, f"{category}: the frame and a close-up, with the labels outlined", tiles, 4)


def _foreground_sheet(path: Path, support: Support, kind: str) -> None:
    step = max(1, len(support.normals) // SHOWN_NORMALS)
    tiles = []
    for picture in support.normals[::step][:SHOWN_NORMALS]:
        allowed, image = foreground(support, picture), picture.image()
        image[~allowed] = image[~allowed] // 2 + np.array([0, 60, 110], np.uint8)
        tiles.append((Path(picture.name).name, whole(image, allowed, 2 * CELL)))
    write_sheet(path, f"{support.category}, taken for {kind}: the blue areas are background", tiles, 4)
