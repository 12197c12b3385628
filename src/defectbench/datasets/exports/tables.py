"""Label files as spreadsheets and editors save them."""

import csv
import io
import re
from pathlib import Path

from defectbench.runtime.errors import UserError


def read_text(path: Path, errors: str = "strict") -> str:
    """UTF-8 text. `errors="replace"` is for a file that may have nothing to do with the labels."""
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_table(path: Path, columns: tuple[str, ...]) -> list[dict[str, str]]:
    """The rows below the first line that names all the columns, with any usual separator."""
    lines = read_text(path).splitlines(keepends=True)
    for number, line in enumerate(lines):
        for separator in ",;\t|":
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=separator), [])]
            if set(columns) <= set(header):
                body = csv.reader(io.StringIO("".join(lines[number + 1 :])), delimiter=separator, skipinitialspace=True)
                rows = [[cell.strip() for cell in row] for row in body]
                return [
                    dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
                    for row in rows
                    if any(row) and [cell.lower() for cell in row] != header
                ]
    raise UserError(f"{path} has no header line with the columns {', '.join(columns)}.")


def read_rows(path: Path, errors: str = "strict") -> list[tuple[int, list[str]]]:
    """(line number, cells) of a file with no header. Decimal commas survive where another separator is in use."""
    rows = []
    for number, line in enumerate(read_text(path, errors).splitlines(), 1):
        cells = [cell.strip("\"'") for cell in re.split(r",?[\s;]+|,$", line.strip()) if cell]
        if cells := [cell for cell in (cells[0].split(",") if len(cells) == 1 else cells) if cell.strip("\"'")]:
            rows.append((number, [cell.strip("\"'") for cell in cells]))
    return rows
