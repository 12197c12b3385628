import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest
from fakes import box, rendered
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from defectbench.datasets.imaging.outlines import parts, yolo_row
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.picture import Support, from_arrays
from defectbench.evaluators.contract import Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.crops import Cropper, type_zooms
from defectbench.evaluators.detector.process import evaluate
from defectbench.evaluators.views import Augmentation, Scale


def blobs(seed):
    rng = np.random.default_rng(seed)
    return ndimage.uniform_filter(rng.random(rng.integers(12, 60, 2)), 3) > 0.52


def yolo_rows(mask, polygons):
    return [yolo_row(part, mask.shape, 0, polygons) for part in parts(Bitmap.pack(mask))]


@given(st.integers(0, 10**6))
def test_boxes_that_go_to_yolos_format_and_back_are_the_masks_own(seed):
    mask = blobs(seed)
    own = ndimage.find_objects(ndimage.label(mask, np.ones((3, 3)))[0])
    back = []
    for row in yolo_rows(mask, polygons=False):
        x, y, w, h = np.array(row.split()[1:], float) * (mask.shape[::-1] * 2)
        back.append(tuple(np.round([y - h / 2, y + h / 2, x - w / 2, x + w / 2], 3)))
    assert sorted(back) == sorted((r.start, r.stop, c.start, c.stop) for r, c in own)


@given(st.integers(0, 10**6))
def test_polygons_fill_back_to_the_mask_holes_included(seed):
    mask = blobs(seed)
    outlines = tuple(tuple(map(float, row.split()[1:])) for row in yolo_rows(mask, polygons=True))
    assert (Shape(polygons=outlines, relative=True).draw(mask.shape) == mask).all()


@pytest.mark.parametrize(("model", "kinds"), [("yolo26n.yaml", {"box"}), ("yolov8n-seg.yaml", {"box", "mask"})])
def test_yolo_trains_apart_and_leaves_nothing_behind(model, kinds, support, tmp_path, monkeypatch):
    """The worker itself fails if YOLO loads other counts than were written, or takes another number of steps."""
    (home := tmp_path / "home").mkdir()
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # ultralytics switches its MLflow callback off when it sees this
    test = rendered(50, "particle"), rendered(51, "stain")
    task = Task(support=support, test_normals=(rendered(52),), test_defects=test, trainings=("real",))
    config = DetectorConfig(model=model, size=64, steps=3, batch=2)
    found = evaluate(task, config, tmp_path / "stage")
    assert evaluate(task, config, tmp_path / "again") == found
    assert len({path.read_text() for path in tmp_path.glob("*/real/losses/detector.json")}) == 1
    metrics = {f"{kind}_{name}" for kind in kinds for name in ("precision", "recall", "map50", "map50_95")}
    assert {(s.metric, s.defect_type) for s in found} == {(m, t) for m in metrics for t in ("", "particle", "stain")}
    assert not [p for p in home.rglob("*") if "ltralytics" in str(p) or "mlflow" in p.name]
    assert "ultralytics" not in sys.modules


WITH_WORKERS = """
import pickle, sys
from types import SimpleNamespace

from defectbench.evaluators.arms import Arm
from defectbench.evaluators.detector import worker

worker._import_ultralytics()
from defectbench.evaluators.detector import whole_model as trainer

task, config, folder = pickle.load(sys.stdin.buffer)
on_cpu, trainer.device = trainer.device, lambda: SimpleNamespace(type="cuda")
for free in (64 * 2**20, 8 * 2**30):
    trainer.shutil.disk_usage = lambda _: SimpleNamespace(free=free)
    print(trainer.loader_workers(type(config)()))
trainer.device = on_cpu
for count in (0, 2):
    trainer.loader_workers = lambda _: count
    trainer.train_and_test(task, config, Arm(task, "real"), folder / str(count))
"""


def test_yolo_has_no_loader_workers_without_shared_memory_and_gets_the_same_draws_with_them(support, tmp_path):
    task = Task(support=support, test_defects=(rendered(50, "particle"),))
    # A mosaic takes its other images from those that its process has loaded.
    config = DetectorConfig(model="yolo26n.yaml", size=64, steps=4, batch=2, mosaic=False)
    given = pickle.dumps((task, config, tmp_path))
    done = subprocess.run([sys.executable, "-c", WITH_WORKERS], input=given, capture_output=True)
    assert done.stdout.split() == [b"0", b"4"] and not done.returncode, done.stderr.decode()
    alone, with_workers = ((tmp_path / f"{count}/losses/detector.json").read_text() for count in (0, 2))
    assert alone == with_workers


def block(label, top, left, side, size=(96, 128)):
    """A white or black square on grey."""
    mask, image = box(size, top, left, side, side), np.full((*size, 3), 114, np.uint8)
    image[mask] = 255 if label == "white" else 0
    return from_arrays(f"{label} {top} {left} {side}", label, image, mask)


@given(st.integers(0, 10**6), st.sampled_from([80, 110, 160]))
def test_a_crops_box_is_tight_about_the_turned_defect(seed, size):
    picture, augmentation = block("white", 30, 70, 16), Augmentation(seed=seed, enabled=True, zooms=(0.8, 1.25))
    cropper = Cropper(
        side=96, min_area=4, scale=Scale.of([picture], size), zooms={"white": 1}, augmentation=augmentation
    )
    (crop,) = cropper.crops(picture, [0])
    rows, columns = ndimage.find_objects((crop.image[..., 0] > np.median(crop.image) + 40).astype(int))[0]
    ((x, y, width, height),) = crop.boxes * 96
    edges = [x - width / 2, x + width / 2, y - height / 2, y + height / 2]
    assert edges == pytest.approx([columns.start, columns.stop, rows.start, rows.stop], abs=2)


def test_each_type_is_looked_for_at_the_zoom_at_which_it_fits_a_crop():
    references = block("black", 0, 0, 10, (512, 512)), block("white", 0, 0, 300, (512, 512))
    task = Task(support=Support("part", (), references))
    assert type_zooms(task, DetectorConfig(crop=160), Scale.of(references, 512)) == {"black": 1, "white": 0.25}


def test_the_small_yolo_learns_boxes_and_masks_in_one_process_for_all_arms(pretrained, tmp_path):
    good = from_arrays("good", "good", np.full((96, 128, 3), 114, np.uint8))
    references = block("black", 20, 30, 18), block("white", 20, 40, 56)
    task = Task(
        support=Support("part", (good,), references),
        synthetic=tuple(from_arrays("sham", p.label, good.image(), p.mask()) for p in references),
        test_defects=(block("black", 60, 90, 20), block("black", 10, 15, 17), block("white", 10, 60, 52)),
        test_normals=(good,),
        trainings=("synthetic", "real"),
        weights={"resnet18": pretrained["resnet18"]},
    )
    config = DetectorConfig(model="resnet18-seg", size=112, crop=64, views=64, steps=100, batch=6, lr=1e-2)
    scores = evaluate(task, config, tmp_path / "both")
    value = {(score.training, score.metric): score.value for score in scores if not score.defect_type}
    assert value["real", "box_map50"] > 80 and value["real", "mask_map50"] > 80
    assert value["synthetic", "box_map50"] < 40

    processes = psutil.Process().children()
    again = evaluate(replace(task, trainings=("real",)), config, tmp_path / "again")
    assert again == [score for score in scores if score.training == "real"]
    assert processes and psutil.Process().children() == processes
