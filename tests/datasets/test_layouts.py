"""Layouts and labels from public reports, and the account of an export's files."""

import base64
import json
import os
from collections import Counter

import numpy as np
import pytest
from exports import WRITERS, Mark, photo, put, random_export, voc_document, yolo_row
from fakes import box, checked, save
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from defectbench.datasets import folders
from defectbench.datasets.account import account
from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.exports.formats import files as export_files
from defectbench.datasets.exports.instances import real_instances
from defectbench.datasets.imaging.shapes import Shape
from defectbench.datasets.records import Declarations

BOX, MASK, OTHER = (20, 10, 32, 18), box(), box(top=30, left=40)
SHAPE = {"label": "pit", "shape_type": "rectangle", "points": [BOX[:2], BOX[2:]]}
LITTER = [
    "notes.docx",
    "Thumbs.db",
    "raw/unsorted.png",
    "raw/camera.json",
    "runs/plot.png",
    "a b/read me.txt",
    "x.yaml",
]


def instances(root, **declared):
    """{image: sorted (class, box)}."""
    items, problems = read_all(find_dataset(str(root), None, root, declared=Declarations(**declared)))
    assert not problems
    (own,) = items.values()
    return {item.name: sorted((each.label, *map(round, each.box)) for each in real_instances(item)) for item in own}


