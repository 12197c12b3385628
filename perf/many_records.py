"""Makes the records of a large study from those of one small run."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np

from defectbench.benchmark.results.storage import record_text
from defectbench.runtime.hashing import digest

CATEGORIES, SEEDS, METHODS = 15, 8, 20
"""With two controls and all evaluators, about 13,000 records."""


def multiply_records(run: Path, out: Path) -> None:
    """`sham` stands for every method. Each copy's scores are moved a little, so that the seeds differ."""
    shutil.copytree(run, out, ignore=shutil.ignore_patterns("store", "mlflow*", "*.json"))
    rng = np.random.default_rng(0)
    for path in sorted((run / "records").glob("*.json")):
        record = json.loads(path.read_text())
        del record["format_version"], record["checksum"]
        methods = [f"method{number}" for number in range(METHODS)] if record["method"] == "sham" else [record["method"]]
        for category, seed, method in product(range(CATEGORIES), range(SEEDS), methods):
            name = digest(category, seed, method)
            changes = {"category": f"part{category}", "seed": seed, "method": method, "family": method, "run": name}
            changes["scores"] = [
                [name, value and value * rng.uniform(0.9, 1), *rest] for name, value, *rest in record["scores"]
            ]
            copy = {key: changes.get(key, value) for key, value in record.items()}
            (out / "records" / f"{name}-{record['evaluator']}.json").write_text(record_text(copy))
