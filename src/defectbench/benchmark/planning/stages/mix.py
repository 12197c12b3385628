"""Makes one synthetic set of equal shares of several methods' sets."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from defectbench.datasets.picture import NO_TYPE
from defectbench.datasets.synthetic import FILE_KEYS, read_manifest, write_manifest


@dataclass(frozen=True, kw_only=True)
class Mix:
    sets: tuple[tuple[Path, ...], ...]
    """Each method's folders, with `count` samples of each type."""
    count: int
    types: int

    def run(self, folder: Path) -> None:
        entries = []
        for number, roots in enumerate(self.sets):
            for root in roots:
                for entry in read_manifest(root)["samples"]:
                    index = entry["index"] // self.types if entry["type"] == NO_TYPE else entry["index"]
                    # A run of draws each: references take turns, so every second draw could miss half of them.
                    if index * len(self.sets) // self.count == number:
                        for name in (entry[key] for key in FILE_KEYS if key in entry):
                            (folder / name).parent.mkdir(parents=True, exist_ok=True)
                            shutil.copyfile(root / name, folder / name)
                        entries.append((index, entry))
        # The methods alternate, for an evaluator that takes only the first samples.
        entries.sort(key=lambda pair: pair[0] * len(self.sets) % self.count)
        write_manifest(folder, [entry for _, entry in entries])
