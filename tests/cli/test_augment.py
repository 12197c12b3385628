import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exports import Mark, photo, put, yolo_row
from fakes import box, read, save, small, tree

from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.demo.render import render
from defectbench.datasets.geometry import dilate
from defectbench.methods.window import FEATHER

METHODS = Path(__file__).parents[1] / "outside_methods.py"


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """12-bit grey frames that are not square, with a type whose name is no safe file name."""
    root, images, annotations = tmp_path_factory.mktemp("line"), [], []
    for i in range(14):
        image, mask = render(i, "particle" if i >= 10 else None, (80, 120), defect_scale=2)
        save(root / f"shots/{i}.png", (image[..., 1] * 4095).astype(np.uint16))
        images.append({"id": i, "file_name": f"{i}.png"})
        if mask.any():
            y, x = np.nonzero(mask)
            annotations.append(
                {
                    "image_id": i,
                    "category_id": 1,
                    "bbox": [int(v) for v in (x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1)],
                }
            )
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "../grit: é"}]}
    (root / "labels.json").write_text(json.dumps(document))
    return root


def augment(cli, data, tmp_path, *options, method="cut-paste", ok=True, **changes):
    run = cli(
        "augment",
        data,
        "--method",
        method,
        "--count",
        4,
        "--to",
        tmp_path / "set",
        *small(tmp_path / "out", **changes),
        *options,
        ok=ok,
    )
    return (run, json.loads((tmp_path / "set/manifest.json").read_text())) if ok else run.err


@pytest.mark.parametrize("form", ["yolo", "yolo-seg", "coco", "mvtec"])
def test_a_set_reads_back_traceable_and_true_to_its_source(form, line, cli, tmp_path):
    before = tree(line)
    _, manifest = augment(cli, line, tmp_path, "--format", form)
    assert tree(line) == before and manifest["intensity_window"] == [0, 4095]
    (items,), problems = (found := read_all(find_dataset(str(tmp_path / "set"), None, tmp_path)))[0].values(), found[1]
    by_name = {item.name: item for item in items}
    assert not problems and set(by_name) == {entry["image"] for entry in manifest["samples"]} and len(by_name) == 18

    def source(name):
        return np.round(read(line / name) * (255 / 4095))

    trained_on = {e["source"] for e in manifest["samples"] if e["kind"] == "real" and e["subset"] == "train"}
    assert len(trained_on) == 8 + 3
    for entry in manifest["samples"]:
        image, mask = read(tmp_path / "set" / entry["image"]), by_name[entry["image"]].mask()
        assert mask.any() == (entry["type"] != "good")
        if entry["kind"] == "real":
            assert (image == source(entry["source"])).all()
        else:
            assert entry["subset"] == "train" and {entry["normal"], entry["reference"]} <= trained_on
            changed = image != source(entry["normal"])
            assert changed[mask].any() and not changed[~dilate(mask, FEATHER + 1)].any()


