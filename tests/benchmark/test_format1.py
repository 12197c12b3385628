"""What the first release stored. The files in `format1/` were written by it, and must never be renewed."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from fakes import scores, small

from defectbench import api
from defectbench.benchmark.results.merge import read_records

STORED = Path(__file__).parent / "format1"


def test_its_verdicts_and_gains_stand():
    board = api.leaderboard(STORED / "verdicts").set_index("method")
    assert board.gain_over_real_only["good"] == 40 and board.verdict_over_real_only["good"] == "helps"


def test_every_evaluators_arrays_can_still_be_resampled():
    main = {"segmenter": "pixel_ap", "classifier": "accuracy", "detector": "box_map50"}
    records = [r for r in read_records([STORED / "run"]) if r.evaluator in main and r.method == "real-only"]
    assert len(records) == 3
    for record in records:
        values = record.resampled("real", main[record.evaluator])
        assert values.shape == (200,) and np.all((values >= 0) & (values <= 100))


def test_a_new_run_keeps_every_old_score_and_scores_an_old_set(cli, vials, tmp_path, no_mlflow):
    out = shutil.copytree(STORED / "run", tmp_path / "out")
    cli("bench", "--dataset", vials, "--method", f"folder:{STORED / 'set'}", "--evaluators", "classifier", *small(out))
    before, after = scores(STORED / "run"), scores(out)
    kept = after[after.judge.isin(before.judge)]
    pd.testing.assert_frame_equal(*(t.sort_values(list(t)).reset_index(drop=True) for t in (before, kept)))
    assert "accuracy" in set(after[after.method == "folder:set"].metric)
    assert set(pd.read_csv(out / "leaderboard.csv").table) == {1, 2}