def mvtec(root, label="pit"):
    for index, name in enumerate(["train/good/0.png", f"test/{label}/0.png", f"test/{label}/1.png"]):
        save(root / name, photo(index))
    for index in range(2):
        save(root / f"ground_truth/{label}/{index}_mask.png", MASK)


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.sampled_from([*WRITERS, None]), st.sets(st.sampled_from(LITTER)))
def test_every_file_is_in_the_account_once(tmp_path_factory, seed, writer, litter):
    root = tmp_path_factory.mktemp("export")
    writer(root, *random_export(seed)) if writer else mvtec(root)
    for name in litter:
        save(root / name, photo(seed + 1)) if name.endswith(".png") else put(root / name, "{}")
    dataset = find_dataset(str(root), None, root)
    found = account(dataset.categories[0], *read_all(dataset)[0].values())
    listed = Counter(name for names in (found.used | found.left_out).values() for name in names)
    assert listed == Counter(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
    assert litter <= {name for names in found.left_out.values() for name in names}
    assert all(name in "\n".join(found.lines()) for name in litter)


def test_a_shape_and_its_class_under_two_controls_are_one_box(tmp_path):
    save(tmp_path / "a.png", photo(0))
    shape = {"x": 25, "y": 25, "width": 25, "height": 25}
    put(tmp_path / "x.json", [{"image": "a.png", "annotation_id": 1, "b": [shape], "l": [shape | {"labels": ["pit"]}]}])
    assert instances(tmp_path) == {"a.png": [("pit", 16, 12, 32, 24)]}


def test_cvats_background_cuts_a_hole_in_what_lies_under_it(cli, tmp_path):
    save(tmp_path / "data/a.png", photo(0))
    hole = '<box label="background" xtl="15" ytl="15" xbr="25" ybr="25" z_order="1"/>'
    ring = '<box label="ring" xtl="10" ytl="10" xbr="30" ybr="30" z_order="0"/>'
    put(tmp_path / "data/annotations.xml", f'<annotations><image name="a.png">{hole}{ring}</image></annotations>')
    assert checked(cli, tmp_path, tmp_path / "data")["a.png"]["defect_pixels"] == 300


def test_createml_with_apples_keys(tmp_path):
    save(tmp_path / "a.png", photo(0))
    label = {"label": "pit", "coordinates": {"x": 26, "y": 14, "width": 12, "height": 8}}
    put(tmp_path / "annotations.json", [{"imagefilename": "a.png", "annotation": [label]}])
    assert instances(tmp_path) == {"a.png": [("pit", *BOX)]}


@pytest.mark.parametrize(("sides", "read"), [((20, 5, 20, 40), (20, 5, 21, 40)), ((5, 48, 40, 48), (5, 47, 40, 48))])
def test_a_box_of_no_width_is_a_line(cli, tmp_path, sides, read):
    save(tmp_path / "data/a.png", photo(0))
    put(tmp_path / "data/a.xml", voc_document("a.png", [("scratch", sides)]))
    assert instances(tmp_path / "data") == {"a.png": [("scratch", *read)]}
    assert checked(cli, tmp_path, tmp_path / "data")["a.png"]["defect_pixels"] == 35


@given(st.integers(0, 10_000))
def test_a_polygon_drawn_in_its_own_box_is_what_pycocotools_draws_in_the_frame(seed):
    from pycocotools import mask as coco

    rng = np.random.default_rng(seed)
    flat = ((rng.integers(-8, 200, (5, 2)) + rng.integers(0, 60, 2)) / 4).ravel().tolist()
    expected = coco.decode(coco.frPyObjects([flat], 48, 64))[..., 0] > 0
    assert not expected.any() or (Shape(polygons=(tuple(flat),)).draw((48, 64)) == expected).all()


def test_a_mask_belongs_to_the_image_inside_a_labelme_file(tmp_path):
    image = base64.b64encode(save(tmp_path / "x.png", photo(0)).read_bytes()).decode()
    put(tmp_path / "data/a.json", {"shapes": [SHAPE], "imageData": image})
    save(tmp_path / "data/masks/a.png", MASK)
    assert instances(tmp_path / "data") == {"a.json": [("pit", *BOX)]}


def test_labels_of_two_formats_that_only_touch_or_differ_in_class_are_all_kept(tmp_path):
    save(tmp_path / "a.png", photo(0))
    put(tmp_path / "a.json", {"shapes": [SHAPE]})
    others = [("pit", (31, 17, 40, 30)), ("dent", (22, 11, 30, 17))]
    put(tmp_path / "a.xml", voc_document("a.png", [*others, ("pit", (20, 10, 33, 19))]))
    save(tmp_path / "masks/a.png", MASK | OTHER)
    expected = [("pit", *BOX), *((label, *sides) for label, sides in others), ("defect", 40, 30, 52, 38)]
    assert instances(tmp_path) == {"a.png": sorted(expected)}


def test_numbered_masks_of_one_image_are_its_instances(tmp_path):
    save(tmp_path / "Defect_images/7_01.png", photo(0))
    save(tmp_path / "Mask_images/7_01_mask1.png", MASK)
    save(tmp_path / "Mask_images/7_01_mask2.png", box(left=28))
    assert instances(tmp_path) == {"Defect_images/7_01.png": [("Defect", *BOX), ("Defect", 28, 10, 40, 18)]}


def test_a_folder_of_masks_for_each_image(cli, tmp_path):
    for index, name in enumerate(["train/good/000.png", "test/bent/000.png", "test/bent/001.png"]):
        save(tmp_path / "data" / name, photo(index))
    for name, mask in {"000/000": MASK, "001/000": box(width=2), "001/001": OTHER}.items():
        save(tmp_path / f"data/ground_truth/bent/{name}.png", mask)
    assert [row["defect_pixels"] for row in checked(cli, tmp_path, tmp_path / "data").values()] == [0, 96, 112]


def test_a_mask_that_fills_its_frame_asks_what_is_meant(cli, tmp_path):
    for index, mask in enumerate([MASK, MASK & False]):
        save(tmp_path / f"data/images/{index}.png", photo(index))
        save(tmp_path / f"data/masks/{index}.png", np.where(mask, 1, 255).astype(np.uint8))
    assert "--set data.masks=inverted" in checked(cli, tmp_path, tmp_path / "data", ok=False)
    for reading, pixels in {"inverted": [96, 0], "binary": [3072, 3072]}.items():
        rows = checked(cli, tmp_path, tmp_path / "data", "--set", f"data.masks={reading}")
        assert [row["defect_pixels"] for row in rows.values()] == pixels


def test_values_that_may_be_classes_or_instances_ask_which(cli, tmp_path):
    save(tmp_path / "data/images/a.png", photo(0))
    save(tmp_path / "data/masks/a.png", (MASK + 2 * box(left=32)).astype(np.uint8))
    assert "--set data.masks=instances" in checked(cli, tmp_path, tmp_path / "data", ok=False)
    for reading, labels in {"classes": ["class_1", "class_2"], "instances": ["defect", "defect"]}.items():
        assert [label for label, *_ in instances(tmp_path / "data", masks=reading)["images/a.png"]] == labels


def test_pages_that_are_not_read_stop_the_run(cli, tmp_path):
    save(tmp_path / "data/a.tiff", photo(0), save_all=True, append_images=[Image.fromarray(photo(1))])
    put(tmp_path / "data/a.txt", yolo_row(Mark(0, BOX)))
    assert "a.tiff: unreadable: it has 2 pages" in checked(cli, tmp_path, tmp_path / "data", ok=False)


def test_a_hot_pixel_does_not_set_the_window(cli, tmp_path):
    pixels = photo(0)[..., 0].astype(np.uint16) * 16
    pixels[5, 5] = 65535
    save(tmp_path / "data/OK/a.png", pixels)
    save(tmp_path / "data/b.png", pixels // 2)
    put(tmp_path / "data/b.json", {"shapes": [SHAPE]})
    assert "4095 is white" in cli("data", "check", "--dataset", tmp_path / "data", "--out", tmp_path / "out").err


@pytest.mark.parametrize("name", [None, "mvtec"])
def test_categories_that_each_have_a_further_level(cli, tmp_path, name):
    for category in ("bottle", "screw"):
        mvtec(tmp_path / "data" / category / category)
    where = ["--dataset", name, "--data"] if name else ["--dataset"]
    run = cli("data", "check", *where, tmp_path / "data", "--json", "--out", tmp_path / "out")
    assert Counter(json.loads(line)["category"] for line in run.out.splitlines()) == {"bottle": 3, "screw": 3}


def test_a_public_dataset_in_another_layout_is_told_what_to_type(cli, tmp_path):
    mvtec(tmp_path / "data/candle", "bad")
    assert f"--dataset {tmp_path / 'data'}" in checked(cli, tmp_path, "visa", "--data", tmp_path / "data", ok=False)


def test_links_that_loop_and_pipes_are_named_and_not_followed(cli, tmp_path):
    save(tmp_path / "data/shots/a.png", photo(0))
    put(tmp_path / "data/shots/a.json", {"shapes": [SHAPE]})
    for name, target in {"up": "..", "out": "../..", "itself": "itself"}.items():
        (tmp_path / "data/shots" / name).symlink_to(target)
    os.mkfifo(tmp_path / "data/shots/pipe.png")
    run = cli("data", "check", "--dataset", tmp_path / "data", "--out", tmp_path / "out")
    assert "1 defective" in run.out and all(f"shots/{name}" in run.err for name in ("up", "out", "itself", "pipe.png"))


@pytest.mark.parametrize("key", ["names", "train", "path", "nc"])
def test_a_yaml_of_aliases_is_refused(cli, tmp_path, key):
    save(tmp_path / "data/a.png", photo(0))
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))]
    values = {"train": ".", "nc" if key == "nc" else "names": "[pit]", key: "*a11"}
    put(tmp_path / "data/data.yaml", "\n".join([*lines, *(f"{name}: {value}" for name, value in values.items())]))
    assert "data.yaml" in checked(cli, tmp_path, tmp_path / "data", ok=False)


