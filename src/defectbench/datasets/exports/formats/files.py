"""The files of an export: which images are photographs, and which photograph a label file means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

import numpy as np
from PIL import Image

from defectbench.datasets.exports.formats import words
from defectbench.datasets.folders import IMAGE_SUFFIXES, MASK_ENDING, all_files, fold, relative_name, with_suffix
from defectbench.datasets.imaging.images import open_image
from defectbench.datasets.inspection import UNREADABLE
from defectbench.runtime.errors import UserError

TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml", ".txt", ".csv", ".tsv", ".yaml", ".yml", ".names", ".labels")

MAX_TEXT_BYTES = 256 * 10**6

MASK_START = re.compile(r"^(mask|label|gt|seg)[ _.-]?")
PREVIEW_ENDING = re.compile(rf"[ _.-]({'|'.join(words.PREVIEW_WORDS)}|annotated|boxes|bbox|result|thumb)$")
TRAINING_PLOT = re.compile(
    r"results|labels(_correlogram)?|confusion_matrix.*|(train|val)_batch\d+.*|(box|mask)?(f1|p|r|pr)_curve"
)
"""What ultralytics draws."""
RUN_FOLDERS = ("runs", "results")
"""Where ultralytics and anomalib put their own pictures."""


class ExportFiles:
    """Sorts the images under `root` into photographs, masks and previews."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.all = all_files(root)
        self.images = with_suffix(self.all, IMAGE_SUFFIXES)
        self._base = _common_folder(self.images) or root
        self._by_stem = _index(self.images, lambda path: fold(path.stem))
        self._by_place = _index(self.images, lambda path: (str(path.parent), fold(path.stem)))
        self.texts = [path for path in with_suffix(self.all, TEXT_SUFFIXES) if not self._in_preview_folder(path)]
        for path in self.texts:
            if path.exists() and path.stat().st_size > MAX_TEXT_BYTES:
                raise UserError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 10**6} MB for a label file.")
        kinds = _index(self.images, self._kind)
        self.photographs, self.masks, self.previews = kinds["photograph"], kinds["mask"], kinds["preview"]
        self._photographs_by_batch = _index(self.photographs, lambda path: (self._batch(path), fold(path.stem)))
        self._photographs_by_loose_stem = _index(self.photographs, lambda path: _loose(path.stem))
        self._photographs_by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in self.photographs:
            for ending in _endings(path.parent, path.stem):
                self._photographs_by_ending[ending].append(path)

    def name(self, path: Path) -> str:
        """As messages show it."""
        return relative_name(path, self.root)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The text files of these kinds."""
        return [path for path in self.texts if path.suffix.lower() in suffixes]

    def folders(self, path: Path) -> tuple[str, ...]:
        """Those above a file, outermost first. A folder that holds all images says nothing of any one of them."""
        return path.parent.relative_to(self._base).parts if path.is_relative_to(self._base) else ()

    def named_like(self, stem: str) -> list[Path]:
        """The photographs of this name, in any folder."""
        return self._photographs_by_ending.get((fold(stem),)) or self._photographs_by_loose_stem.get(_loose(stem), [])

    def is_named_after_a_photograph(self, folder: Path) -> bool:
        """And not after a folder of them."""
        name = fold(folder.name)
        return (name,) in self._photographs_by_ending and name not in self._folder_names and not words.is_layout(name)

    def owners(self, label: Path, stem: str | None = None) -> list[Path]:
        """The photographs that a file for one image may belong to. More than one means that it is not clear."""
        stem, home = label.stem if stem is None else stem, self._batch(label)
        in_namesake_folder = self._photographs_by_ending.get(_endings(label.parent, stem)[1], [])
        found = self._photographs_by_batch.get((home, fold(stem)))
        found = found or (in_namesake_folder if len(in_namesake_folder) == 1 else self.named_like(stem))
        related = [path for path in found if self._batch(path) <= home or home <= self._batch(path)]
        if related or home in self._batches:  # the label's own batch of photographs lacks the image
            found = related
        subset = words.subset_of(label.parent.relative_to(self.root))
        return _narrow(
            found,
            lambda path: path.parent == label.parent,
            lambda path: words.subset_of(path.parent.relative_to(self.root)) == subset,
            lambda path: any(map(words.says_good, self.folders(path))) == any(map(words.says_good, home)),
            lambda path: -len(self._batch(path) ^ home),
            lambda path: shared_depth(path, label),
        )

    def find(self, stated: str, source: Path, hint: str = "") -> list[Path]:
        """The images that a path in the file `source` may mean. It may come from another machine."""
        wanted = stated_path(stated)
        stem = wanted.stem if wanted.suffix in IMAGE_SUFFIXES else wanted.name
        subset = words.subset_mentioned(hint or source.stem)
        # Thousands may share the name, so only those at the stated place, or else with its longest ending, are weighed.
        endings = _endings(source.parent / wanted.parent, stem)[-1], *reversed(_endings(wanted.parent, stem)[1:])
        likeliest = next(filter(None, map(self._photographs_by_ending.get, endings)), None)
        return _narrow(
            likeliest or self.named_like(stem) or self._by_stem.get(stem, []),
            lambda path: fold(path.suffix) == wanted.suffix,
            lambda path: fold(path.as_posix()).endswith(fold(f"{source.parent.as_posix()}/{wanted}")),
            lambda path: shared_ending(path.parent, wanted.parent),
            lambda path: shared_depth(path, source),
            lambda path: bool(subset) and words.subset_of(path.parent.relative_to(self.root)) == subset,
            lambda path: fold(path.parent.name) in re.split(r"[_.-]", fold(hint or source.name)),
        )

    def _batch(self, path: Path) -> frozenset[str]:
        """The same for `monday/images/a.jpg` and `labels/monday/a.txt`."""
        return _batch_of(path.parent, self.root)

    @cached_property
    def _folder_names(self) -> set[str]:
        return {fold(folder) for path in self.photographs for folder in path.parent.parts}

    @cached_property
    def _batches(self) -> set[frozenset[str]]:
        return {self._batch(path) for path in self.photographs}

    def _in_preview_folder(self, path: Path) -> bool:
        return any(_is_preview_folder(folder) for folder in self.folders(path))

    def _kind(self, path: Path) -> str:
        stem, folders = fold(path.stem), self.folders(path)
        named = {word for folder in folders for word in words.words(folder)}
        if self._in_preview_folder(path) or TRAINING_PLOT.fullmatch(stem) or self._is_derived(stem, PREVIEW_ENDING):
            return "preview"
        if any(fold(folder).endswith("_json") for folder in folders) and stem in ("img", "label", "label_viz"):
            return "preview"  # LabelMe's own export of one image
        if any(map(_is_mask_folder, folders)) or (self._base != self.root and _is_mask_folder(path.parent.name)):
            return "mask"
        if self._is_derived(stem, MASK_ENDING) and (Path(stem).suffix not in IMAGE_SUFFIXES or looks_like_mask(path)):
            return "mask"
        may_be_mask = (
            named & (words.LABEL_WORDS | words.MASK_WORDS) or MASK_ENDING.search(stem) or MASK_START.match(stem)
        )
        twins = self._by_stem[stem] if may_be_mask else self._by_place[str(path.parent), stem]
        rival = next((other for other in twins if other != path), None)
        if may_be_mask and not rival:
            return "mask" if looks_like_mask(path) else "photograph"
        if rival and looks_like_mask(path) and flatness(path) > flatness(rival):
            return "mask"
        return "photograph"

    def _is_derived(self, stem: str, ending: re.Pattern[str]) -> bool:
        """Whether it is another image's name with this ending."""
        return bool(ending.search(stem)) and ending.sub("", stem) in self._by_stem


