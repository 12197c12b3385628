"""Reads a user's folder, whatever formats its labels are in."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from defectbench.datasets.exports.formats import (
    coco,
    createml,
    cvat,
    declared,
    label_studio,
    labelme,
    mask_files,
    unread,
    voc,
    yolo,
)
from defectbench.datasets.exports.formats.class_lists import COLOUR_LISTS, ClassLists, is_name_list, read_yamls
from defectbench.datasets.exports.formats.files import TEXT_SUFFIXES, ExportFiles
from defectbench.datasets.exports.formats.findings import Findings
from defectbench.datasets.exports.formats.settle import settle, spelled_alike
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.public import mvtec
from defectbench.datasets.records import Category, Declarations
from defectbench.datasets.synthetic import MANIFEST
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json
from defectbench.runtime.naming import listing

READERS = (coco, labelme, label_studio, createml, voc, cvat)
FORMATS = "COCO, YOLO, Pascal VOC, CVAT XML, Label Studio JSON, LabelMe, CreateML, mask images and MVTec-style folders"


def load(path: Path, declarations: Declarations) -> list[Category]:
    """`path` is a folder, or a label file or `data.yaml` in it. Of several such files, only the named one is read."""
    root = path if path.is_dir() else path.parent
    if path.is_file() and fold(root.name) == "annotations":
        root = root.parent
    if path.is_file() and path.suffix.lower() not in TEXT_SUFFIXES:
        raise UserError(f"{path} is neither a folder nor a label file. If it is an archive, unpack it first.")
    files = ExportFiles(root)
    categories = _read(Findings(files, declarations), path)
    return [_with_origins(category, files) for category in categories]


def _read(findings: Findings, path: Path) -> list[Category]:
    files = findings.files
    documents = files.with_suffix(".json", ".xml")
    skipped = [document for document in documents if document != path] if path in documents else []
    others, broken = _read_documents(findings, [path] if skipped else documents)
    others |= dict.fromkeys(skipped + files.with_suffix(".csv", ".tsv", ".jsonl", ".ndjson"))

    yamls = read_yamls(files)
    yamls = {path: yamls[path]} if path in yamls else yamls
    findings.has_yolo_yaml = bool(yamls)
    class_lists, split_lists = ClassLists.read(files, yamls), declared.read(findings, yamls)
    findings.used |= {*yamls, *split_lists, *filter(is_name_list, files.texts)}
    if class_lists.has_keypoints:
        findings.notes.append("The keypoints in the YOLO labels are not read, and will not be written.")
    texts = [text for text in files.with_suffix(".txt") if not _is_declaration(text, split_lists)]
    for text in filter(_is_in_image_sets, texts):
        voc.read_class_flags(findings, text)
        findings.used.add(text)
    others |= dict.fromkeys(yolo.read(findings, [text for text in texts if not _is_in_image_sets(text)], class_lists))
    if not findings.statements and not findings.problems and (categories := _mvtec_categories(findings)):
        return categories
    mask_files.read(findings, class_lists)
    if not any(classes.names for classes in findings.class_lists):
        findings.add_names(name for names in class_lists.by_file.values() for name in names.values())

    # Among YOLO files or masks, a broken JSON or XML file is more likely a program's settings than labels.
    formats = {said.format for said in findings.statements}
    may_be_labels = not formats or not formats <= {yolo.NAME, mask_files.NAME}
    for source, cause in broken.items():
        findings.unread[source] = f"it is {cause}"
        if may_be_labels or files.owners(source):
            findings.problems.append(f"{files.name(source)}: {cause}")
    for source, name in unread.read(findings, others, findings.defect_classes()).items():
        findings.unread[source] = f"labels in the format {name} are not read"
    category = settle(findings)
    has_defects = any(photo.regions for photo in category.photos)
    if not has_defects and not findings.problems and (not formats or any(s.doubt for s in category.photos)):
        raise _no_labels(category, files)
    return [category]


def _read_documents(findings: Findings, paths: list[Path]) -> tuple[dict[Path, Any], dict[Path, str]]:
    """Returns the documents that no reader took, and what is wrong with the files that could not be parsed."""
    others, broken = {}, {}
    for path in paths:
        kind = path.suffix[1:].upper()
        try:
            document = read_json(path) if kind == "JSON" else _read_xml(path)
        except RecursionError:
            broken[path] = f"not usable {kind}: it is nested too deeply to be a label file"
        except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
            broken[path] = f"not valid UTF-8 {kind} ({error})"
        else:
            if reader := next((reader for reader in READERS if reader.recognises(document)), None):
                with findings.reading(path, reader.NAME):
                    reader.read(findings, path, document)
                findings.used.add(path)
            else:
                others[path] = document
    return others, broken


def _read_xml(path: Path) -> ElementTree.Element:
    """With its tags and attribute names in lower case."""
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.lower(): value for name, value in element.attrib.items()}
    return root


def _is_declaration(path: Path, split_lists: list[Path]) -> bool:
    return path in split_lists or is_name_list(path) or fold(path.name) in COLOUR_LISTS


def _is_in_image_sets(path: Path) -> bool:
    return any(fold(folder.name) == "imagesets" for folder in path.parents[:2])


def _mvtec_categories(findings: Findings) -> list[Category]:
    """Those in MVTec AD's layout. None if the layout only looks so, and its masks lie elsewhere or nowhere."""
    files = findings.files
    found = mvtec.find_categories(files.root, findings.declarations.masks)
    regions = [region for category in found for photo in category.photos for region in photo.regions]
    has_good_images_only = not regions and not files.masks
    if not has_good_images_only and not any(region.source for region in regions):
        return []
    masks = {region.source.path for region in regions if isinstance(region.source, MaskFile)}
    photographs = {photo.path for category in found for photo in category.photos}
    owners = {category.root: category for category in found}
    for category in found:
        category.photos, category.other_files = spelled_alike(category.photos, category.classes), {}
    for path in files.all if found else ():
        own = next((owners[folder] for folder in path.parents if folder in owners), found[0]).other_files
        if own is not None and path not in photographs:
            own[path] = "" if path in masks else "it has no place in MVTec's layout"
    return found


