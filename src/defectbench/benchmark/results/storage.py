"""Records on disk: one JSON file each, in an output folder's `records/`."""

import hashlib
import json
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from defectbench.benchmark.results.format1 import from_format_1
from defectbench.benchmark.results.format2 import from_format_2
from defectbench.benchmark.results.records import Record, StoredScore
from defectbench.evaluators.contract import Metric
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import write_text
from defectbench.runtime.hashing import DIGEST_LENGTH, digest
from defectbench.runtime.naming import file_name

FORMAT_VERSION = 3
_metric = cache(Metric)


def write_record(record: Record, out: Path) -> None:
    """A success replaces the record of the same name and no other. A failure replaces only an earlier failure."""
    folder, evaluator = out / "records", file_name(record.evaluator)
    success = folder / f"{digest(record.run, record.judge)}-{evaluator}.json"
    # Named without the method's version, so that a method that has been mended leaves no failure behind.
    failure = folder / f"{digest(record.columns, record.protocol_id)}-{evaluator}.failed.json"
    if record.error and success.exists():
        return
    content = {each.name: getattr(record, each.name) for each in fields(record) if each.compare}
    content["metrics"] = [asdict(metric) for metric in record.metrics]
    write_text(failure if record.error else success, record_text(content))
    if not record.error:
        failure.unlink(missing_ok=True)


def record_text(content: dict) -> str:
    """A record's file: the format's version, a checksum, and the content."""
    body = json.dumps(content, separators=(",", ":"), allow_nan=False).removeprefix("{")
    return f'{{"format_version":{FORMAT_VERSION},"checksum":"{_checksum(body.encode())}",{body}\n'


def read_folder(folder: Path) -> list[Record]:
    """The records of one output folder, in any released format."""
    if not (paths := sorted((folder / "records").glob("[!.]*.json"), key=str)):
        raise UserError(f"There are no results in {folder}. Run `defectbench bench` first, or check --out.")
    return [record for path in paths if (record := _read(path, folder))]


def _checksum(body: bytes) -> str:
    """Of a file's text after its checksum. Writing the content out again to check it would take as long as reading."""
    return hashlib.sha256(body.rstrip()).hexdigest()[:DIGEST_LENGTH]


def _read(path: Path, folder: Path) -> Record | None:
    try:
        text = path.read_bytes()
        content = from_json(text)
        version, checksum = content.pop("format_version"), content.pop("checksum")
        if version > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer defectbench. Upgrade to read it.")
        if version == 1 and checksum == digest(content):
            return _from_content(from_format_2(from_format_1(content, folder)), folder, checksum)
        if version > 1 and checksum == _checksum(text.partition(f'"{checksum}",'.encode())[2]):
            return _from_content(from_format_2(content) if version == 2 else content, folder, checksum)
    except FileNotFoundError:  # a failure that a run beside this one has just mended
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"{path} is damaged. Run the command that made it again, or delete it to leave that run out.")


def _from_content(content: dict[str, Any], folder: Path, checksum: str) -> Record:
    content["metrics"] = tuple(_metric(**metric) for metric in content["metrics"])
    content["scores"] = tuple(map(StoredScore._make, content["scores"]))
    return Record(**content, home=folder, checksum=checksum)
