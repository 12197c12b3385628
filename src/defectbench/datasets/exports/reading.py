"""Reads a user's folder, whatever formats its labels are in."""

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
from defectbench.datasets.exports.formats.settle import defect_classes, listing, settle, spelled_alike
from defectbench.datasets.folders import fold, subfolders
from defectbench.datasets.public import mvtec
from defectbench.datasets.records import Category
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json

READERS = (coco, labelme, label_studio, createml, voc, cvat)
FORMATS = "COCO, YOLO, Pascal VOC, CVAT XML, Label Studio JSON, LabelMe, CreateML, mask images and MVTec-style folders"


def load(path: Path) -> list[Category]:
    """`path` is a folder, or a label file or `data.yaml` in it. Of several such files, only the named one is read."""
    root = path if path.is_dir() else path.parent
    if path.is_file() and fold(root.name) == "annotations":
        root = root.parent
    if path.is_file() and path.suffix.lower() not in TEXT_SUFFIXES:
        raise UserError(f"{path} is neither a folder nor a label file. If it is an archive, unpack it first.")
    findings = Findings(files := ExportFiles(root))
    documents = files.with_suffix(".json", ".xml")
    skipped = [document for document in documents if document != path] if path in documents else []
    others, broken = _read_documents(findings, [path] if skipped else documents)
    others |= dict.fromkeys(skipped + files.with_suffix(".csv", ".tsv", ".jsonl", ".ndjson"))

    yamls = read_yamls(files)
    yamls = {path: yamls[path]} if path in yamls else yamls
    findings.has_yolo_yaml = bool(yamls)
    class_lists, split_lists = ClassLists.read(files, yamls), declared.read(findings, yamls)
    texts = [text for text in files.with_suffix(".txt") if not _is_declaration(text, split_lists)]
    for text in filter(_is_in_image_sets, texts):
        voc.read_class_flags(findings, text)
    others |= dict.fromkeys(yolo.read(findings, [text for text in texts if not _is_in_image_sets(text)], class_lists))
    if not findings.statements and not findings.problems and (categories := _mvtec_categories(files)):
        return categories
    mask_files.read(findings, class_lists)
    if not any(classes.names for classes in findings.class_lists):
        findings.add_names(name for names in class_lists.by_file.values() for name in names.values())

    # Among YOLO files or masks, a broken JSON or XML file is more likely a program's settings than labels.
    formats = {said.format for said in findings.statements}
    may_be_labels = not formats or not formats <= {yolo.NAME, mask_files.NAME}
    for source, cause in broken.items():
        lines = findings.problems if may_be_labels or files.owners(source) else findings.notes
        lines.append(f"{files.name(source)}: {cause}")
    unread_formats = unread.read(findings, others, defect_classes(findings))
    for name in dict.fromkeys(unread_formats.values()):
        names = [files.name(source) for source, format in unread_formats.items() if format == name]
        findings.notes.append(f"Labels in the format {name} are not read: {listing(names, 3)}.")
    category = settle(findings)
    has_defects = any(photo.regions for photo in category.photos)
    if not has_defects and not findings.problems and (not formats or any(s.unlabelled for s in category.photos)):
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


def _mvtec_categories(files: ExportFiles) -> list[Category]:
    """Those in MVTec AD's layout. None if the layout only looks so, and its masks lie elsewhere or nowhere."""
    folders = [files.root] if mvtec.is_category(files.root) else subfolders(files.root)
    found = [mvtec.load_category(folder) for folder in folders if mvtec.is_category(folder)]
    regions = [region for category in found for photo in category.photos for region in photo.regions]
    has_good_images_only = not regions and not files.masks
    if not has_good_images_only and not any(region.source for region in regions):
        return []
    return [replace(category, photos=spelled_alike(category.photos, category.classes)) for category in found]


def _no_labels(category: Category, files: ExportFiles) -> UserError:
    lines = [f"No labels were found in {category.root}.", *category.notes]
    good = sum(not photo.unlabelled for photo in category.photos)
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