def test_ultralytics_trains_on_the_output_as_it_is(line, cli, tmp_path):
    import matplotlib

    augment(cli, line, tmp_path, "--format", "yolo-seg")
    (config := tmp_path / "config/Ultralytics").mkdir(parents=True)
    for name in ("Arial.ttf", "Arial.Unicode.ttf"):
        (config / name).symlink_to(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf")
    script = (
        "from ultralytics import YOLO, settings; settings.update(sync=False, mlflow=False);"
        "m = YOLO('yolov8n-seg.yaml');"
        "m.train(data='set/data.yaml', epochs=1, imgsz=64, workers=0, plots=False, amp=False, project='yolo');"
        "d = m.trainer.train_loader.dataset; print(len(d), sum(len(x['cls']) > 0 for x in d.labels))"
    )
    environment = os.environ | {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(config.parent)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["15", "7"], done.stderr


def test_a_folder_with_files_and_a_folder_inside_the_input_are_refused(line, cli, tmp_path):
    save(tmp_path / "set/mine.png", box())
    assert "already has files" in augment(cli, line, tmp_path, ok=False)
    assert "inside the data" in augment(cli, line, tmp_path, "--to", line / "more", ok=False)
    assert list(tree(tmp_path / "set")) == ["mine.png"] and not (line / "more").exists()


def test_defects_stay_in_the_allowed_region(line, cli, tmp_path):
    region = box((80, 120), 20, 50, 20, 25)
    augment(cli, line, tmp_path, "--format", "mvtec", data__allowed=save(tmp_path / "allowed.png", region))
    masks = [read(path) > 0 for path in (tmp_path / "set").glob("ground_truth_train/*/synthetic*")]
    assert len(masks) == 4 and all(mask.any() and not mask[~region].any() for mask in masks)


def test_an_unchanged_sample_is_redrawn_five_times_then_dropped_and_counted(line, cli, tmp_path):
    run, manifest = augment(cli, line, tmp_path, method=f"{METHODS}:Reluctant")
    # Photo i needs 2 i redraws, so 0, 1 and 2 succeed and 3 does not.
    assert manifest["dropped"] == 1 and "../grit: é: 1 of 4 samples" in run.out
    assert sum(entry["kind"] == "synthetic" for entry in manifest["samples"]) == 3


@pytest.mark.parametrize(("form", "metric"), [("yolo", "box_map50"), ("yolo-seg", "mask_map50"), ("mvtec", "pixel_ap")])
def test_verify_trains_the_formats_model_and_says_skip_for_sham(line, cli, tmp_path, form, metric):
    run, manifest = augment(cli, line, tmp_path, "--verify", "--format", form, method="sham")
    found = json.loads((tmp_path / "set/verification.json").read_text())
    assert manifest["dropped"] == 0 and (found["decision"], found["metric"]) == ("skip", metric)
    assert "Decision: skip" in run.out and found["model"] in run.out
    assert {name: len(arm["scores"]) for name, arm in found["arms"].items()} == {"sham": 4, "real-only": 4}
    for arm in found["arms"].values():
        assert f"{arm['missed_defects']} of 4 (" in run.out and f"{arm['false_rejects']} of 2 (" in run.out
        assert arm["classes"]["../grit: é"]["missed"] == arm["missed"]


def test_verify_counts_each_class_of_an_image_and_works_without_good_images(cli, tmp_path):
    for i in range(4):
        marks = [Mark(0, (6 + 12 * i, 4, 14 + 12 * i, 12)), *(Mark(1, (x, 36, x + 8, 44)) for x in (3 * i, 40))]
        save(tmp_path / f"data/{i}.png", photo(i, *(mark.box for mark in marks)))
        put(tmp_path / f"data/{i}.txt", "".join(map(yolo_row, marks)))
    put(tmp_path / "data/classes.txt", "burr\npit")
    run, _ = augment(cli, tmp_path / "data", tmp_path, "--verify", "--folds", 3)
    found = json.loads((tmp_path / "set/verification.json").read_text())
    assert list(found["arms"]["real-only"]["classes"]) == ["burr", "pit"] and "too few good images" in run.out
    assert found["decision"] == "undecided" and f"Best guess: {found['best_guess']}" in run.out
    arrays = [np.load(path) for path in (tmp_path / "out/store").rglob("real/per_image.npz")]
    assert np.bincount(np.concatenate([each["target_cls"] for each in arrays])).tolist() == [4, 8]


def test_the_preview_shows_every_sample_and_says_which_masks_are_model_made(line, cli, tmp_path):
    shutil.copytree(line, data := tmp_path / "<b>line")
    _, manifest = augment(cli, data, tmp_path)
    page = (tmp_path / "set/.preview/index.html").read_text()
    samples = [entry for entry in manifest["samples"] if entry["kind"] == "synthetic"]
    assert len(samples) == page.count('alt="A synthetic defect"') == 4 and "<b>" not in page
    assert all(Path(entry["image"]).name in page and entry["reference"] in page for entry in samples)
    assert {entry["reference_mask"] for entry in samples} == {"model-made"} and "model-made" in page


def test_verify_says_that_the_renderer_itself_helps(cli, tmp_path):
    """Every real defect is of another look, so the others teach little about the one held out."""
    from outside_methods import LOOKS, rendered_look

    for i in range(24):
        image, mask = rendered_look(i, LOOKS[i] if i < 4 else None)
        save(tmp_path / f"data/images/{i}.png", image)
        save(tmp_path / f"data/masks/{i}.png", mask)
    judge = {"segmenter__steps": 100, "segmenter__size": 96, "segmenter__batch": 32, "segmenter__views": 64}
    run, _ = augment(
        cli,
        tmp_path / "data",
        tmp_path,
        "--verify",
        "--count",
        64,
        "--format",
        "mvtec",
        method=f"{METHODS}:Renderer",
        **judge,
    )
    assert "Decision: use" in run.out, run.out
