"""An image is good only if the export says so and nothing in it disagrees."""

from collections import Counter

import numpy as np
import pytest
from exports import Mark, photo, put, studio_result, studio_task, voc_document, yolo_row
from fakes import box, checked, save

BOX = 20, 10, 32, 18
ROW = yolo_row(Mark(0, BOX))
SHAPE = {"label": "scratch", "shape_type": "rectangle", "points": [BOX[:2], BOX[2:]]}
PHOTO, MASK, EMPTY = "photo", box(), box() & False


def numbered(pattern, count, content=PHOTO, start=0):
    return {pattern.format(i): content for i in range(start, start + count)}


def build(root, files):
    for seed, (name, content) in enumerate(files.items()):
        if name.endswith((".png", ".jpg", ".bmp")):
            save(root / name, photo(seed) if content is PHOTO else content)
        else:
            put(root / name, content)
    return root


def coco(*names, marked=1):
    return {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(names)],
        "annotations": [{"image_id": index, "category_id": 1, "bbox": [20, 10, 12, 8]} for index in range(marked)],
        "categories": [{"id": 1, "name": "scratch"}],
    }


YOLO = {"images/a.png": PHOTO, "labels/a.txt": ROW, "classes.txt": "scratch"}
YAML = {"data.yaml": "train: images\nnames: [scratch]"}
LABELME = {"a.png": PHOTO, "a.json": {"shapes": [SHAPE]}}
RECTANGLE = studio_result("rectanglelabels", {"x": 5, "y": 5, "width": 9, "height": 9, "rectanglelabels": ["scratch"]})

