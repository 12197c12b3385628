"""What `augment` keeps apart, keeps whole, and leaves out."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from exports import Mark, photo, put, yolo_row
from fakes import read, save, small, tree
from scipy.ndimage import gaussian_filter

from defectbench.benchmark.planning.destination import filling, require_vacant
from defectbench.benchmark.workflows import augment as workflow


def sides(index):
    return 4 + 5 * index % 40, 20, 14 + 5 * index % 40, 30


def export(root, names=None, extra=""):
    """Images with a pit, and four good ones. `extra` is a row that each label file has too."""
    for index, name in enumerate(names or [f"{index}.png" for index in range(4)]):
        save(root / name, photo(index, sides(index)))
        put((root / name).with_suffix(".txt"), extra + yolo_row(Mark(0, sides(index))))
    for index in range(4):
        save(root / f"clean{index}.png", photo(100 + index))
        put(root / f"clean{index}.txt", extra)
    put(root / "classes.txt", "pit\nrivet")
    return root


@pytest.fixture
def augment(cli, tmp_path):
    def run(data, *options, to="set", ok=True, **changes):
        common = "--method", "cut-paste", "--count", 4, "--to", tmp_path / to, *small(tmp_path / "out", **changes)
        done = cli("augment", data, *common, *options, ok=ok)
        return (done, json.loads((tmp_path / to / "manifest.json").read_text())["samples"]) if ok else done.err

    return run


def subsets(entries):
    return {entry["source"]: entry["subset"] for entry in entries if entry["kind"] == "real"}


def test_the_account_and_the_counts_are_printed(augment, cli, tmp_path):
    data = export(tmp_path / "data")
    save(data / "unsorted.png", photo(9))
    put(data / "data.yaml", "names: [pit]\ntrain: gone\nkpt_shape: [1, 2]")
    save(data / "raw/unsorted.png", photo(10))
    run, _ = augment(data)
    check = cli("data", "check", "--dataset", data, "--out", tmp_path / "out")
    account = [line for line in check.err.splitlines() if line.startswith(("Defect", "Good", "Left out", "The keyp"))]
    assert len(account) == 6 and set(account) <= set(run.err.splitlines())
    assert ["pit", "3", "1", "4", "0"] in [line.split() for line in run.out.splitlines()] and "imgsz=640" in run.out


def test_imgsz_keeps_the_smallest_defect(augment, tmp_path):
    data = export(tmp_path / "data")
    save(data / "0.png", np.tile(photo(0), (1, 40, 1)))
    put(data / "0.txt", f"0 .5 .5 {16 / 2560} .5")
    assert "imgsz=1280" in augment(data)[0].out


def test_the_test_set_picks_nothing(augment, tmp_path):
    data = export(tmp_path / "data", [*(f"train/{index}.png" for index in range(4)), "test/a.png", "test/b.png"])
    found = subsets(augment(data)[1])
    assert found["test/a.png"] == found["test/b.png"] == "test" and found["train/3.png"] == "val"
    assert yaml.safe_load((tmp_path / "set/data.yaml").read_text())["val"] == "images/val"
    augment(data, "--format", "mvtec", to="mvtec")
    assert {path.name for path in (tmp_path / "mvtec/test").rglob("*.png")} == {"a.png", "b.png"}


def test_an_ignored_area_is_blanked(augment, tmp_path):
    for index in range(4):
        save(tmp_path / f"data/{index}.png", photo(index, sides(index), (50, 2, 60, 10)))
        marked = {"pit": sides(index), "__ignore__": (48, 0, 62, 12)}
        shapes = [{"label": name, "shape_type": "rectangle", "points": [at[:2], at[2:]]} for name, at in marked.items()]
        put(tmp_path / f"data/{index}.json", {"shapes": shapes})
    for entry in augment(tmp_path / "data")[1]:
        image = read(tmp_path / "set" / entry["image"])
        assert entry["kind"] == "synthetic" or np.ptp(image[:12, 48:62]) == 0 < np.ptp(image[12:])


def test_only_the_named_classes_are_defects(augment, tmp_path):
    data = export(tmp_path / "data", extra=yolo_row(Mark(1, (50, 2, 60, 10))))
    _, entries = augment(data, data__defects="Pit")
    for entry in entries:
        rows = (tmp_path / "set" / entry["image"].replace("images", "labels")).with_suffix(".txt").read_text()
        assert sorted(row[0] for row in rows.splitlines()) == (["1"] if entry["type"] == "good" else ["0", "1"])
    assert all(entry["normal"].startswith("clean") for entry in entries if entry["kind"] == "synthetic")
    assert "rivet" in augment(data, to="other", ok=False, data__defects="pit,crack")


def test_a_class_without_samples_is_named(augment, tmp_path):
    for index in range(8):
        save(tmp_path / f"data/{index}.png", np.tile(photo(index, sides(index)), (2, 2, 1)))
        put(tmp_path / f"data/{index}.txt", "0 .1 .25 .08 .1" if index else "1 .5 .5 1 1")
    assert "class_1: 4 of 4 samples found no place" in augment(tmp_path / "data")[0].out


def test_an_earlier_outputs_samples_stay_synthetic(augment, tmp_path):
    _, first = augment(export(tmp_path / "data"))
    _, second = augment(tmp_path / "set", to="again")
    samples = [entry for entry in second if entry["kind"] == "synthetic"]
    assert len(samples) == len({entry["image"] for entry in samples}) == 8 and len(second) == len(first) + 4
    assert not any("synthetic" in entry["normal"] + entry["reference"] for entry in samples)
    assert {entry["subset"] for entry in samples} == {"train"}


def test_a_group_stays_on_one_side(augment, tmp_path):
    data = export(tmp_path / "data", [f"{shot}-lot{lot}.png" for shot in range(2) for lot in range(4)])
    found = subsets(augment(data, data__group=r"lot\d+")[1])
    assert {name for name, subset in found.items() if subset == "val" and "lot" in name} == {"0-lot3.png", "1-lot3.png"}
    assert "matches no" in augment(data, to="other", ok=False, data__group="batch")
    assert "no regular expression" in augment(data, to="other", ok=False, data__group="lot(")


def test_later_photographs_of_a_defect_stay_with_it(augment, tmp_path):
    rng = np.random.default_rng(0)
    spots = [128 + 200 * gaussian_filter(rng.normal(size=(140, 140)), 2) for _ in range(4)]
    for day, (shift, gain) in enumerate([(0, 1), (5, 0.8), (9, 1.1)]):
        for spot, pixels in enumerate(spots):
            pixels[60:72, 60:72] = 20
            seen = gain * pixels[shift : shift + 128, shift : shift + 128] + rng.normal(0, 3, (128, 128))
            save(tmp_path / f"data/day{day}-{spot}.jpg", seen.clip(0, 255).astype(np.uint8))
            put(tmp_path / f"data/day{day}-{spot}.txt", f"0 {(66 - shift) / 128} {(66 - shift) / 128} .1 .1")
    found = subsets(augment(tmp_path / "data")[1])
    assert {name for name, subset in found.items() if subset == "val"} == {f"day{day}-3.jpg" for day in range(3)}


@pytest.mark.parametrize("change", [os.unlink, lambda path: save(path, photo(77))])
def test_an_image_that_changes_during_the_run_stops_it(augment, tmp_path, monkeypatch, change):
    data, write = export(tmp_path / "data"), workflow.write_training_set

    def change_and_write(*given):
        change(data / "3.png")
        return write(*given)

    monkeypatch.setattr(workflow, "write_training_set", change_and_write)
    assert "3.png or its mask changed during the run" in augment(data, ok=False)
    assert {path.name for path in tmp_path.iterdir()} == {"data", "out"}


@pytest.mark.parametrize("exists", [True, False])
def test_a_full_disk_leaves_nothing_and_the_rerun_works(augment, tmp_path, monkeypatch, exists):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    data = export(tmp_path / "data")
    if exists:
        (tmp_path / "set").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "write_preview", full)
        assert "No space left" in augment(data, ok=False)
    assert not tree(tmp_path / "set") and not list(tmp_path.glob(".*"))
    augment(data)


@pytest.mark.parametrize("moment", ["writing", "writing a new one", "moving"])
def test_what_a_kill_leaves_is_cleared_by_the_next_run(tmp_path, moment):
    if moment != "writing a new one":
        (tmp_path / "set").mkdir()
    script = f"""
