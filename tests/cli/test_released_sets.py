"""Sets in the layouts that other methods' code writes. None has a manifest."""

import shutil

import numpy as np
import pandas as pd
import pytest
from fakes import box, read, save, scores, small

from defectbench import api
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.benchmark.planning.outside_sets import read_outside_set

LAYOUTS = {
    "AnomalyDiffusion": ("image/{}.jpg", "mask/{}.jpg", "image-mask/{}.jpg"),
    "DualAnoDiff": ("image/{}.png", "mask/{}.png", "fg/{}.png"),
    "MAGIC": ("image/{}.jpg", "masks/{}.jpg", "normal/{}.jpg"),
    "SeaS": ("image/{:03}.png", "mask/{:03}.png", "other/{}.png"),
    "O2MAG": ("image/{:03}_002_triag.png", "mask/{}.jpg", "other/{}.png"),
}


def write_set(root, vials, layout="SeaS", types=("crack", "particle")):
    """Sample n has a mask 4 n px high, so the first is empty."""
    normal = read(min((vials / "train/good").iterdir()))
    for name in types:
        for number in range(4):
            mask = box((64, 64), 16, 16, 4 * number, 16)
            image, soft = (
                np.where(mask[..., None], 0, np.atleast_3d(normal)).squeeze(),
                np.dstack([mask * np.uint8(250)] * 3),
            )
            for pattern, pixels in zip(LAYOUTS[layout], (image, soft, normal), strict=True):
                save(root / "vials" / name / pattern.format(number), pixels)
    return root


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_image_gets_its_own_mask_and_an_empty_one_is_skipped(layout, vials, tmp_path, capsys):
    data = shutil.copytree(vials, tmp_path / "data/vials")
    for part in ("test", "ground_truth"):
        (data / part / "crack").rename(data / part / "small crack")
    (case,) = benchmark_cases(resolve(api.Request(dataset=data, out=tmp_path / "out"), False), download=False)[1]
    pictures = read_outside_set(write_set(tmp_path / "set", vials, layout, ("small_crack", "particle")), case, 2, 0)
    assert [(picture.label, picture.mask().sum()) for picture in pictures] == [
        (label, area) for label in ("particle", "small crack") for area in (64, 128)
    ]
    assert "1 samples of vials/particle have an empty mask" in capsys.readouterr().err


def test_unknown_references_are_not_ranked_with_shots_until_they_are_declared(cli, vials, tmp_path, no_mlflow):
    method, out = f"folder:{write_set(tmp_path / 'seas', vials)}", tmp_path / "out"

    def run(method, *options, ok=True):
        done = cli(
            "bench", "--dataset", vials, "--method", method, "--evaluators", "segmenter", *small(out), *options, ok=ok
        )
        row = pd.read_csv(out / "leaderboard.csv").query("method.str.startswith('folder')").iloc[-1]
        return done.out + done.err, row

    shown, row = run(method)
    assert row["rank"] >= 1 and "What folder:seas was made from is unknown" in shown
    shown, row = run(method, "--shots", 1)
    assert row.score > 0 and row[["rank", "gain_over_real_only"]].isna().all() and "folder.references=N" in shown
    assert "was made from 4 references" in run(f"{method}[references=4]", "--shots", 1, ok=False)[0]
    shown, row = run(method, "--shots", 1, "--set", "folder.references=1")
    assert row["rank"] >= 1 and "as its user declared, and unchecked" in shown and "no rank" not in shown
    assert {"pixel_iou", "image_auroc"} <= set(scores(out).query("defect_type == 'crack'").metric)
