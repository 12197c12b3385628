"""From output folders and a reader's options to what is shown."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from defectbench.benchmark.results.breakdown import break_down
from defectbench.benchmark.results.breakdown_display import breakdown_frame, breakdown_grid
from defectbench.benchmark.results.display import Grid, grids
from defectbench.benchmark.results.frames import leaderboard_frame
from defectbench.benchmark.results.leaderboard import Table, View, build_tables
from defectbench.benchmark.results.merge import read_records
from defectbench.runtime.errors import UserError


def read_tables(folders: Iterable[Path | str], view: View) -> list[Table]:
    """Raises `UserError` if there is no score to show."""
    records = read_records(folders)
    tables = build_tables(records, view)
    if view.against:
        tables = [table for table in tables if table.rival]
    if not tables:
        reasons = {f"{r.evaluator} of {r.method} failed: {r.error}" for r in records if r.error}
        reasons |= {
            f"no {score.metric} on {record.category}: {score.reason}"
            for record in records
            for score in record.undefined
            if score.metric in (view.metrics or [score.metric])
        }
        raise UserError("\n  ".join(["There is no score to show.", *sorted(reasons)[:10]]))
    return tables


def as_frame(tables: list[Table], view: View) -> pd.DataFrame:
    """For CSV and for the API."""
    return breakdown_frame(break_down(tables, view)) if view.by else leaderboard_frame(tables)


def as_grids(tables: list[Table], view: View) -> list[Grid]:
    """For the terminal, Markdown and LaTeX."""
    if view.by:
        return [breakdown_grid(breakdown) for breakdown in break_down(tables, view)]
    return [grid for table in tables for grid in grids(table)]
