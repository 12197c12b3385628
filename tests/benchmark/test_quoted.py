from dataclasses import replace

import numpy as np
import pytest
from fake_records import record_of, write

from defectbench.benchmark.results.storage import write_record

TITLE = "Beside the published figures"


def test_a_run_under_magics_protocol_shows_the_papers_figures_as_quoted(cli, tmp_path):
    record = record_of("magic", 0, np.full(40, 50.0), dataset="mvtec", protocol="magic-paper")
    picked = record.scores[0]._replace(value=61.5, checkpoint="test-picked")
    write_record(replace(record, scores=(*record.scores, picked)), tmp_path)

    ranking, _, beside = cli("leaderboard", "--out", tmp_path, "--format", "md").out.partition(TITLE)
    assert "| magic (mini) | measured | 61.5 |" in beside
    assert "| MAGIC | quoted | 78.06 |" in beside and "| AnomalyDiffusion | quoted | 64.90 |" in beside  # Table 4
    assert "1 of its categories at the preset cpu" in beside
    assert "78.06" not in ranking + cli("leaderboard", "--out", tmp_path, "--format", "csv").out


@pytest.mark.parametrize(
    "dataset, protocol", [("mvtec", "fewshot"), ("my-export", "magic-paper"), ("dagm", "magic-paper")]
)
def test_nothing_is_quoted_where_the_paper_has_no_such_figure(cli, tmp_path, dataset, protocol):
    write(tmp_path, "magic", 0, 30, dataset=dataset, protocol=protocol)
    assert TITLE not in cli("leaderboard", "--out", tmp_path).out
