"""Merges the records of output folders. The result never depends on the order of the folders."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.storage import read_folder


def read_records(folders: Iterable[Path | str]) -> list[Record]:
    """One record for each name. Where a choice had to be made, the record's `remarks` say so."""
    by_name = defaultdict(list)
    for folder in sorted({Path(folder).expanduser().resolve() for folder in folders}):
        for record in read_folder(folder):
            by_name[record.run, record.method_version, record.evaluator, record.judge].append(record)
    records = with_distinct_labels([_choose(copies) for copies in by_name.values()])
    return sorted(records, key=lambda r: (r.context, r.data_id, r.category, r.method, r.seed, r.evaluator, r.judge))


def _choose(copies: list[Record]) -> Record:
    """A success before a failure, and then the newest, as a rerun in one folder would leave it."""
    if len(copies) == 1:
        return copies[0]
    kept = max(copies, key=lambda r: (not r.error, r.finished, r.checksum, (r.home / r.sheet).is_file()))
    remarks = [_remark(kept, other) for other in copies if not kept.error and other.scores != kept.scores]
    return replace(kept, remarks=tuple(remarks))


def _remark(kept: Record, other: Record) -> str:
    if other.error:
        return f"The one in {kept.home} is used, since the one in {other.home} failed."
    why = "it is newer" if kept.finished > other.finished else "neither is known to be newer, so checksums decided"
    return f"They differ. The one in {kept.home} is used ({why}), and the one in {other.home} is left out."


def with_distinct_labels(records: list[Record]) -> list[Record]:
    """One label for each version of a method, with `@` and the version where two would share a label."""
    labels, scored = defaultdict(set), set()
    for record in records:
        version = record.context, record.family, record.method_version
        labels[version].add(record.method)
        if not record.error:
            scored.add(version)
    # One version has two labels if its weights were named by a hub id and by a local copy.
    shortest = {version: min(sorted(own), key=len) for version, own in labels.items()}
    sharing = defaultdict(set)
    for version, label in shortest.items():
        sharing[version[0], label].add(version)

    def label_of(record: Record) -> str:
        version = record.context, record.family, record.method_version
        others = sharing[record.context, shortest[version]] - {version}
        # A version that only failed does not rename the one that has scores.
        ambiguous = others & scored if version in scored else others
        return f"{shortest[version]}@{record.method_version}" if ambiguous else shortest[version]

    return [r if (label := label_of(r)) == r.method else replace(r, method=label) for r in records]