CASES = {
    "masks beside YOLO": (
        numbered("images/{}.png", 10)
        | numbered("labels/{}.txt", 4, ROW)
        | numbered("labels/{}.txt", 6, "", 4)
        | numbered("masks/{}_mask.png", 4, MASK)
        | {"classes.txt": "scratch"},
        {"good": 6, "scratch": 4},
    ),
    "labelImg in two formats": (
        numbered("{}.png", 14)
        | numbered("{}.txt", 4, ROW)
        | numbered("{}.xml", 4, voc_document("old.png", [("scratch", BOX)]), 4)
        | {"classes.txt": "scratch"},
        {"unlabelled": 6, "scratch": 8},
    ),
    "NG partly labelled": (
        numbered("OK/{}.png", 6) | numbered("NG/{}.png", 8) | numbered("NG/{}.json", 4, {"shapes": [SHAPE]}),
        {"good": 6, "scratch": 4, "unlabelled": 4},
    ),
    "colour masks": (
        numbered("images/{}.png", 12)
        | numbered("masks/{}.png", 3, MASK[..., None] * np.uint8([250, 50, 83]))
        | numbered("masks/{}.png", 3, MASK[..., None] * np.uint8([51, 221, 255]), 3)
        | {"labelmap.txt": "background:0,0,0::\nscratch:250,50,83::\ndent:51,221,255::"},
        {"unlabelled": 6, "scratch": 3, "dent": 3},
    ),
    "a mask beside its image": (
        numbered("MT_Crack/Imgs/{}.jpg", 6)
        | numbered("MT_Crack/Imgs/{}.png", 6, MASK)
        | numbered("MT_Free/Imgs/{}.jpg", 6)
        | numbered("MT_Free/Imgs/{}.png", 6, EMPTY),
        {"good": 6, "MT_Crack": 6},
    ),
    "anomalib": (
        numbered("good/{}.png", 6)
        | numbered("NG/colour/{}.png", 3)
        | numbered("NG/crack/{}.png", 3)
        | numbered("mask/colour/{}.png", 3, MASK)
        | numbered("mask/crack/{}.png", 3, MASK),
        {"good": 6, "colour": 3, "crack": 3},
    ),
    "anomalib with one folder of masks, and one missing": (
        numbered("normal/{}.png", 2)
        | numbered("normal_test/{}.png", 2)
        | numbered("abnormal/{}.png", 3)
        | numbered("mask/{}.png", 2, MASK),
        {"good": 4, "abnormal": 2, "unlabelled": 1},
    ),
    "a folder for each part": (
        numbered("kos{}/Part0.jpg", 2)
        | numbered("kos{}/Part1.jpg", 2)
        | numbered("kos{}/Part0_label.bmp", 2, MASK)
        | numbered("kos{}/Part1_label.bmp", 2, EMPTY),
        {"good": 2, "defect": 2},
    ),
    "a folder of masks for each type": (
        numbered("images/{}.png", 3) | {"masks/pit/0.png": MASK, "masks/dent/1.png": MASK, "masks/dent/0.png": EMPTY},
        {"unlabelled": 1, "pit": 1, "dent": 1},
    ),
    "plots and previews": (
        YOLO
        | dict.fromkeys(["labels.jpg", "images/a_viz.png", "overlays/a.png", "runs/detect/predict/a.jpg"], PHOTO)
        | {"runs/detect/predict/labels/a.txt": ROW, "images/b.png": PHOTO},
        {"unlabelled": 1, "scratch": 1},
    ),
    "a stray mask, and a folder that nobody labelled": (
        YOLO | {"images/export 7.png": MASK, "incoming/x.png": PHOTO},
        {"scratch": 1, "unlabelled": 2},
    ),
    "black and white photographs under a data.yaml": (
        YOLO | YAML | {"images/b.png": MASK, "images/c.png": EMPTY},
        {"good": 2, "scratch": 1},
    ),
    "classes whose names only look good": (
        numbered("{}.png", 5)
        | {
            f"{index}.json": {"shapes": [SHAPE | {"label": label}]}
            for index, label in enumerate(["Defect No.2", "No. 3 defect", "pass 2", "defect no", "no defect"])
        },
        {"good": 1, "Defect No.2": 1, "No. 3 defect": 1, "pass 2": 1, "defect no": 1},
    ),
    "Label Studio's short form, with a choice of any name": (
        numbered("{}.png", 4)
        | {
            "export.json": [
                {"image": f"/defects/{index}.png", "annotation_id": 1, "camera": "left", "quality": quality}
                | ({} if index else {"label": [RECTANGLE["value"]]})
                for index, quality in enumerate(["NG", "NG", "rework", "OK"])
            ]
        },
        {"good": 1, "scratch": 1, "unlabelled": 2},
    ),
    "the names of anomalib's options": (
        numbered("normal_dir/{}.png", 4)
        | numbered("abnormal_dir/{}.png", 3, start=4)
        | numbered("mask_dir/{}.png", 3, MASK, 4),
        {"good": 4, "abnormal": 3},
    ),
    "masks with a value for each class, and no list": (
        numbered("images/{}.png", 3) | {f"masks/{value}.png": MASK * np.uint8(value) for value in range(3)},
        {"good": 1, "class_1": 1, "class_2": 1},
    ),
    "masks with a colour for each class, and no list": (
        numbered("images/{}.png", 2)
        | {f"masks/{i}.png": MASK[..., None] * np.uint8([255 * i, 0, 9]) for i in range(2)},
        {"class_000009": 1, "class_ff0009": 1},
    ),
    "masks of 1 beside masks of 255": (
        numbered("images/{}.png", 2) | {"masks/0.png": MASK * np.uint8(1), "masks/1.png": MASK},
        {"defect": 2},
    ),
    "validation folders in MVTec's layout": (
        dict.fromkeys(["train/good/0.png", "validation/good/0.png", "val/pit/v.png", "test/pit/0.png"], PHOTO)
        | dict.fromkeys(["ground_truth/pit/v_mask.png", "ground_truth/pit/0_mask.png"], MASK),
        {"good": 2, "pit": 2},
    ),
    "outside data.yaml's folders": (
        YOLO | {"data.yaml": "train: images\nnames: [scratch]", "images/b.png": PHOTO, "raw/c.png": PHOTO},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "an empty label in a defect folder": (
        LABELME
        | {f"{folder}/b.png": PHOTO for folder in ("not ok", "Scratches", "NG_line2", "no defect")}
        | {f"{folder}/b.json": {"shapes": []} for folder in ("not ok", "Scratches", "NG_line2", "no defect")},
        {"good": 1, "scratch": 1, "unlabelled": 3},
    ),
    "no label file, where good images have one": (
        LABELME | {"b.png": PHOTO, "b.json": {"shapes": []}, "c.png": PHOTO},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "OK and NG under other names": (
        numbered("bon/{}.png", 2) | numbered("rebut/{}.png", 2) | {"rebut/0.json": {"shapes": [SHAPE]}},
        {"scratch": 1, "unlabelled": 3},
    ),
    "a test split that nobody labelled": (
        YOLO | {"data.yaml": "train: images\ntest: exam\nnames: [scratch]", "images/b.png": PHOTO, "exam/c.png": PHOTO},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "VOC's lists of classes": (
        numbered("JPEGImages/{}.jpg", 3)
        | {
            "Annotations/0.xml": voc_document("0.jpg", [("pit", BOX)]),
            "ImageSets/Main/pit_train.txt": "0 1\n1  1\n2 -1",
        },
        {"pit": 1, "unlabelled": 2},
    ),
    "masks named by a prefix, in a folder named after NG": (
        {"OK/img_1.png": PHOTO, "NG/img_2.png": PHOTO, "NG_masks/mask_2.png": MASK},
        {"good": 1, "NG": 1},
    ),
    "half labelled": (LABELME | numbered("{}.png", 3), {"scratch": 1, "unlabelled": 3}),
    "file names": (
        LABELME | dict.fromkeys(["line2_OK_1.png", "line2_NG_2.png", "scratch3.png"], PHOTO),
        {"good": 1, "scratch": 1, "unlabelled": 2},
    ),
    "LabelMe's flags and reserved labels": (
        LABELME
        | numbered("{}.png", 4)
        | {
            "0.json": {"shapes": [], "flags": {"ok": True, "defective": False}},
            "1.json": {"shapes": [], "flags": {"ok": False, "defective": True}},
            "2.json": {"shapes": [], "flags": {"ok": False, "defective": False}},
            "3.json": {"shapes": [SHAPE | {"label": "__ignore__"}]},
        },
        {"good": 1, "scratch": 1, "unlabelled": 3},
    ),
    "CVAT's tags": (
        numbered("{}.png", 4)
        | {
            "annotations.xml": '<annotations><image name="0.png"><box label="pit" xtl="1" ytl="1" xbr="9" ybr="9"/>'
            '</image><image name="1.png"/><image name="2.png"><tag label="OK"/></image>'
            '<image name="3.png"><tag label="blurred"/></image></annotations>'
        },
        {"good": 2, "pit": 1, "unlabelled": 1},
    ),
    "Label Studio's skipped tasks, predictions and choices": (
        numbered("{}.png", 5)
        | {
            "export.json": [
                studio_task("0.png", {"result": [RECTANGLE]}, {"result": []}),
                studio_task("1.png", {"result": []}),
                studio_task("2.png", {"result": [], "was_cancelled": True}),
                studio_task("3.png") | {"predictions": [{"result": [RECTANGLE]}]},
                studio_task("4.png", {"result": [{"type": "choices", "value": {"choices": ["NG"]}}]}),
            ]
        },
        {"good": 1, "scratch": 1, "unlabelled": 3},
    ),
    "COCO with an unlisted image and a label in another format": (
        numbered("{}.png", 4) | {"labels.json": coco("0.png", "1.png", "2.png"), "2.json": {"shapes": [SHAPE]}},
        {"good": 1, "scratch": 2, "unlabelled": 1},
    ),
    "a table of verdicts": (
        YOLO
        | numbered("images/{}.png", 2)
        | numbered("labels/{}.txt", 2, "")
        | {"results.csv": "file;verdict\n0.png;OK\n1.png;NG"},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "a label in a format that is not read": (
        YOLO | YAML | numbered("images/{}.png", 2) | {"ann/1.png.json": {"size": {}, "objects": [{}]}},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "a copy of a defective image": (
        LABELME | {"a.png": photo(7, BOX), "OK/b.png": photo(7, BOX), "OK/c.png": PHOTO},
        {"good": 1, "scratch": 1, "unlabelled": 1},
    ),
    "an export inside a folder with a defect word": (
        {f"Scratch defects v2/{name}": content for name, content in (YOLO | YAML | {"images/b.png": PHOTO}).items()},
        {"good": 1, "scratch": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_each_image_is(cli, tmp_path, case):
    files, expected = CASES[case]
    run = cli("data", "check", "--dataset", build(tmp_path / "data", files), "--out", tmp_path / "out")
    rows = checked(cli, tmp_path, tmp_path / "data").values()
    assert Counter(row["label"] for row in rows) == expected
    assert all(row["role"] == "unused" and row["image"] in run.err for row in rows if row["label"] == "unlabelled")


@pytest.mark.parametrize(("good", "defective"), [("OK", "NG"), ("train/good", "test/bad")])
def test_folders_without_labels_are_told_what_to_label(cli, tmp_path, good, defective):
    root = build(tmp_path / "data", numbered(good + "/{}.png", 3) | numbered(defective + "/{}.png", 2))
    error = checked(cli, tmp_path, root, ok=False)
    assert "3 good images and 2 others" in error and "Draw a box" in error and "5 images of each type" in error


def test_naming_one_label_file_does_not_make_the_images_of_the_others_good(cli, tmp_path):
    root = build(tmp_path / "data", LABELME | {"b.png": PHOTO, "b.json": {"shapes": [SHAPE]}, "all.zip": "PK"})
    assert checked(cli, tmp_path, root / "a.json")["b.png"]["label"] == "unlabelled"
    assert "unpack it first" in checked(cli, tmp_path, root / "all.zip", ok=False)


def test_the_user_can_vouch_for_a_folder(cli, tmp_path):
    root = build(tmp_path / "data", YOLO | numbered("spare/{}.png", 2))
    rows = checked(cli, tmp_path, root, "--set", f"data.normals={root / 'spare'}")
    assert Counter(row["label"] for row in rows.values()) == {"good": 2, "scratch": 1}


def test_vouching_for_a_whole_export_overrides_only_silence(cli, tmp_path):
    files = LABELME | dict.fromkeys(["b.png", "c.png", "NG/d.png", "a_viz.png"], PHOTO) | {"masks/a.png": MASK}
    root = build(tmp_path / "data", files | {"c.json": {"shapes": [], "flags": {"rejected": True}}})
    assert "--set data.normals=" in cli("data", "check", "--dataset", root, "--out", tmp_path / "out").err
    rows = checked(cli, tmp_path, root, "--set", f"data.normals={root}")
    labels = {name: row["label"] for name, row in rows.items()}
    assert labels == {"a.png": "scratch", "b.png": "good", "c.png": "unlabelled", "NG/d.png": "unlabelled"}
