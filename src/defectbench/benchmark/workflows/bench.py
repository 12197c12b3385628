"""The benchmark from end to end."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup
from defectbench.benchmark.config.sweeps import sweep_setups
from defectbench.benchmark.engine.scheduler import in_order, pending
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.benchmark.planning.planner import Job, Planner
from defectbench.benchmark.results.frames import leaderboard_frame, scores_frame
from defectbench.benchmark.results.leaderboard import Table
from defectbench.benchmark.results.notes import seeds_advice
from defectbench.benchmark.results.publish import publish
from defectbench.benchmark.results.storage import write_record
from defectbench.benchmark.workflows.recording import Recorder
from defectbench.benchmark.workflows.session import by_title, find_weights, run_goals, say_dropped
from defectbench.methods.registry import REAL_ONLY, SHAM
from defectbench.runtime.progress import say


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
    setup: Setup
    """The first of a sweep's."""
    jobs: list[tuple[Job, Recorder]]

    @property
    def goals(self) -> list[Stage]:
        return [stage for job, _ in self.jobs for stage in job.goals]


def plan(request: Request, download: bool) -> Plan:
    """Every job of the request. The values of a sweep share each stage that they have in common."""
    setups = sweep_setups(request)
    dataset, cases = benchmark_cases(setups[0], download)
    needed = [component for s in setups for component in (*s.members, *s.evaluators, *s.sample_evaluators)]
    found, jobs = find_weights(setups[0], needed, download), []
    for setup in setups:
        planner = Planner(setup, found)
        recorder = Recorder(planner, dataset)
        jobs += [(planner.job(case, method), recorder) for case in cases for method in setup.methods]
    compared = {job.method.label for job, _ in jobs} - {REAL_ONLY, SHAM}
    say(seeds_advice(len({case.support.category for case in cases}), request.seeds, len(compared)))
    return Plan(setup=setups[0], jobs=jobs)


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
    out, unrecorded = planned.setup.out, dict(enumerate(planned.jobs))
    ours: dict[tuple[str, str], bool] = {}
    """For each run and judge of this command, whether it succeeded."""

    def record_finished(unfinished: set[Stage], errors: dict[Stage, str]) -> None:
        """As soon as a job ends, so that a run of hours has a leaderboard while it goes on, or if it is stopped."""
        for number, (job, recorder) in list(unrecorded.items()):
            if unfinished.isdisjoint(job.goals):
                del unrecorded[number]
                for record in recorder.records(job, errors):
                    write_record(record, out)
                    ours[record.run, record.judge] = not record.error

    errors = run_goals(planned.setup, planned.goals, record_finished)
    record_finished(set(), errors)
    for job, recorder in planned.jobs:
        if errors.keys().isdisjoint(job.sets):
            say_dropped(job.case, job.method, job.sets, recorder.setup.settings.run.count)
    records, tables = publish(out)
    tables = [table for table in tables if any((record.run, record.judge) in ours for record in table.records())]
    return Results(
        out=out,
        scores=scores_frame([record for record in records if ours.get((record.run, record.judge))]),
        leaderboard=leaderboard_frame(tables),
        errors=by_title(errors),
        tables=tables,
    )
