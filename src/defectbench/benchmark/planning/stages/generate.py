"""Draws each sample's seed, normal and reference, and has a method make the synthetic set."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from defectbench.benchmark.planning.stages.recipe import Recipe
from defectbench.datasets.exports.backgrounds import Background
from defectbench.datasets.imaging.visibility import in_levels_of, visible
from defectbench.datasets.picture import NO_TYPE, Picture, Support
from defectbench.datasets.synthetic import FILE_KEYS, Entry, save_png, write_manifest, write_sample
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.placement.defects import defect_of
from defectbench.methods.placement.place import fitting_normal
from defectbench.runtime.cores import cores
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json, write_json
from defectbench.runtime.hashing import derive_seed, digest, file_digest
from defectbench.runtime.progress import track

TIMING = "timing.json"
MIN_REDRAWS = 5
"""For a defect that fits on none of the normal images that were tried."""


def draw(support: Support, seed: int, defect_type: str, index: int, attempt: int = 0) -> Draw | None:
    """The same for every method. References take turns, so each is used equally. None if the defect fits nowhere."""
    sample_seed = derive_seed("sample", seed, defect_type, index, attempt) % 2**48
    references = support.of_type(defect_type)
    reference = references[(index + attempt + seed) % len(references)]
    unplaced = Draw(defect_type, index, sample_seed, support.normals[0], reference)
    normal = fitting_normal(support, defect_of(unplaced), unplaced.rng("normal"))
    return replace(unplaced, normal=normal) if normal else None


@dataclass(frozen=True, kw_only=True)
class Generate:
    recipe: Recipe
    fit: Path | None
    count: int
    """Samples of each type."""
    redraws: int
    """A sample that shows no change is drawn again this often at most, and then dropped. 0 keeps every sample."""

    def run(self, folder: Path) -> None:
        method, types = self.recipe.build(), self.recipe.support.types
        method.load(self.fit or folder)
        size = method.config.samples_per_batch
        starts = range(0, self.count, size)
        batches = [(name, range(start, min(start + size, self.count))) for name in types for start in starts]
        entries, seconds = [], 0.0
        for number, (defect_type, indices) in enumerate(track(batches, "batches")):
            kept = folder / "resume" / f"{number}.json"
            if (done := _finished(kept, folder)) is None:
                done = _make_batch(method, self.recipe, folder, defect_type, indices, self.redraws)
                write_json(kept, [done, _fingerprint(done[0], folder)])
            entries += done[0]
            seconds += done[1]
        write_manifest(folder, entries)
        write_json(folder / TIMING, {"seconds": seconds})


def _fingerprint(entries: list[Entry], folder: Path) -> str:
    files = [entry[part] for entry in entries for part in FILE_KEYS if part in entry]
    return digest(entries, [file_digest(folder / name) for name in files])


def _finished(kept: Path, folder: Path) -> tuple[list[Entry], float] | None:
    try:
        (entries, seconds), fingerprint = read_json(kept)
        return (entries, seconds) if fingerprint == _fingerprint(entries, folder) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _make_batch(
    method: Method, recipe: Recipe, folder: Path, defect_type: str, indices: Sequence[int], redraws: int
) -> tuple[list[Entry], float]:
    entries: list[Entry] = []
    seconds = 0.0
    for attempt in range(max(redraws, MIN_REDRAWS) + 1):
        # From the recipe, since a method may change its own seed or support.
        draws = [d for index in indices if (d := draw(recipe.support, recipe.seed, defect_type, index, attempt))]
        start = time.monotonic()
        results = method.generate(draws) if draws else []
        seconds += time.monotonic() - start
        if len(results) != len(draws):
            raise UserError(f"{type(method).__name__}.generate returned {len(results)} samples for {len(draws)} draws.")
        kept = []
        for d, result in zip(draws, results, strict=True):
            d = replace(d, normal=result.normal or d.normal)
            _check(method, recipe.support, d.normal, result)
            result = _fitted_to(d.normal, result)
            if result.mask.any() and (not redraws or visible(result.image, d.normal.image(), result.mask)):
                kept.append((d, result))
        indices = sorted(set(indices) - {d.index for d, _ in kept})
        # The GPU idles meanwhile, and a large PNG can take longer to compress than to generate.
        with ThreadPoolExecutor(cores()) as pool:
            entries += pool.map(partial(_save, folder, recipe), kept)
    return sorted(entries, key=lambda entry: entry["index"]), seconds


def _fitted_to(normal: Picture, result: Synthetic) -> Synthetic:
    """Without what would give the sample away on this image, or spoil its real labels."""
    result = replace(result, image=in_levels_of(normal.image(), result.image))
    if isinstance(normal, Background):
        image, mask = normal.clear_of_labels(result.image, result.mask)
        return replace(result, image=image, mask=mask, box=result.box if (mask == result.mask).all() else None)
    return result


def _save(folder: Path, recipe: Recipe, sample: tuple[Draw, Synthetic]) -> Entry:
    d, result = sample
    label, index, types = d.defect_type, d.index, recipe.support.types
    if not (recipe.method.typed and result.typed):
        label, index = NO_TYPE, d.index * len(types) + types.index(d.defect_type)
    entry = write_sample(folder, recipe.support.category, label, index, result.image, result.mask)
    if result.box is not None:
        entry["box"] = [float(side) for side in result.box]
    if result.unclipped is not None:
        entry["unclipped"] = f"unclipped/{entry['mask']}"
        save_png(result.unclipped, folder / entry["unclipped"])
    return entry | {"seed": d.seed, "normal": d.normal.name, "reference": d.reference.name}


def _check(method: Method, support: Support, normal: Picture, result: Synthetic) -> None:
    name = f"{type(method).__name__}.generate"
    if normal not in support.normals:
        raise UserError(f"{name} must paint on the normal images of its support.")
    if result.image.shape != (*normal.size, 3) or result.image.dtype != np.uint8:
        raise UserError(f"{name} must return uint8 RGB images at the normal's size.")
    if result.mask.shape != normal.size or result.mask.dtype != bool or not result.mask.any():
        raise UserError(f"{name} must return boolean masks at the normal's size, and none may be empty.")
