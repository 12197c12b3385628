"""The commands that show results."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from defectbench.cli import options as o
from defectbench.runtime.errors import UserError, unknown

Folders = Annotated[
    list[Path] | None, Option("--out", help="An output folder. Repeat it to merge several.", show_default="runs")
]
Metric = Annotated[str | None, Option(help="The metric to rank by.", show_default="pixel_ap")]
FORMATS = ("table", "csv", "md", "latex")


def leaderboard(
    out: Folders = None,
    format: Annotated[str, Option(help="table, csv, md or latex.")] = "table",
    metric: Metric = None,
) -> None:
    """Print the leaderboard of one or more output folders."""
    from defectbench.benchmark.results import display, frames
    from defectbench.benchmark.results.leaderboard import build_tables
    from defectbench.benchmark.results.records import read_records
    from defectbench.cli.terminal import print_table

    if (format := format.lower()) not in FORMATS:
        raise unknown("format", format, FORMATS)
    tables = build_tables(read_records(out or [o.RUNS]), metric)
    if format == "csv":
        print(frames.to_csv(frames.leaderboard_frame(tables)), end="")
        return
    for grid in display.grids(tables):
        if format == "table":
            print_table(grid.title, grid.header, grid.rows, grid.notes)
        else:
            print(display.markdown(grid) if format == "md" else display.latex(grid))


def report(out: Folders = None, metric: Metric = None) -> None:
    """Write report.html, one self-contained page, into the first output folder."""
    from defectbench.benchmark.results.leaderboard import build_tables
    from defectbench.benchmark.results.records import read_records
    from defectbench.benchmark.results.report import render_report
    from defectbench.runtime.files import write_text

    folders = out or [o.RUNS]
    write_text(folders[0] / "report.html", render_report(build_tables(read_records(folders), metric)))
    print(f"Wrote {folders[0] / 'report.html'}")


def ui(out: o.Out = o.RUNS, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow page on this machine alone."""
    from defectbench.benchmark.results import tracking
    from defectbench.benchmark.results.records import read_records

    out, uri = out.expanduser().resolve(), tracking.external_uri()
    if uri and not uri.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        raise UserError(f"MLFLOW_TRACKING_URI sends runs to {uri}. Open that, or unset it to see them here.")
    tracking.mirror(read_records([out]), out)
    print(f"MLflow starts at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.", flush=True)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "ui",
        "--backend-store-uri",
        uri or tracking.local_uri(out),
        "--no-serve-artifacts",
    ]
    command += ["--default-artifact-root", (out / "mlflow-artifacts").as_uri()]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
