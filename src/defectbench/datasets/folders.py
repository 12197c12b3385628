"""Finding files as people keep them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from defectbench.runtime.errors import UserError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "ground_truth", "gt", "labels", "annotations")
GOOD_NAMES = ("good", "ok", "normal", "normals")
MASK_ENDING = re.compile(rf"([ _.-](mask|label|gt|seg)([ _.-]?\d+)?|{'|'.join(map(re.escape, IMAGE_SUFFIXES))})$")
"""`a_mask.png`, `a_mask2.png`, `a_gt.png` and `a.jpg.png` all belong to `a`."""
MAX_FILES = 200_000


def fold(name: str) -> str:
    """A name for comparing: macOS spells accents differently, and Windows ignores case."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def natural(name: object) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", fold(str(name)))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(name)


def _visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name != "__MACOSX"


def subfolders(folder: Path | None) -> list[Path]:
    """In natural order, without hidden ones."""
    found = [p for p in folder.iterdir() if p.is_dir() and _visible(p)] if folder and folder.is_dir() else []
    return sorted(found, key=natural)


def child(folder: Path | None, *names: str) -> Path | None:
    """The first of `names` that exists in the folder, in any letter case."""
    entries = {fold(p.name): p for p in folder.iterdir()} if folder and folder.is_dir() else {}
    return next((entries[fold(name)] for name in names if fold(name) in entries), None)


def all_files(folder: Path) -> list[Path]:
    """In the folder and below it, without hidden files. A link to a folder above it is listed, and not followed."""
    found: list[Path] = []
    waiting: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]
    for _ in range(MAX_FILES):
        if not waiting or len(found) > MAX_FILES:
            break
        here, above = waiting.pop()
        above, below = (*above, here.resolve()), list[Path]()
        for path in sorted(filter(_visible, here.iterdir()), key=natural):
            is_followed = path.is_dir() and not any(each.is_relative_to(path.resolve()) for each in above)
            (below if is_followed else found).append(path)
        waiting += [(path, above) for path in reversed(below)]
    if waiting or len(found) > MAX_FILES:
        raise UserError(f"{folder} holds more than the limit of {MAX_FILES:,} files or folders. Give a part of it.")
    return found


def with_suffix(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """A broken link is kept, so that reading it names the fault. A pipe is not, since reading it would never end."""
    return [path for path in paths if path.suffix.lower() in suffixes and (path.is_file() or not path.exists())]


def files(folder: Path | None) -> list[Path]:
    """The images in the folder and below it."""
    return with_suffix(all_files(folder), IMAGE_SUFFIXES) if folder and folder.is_dir() else []


def relative_name(path: Path, root: Path) -> str:
    """As messages show it."""
    return Path(os.path.relpath(path, root)).as_posix()


def masks_by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    """By their image's stem."""
    found = list(paths)
    return {MASK_ENDING.sub("", fold(p.stem)): p for p in found} | {fold(p.stem): p for p in found}


def scene_of(path: Path) -> str:
    """Roboflow names its augmented copies of one photograph `<photo>.rf.<hash>`."""
    return path.name.partition(".rf.")[0] if ".rf." in path.name else ""
