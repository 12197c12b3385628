"""What version 0.2.0 stored. The files in `format2/` were written by it, and must never be renewed."""

import json
from pathlib import Path

from defectbench import api
from defectbench.benchmark.results.merge import read_records

STORED = Path(__file__).parent / "format2"


def test_its_records_keep_every_score():
    stored = [json.loads(path.read_text()) for path in (STORED / "records").iterdir()]
    assert [content["format_version"] for content in stored] == [2] * 4
    opened = {(r.method, r.evaluator): list(map(list, r.scores)) for r in read_records([STORED])}
    assert opened == {(content["method"], content["evaluator"]): content["scores"] for content in stored}


def test_its_records_name_the_model_that_was_trained():
    assert set(api.leaderboard(STORED, metric="pixel_ap").model) == {"a small decoder on a frozen ResNet-18"}