def test_input_past_a_limit_is_refused(cli, tmp_path, monkeypatch):
    save(tmp_path / "data/a.png", photo(0))
    put(tmp_path / "data/a.json", {"shapes": [SHAPE]})
    monkeypatch.setattr(export_files, "MAX_TEXT_BYTES", 10)
    assert "a.json is larger than the limit" in checked(cli, tmp_path, tmp_path / "data", ok=False)
    monkeypatch.setattr(folders, "MAX_FILES", 1)
    assert "more than the limit of 1 files" in checked(cli, tmp_path, tmp_path / "data", ok=False)


@pytest.mark.parametrize("layout", ["beside", "apart", "listed"])
def test_images_of_one_name_are_not_each_compared_with_all(tmp_path, monkeypatch, layout):
    weighed, narrow = [], export_files._narrow
    monkeypatch.setattr(
        export_files, "_narrow", lambda paths, *scores: weighed.append(len(paths)) or narrow(paths, *scores)
    )
    names = [f"img_{index}/{'images/' * (layout == 'apart')}a.png" for index in range(20)]
    for index, name in enumerate(names):
        save(tmp_path / name, photo(index))
        if layout != "listed":
            label = name.replace("images", "annotations").replace(".png", ".xml")
            put(tmp_path / label, voc_document("a.png", [("pit", (index, 0, 30, 30))]))
    if layout == "listed":
        boxes = "".join(
            f'<image name="C:/x/{name}"><box label="pit" xtl="{index}" ytl="0" xbr="30" ybr="30"/></image>'
            for index, name in enumerate(names)
        )
        put(tmp_path / "annotations.xml", f"<annotations>{boxes}</annotations>")
    assert instances(tmp_path) == {name: [("pit", index, 0, 30, 30)] for index, name in enumerate(names)}
    assert max(weighed) == 1


