"""The list of samples to leave out, as the preview page saves it: a sample's file name and its id on each line."""

import re
from pathlib import Path

from defectbench.datasets.exports.tables import read_text
from defectbench.datasets.exports.writers.examples import SyntheticExample
from defectbench.runtime.errors import UserError
from defectbench.runtime.naming import listing

Line = tuple[str, str]
"""A sample's stem, and its id if the line has one."""


def line_of(sample: SyntheticExample) -> str:
    """The id follows the pixels. So a list from other settings cannot strike out other samples of the same names."""
    return f"{sample.name} id={sample.picture.digest[:10]}"


def read_exclusions(path: Path) -> list[Line]:
    """Lines that name no sample, such as a title, are passed over."""
    if not path.is_file():
        raise UserError(f"--exclude names {path}, which is no file.")
    rows = [row for row in read_text(path).lower().splitlines() if row.strip() and not row.lstrip().startswith("#")]
    lines = [line for row in rows for line in re.findall(r"(synthetic_\d+)(?:\.png\W+id=([0-9a-f]{10}))?", row)]
    if rows and not lines:
        raise UserError(f"{path} names no sample. Each line should have a name like synthetic_00012.png.")
    return lines


def excluded(samples: list[SyntheticExample], lines: list[Line]) -> list[SyntheticExample]:
    """Those that the lines mean."""
    by_stem = {sample.name.stem: sample for sample in samples}
    by_id = {sample.picture.digest[:10]: sample for sample in samples}
    found = {}
    for stem, own_id in lines:
        named = by_stem.get(stem)
        found[stem] = named if named and named.picture.digest.startswith(own_id) else by_id.get(own_id)
    if unknown := [stem for stem, sample in found.items() if sample is None]:
        raise UserError(
            f"--exclude lists samples that this command does not make: {listing(unknown)}. "
            "Give the same export and options as in the run whose preview you looked at."
        )
    return list({sample.name: sample for sample in found.values() if sample}.values())
