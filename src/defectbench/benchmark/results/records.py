"""The record of a run: one JSON file for each method, case and evaluator. Every table is made from these."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from defectbench.runtime.errors import UserError
from defectbench.runtime.files import atomic, read_json, write_json
from defectbench.runtime.hashing import digest, file_digest

FORMAT_VERSION = 1
IDENTITY = ("dataset", "data_id", "category", "method", "backbone", "judge", "preset", "protocol", "shots", "seed")


@dataclass(frozen=True)
class Record:
    dataset: str
    data_id: str
    category: str
    method: str
    backbone: str
    judge: str
    preset: str
    protocol: str
    shots: int | None
    seed: int
    evaluator: str
    error: str = ""
    edition: str = ""
    """Of the method's code, settings and weights."""
    samples: str = ""
    """Of the synthetic set that was scored."""
    scores: list[dict[str, Any]] = field(default_factory=list)
    arrays: dict[str, str] = field(default_factory=dict)
    """For each training, the file in `records/arrays` with what resampling needs of each test image."""
    units: list[int] = field(default_factory=list)
    """For each test image, defects first, the scene that it is resampled with."""
    strata: list[str] = field(default_factory=list)
    """Each test image's label."""
    costs: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, list[list[float]]] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    """Paths below the output folder."""
    home: Path = field(default=Path(), compare=False)
    """The output folder that it was read from. Not stored, so that the folder can move."""

    @property
    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in IDENTITY}

    @property
    def run_id(self) -> str:
        return digest(self.identity)

    def content(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "home"}


def store_arrays(source: Path, out: Path) -> str:
    """Named by content, so a record never points at another run's arrays and damage shows."""
    name = f"{file_digest(source)}.npz"
    target = out / "records/arrays" / name
    if not target.exists() or file_digest(target) != target.stem:
        with atomic(target) as temporary:
            shutil.copyfile(source, temporary)
    return name


def write_record(record: Record, out: Path) -> None:
    """Other evaluators' scores of an earlier set of samples go, or one row would mix two sets."""
    for path in (out / "records").glob(f"{record.run_id}-*.json"):
        with suppress(UserError, FileNotFoundError):
            if _read(path, out).samples != record.samples:
                path.unlink()
    content = record.content()
    stored = {"format_version": FORMAT_VERSION, "checksum": digest(content), **content}
    write_json(out / "records" / f"{record.run_id}-{record.evaluator}.json", stored)


def read_records(folders: Iterable[Path]) -> list[Record]:
    """Where two folders hold the same run, the first that did not fail counts."""
    records: dict[tuple[str, str], Record] = {}
    for folder in folders:
        if not (paths := sorted((folder / "records").glob("[!.]*.json"))):
            raise UserError(f"There are no results in {folder}. Run `defectbench bench` first, or check --out.")
        for record in (_read(path, folder) for path in paths):
            key = record.run_id, record.evaluator
            if key not in records or records[key].error:
                records[key] = record
    return sorted(records.values(), key=lambda r: ([str(v) for v in r.identity.values()], r.evaluator))


def _read(path: Path, folder: Path) -> Record:
    try:
        content = read_json(path)
        if content.pop("format_version") > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer defectbench. Upgrade to read it.")
        if content.pop("checksum") == digest(content):
            return Record(**content, home=folder)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"{path} is damaged. Run the command that made it again, or delete it to leave that run out.")