def test_labels_take_no_frame_each(tmp_path, monkeypatch):
    save(tmp_path / "a.png", photo(0))
    put(tmp_path / "a.json", {"shapes": [SHAPE]})
    put(tmp_path / "a.xml", voc_document("a.png", [("dent", (1, 1, 5, 5))]))
    monkeypatch.delattr(Shape, "draw")
    assert len(instances(tmp_path)["a.png"]) == 2


def test_a_hole_in_cvats_coco_export(cli, tmp_path):
    save(tmp_path / "data/a.png", photo(0))
    squares = [[[low, low, high, low, high, high, low, high]] for low, high in ((10, 30), (15, 25))]
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 0, "name": "ring"}, {"id": 1, "name": "background"}],
        "annotations": [{"image_id": 1, "category_id": key, "segmentation": own} for key, own in enumerate(squares)],
    }
    put(tmp_path / "data/labels.json", document)
    assert checked(cli, tmp_path, tmp_path / "data")["a.png"]["defect_pixels"] == 300


def test_a_folder_of_masks_for_each_image_outside_mvtecs_layout(tmp_path):
    for index in range(2):
        save(tmp_path / f"images/{index}.png", photo(index))
    save(tmp_path / "masks/0/0.png", MASK)
    save(tmp_path / "masks/1/0.png", OTHER)
    assert instances(tmp_path) == {"images/0.png": [("defect", *BOX)], "images/1.png": [("defect", 40, 30, 52, 38)]}


def test_a_red_defect_on_a_white_mask(tmp_path):
    save(tmp_path / "images/a.png", photo(0))
    save(tmp_path / "masks/a.png", np.where(MASK[..., None], np.uint8([255, 0, 0]), np.uint8(255)))
    assert instances(tmp_path, masks="inverted") == {"images/a.png": [("defect", *BOX)]}


def test_a_choice_that_names_a_class_is_no_good_image(cli, tmp_path):
    shape = {"x": 25, "y": 25, "width": 25, "height": 25, "rectanglelabels": ["pit"]}
    tasks = [{"label": [shape]}, {"seen": "Pit"}, {}]
    for index, task in enumerate(tasks):
        save(tmp_path / f"data/{index}.png", photo(index))
        task |= {"image": f"{index}.png", "annotation_id": 1}
    put(tmp_path / "data/export.json", tasks)
    assert [row["label"] for row in checked(cli, tmp_path, tmp_path / "data").values()] == ["pit", "unlabelled", "good"]


def test_the_window_narrows_to_images_that_use_little_of_it(cli, tmp_path):
    ramp = np.tile(np.repeat([30000, 30500], 32), (48, 1)).astype(np.uint16)
    save(tmp_path / "data/OK/a.png", ramp)
    save(tmp_path / "data/b.png", ramp + 1)
    put(tmp_path / "data/b.json", {"shapes": [SHAPE]})
    run = cli("data", "check", "--dataset", tmp_path / "data", "--out", tmp_path / "out")
    assert "29500 is black and 31000 is white" in run.err
