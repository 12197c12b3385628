"""Users' files as they really come."""

import base64
import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from fakes import box, checked, noise, save
from PIL import Image
from pycocotools import mask as coco

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.imaging.masks import MaskFile

MASK = box()
OUTLINE = [20, 10, 32, 10, 32, 18, 20, 18]
RING = box(top=4, left=4, height=30, width=30) & ~box(top=9, left=9, height=20, width=20)


def pictures(root):
    (items,), problems = (lambda found: (found[0].values(), found[1]))(read_all(find_dataset(str(root), None, root)))
    assert not problems
    return {item.photo.path.stem: item.picture(None) for item in items}


def mvtec_style(root, normals=3, defects=3):
    for i in range(normals):
        save(root / f"train/good/{i}.png", noise(i))
    for i in range(defects):
        save(root / f"test/dent/d{i}.png", noise(100 + i))
        save(root / f"ground_truth/dent/d{i}.png", MASK)
    return root


def test_image_modes_formats_names_and_litter(tmp_path):
    root, grey = tmp_path / "Prüfstand 2", noise(0)[..., 0]
    rgb, good = np.dstack([grey] * 3), tmp_path / "Prüfstand 2/Train/OK"
    save(good / "grey.BMP", grey)
    save(good / "pièce n°1.TIF", rgb)
    save(good / "alpha.png", np.dstack([rgb, np.full_like(grey, 255)]))
    save(good / "palette.PNG", Image.fromarray(grey).convert("P"))
    save(good / "lossy.JPEG", grey, quality=100)
    for name in ("Thumbs.db", ".DS_Store", "._alpha.png"):
        (good / name).write_bytes(b"litter")
    found = pictures(root)
    assert np.abs(found.pop("lossy").image().astype(int) - rgb).max() <= 2
    assert len(found) == 4 and all((picture.image() == rgb).all() for picture in found.values())


