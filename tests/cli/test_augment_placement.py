"""Where `augment` puts defects, and how it labels them."""

import json

import cv2
import numpy as np
import pytest
from exports import put
from fakes import read, save, small

from studies.boards import conductors

SIDE = 192


def board(seed):
    """Black tracks on white, and the row at which each starts."""
    rng, pixels = np.random.default_rng(seed), np.full((SIDE, SIDE), 255, np.uint8)
    rows = rng.integers(20, 50) + np.array([0, 30, 100])
    for row in rows:
        pixels[row : row + 10] = 0
    return pixels, rows


def yolo_export(root, pictures, names):
    """`pictures` are (pixels, rows of class, left, top, right and bottom)."""
    put(root / "data.yaml", f"train: images\nnames: {json.dumps(names)}\n")
    for number, (pixels, boxes) in enumerate(pictures):
        save(root / f"images/{number}.png", pixels)
        shares = [(key, (a + c) / 2, (b + d) / 2, c - a, d - b) for key, a, b, c, d in boxes]
        rows = [" ".join([str(key), *(str(value / SIDE) for value in values)]) for key, *values in shares]
        put(root / f"labels/{number}.txt", "\n".join(rows))
    return root


def board_export(root):
    """Each defective board has two opens and a short, in loose boxes. Every other good board is turned."""
    pictures = [(np.rot90(board(seed)[0], seed).copy(), []) for seed in range(8)]
    for seed in range(10, 12):
        pixels, rows = board(seed)
        pixels[rows[2] : rows[2] + 10, 50:55] = pixels[rows[2] : rows[2] + 10, 120:125] = 255
        boxes = [(0, x - 12, rows[2] - 10, x + 18, rows[2] + 20) for x in (50, 120)]
        pixels[rows[0] : rows[1], 90:94] = 0
        boxes.append((1, 77, rows[0] + 4, 107, rows[0] + 34))
        pictures.append((pixels, boxes))
    return yolo_export(root, pictures, ["open", "short"])


def augment(cli, data, tmp_path, *options, count=8, ok=True):
    """The run, and each sample's entry, pixels and YOLO rows."""
    made = tmp_path / "set"
    run = cli("augment", data, "--count", count, "--to", made, *small(tmp_path / "out"), *options, ok=ok)
    entries = json.loads((made / "manifest.json").read_text())["samples"] if ok else []
    labels = made / "labels/train"
    return run, [
        (entry, read(made / entry["image"]), (labels / entry["image"].split("/")[-1]).with_suffix(".txt").read_text())
        for entry in entries
        if entry["kind"] == "synthetic"
    ]


@pytest.mark.parametrize("options", [(), ("--method", "cut-paste")])
def test_boxed_opens_part_copper_and_shorts_join_it_in_black_and_white(options, cli, tmp_path):
    data = board_export(tmp_path / "data")
    _, samples = augment(cli, data, tmp_path, *options)
    assert [entry["type"] for entry, _, _ in samples] == ["open"] * 8 + ["short"] * 8
    for entry, pixels, rows in samples:
        key, *shares = rows.split()
        centre, size = SIDE * np.array(shares, float).reshape(2, 2)  # one label, though a reference has several
        box = np.concatenate([centre - size / 2, centre + size / 2])
        assert conductors(pixels, box) - conductors(read(data / entry["normal"]), box) == (1, -1)[int(key)]
        assert set(np.unique(pixels)) == {0, 255} and (size > 22).all() and (size < 40).all()


def test_the_default_method_adds_marks_only_where_there_is_one_class(cli, tmp_path):
    def made_types(run):
        (manifest,) = (tmp_path / run / "out/store/generate").glob("*/manifest.json")
        return [entry["type"] for entry in json.loads(manifest.read_text())["samples"]]

    pixels = [np.random.default_rng(seed).integers(140, 160, (SIDE, SIDE), np.uint8) for seed in range(8)]
    for stained in pixels[:2]:
        cv2.circle(stained, (90, 90), 9, 40, -1)
    for run, keys in (("one", (0, 0)), ("two", (0, 1))):
        boxes = [[(key, 78, 78, 102, 102)] for key in keys] + [[]] * 6
        data = yolo_export(tmp_path / run / "data", zip(pixels, boxes, strict=True), ["pit", "stain"][: keys[1] + 1])
        _, samples = augment(cli, data, tmp_path / run)
        assert ("untyped_mark" in made_types(run)) == (run == "one")
        assert [rows.split()[0] for _, _, rows in samples] == [str(key) for key in sorted(set(keys)) for _ in range(8)]
        assert "untyped" not in (tmp_path / run / "set/data.yaml").read_text()


@pytest.mark.parametrize("method", ["mark-paste", "warp-paste", "cut-paste"])
def test_an_instance_of_several_parts_gives_one_label(method, cli, tmp_path):
    dashes = [[x, 60, x + 14, 66, x + 14, 67.5, x, 61.5] for x in (40, 60, 80)]
    for seed in range(6):
        pixels = np.random.default_rng(seed).integers(140, 160, (SIDE, SIDE), np.uint8)
        cv2.fillPoly(pixels, np.reshape(dashes, (3, 4, 2)).astype(np.int32)[: 0 if seed else 3], 30)
        save(tmp_path / f"data/{seed}.png", pixels)
    document = {
        "images": [{"id": seed, "file_name": f"{seed}.png"} for seed in range(6)],
        "annotations": [{"image_id": 0, "category_id": 1, "segmentation": dashes}],
        "categories": [{"id": 1, "name": "scratch"}],
    }
    put(tmp_path / "data/labels.json", document)
    _, samples = augment(cli, tmp_path / "data", tmp_path, "--method", method, "--format", "yolo-seg")
    assert [len(rows.splitlines()) for _, _, rows in samples] == [1] * 8


def test_a_class_that_fits_nowhere_is_dropped_and_named(cli, tmp_path):
    blank, (tracks, rows) = np.full((SIDE, SIDE), 255, np.uint8), board(0)
    tracks[rows[2] : rows[2] + 10, 50:55] = 255
    opened = tracks, [(0, 38, rows[2] - 10, 68, rows[2] + 20)]
    speck = cv2.circle(blank.copy(), (90, 90), 5, 0, -1), [(1, 78, 78, 102, 102)]
    good = [(blank - np.uint8(level), []) for level in range(4)]
    data = yolo_export(tmp_path / "data", [*good, opened, speck], ["open", "speck"])
    run, samples = augment(cli, data, tmp_path, count=3)
    assert [entry["type"] for entry, _, _ in samples] == ["speck"] * 3
    assert "open: 3 of 3 samples found no place" in run.out and "speck:" not in run.out

    data = yolo_export(tmp_path / "only/data", [*good, opened], ["open"])
    run, _ = augment(cli, data, tmp_path / "only", count=3, ok=False)
    assert "open" in run.err and "data.allowed" in run.err and not (tmp_path / "only/set").exists()
