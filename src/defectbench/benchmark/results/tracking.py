"""Mirrors the records in MLflow: one run for each method, category and seed. The files stay the record."""

import logging
import os
import re
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from defectbench.benchmark.results.records import Record
from defectbench.runtime.files import write_text
from defectbench.runtime.hashing import digest

EXPERIMENT = "defectbench"
RUN_TAG, CONTENT_TAG = "defectbench.run", "defectbench.content"


def external_uri() -> str:
    """Where the user sends runs, if not to the output folder."""
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def local_uri(out: Path) -> str:
    """The output folder's own database."""
    return f"sqlite:///{out / 'mlflow.db'}"


def mirror(records: list[Record], out: Path) -> str:
    """Bring MLflow up to date, and return the id of the experiment."""
    # Importing MLflow takes seconds, so a local database that nothing has touched since the last time is left alone.
    stamp = out / "store/mlflow.stamp"
    with FileLock(out / "store/mlflow.lock"):
        state, _, experiment = stamp.read_text().partition(" ") if stamp.exists() else ("", "", "")
        if external_uri() or state != _state(records, out):
            experiment = _update(records, out)
            write_text(stamp, "" if external_uri() else f"{_state(records, out)} {experiment}")
    return experiment


def _content(records: list[Record]) -> str:
    return digest([(record.checksum, record.method) for record in records])


def _state(records: list[Record], out: Path) -> str:
    database = out / "mlflow.db"
    return digest(_content(records), str(database), database.exists() and database.stat().st_mtime_ns)


def _update(records: list[Record], out: Path) -> str:
    """A current run is left alone; a stale or half-written one is replaced."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if not external_uri() and not (out / "mlflow.db").exists():
        _create_database(out)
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
    for run_tag, own in _runs(records).items():
        content = _content(own)
        if [run.data.tags.get(CONTENT_TAG) for run in logged[run_tag]] != [content]:
            for run in logged[run_tag]:
                client.delete_run(run.info.run_id)
            _log(client, experiment, run_tag, own, content)
    return experiment


def _create_database(out: Path) -> None:
    """Under another name, since a half-made one cannot be opened."""
    from mlflow import MlflowClient

    new = out / f"store/mlflow-{os.getpid()}-{time.time_ns()}.db"
    MlflowClient(f"sqlite:///{new}").create_experiment(EXPERIMENT, (out / "mlflow-artifacts").as_uri())
    new.replace(out / "mlflow.db")


def _experiment(client: Any, uri: str, out: Path) -> str:
    artifacts = None if uri.startswith(("http", "databricks")) else (out / "mlflow-artifacts").as_uri()
    if (found := client.get_experiment_by_name(EXPERIMENT)) is None:
        return client.create_experiment(EXPERIMENT, artifacts)
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    if uri == local_uri(out) and found.artifact_location != artifacts:
        # The folder was moved, and MLflow cannot follow. The old experiment stays, with any notes of the user's.
        client.rename_experiment(found.experiment_id, f"{EXPERIMENT} before move {found.experiment_id}")
        return client.create_experiment(EXPERIMENT, artifacts)
    return found.experiment_id


def _runs(records: list[Record]) -> dict[str, list[Record]]:
    """A run that one evaluator has scored under several judges becomes several runs, the oldest judge first."""
    runs, seen = defaultdict(list), Counter[tuple[str, str]]()
    for record in sorted(records, key=lambda record: (record.finished, record.judge)):
        earlier = seen[record.run, record.evaluator]
        runs[f"{record.run}-{earlier}" if earlier else record.run].append(record)
        seen[record.run, record.evaluator] += 1
    return runs


def _key(*parts: str) -> str:
    return "/".join(_allowed(part) for part in parts if part)[:250]


def _allowed(name: str) -> str:
    """In the characters that MLflow takes. A digest keeps apart two names that differ only in the others."""
    name = name.replace("real+synthetic", "real_and_synthetic")
    safe = re.sub(r"[^\w.-]+|^\.+", "_", name)
    return name if safe == name else f"{safe}-{digest(name)[:4]}"


def _log(client: Any, experiment: str, run_tag: str, records: list[Record], content: str) -> None:
    from mlflow.entities import Metric, Param

    first, now = records[0], int(time.time() * 1000)
    shots = f" {first.shots}-shot" if first.shots else ""
    count = f", {first.count} samples" if first.count else ""
    name = f"{first.method} {first.category}{shots} seed {first.seed}{count}"
    run = client.create_run(experiment, tags={RUN_TAG: run_tag}, run_name=name).info.run_id
    parameters: dict[str, Any] = {}
    metrics: dict[tuple[str, int], float] = {}
    for record in records:
        parameters |= record.parameters | record.environment | {f"judge.{record.evaluator}": record.judge}
        metrics |= _metrics(record)
        parameters |= {f"model.{record.evaluator}": record.model} if record.model else {}
        for path in filter(None, map(record.picture, (record.sheet, *record.figures.values()))):
            client.log_artifact(run, str(path))
    parameters |= {name: value for name, value in first.columns.items() if name != "judge"}
    parameters["method_version"] = first.method_version
    client.log_batch(
        run,
        [Metric(key, value, now, step) for (key, step), value in metrics.items()],
        [Param(_key(key), "" if value is None else str(value)) for key, value in parameters.items()],
    )
    client.set_terminated(run, "FAILED" if any(record.error for record in records) else "FINISHED")
    client.set_tag(run, CONTENT_TAG, content)


def _metrics(record: Record) -> dict[tuple[str, int], float]:
    """By MLflow's key and step."""
    # One evaluator's record holds the costs of making the samples, in place of its own.
    owner = record.evaluator if f"seconds_{record.evaluator}" in record.costs else "making"
    metrics = {(_key("cost", owner, name), 0): value for name, value in record.costs.items()}
    for name, curve in record.losses.items():
        metrics |= {(_key("loss", *name.split("/")), int(step)): value for step, value in curve}
    for score in record.scores:
        if score.value is not None:
            # The arm with the real defects has the bare name, so that real-only lines up with the methods.
            training = "" if score.training in ("real", "real+synthetic") else score.training
            checkpoint = "" if score.checkpoint == "last" else score.checkpoint
            by_type = ["type", score.defect_type] if score.defect_type else []
            metrics[_key(*by_type, training, checkpoint, score.metric), 0] = score.value
    return metrics
