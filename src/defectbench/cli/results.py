"""The commands that show results."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from defectbench.cli import options as o
from defectbench.runtime.errors import UserError, unknown
from defectbench.runtime.progress import say

Folders = Annotated[
    list[Path] | None, Option("--out", help="An output folder. Repeat it to merge several.", show_default="runs")
]
Metric = Annotated[
    str, Option(help="Metrics to show, separated by commas. The first ranks the methods.", show_default="pixel_ap")
]
Against = Annotated[str, Option(help="A method to measure gains against.", show_default="the controls")]
By = Annotated[str, Option(help="The rows: method, category, type, dataset, shots, or a setting like magic.sigma.")]
FORMATS = ("table", "csv", "md", "latex")


def leaderboard(
    out: Folders = None,
    format: Annotated[str, Option(help="table, csv, md or latex.")] = "table",
    metric: Metric = "",
    by: By = "method",
    category: o.Category = "",
    against: Against = "",
) -> None:
    """Print the leaderboard of one or more output folders."""
    from defectbench.benchmark.results import markup, views
    from defectbench.benchmark.results.frames import to_csv
    from defectbench.benchmark.results.notes import cautions
    from defectbench.cli.terminal import print_grid

    if (format := format.lower()) not in FORMATS:
        raise unknown("format", format, FORMATS)
    view = views.View.parse(metric=metric, category=category, against=against, by=by)
    tables = views.read_tables(out or [o.RUNS], view)
    if format == "csv":
        print(to_csv(views.as_frame(tables, view)), end="")
        for caution in dict.fromkeys(note for table in tables for note in cautions(table)):
            say(caution)
        return
    for grid in views.as_grids(tables, view):
        if format == "table":
            print_grid(grid)
        else:
            print(markup.markdown(grid) if format == "md" else markup.latex(grid))
    if view.by:
        say("`defectbench report` with the same options draws the chart of this table.")


def report(
    out: Folders = None, metric: Metric = "", category: o.Category = "", against: Against = "", by: By = "method"
) -> None:
    """Write report.html, one self-contained page, and its charts into the first output folder."""
    from defectbench.benchmark.results.breakdown import break_down
    from defectbench.benchmark.results.report import FIGURES, PAGE, write_report
    from defectbench.benchmark.results.views import View, read_tables

    folders = out or [o.RUNS]
    view = View.parse(metric=metric, category=category, against=against, by=by)
    tables = read_tables(folders, view)
    write_report(
        tables, folders[0], tables[0].rival_name if against else "", break_down(tables, view) if view.by else ()
    )
    print(f"Wrote {folders[0] / PAGE}, and its charts to {folders[0] / FIGURES}")


def ui(out: o.Out = o.RUNS, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow page on this machine alone."""
    from defectbench.benchmark.results import tracking
    from defectbench.benchmark.results.merge import read_records

    out, uri = out.expanduser().resolve(), tracking.external_uri()
    if uri and not uri.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        raise UserError(f"MLFLOW_TRACKING_URI sends runs to {uri}. Open that, or unset it to see them here.")
    experiment = tracking.mirror(read_records([out]), out)
    address = f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs"
    print(f"MLflow starts at {address} in a few seconds. Ctrl-C stops it.", flush=True)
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