def _with_origins(category: Category, files: ExportFiles) -> Category:
    """The samples of an earlier output stay synthetic. Their names tell even if its manifest is gone."""
    origins = {path: {"kind": "synthetic"} for path in files.images if re.fullmatch(r"synthetic_\d{5,}", path.stem)}
    for path in (path for path in files.texts if path.name == MANIFEST):
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # another program's
            entries = read_json(path)["samples"]
            origins |= {path.parent / each["image"]: each for each in entries if each.get("kind") == "synthetic"}
            if category.other_files and path in category.other_files:
                category.other_files[path] = ""
    photos = [
        replace(photo, origin=origins[photo.path], unused="it is synthetic") if photo.path in origins else photo
        for photo in category.photos
    ]
    return replace(category, photos=photos)


def _no_labels(category: Category, files: ExportFiles) -> UserError:
    lines = [f"No labels were found in {category.root}.", *category.notes]
    for reason in dict.fromkeys(filter(None, (category.other_files or {}).values())):
        names = [files.name(path) for path, own in (category.other_files or {}).items() if own == reason]
        lines.append(f"Left out, because {reason}: {listing(names, 3)}")
    good = sum(not photo.doubt for photo in category.photos)
    if not files.photographs:
        lines.append("It holds no photographs either. Export the images together with their labels.")
    elif good and good < len(category.photos):
        lines.append(
            f"It has {good} good images and {len(category.photos) - good} others, but nothing says where their "
            "defects are. The good images need no labels."
        )
    if files.photographs:
        lines.append(
            "Draw a box or an outline round every defect in a few defective images, and name its type. About 5 images "
            "of each type are enough, and one will do for a first try. The rest may stay unlabelled."
        )
    return UserError("\n".join([*lines, f"These formats are read: {FORMATS}."]))