@pytest.mark.parametrize(("top", "suffix"), [(65535, "png"), (4095, "tif")])
def test_16_bit_grey_shares_one_window_that_no_test_image_moves(tmp_path, top, suffix):
    root, grey = mvtec_style(tmp_path / "data", normals=0), noise(0)[..., 0]
    for name, pixels in (("train/good/a", grey), ("train/good/dim", grey // 4)):
        save(root / f"{name}.{suffix}", np.round(pixels * (top / 255)).astype(np.uint16))
    save(root / f"test/good/glare.{suffix}", np.full_like(grey, 65535, np.uint16))
    _, (case,) = benchmark_cases(resolve(Request(("sham",), str(root), out=tmp_path / "out"), False), False)
    assert case.levels == (0, top)
    assert [(p.image()[..., 1] == g).all() for p, g in zip(case.support.normals, (grey, grey // 4), strict=True)] == [
        True
    ] * 2


@pytest.mark.parametrize("mask_is_upright", [True, False])
@pytest.mark.parametrize(
    ("orientation", "store"), [(6, np.rot90), (8, lambda a: np.rot90(a, -1)), (5, lambda a: a.swapaxes(0, 1))]
)
def test_exif_rotation_and_mixed_sizes(tmp_path, orientation, store, mask_is_upright):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(tmp_path / "images/a.png", np.ascontiguousarray(store(noise(0))), exif=exif)
    save(tmp_path / "masks/a_mask.png", MASK if mask_is_upright else np.ascontiguousarray(store(MASK)))
    save(tmp_path / "images/b.png", noise(1, (90, 30)))
    found = pictures(tmp_path)
    assert (found["a"].image() == noise(0)).all() and (found["a"].mask() == MASK).all()
    assert (found["b"].label, found["b"].size) == ("unlabelled", (90, 30))


def palette(colours):
    image = Image.fromarray(MASK.astype(np.uint8)).convert("P")
    image.putpalette(colours)
    return image


def two_classes(first, second):
    return MASK[..., None] * np.where(np.arange(64)[:, None] < 26, first, second).astype(np.uint8)


MASK_FORMS = {
    "ones.png": MASK.astype(np.uint8),
    "full.png": MASK,
    "one-bit.png": Image.fromarray(MASK),
    "sixteen.png": MASK.astype(np.uint16) * 65535,
    "ids.png": two_classes([1], [9])[..., 0],
    "levels.png": two_classes([60], [240])[..., 0],
    "palette.png": palette([0, 0, 0, 128, 0, 0]),
    "reversed-palette.png": palette([68, 1, 84, 253, 231, 37]),
    "colour.png": two_classes([0, 0, 128], [255, 255, 0]),
    "layer.png": np.dstack([np.zeros((48, 64, 3), np.uint8), MASK * np.uint8(120)]),
    "soft.png": cv2.GaussianBlur(MASK * np.uint8(255), (0, 0), 0.6),
    "lossy.jpg": MASK,
}


@pytest.mark.parametrize("name", MASK_FORMS)
def test_mask_forms(tmp_path, name):
    assert (MaskFile(save(tmp_path / name, MASK_FORMS[name])).draw((48, 64)) == MASK).all()


def uncompressed(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff(changes, prepend=0, append=mask.size).tolist()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco(tmp_path, encoding):
    packed = coco.encode(np.asfortranarray(RING.astype(np.uint8)))
    shapes = {
        "polygon": ({"segmentation": [OUTLINE]}, MASK),
        "box": ({"segmentation": [], "bbox": [20, 10, 12, 8]}, MASK),
        "crowd": ({"segmentation": uncompressed(RING), "iscrowd": 1}, RING),
        "packed": ({"segmentation": packed | {"counts": packed["counts"].decode()}}, RING),
        "past": ({"segmentation": [[60, -1.5, 65.2, -1.5, 65.2, 5, 60, 5]]}, box(top=0, left=60, height=5)),
    }
    names = [*shapes, "clean"]
    for i, name in enumerate([*names, "unlisted"]):
        save(tmp_path / f"images/{name}.png", noise(i))
    document = {
        "categories": [{"id": 0, "name": "unused"}, {"id": 7, "name": "rayé"}],
        "images": [
            {"id": i, "file_name": f"C:\\shots\\{n}.png", "width": 64, "height": 48} for i, n in enumerate(names)
        ],
        "annotations": [{"image_id": i, "category_id": 7, **shape} for i, (shape, _) in enumerate(shapes.values())],
    }
    (tmp_path / "labels.json").write_text(json.dumps(document, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    found = pictures(tmp_path)
    assert all(found[name].label == "rayé" and (found[name].mask() == mask).all() for name, (_, mask) in shapes.items())
    assert (found["clean"].label, found["unlisted"].label) == ("good", "unlabelled")


@pytest.mark.parametrize("separator", [" ", "\t", ",", ", "])
def test_yolo_with_boxes_and_polygons_in_one_file(tmp_path, separator):
    rows = [[1, 26 / 64, 14 / 48, 12 / 64, 8 / 48], [1, 60 / 64, -0.01, 1.02, -0.01, 1.02, 5 / 48, 60 / 64, 5 / 48]]
    labels = {
        "a": "\r\n\r\n".join(separator.join(map(str, row)) for row in rows),
        "empty": "",
        "two": "0 .5 .5 .25 .25\n1 .1 .1 .1 .1",
    }
    for i, name in enumerate([*labels, "none"]):
        save(tmp_path / f"images/train/{name}.png", noise(i))
    (tmp_path / "labels/train").mkdir(parents=True)
    for name, text in labels.items():
        (tmp_path / f"labels/train/{name}.txt").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "data.yaml").write_text("names: [dent, no]\n")
    found = pictures(tmp_path)
    assert (found["a"].mask() == MASK | box(top=0, left=60, height=5)).all()
    assert {name: p.label for name, p in found.items()} == {
        "a": "no",
        "empty": "good",
        "none": "good",
        "two": "combined",
    }


def test_yolo_rows_in_pixels_are_refused_by_line(cli, tmp_path):
    save(tmp_path / "data/a.png", noise(0))
    (tmp_path / "data/a.txt").write_text("0 0.5 0.5 0.1 0.1\n0 26 14 12 8")
    assert "a.txt, line 2: coordinates must be shares" in checked(cli, tmp_path, tmp_path / "data", ok=False)


def test_labelme_with_a_dead_path_and_embedded_data(tmp_path):
    root, embedded = tmp_path / "data", base64.b64encode(save(tmp_path / "x.png", noise(5)).read_bytes()).decode()
    save(root / "beside.png", noise(0))
    save(root / "plain.png", noise(1))
    documents = {
        "beside": ({"label": "Dent", "shape_type": "rectangle", "points": [[32, 18], [20, 10]]}, None),
        "inside": ({"label": "dent ", "points": np.reshape(OUTLINE, (-1, 2)).tolist()}, embedded),
        "round": ({"label": "dent", "shape_type": "circle", "points": [[30, 24], [40, 24]]}, embedded),
    }
    for name, (shape, data) in documents.items():
        document = {"shapes": [shape], "imagePath": f"..\\gone\\{name}.png", "imageData": data}
        (root / f"{name}.json").write_text(json.dumps(document | {"imageHeight": 48, "imageWidth": 64}), "utf-8-sig")
    found = pictures(root)
    assert {p.label for p in found.values()} == {"dent", "unlabelled"} and found["plain"].label == "unlabelled"
    assert (found["beside"].mask() == MASK).all() and (found["inside"].mask() == MASK).all()
    assert (found["inside"].image() == noise(5)).all()
    assert found["round"].mask().sum() == pytest.approx(np.pi * 100, rel=0.03)


def test_one_message_lists_every_problem_before_any_training(cli, tmp_path):
    root = mvtec_style(tmp_path / "data", defects=5)
    (root / "train/good/1.png").write_bytes((root / "train/good/1.png").read_bytes()[:200])
    (root / "ground_truth/dent/d0.png").unlink()
    save(root / "ground_truth/dent/d1.png", MASK & False)
    save(root / "ground_truth/dent/d2.png", box((50, 64)))
    header = b"IHDR" + struct.pack(">IIBBBBB", 13000, 13000, 8, 0, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    (root / "train/good/huge.png").write_bytes(huge)
    error = cli("bench", "--dataset", root, "--out", tmp_path / "out", ok=False).err
    for line in (
        "1.png: unreadable",
        "d0.png: its mask is missing",
        "d1.png is empty",
        "64×48 but its mask d2.png is 64×50",
    ):
        assert line in error
    assert "huge.png: unreadable: 13000×13000 is larger than the limit of 150 megapixels" in error
    assert not (tmp_path / "out").exists()


def test_identical_images_never_straddle_the_split_and_a_lone_type_is_named(cli, tmp_path):
    root = mvtec_style(tmp_path / "data", normals=5)
    save(root / "train/good/4.png", noise(0))
    save(root / "test/dent/d2.png", noise(100))
    save(root / "test/rare/r.png", noise(7))
    save(root / "ground_truth/rare/r.png", MASK)
    unused = [name for name, row in checked(cli, tmp_path, root).items() if row["role"] == "unused"]
    assert unused == ["train/good/4.png", "test/dent/d2.png", "test/rare/r.png"]
    run = cli("data", "check", "--dataset", root, "--out", tmp_path / "out")
    assert "'rare' has too few defects" in run.err and (tmp_path / "out/sheets/data/data/labels.png").is_file()


def test_a_further_folder_of_normals(cli, tmp_path):
    root = mvtec_style(tmp_path / "data", normals=0)
    assert "data.normals" in cli("bench", "--dataset", root, "--out", tmp_path / "out", ok=False).err
    for i in range(10):
        save(tmp_path / f"more/{i}.png", noise(i))
    rows = checked(cli, tmp_path, root, "--set", f"data.normals={tmp_path / 'more'}").values()
    assert [row["role"] for row in rows if row["label"] == "good"] == ["support"] * 8 + ["test"] * 2


def test_shots_are_drawn_by_seed_from_the_first_third_and_leave_the_test_set(cli, tmp_path):
    root = mvtec_style(tmp_path / "data", defects=13)

    def defects(role, *options):
        return {n for n, r in checked(cli, tmp_path, root, *options).items() if r["role"] == role and "dent" in n}

    assert defects("support") == defects("support", "--shots", 9) == {f"test/dent/d{i}.png" for i in range(4)}
    drawn = [defects("support", "--shots", 2, "--seed", seed) for seed in range(4)]
    assert all(len(d) == 2 and d < defects("support") for d in drawn) and len(set(map(frozenset, drawn))) > 1
    assert defects("test", "--shots", 1) == defects("test")
    for protocol, counts in (("tfidg-paper", [10, 2]), ("aliaug-paper", [9, 4])):
        assert [len(defects(role, "--protocol", protocol)) for role in ("support", "test")] == counts
