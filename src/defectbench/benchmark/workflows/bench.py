"""The benchmark from end to end."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.engine.scheduler import in_order, pending
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.benchmark.planning.planner import Job, Planner
from defectbench.benchmark.results.frames import leaderboard_frame, scores_frame
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.publish import publish
from defectbench.benchmark.results.storage import write_record
from defectbench.benchmark.workflows.recording import Recorder
from defectbench.benchmark.workflows.session import by_title, make_planner, run_goals, say_dropped
from defectbench.datasets.catalog import Dataset


@dataclass(frozen=True, kw_only=True)
class Results:
    out: Path
    scores: pd.DataFrame = field(repr=False)
    """This run's rows of `scores.csv`."""
    leaderboard: pd.DataFrame
    """The tables that this run's methods are in, with any earlier runs that are comparable."""
    errors: dict[str, str]
    """For each job that did not finish, its title and the cause."""
    tables: list[Table] = field(repr=False)
    """The same as `leaderboard`, for the command line to print."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    dataset: Dataset
    planner: Planner
    jobs: list[Job]

    @property
    def goals(self) -> list[Stage]:
        return [stage for job in self.jobs for stage in job.goals]


def plan(request: Request, download: bool) -> Plan:
    """Every job of the request."""
    setup = resolve(request, with_controls=True)
    dataset, cases = benchmark_cases(setup, download)
    planner = make_planner(setup, setup.evaluators + setup.sample_evaluators, download)
    jobs = [planner.job(case, method) for case in cases for method in setup.methods]
    return Plan(dataset=dataset, planner=planner, jobs=jobs)


def dry_run(request: Request) -> list[tuple[str, bool]]:
    """Each job's title, and whether it would run. Nothing is downloaded."""
    goals = plan(request, download=False).goals
    to_run = set(pending(goals))
    return [(stage.title, stage in to_run) for stage in in_order(goals)]


def bench(request: Request) -> Results:
    """Score the request's methods and the controls, and write the records and tables into `request.out`.

    A job that fails stops only what depends on it, and is listed in the result's `errors`.
    """
    planned = plan(request, download=True)
    setup, recorder = planned.planner.setup, Recorder(planned.planner, planned.dataset)
    unrecorded = dict(enumerate(planned.jobs))
    ours: dict[tuple[str, str], bool] = {}
    """For each run and judge of this command, whether it succeeded."""

    def record_finished(unfinished: set[Stage], errors: dict[Stage, str]) -> None:
        """As soon as a job ends, so that a run of hours has a leaderboard while it goes on, or if it is stopped."""
        for number, job in list(unrecorded.items()):
            if unfinished.isdisjoint(job.goals):
                del unrecorded[number]
                for record in recorder.records(job, errors):
                    write_record(record, setup.out)
                    ours[record.run, record.judge] = not record.error

    errors = run_goals(setup, planned.goals, record_finished)
    record_finished(set(), errors)
    for job in planned.jobs:
        if errors.keys().isdisjoint(job.sets):
            say_dropped(job.case, job.method, job.sets, setup.settings.run.count)
    records, tables = publish(setup.out)
    tables = [table for table in tables if any((record.run, record.judge) in ours for record in table.records())]
    return Results(
        out=setup.out,
        scores=scores_frame([record for record in records if ours.get((record.run, record.judge))]),
        leaderboard=leaderboard_frame(tables),
        errors=by_title(errors),
        tables=tables,
    )
