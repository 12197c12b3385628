"""The `defectbench` command. Commands import what they need as they run, so that help is instant."""

import errno
import sys
from typing import Annotated

import typer

from defectbench import __version__
from defectbench.benchmark.config import names
from defectbench.cli import augment, data, doctor, results, running
from defectbench.datasets.public.sources import SOURCES
from defectbench.evaluators.registry import EVALUATORS
from defectbench.methods.registry import METHODS
from defectbench.runtime.errors import UserError

USERS_OS_ERRORS = ("ENOSPC", "EACCES", "EROFS", "ENOTDIR", "EDQUOT", "EEXIST", "ENAMETOOLONG", "EFBIG", "ELOOP")

app = typer.Typer(
    help="Do synthetic defects make an inspection model better than the few real ones alone?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
data_app = typer.Typer(help="Check and download datasets.", no_args_is_help=True)
for command in (running.bench, running.generate, augment.augment, results.leaderboard, results.report, results.ui):
    app.command()(command)
data_app.command()(data.check)
data_app.command()(data.fetch)
app.add_typer(data_app, name="data")
app.command()(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"defectbench {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Nothing is left to do: each option has acted in its own callback."""


@app.command("list")
def list_names(
    settings: Annotated[
        str | None, typer.Option(metavar="PRESET", help="List every setting's value in a preset.")
    ] = None,
) -> None:
    """List the methods, datasets, evaluators, presets and protocols."""
    if settings:
        from defectbench.benchmark.config.setup import all_settings

        for key, value in all_settings(settings.lower()):
            print(f"{key}={value}")
        return
    datasets = {
        "demo": "glass vials, rendered from a seed",
        **{k: f"{s.title}, {s.licence}" for k, s in SOURCES.items()},
    }
    for title, entries in (
        ("methods", {name: method.description for name, method in METHODS.items()} | names.installed("methods")),
        ("datasets", datasets),
        ("evaluators", {name: each.description for name, each in EVALUATORS.items()} | names.installed("evaluators")),
        ("presets", names.PRESETS),
        ("protocols", names.PROTOCOLS),
    ):
        print(title, *(f"  {name:14}{text}" for name, text in entries.items()), sep="\n")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. A mistake ends in one message and a status of 1."""
    try:
        app(arguments, prog_name="defectbench")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if errno.errorcode.get(error.errno or 0) not in USERS_OS_ERRORS:
            raise
        sys.exit(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}. Finished jobs are kept.")