@lru_cache(4096)
def _batch_of(folder: Path, root: Path) -> frozenset[str]:
    """Of a folder like `img_007`, only the number counts."""
    parts = folder.relative_to(root).parts
    return frozenset(re.sub(r"\D", "", part) if words.is_layout(part) else fold(part) for part in parts) - {""}


def _endings(folder: PurePath, stem: str) -> list[tuple[str, ...]]:
    """From the stem alone to the whole path."""
    parts = tuple(map(fold, (*folder.parts, stem)))
    return [parts[-length:] for length in range(1, len(parts) + 1)]


def _is_mask_folder(name: str) -> bool:
    return words.is_layout(name) and bool(set(words.words(name)) & words.MASK_WORDS)


def _is_preview_folder(name: str) -> bool:
    found = set(words.words(name))
    # `VIS` alone also names a camera for visible light, so it counts only as a whole name.
    return (
        fold(name) in (*RUN_FOLDERS, "vis")
        or bool(found & (words.PREVIEW_WORDS - {"vis"}))
        or fold(name).endswith("visualization")
    )


def flatness(path: Path) -> float:
    """The share of an image that its eight commonest colours cover: about 1 for a mask."""
    try:
        with open_image(path) as image:
            pixels = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST))
    except UNREADABLE:  # it is reported when it is read in earnest
        return 0.0
    channels = pixels.reshape(128 * 128, -1)
    _, counts = np.unique(channels @ 256.0 ** np.arange(channels.shape[1]), return_counts=True)
    return float(np.sort(counts)[-8:].sum() / counts.sum())


def looks_like_mask(path: Path) -> bool:
    """Soft edges take the rest of a mask's area."""
    return flatness(path) > 0.85


def stated_path(text: str) -> PurePosixPath:
    """A path as a label file gives it, in a form for comparing."""
    return PurePosixPath(fold(text).strip("\"'").replace("\\", "/"))


def shared_depth(first: PurePath, second: PurePath) -> int:
    """How many folders two files have in common, from the top."""
    return _shared_start(first.parent.parts, second.parent.parts)


def shared_ending(first: PurePath, second: PurePath) -> int:
    """How many parts two paths have in common at their ends, in any letter case."""
    return _shared_start(map(fold, reversed(first.parts)), map(fold, reversed(second.parts)))


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _loose(stem: str) -> str:
    """Label Studio puts eight hex digits before an uploaded file's name, and drops its spaces and brackets."""
    return re.sub(r"^[0-9a-f]{8}(-|__)|[^-\w.]", "", fold(stem).replace("%20", "_").replace(" ", "_"))


def _narrow(paths: list[Path], *scores: Callable[[Path], int]) -> list[Path]:
    """The best by the first score, of those the best by the second, and so on."""
    for score in scores:
        if len(paths) > 1:
            values = [score(path) for path in paths]
            best = max(values)
            paths = [path for path, value in zip(paths, values, strict=True) if value == best]
    return paths


def _index(paths: Iterable[Path], key: Callable[[Path], Hashable]) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups


def _common_folder(paths: list[Path]) -> Path | None:
    return Path(os.path.commonpath([path.parent for path in paths])) if paths else None
