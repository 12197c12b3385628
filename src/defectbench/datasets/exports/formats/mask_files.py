"""Masks as image files: in a folder of their own or beside their images, binary or with a value for each class."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.class_lists import (
    COLOUR_LISTS,
    VALUE_TABLE,
    ClassLists,
    read_colours,
    read_pixel_values,
)
from defectbench.datasets.exports.formats.files import MASK_START, ExportFiles, shared_depth
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.folders import MASK_ENDING, fold
from defectbench.datasets.imaging.images import open_image
from defectbench.datasets.imaging.masks import (
    MAX_CLASS_ID,
    MaskFile,
    MaskReading,
    MaskValue,
    distinct_values,
    read_values,
)
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.inspection import UNREADABLE, describe_unreadable
from defectbench.datasets.records import UNTYPED, Classes, Region
from defectbench.runtime.errors import UserError

NAME = "masks"
VOID_INDEX, VOID_COLOUR = 255, 0xE0E0C0
"""Pascal VOC's mark for pixels of no class, such as an object's border."""


@dataclass(frozen=True)
class LabelMap:
    by_index: dict[int, str]
    by_colour: dict[int, str]
    numbered: bool


def read(findings: Findings, class_lists: ClassLists) -> None:
    """Add a statement for each mask file."""
    files, label_maps = findings.files, _label_maps(findings)
    if not files.masks:  # CVAT's VOC export lists its classes in the label map even without masks
        findings.add_names(name for label_map in label_maps.values() for name in label_map.by_index.values())
    embedded = {fold(said.image.stem): said.image for said in findings.statements if said.embedded}
    images = {mask: image for mask in files.masks if (image := _image_of(findings, mask, embedded))}
    instance_maps = {image: mask for mask, image in images.items() if _is_instance_map(files, mask)}
    with_class_map = {image for mask, image in images.items() if not _is_instance_map(files, mask)}
    regions: dict[Path, list[Region]] = {}
    reading = findings.declarations.masks
    findings.used |= {*images, *label_maps}
    for mask, image in images.items():
        if _is_instance_map(files, mask) and image in with_class_map:
            continue
        try:
            label_map = None if _is_instance_map(files, mask) else _label_map_for(mask, label_maps, class_lists)
            regions[mask] = _regions(mask, label_map, reading)
            if image in instance_maps:
                regions[mask] = [part for region in regions[mask] for part in _instances(region, instance_maps[image])]
        except UNREADABLE as error:
            findings.problems.append(
                f"{files.name(image)}: its mask {mask.name} is unreadable: {describe_unreadable(error)}"
            )
            findings.statements.append(Statement(image=image, source=mask, format=NAME, doubt="its mask is unreadable"))
            continue
        if label_map and (classes := Classes(label_map.by_index, label_map.numbered)) not in findings.class_lists:
            findings.class_lists.append(classes)

    by_folder = _folders_are_types(files, regions, images)
    marked = {region.label for said in findings.statements for region in said.regions}
    default_type = min(marked) if len(marked) == 1 else UNTYPED
    types = {mask: _folder_type(files, mask, images[mask], by_folder) or default_type for mask in regions}
    plain = [mask for mask, found in regions.items() if found == [Region("", MaskFile(mask, reading))]]
    are_untyped = not marked and len({types[mask] for mask in plain}) == 1
    if reading in ("classes", "instances") or (reading == "auto" and are_untyped):
        regions |= _by_value(plain, reading)
    for mask, found in regions.items():
        typed = tuple(region if region.label else Region(types[mask], region.source) for region in found)
        is_named = all(region.label for region in found)
        findings.statements.append(
            Statement(image=images[mask], source=mask, format=NAME, regions=typed, names_classes=is_named)
        )


def _by_value(masks: list[Path], reading: MaskReading) -> dict[Path, list[Region]]:
    """A region for each value, if masks without a label map hold more than defect and background."""
    found = {mask: values for mask in masks if (values := distinct_values(mask))}
    used = {value for values, _ in found.values() for value in values}
    if reading == "auto":
        # 1 and 255 are two tools' ways to write the same thing.
        if len(found) < len(masks) or len({1 if value == VOID_INDEX else value for value in used}) < 2:
            return {}
        if all(values == set(range(1, len(values) + 1)) for values, _ in found.values()):
            raise UserError(
                f"The masks have values from 1 to {max(used)}, which may number the classes or each image's defects. "
                "Say which, with --set data.masks=classes or --set data.masks=instances."
            )

    def region(mask: Path, value: int, by_colour: bool) -> Region:
        name = f"class_{value:06x}" if by_colour else f"class_{value}"
        return Region("" if reading == "instances" else name, MaskValue(mask, value, by_colour))

    void = {VOID_INDEX} if min(used, default=0) <= MAX_CLASS_ID else set()
    return {
        mask: [region(mask, value, by_colour) for value in sorted(values - void or values)]
        for mask, (values, by_colour) in found.items()
    }


def _image_of(findings: Findings, mask: Path, embedded: dict[str, Path]) -> Path | None:
    """`embedded` has the LabelMe files that hold their own image, by stem."""
    files = findings.files
    stem = fold(mask.stem)
    stems = [stem, MASK_ENDING.sub("", stem), *(MASK_START.sub(start, stem) for start in ("", "img_", "image_"))]
    if files.is_named_after_a_photograph(mask.parent):  # it holds that image's masks, as in MVTec LOCO
        stems = [mask.parent.name]
    found = next(filter(None, (files.owners(mask, each) for each in stems)), [])
    found = [image for image in found if fold(image.name) == fold(mask.stem)] or found
    found = found or [embedded[each] for each in stems if each in embedded][:1]
    if not found:
        findings.problems.append(f"{files.name(mask)}: no image has this name")
        return None
    return findings.one_image(found, mask.stem, mask)


def _label_maps(findings: Findings) -> dict[Path, LabelMap]:
    label_maps = {}
    for path in findings.files.texts:
        with findings.reading(path, "label map"):
            if fold(path.name) in COLOUR_LISTS and (colours := read_colours(path)):
                # In CVAT's grey masks, a pixel's value is the number of its class's line.
                label_maps[path] = LabelMap(dict(enumerate(colours.values())), colours, numbered=False)
            elif fold(path.name) == VALUE_TABLE and findings.files.masks:
                label_maps[path] = LabelMap(read_pixel_values(path), {}, numbered=True)
    return label_maps


def _label_map_for(mask: Path, label_maps: dict[Path, LabelMap], class_lists: ClassLists) -> LabelMap | None:
    if label_maps:
        return label_maps[max(label_maps, key=lambda path: shared_depth(path, mask))]
    names = class_lists.names_for(mask)
    # A list that does not start with the background numbers boxes, not pixels.
    return LabelMap(names, {}, numbered=True) if words.is_background(names.get(0, "")) else None


def _regions(mask: Path, label_map: LabelMap | None, reading: MaskReading) -> list[Region]:
    """A region for each class in the mask. Without a label map there is one, whose label is still empty."""
    if label_map is None:
        return [Region("", MaskFile(mask, reading))] if MaskFile(mask, reading).draw((0, 0)).any() else []
    with open_image(mask) as image:
        is_grey = image.mode in ("1", "L") or image.mode.startswith("I")
    by_colour = bool(label_map.by_colour) and not is_grey
    present = set(np.unique(read_values(mask, by_colour)).tolist())
    if label_map.by_colour and is_grey and not present <= {*label_map.by_index}:
        by_colour = {value * 0x010101 for value in present} <= {0, *label_map.by_colour}  # grey classes
        present = {value * 0x010101 for value in present} if by_colour else present
    names = label_map.by_colour if by_colour else label_map.by_index
    unknown = present - {0, *names}
    backgrounds = [value for value, name in names.items() if words.is_background(name)] or [0]
    defects = [name for value, name in names.items() if value not in backgrounds]
    if unknown == {255} and present <= {0, 255} and len(defects) == 1:  # a binary mask of the only class
        return [Region(defects[0], MaskFile(mask, reading))]
    if present - {0} != {VOID_INDEX}:
        unknown -= {VOID_COLOUR if by_colour else VOID_INDEX}
    if unknown:
        shown = [f"#{value:06x}" if by_colour else str(value) for value in sorted(unknown)[:5]]
        raise ValueError(f"the label map has no class for {', '.join(shown)}")
    return [
        Region(name, MaskValue(mask, value, by_colour), value if label_map.numbered else None)
        for value, name in names.items()
        if value in present and value not in backgrounds
    ]


def _is_instance_map(files: ExportFiles, mask: Path) -> bool:
    return any(fold(folder).startswith("segmentationobject") for folder in files.folders(mask))


def _instances(region: Region, instance_map: Path) -> list[Region]:
    """A class's pixels, parted by the colours of VOC's `SegmentationObject`."""
    assert region.source is not None
    pixels, colours = region.source.draw((0, 0)), read_values(instance_map, by_colour=True)
    if pixels.shape != colours.shape:
        raise ValueError("its size differs from that of the same file in SegmentationObject")
    bitmaps = [Bitmap.pack(pixels & (colours == colour)) for colour in np.unique(colours[pixels])]
    return [Region(region.label, Shape(bitmaps=(bitmap,), size=pixels.shape), region.class_id) for bitmap in bitmaps]


def _folders_are_types(files: ExportFiles, regions: dict[Path, list[Region]], images: dict[Path, Path]) -> bool:
    """They are batches or parts instead, if good images have no folder of their own and lie among the others."""
    if any(words.says_good(folder) for image in files.photographs for folder in files.folders(image)):
        return True
    defective = {images[mask] for mask, found in regions.items() if found}
    good = {images[mask] for mask in regions} - defective
    return not {image.parent for image in good} & {image.parent for image in defective}


def _folder_type(files: ExportFiles, mask: Path, image: Path, by_folder: bool) -> str:
    """The innermost folder that names a type. `NG` counts only if there is no better one."""
    of_image, of_mask = files.folders(image), files.folders(mask)
    # `label` is a type of defect on a bottle, so above an image it is no part of the layout.
    folders = [f for f in of_image if by_folder and (not words.is_layout(f) or fold(f) == "label")]
    below_masks = [folder for folder in of_mask if fold(folder) not in map(fold, (*of_image, image.stem))][1:]
    folders += [folder for folder in below_masks if not words.is_layout(folder)]
    named = [
        re.sub(r"(?i)[ _-](images?|imgs?|dir|folder)$", "", folder) for folder in folders if not words.says_good(folder)
    ]
    specific = [folder for folder in named if fold(folder) not in words.DEFECT_WORDS]
    return (specific or named or [""])[-1]
