"""Mirrors the records in MLflow: one run for each method, category and seed. The files stay the record."""

import logging
import os
import re
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from defectbench.benchmark.results.records import Record
from defectbench.runtime.hashing import digest

EXPERIMENT = "defectbench"
RUN_TAG, CONTENT_TAG = "defectbench.run", "defectbench.content"


def external_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def local_uri(out: Path) -> str:
    return f"sqlite:///{out / 'mlflow.db'}"


def mirror(records: list[Record], out: Path) -> None:
    """Bring MLflow up to date. A current run is left alone; a stale or half-written one is replaced."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    runs = defaultdict(list)
    for record in records:
        runs[record.run_id].append(record)
    with FileLock(out / "store/mlflow.lock"):
        if not external_uri():
            _ready_database(out)
        uri = external_uri() or local_uri(out)
        client = MlflowClient(uri)
        experiment = _experiment(client, uri, out)
        logged = defaultdict(list)
        token = None
        while True:
            page = client.search_runs([experiment], max_results=1000, page_token=token)
            for run in page:
                logged[run.data.tags.get(RUN_TAG)].append(run)
            if not (token := page.token):
                break
        for run_id, own in runs.items():
            content = digest([record.content() for record in own])
            if [run.data.tags.get(CONTENT_TAG) for run in logged[run_id]] != [content]:
                for run in logged[run_id]:
                    client.delete_run(run.info.run_id)
                _log(client, experiment, own, content)


def _ready_database(out: Path) -> None:
    """Create it under another name, since a half-made one cannot be opened; and follow a moved folder."""
    from mlflow import MlflowClient

    database, artifacts = out / "mlflow.db", (out / "mlflow-artifacts").as_uri()
    if not database.exists():
        new = out / f"store/mlflow-{os.getpid()}-{time.time_ns()}.db"
        MlflowClient(f"sqlite:///{new}").create_experiment(EXPERIMENT, artifacts)
        new.replace(database)
    with closing(sqlite3.connect(database)) as connection, connection:
        for (old,) in connection.execute(
            "SELECT artifact_location FROM experiments WHERE name = ?", [EXPERIMENT]
        ).fetchall():
            if old != artifacts:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE name = ?", [artifacts, EXPERIMENT]
                )
                connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", [old, artifacts])


def _experiment(client: Any, uri: str, out: Path) -> str:
    if (found := client.get_experiment_by_name(EXPERIMENT)) is None:
        served = uri.startswith(("http", "databricks"))
        return client.create_experiment(EXPERIMENT, None if served else (out / "mlflow-artifacts").as_uri())
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return found.experiment_id


def _key(*parts: str) -> str:
    return "/".join(re.sub(r"[^\w.-]+|^\.+", "_", part.replace("+", "_and_")) for part in parts if part)[:250]


def _log(client: Any, experiment: str, records: list[Record], content: str) -> None:
    from mlflow.entities import Metric, Param

    first, now = records[0], int(time.time() * 1000)
    name = f"{first.method} {first.category}{f' {first.shots}-shot' if first.shots else ''} seed {first.seed}"
    run = client.create_run(experiment, tags={RUN_TAG: first.run_id}, run_name=name).info.run_id
    parameters, metrics = first.identity, dict[tuple[str, int], float]()
    for record in records:
        parameters = record.parameters | parameters
        metrics |= {(_key("cost", record.evaluator, key), 0): value for key, value in record.costs.items()}
        for key, curve in record.losses.items():
            metrics |= {(_key("loss", *key.split("/")), int(step)): value for step, value in curve}
        for s in record.scores:
            if s["value"] is not None:
                # The arm with the real defects has the bare name, so that real-only lines up with the methods.
                training = "" if s["training"] in ("real", "real+synthetic") else s["training"]
                by_type = ["type", s["defect_type"]] if s["defect_type"] else []
                metrics[_key(*by_type, training, s["checkpoint"].replace("last", ""), s["metric"]), 0] = s["value"]
        for picture in record.pictures.values():
            if (record.home / picture).is_file():
                client.log_artifact(run, str(record.home / picture))
    client.log_batch(
        run,
        [Metric(key, value, now, step) for (key, step), value in metrics.items()],
        [Param(_key(key), "" if value is None else str(value)) for key, value in parameters.items()],
    )
    client.set_terminated(run, "FAILED" if any(record.error for record in records) else "FINISHED")
    client.set_tag(run, CONTENT_TAG, content)