import os, pathlib
from defectbench.benchmark.planning.destination import filling
rename = pathlib.Path.rename
with filling(pathlib.Path("set").resolve()) as folder:
    for name in "ab":
        (folder / name).touch()
    if {moment != "moving"}:
        os._exit(9)
    pathlib.Path.rename = lambda *given: rename(*given) and os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    require_vacant(tmp_path / "set")
    with filling(tmp_path / "set") as folder:
        (folder / "c").touch()
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")] == ["set", "set/c"]


def test_odd_file_names(augment, tmp_path):
    data = export(tmp_path / "data", [f"{'x' * 247}{index}.png" for index in range(4)])
    augment(data, "--format", "mvtec")
    assert len(subsets(augment(tmp_path / "set", to="again")[1])) == 8
    save(data / os.fsdecode(b"caf\xe9.png"), photo(9))
    error = augment(data, to="other", ok=False)
    assert "is not UTF-8" in error and "jobs to run" not in error


def test_a_folder_called_demo_is_the_users(augment, tmp_path, monkeypatch):
    export(tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    assert "clean0.png" in subsets(augment("demo")[1])


def test_a_list_of_other_samples_is_refused(augment, tmp_path):
    data = export(tmp_path / "data")
    for text, message in {"synthetic_00001.png id=0123456789": "does not make", "a.png": "names no sample"}.items():
        assert message in augment(data, "--exclude", put(tmp_path / "list.txt", text), ok=False)
    typed = put(tmp_path / "list.txt", "\ufeffBad ones\r\n\r\nimages\\train\\Synthetic_00001.PNG;\r\n")
    assert len(augment(data, "--exclude", typed)[1]) == 8 + 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_samples_that_are_struck_out_in_a_browser_are_left_out(augment, tmp_path):
    from playwright.sync_api import sync_playwright

    data, struck = export(tmp_path / "data"), []
    augment(data, to="0")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for number, stems in enumerate([["synthetic_00000", "synthetic_00002"], ["synthetic_00003"]]):
            page.goto((tmp_path / f"{number}/.preview/index.html").as_uri())
            page.wait_for_function("() => document.images[1].naturalWidth > 0")
            for stem in stems:
                page.locator(f"img[src*={stem}]").click()
            page.reload()
            with page.expect_download() as download:
                page.get_by_role("button", name="Save the list").click()
            run, _ = augment(data, "--exclude", download.value.path(), to=str(number + 1))
            struck += stems
            whole, rest = (
                {name: content for name, content in tree(tmp_path / folder).items() if name.startswith(("ima", "lab"))}
                for folder in ("0", str(number + 1))
            )
            assert rest == {name: content for name, content in whole.items() if Path(name).stem not in struck}
            assert "jobs to run" not in run.err
