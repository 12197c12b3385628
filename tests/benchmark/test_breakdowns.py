"""Tables by type, dataset, shots and setting, from records whose scores are known."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from fake_records import record_of, write
from hypothesis import given
from hypothesis import strategies as st

from defectbench.benchmark.config.labels import as_text, parse_label, with_settings
from defectbench.benchmark.results.records import StoredScore
from defectbench.benchmark.results.storage import write_record
from defectbench.runtime.naming import several


@pytest.fixture
def by(cli, tmp_path):
    def table(layout, *options):
        text = cli("leaderboard", "--out", tmp_path, "--by", layout, "--format", "csv", *options).out
        cli("report", "--out", tmp_path, "--by", layout, *options)
        assert {path.suffix for path in tmp_path.glob(f"figures/*-by-{layout}.*")} == {".pdf", ".svg", ".tex"}
        return pd.read_csv(io.StringIO(text))

    return table


def test_by_dataset_and_by_shots_join_only_tables_that_differ_in_nothing_else(tmp_path, by):
    for (dataset, base), shots in itertools.product({"one": 10, "two": 20}.items(), (1, 10, 2)):
        write(tmp_path, "good", 1, base + shots, dataset=dataset, shots=shots)
    write(tmp_path, "good", 1, 40, dataset="one", shots=4, protocol_id="other")
    rows = by("shots").groupby("table")[["shots", "good (mini) accuracy"]].agg(list).values.tolist()
    assert rows == [[[1, 2, 10], [27.5, 30, 50]], [[4], [100]], [[1, 2, 10], [52.5, 55, 75]]]
    of_one_shot = by("dataset").query("shots == 1")
    assert of_one_shot[["dataset", "good (mini) accuracy"]].values.tolist() == [["one", 27.5], ["two", 52.5]]


def test_by_type_has_each_type_and_gains_without_verdicts(tmp_path, by):
    for seed, (method, crack) in itertools.product(range(3), {"real-only": 20.0, "good": 80.0}.items()):
        record = record_of(method, seed, np.full(40, crack / 2 + seed))
        types = [StoredScore("accuracy", v, record.scores[0].training, n) for n, v in (("crack", crack), ("pit", 0.0))]
        write_record(record_of(method, seed, np.full(40, crack / 2 + seed), scores=(*record.scores, *types)), tmp_path)
    assert by("type").set_index("type")["good (mini) accuracy"].to_dict() == {"crack": 80, "pit": 0, "all types": 41}
    gains = by("type", "--against", "real-only").astype(object).fillna("")
    assert gains.iloc[:, -2:].values.tolist() == [[60, ""], [0, ""], [30, "helps"]]


def test_by_a_setting_keeps_apart_methods_that_differ_in_another(tmp_path, by, cli):
    labels = {"magic": (1, 10), "magic[sigma=0.1]": (0.1, 20), "magic[sag=false,sigma=0.1]": (0.1, 30)}
    for label, (sigma, right) in labels.items():
        write(tmp_path, label, 1, right, family="magic", method_version=label, parameters={"magic.sigma": sigma})
    write(tmp_path, "real-only", 1, 4)
    table = by("magic.sigma").astype(object).fillna("")
    assert table["magic.sigma"].tolist() == [0.1, 1] and table["magic (mini) accuracy"].tolist() == [50, 25]
    assert table["magic[sag=false] (mini) accuracy"].tolist() == [75, ""]
    assert "real-only has accuracy 10.0" in cli("leaderboard", "--out", tmp_path, "--by", "Magic.Sigma").out


def test_scores_that_have_no_types_say_so(tmp_path, cli):
    write(tmp_path, "good", 0, 30)
    assert "no scores by type" in cli("leaderboard", "--out", tmp_path, "--by", "type", ok=False).err


VALUES = st.one_of(st.booleans(), st.floats(0, 1e30), st.lists(st.integers(), max_size=3), st.just("a, b+c d"))


@given(st.dictionaries(st.sampled_from(["sigma", "window.size", "mini.crops"]), VALUES))
def test_a_label_is_read_back_as_it_was_printed(settings):
    (label, _) = several(with_settings("magic", settings) + ",sham")
    assert parse_label(label) == ("magic", {key: as_text(value) for key, value in settings.items()})
