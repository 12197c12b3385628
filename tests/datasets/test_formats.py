"""Each labelling tool's shapes, classes and splits."""

import json
import re

import exports
import numpy as np
import pytest
from exports import SIZE, Mark, painted, photo, put, studio_result, studio_task, voc_document, write_random, yolo_row
from fakes import box, checked, save
from hypothesis import given
from hypothesis import strategies as st

from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.exports.instances import real_instances
from defectbench.runtime.errors import UserError

BOX = 20, 10, 32, 18


def read(root):
    items, problems = read_all(find_dataset(str(root), None, root))
    assert not problems
    return {item.name: item for own in items.values() for item in own}


def boxes(item):
    return sorted((each.label, *(round(side) for side in each.box)) for each in real_instances(item))


def cvat_file(root, body):
    save(root / "images/a.png", photo(0, BOX))
    put(
        root / "annotations.xml",
        f'<annotations><image name="a.png" width="64" height="48">{body}</image></annotations>',
    )
    return read(root)["images/a.png"]


def studio_file(root, *results):
    save(root / "a.png", photo(0, BOX))
    put(root / "export.json", [studio_task("a.png", {"result": list(results)})])
    return read(root)["a.png"]


def windows(path, text):
    return "\ufeff" + text.replace("\n", "\r\n")


def other_separators(path, text):
    if path.name == "_classes.csv":
        return "Classes of line 2\n\n" + text.replace(", ", ";")
    if path.suffix == ".xml":
        return re.sub(r'([xy](?:tl|br)="\d+)\.', r"\1,", text).replace('name="Cam', 'name="D:\\shots\\Cam')
    if path.suffix == ".txt" and re.match(r"\d+ 0?\.", text):
        return text.replace(" ", "\t").replace(".", ",") + "\n\n"
    if path.name == "labelmap.txt":
        return text.replace(",", ", ").replace("\n", "\n\n")
    return text if path.suffix == ".json" else text.replace("/", "\\")


def upper_case(path, text):
    text = re.sub(r"Cam[ _]\d+\.v2(\.\w+)?", lambda name: name[0].swapcase(), text)
    if path.suffix == ".xml":
        text = re.sub(r"</?\w+", lambda tag: tag[0].upper(), text)
    return text.replace("Pixel Value", "PIXEL VALUE").replace("background", "Background")


@pytest.mark.parametrize("change", [windows, other_separators, upper_case])
@pytest.mark.parametrize("writer", exports.WRITERS)
def test_files_saved_another_way_read_the_same(tmp_path, writer, change):
    names, shots, _ = write_random(tmp_path, writer, seed=1)
    for path in [path for path in tmp_path.rglob("*.*") if path.suffix.lower() not in (".png", ".jpg", ".bmp")]:
        text = change(path, path.read_text(encoding="utf-8"))
        path.unlink()
        (path.with_name(path.name.upper()) if change is upper_case else path).write_bytes(text.encode())
    found = {item.photo.path.name: (item.photo.subset, boxes(item), item.label) for item in read(tmp_path).values()}
    for shot in shots:
        subset, marked, label = found.pop(shot.name)
        assert (subset, marked) == (shot.subset, sorted((names[mark.index], *mark.box) for mark in shot.marks))
        assert (label == "good") == (not shot.marks)
    assert not found


def test_each_folder_has_its_own_class_list(tmp_path):
    for day, names in (("monday", "scratch\ndent"), ("tuesday", "dent\nscratch")):
        put(tmp_path / day / "classes.txt", names)
        for index, class_id in enumerate([0, 0, 0, 1] if day == "monday" else [1, 1, 1, 0]):
            save(tmp_path / day / f"{index}.png", photo([index, len(day)], BOX))
            put(tmp_path / day / f"{index}.txt", yolo_row(Mark(class_id, BOX)))
    assert sorted(item.label for item in read(tmp_path).values()) == ["dent"] * 2 + ["scratch"] * 6


def test_a_folder_without_a_class_list_among_lists_that_differ_stops_the_run(cli, tmp_path):
    for index, names in enumerate(["scratch\ndent", "dent\nscratch", ""]):
        save(tmp_path / f"data/{index}/a.png", photo(index, BOX))
        put(tmp_path / f"data/{index}/a.txt", yolo_row(Mark(0, BOX)))
        if names:
            put(tmp_path / f"data/{index}/classes.txt", names)
    assert "2/a.txt: not valid YOLO: its folder has no classes.txt" in checked(
        cli, tmp_path, tmp_path / "data", ok=False
    )


@pytest.mark.parametrize(
    "description",
    [
        "path: .\ntrain: first.txt\nval: second.txt",
        "path: /content/drive/set\ntrain: [lists/../first.txt]\nval: C:\\work\\set\\second.txt",
        "path: ../datasets/set\ntrain: images/monday\nval: images/friday\ntest: images/none",
        "train: images\nval: images/friday",
    ],
)
def test_validation_is_what_data_yaml_declares(tmp_path, description):
    names = ["images/monday/a.png", "images/monday/b.png", "images/friday/a.png"]
    for index, name in enumerate(names):
        save(tmp_path / name, photo(index, BOX))
        put(tmp_path / name.replace("images", "labels").replace("png", "txt"), yolo_row(Mark(0, BOX)))
    put(tmp_path / "first.txt", "".join(f"./{name}\n" for name in names[:2]))
    put(tmp_path / "second.txt", f"/home/someone/set/{names[2]}\n")
    put(tmp_path / "data.yaml", description + "\nnames: [pit]")
    assert [read(tmp_path)[name].photo.subset for name in names] == ["train", "train", "val"]


def test_a_rotated_box_is_read_alike_from_every_tool(tmp_path):
    """20×4 about (30, 20), turned clockwise by the angle of a 3-4-5 triangle."""
    corners, degrees = np.array([[23.2, 12.4], [39.2, 24.4], [36.8, 27.6], [20.8, 15.6]]), 36.869898
    attributes = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    turned = f"<robndbox><cx>30</cx><cy>20</cy><w>20</w><h>4</h><angle>{np.radians(degrees)}</angle></robndbox>"
    annotation = {"image_id": 1, "category_id": 1, "bbox": [20, 18, 20, 4], "attributes": {"rotation": degrees}}
    value = {"x": 2320 / 64, "y": 1240 / 48, "width": 2000 / 64, "height": 400 / 48, "rotation": degrees}
    files = {
        "coco.json": {
            "images": [{"id": 1, "file_name": "a.png"}],
            "annotations": [annotation],
            "categories": [{"id": 1, "name": "pit"}],
        },
        "cvat.xml": f'<annotations><image name="a.png"><box label="pit" xtl="20" ytl="18" xbr="40" ybr="22" '
        f'rotation="{degrees}"/></image></annotations>',
        "voc.xml": voc_document("a.png", [("pit", (20, 18, 40, 22))]).replace("</object>", attributes + "</object>"),
        "a.xml": f"<annotation><object><name>pit</name>{turned}</object></annotation>",
        "studio.json": [studio_task("a.png", {"result": [studio_result("rectanglelabels", value)]})],
        "a.txt": "0 " + " ".join(map(str, (corners / (64, 48)).ravel())),
    }
    for index, (name, content) in enumerate(files.items()):
        save(tmp_path / f"{index}/a.png", photo(0))
        put(tmp_path / f"{index}/{name}", content)
        (region,) = read(tmp_path / str(index))["a.png"].photo.regions
        assert region.source.box_corners(SIZE) == pytest.approx(corners, abs=1e-4), name


def test_cvat_masks_ellipses_and_groups(tmp_path):
    item = cvat_file(tmp_path, '<mask label="pit" rle="1, 2, 2, 1" left="5" top="7" width="3" height="2"/>')
    assert np.argwhere(item.mask()).tolist() == [[7, 6], [7, 7], [8, 7]]
    item = cvat_file(tmp_path, '<ellipse label="pit" cx="30" cy="24" rx="20" ry="5" rotation="90"/>')
    assert boxes(item) == [("pit", 25, 4, 35, 44)] and item.defect_pixels == pytest.approx(np.pi * 100, rel=0.03)
    parts = [
        f'<polygon label="pit" group_id="{g}" points="{x},2;{x + 4},2;{x},8"/>' for x, g in ((2, 1), (12, 1), (30, 2))
    ]
    assert boxes(cvat_file(tmp_path, "".join(parts))) == [("pit", 2, 2, 16, 8), ("pit", 30, 2, 34, 8)]


def test_label_studio_brush_and_a_class_apart_from_its_shape(tmp_path):
    mask = box()
    values = np.repeat(mask.ravel() * 255, 4)
    bits = f"{values.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for run in np.split(values, np.flatnonzero(np.diff(values)) + 1):
        bits += f"111{len(run) - 1:016b}{run[0]:08b}" if len(run) > 48 else f"010{47:08b}" + f"{run[0]:08b}" * 48
    packed = np.packbits([int(bit) for bit in bits]).tolist()
    item = studio_file(tmp_path, studio_result("brushlabels", {"format": "rle", "rle": packed, "brushlabels": ["pit"]}))
    assert item.label == "pit" and (item.mask() == mask).all()

    sides = {"x": 25, "y": 25, "width": 50, "height": 25}
    both = studio_result("rectangle", sides, id="x"), studio_result("labels", sides | {"labels": ["dent"]}, id="x")
    assert boxes(studio_file(tmp_path, *both, {"type": "relation", "from_id": "x"})) == [("dent", 16, 12, 48, 24)]
    short = {"image": "/data/local-files/?d=shots%2Fa.png", "annotation_id": 4}
    short["label"] = [sides | {"rectanglelabels": ["dent"], "original_width": 64, "original_height": 48}]
    put(tmp_path / "export.json", [short])
    assert boxes(read(tmp_path)["a.png"]) == [("dent", 16, 12, 48, 24)]


def test_labelme_groups_and_reserved_labels(tmp_path):
    def shape(label, left, top, right, bottom, group=None):
        return {"label": label, "shape_type": "rectangle", "points": [[left, top], [right, bottom]], "group_id": group}

    shapes = [shape("pit", 0, 0, 10, 10, 1), shape("pit", 20, 0, 30, 10, 1), shape("_background_", 2, 2, 6, 6)]
    save(tmp_path / "a.png", photo(0))
    put(tmp_path / "a.json", {"shapes": [*shapes, shape("__ignore__", 40, 30, 50, 40)]})
    item = read(tmp_path)["a.png"]
    assert boxes(item) == [("pit", 0, 0, 30, 10)] and item.defect_pixels == 200 - 16


def test_colour_masks_take_their_types_from_the_label_map_and_their_instances_from_the_object_masks(tmp_path):
    marks = Mark(0, (5, 5, 15, 15)), Mark(0, (15, 5, 25, 15)), Mark(1, (40, 5, 50, 15))
    classes = painted(marks, lambda mark: exports.COLOURS[mark.index])
    classes[classes.max(2) == 0] = 0, 128, 0
    save(tmp_path / "JPEGImages/a.jpg", photo(0))
    save(tmp_path / "SegmentationClass/a.png", classes)
    save(
        tmp_path / "SegmentationObject/a.png",
        painted(marks, lambda mark: (marks.index(mark) + 1, 0, 0) if mark.box else (0, 0, 0)),
    )
    put(tmp_path / "labelmap.txt", "background:0,128,0::\nscratch:250,50,83::\ndent:51,221,255::\n")
    (item,) = read(tmp_path).values()
    assert boxes(item) == [("dent", 40, 5, 50, 15), ("scratch", 5, 5, 15, 15), ("scratch", 15, 5, 25, 15)]
    put(tmp_path / "labelmap.txt", "background:0,128,0::\nscratch:250,50,83::\n")
    assert "no class for #33ddff" in read_all(find_dataset(str(tmp_path), None, tmp_path))[1][0]


def test_one_defect_in_two_formats_is_one_instance_and_a_second_defect_is_kept(tmp_path):
    save(tmp_path / "a.png", photo(0, BOX))
    put(tmp_path / "classes.txt", "scratch")
    put(tmp_path / "a.txt", yolo_row(Mark(0, BOX)))
    put(tmp_path / "a.xml", voc_document("a.png", [("Scratch", (21, 10, 32, 18)), ("dent", (40, 30, 50, 40))]))
    assert boxes(read(tmp_path)["a.png"]) == [("dent", 40, 30, 50, 40), ("scratch", *BOX)]


LABELME = '{"shapes": [{"label": "pit", "points": [[1, 1], [9, 1], [%s, 9]]}]}'
COCO = '{"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "pit"}], "annotations": [%s]}'
FAULTS = {
    "nested too deeply": ("labels.json", "[" * 1_000_000 + "]" * 1_000_000),
    "Infinity is not a finite number": ("a.json", LABELME % "Infinity"),
    'line 1: "nan" is not a finite number': ("a.txt", "0 nan 0.5 0.1 0.1"),
    "-Infinity is not": ("labels.json", COCO % '{"image_id": 1, "category_id": 1, "bbox": [1, 1, -Infinity, 5]}'),
    "9999 is not": ("a.json", LABELME % ("9" * 400)),
    "category 2 is not among": ("labels.json", COCO % '{"image_id": 1, "category_id": 2, "bbox": [1, 1, 5, 5]}'),
    "'ymax' is missing": ("a.xml", voc_document("a.png", [("pit", BOX)]).replace("ymax", "bottom")),
    "a.xml: not valid UTF-8 XML": ("a.xml", "<annotation><object>"),
    "CVAT for video": ("annotations.xml", '<annotations><track label="pit"/></annotations>'),
    "VGG Image Annotator": ("via.json", json.dumps({"a.png123": {"filename": "a.png", "regions": []}})),
    "Supervisely": ("a.png.json", json.dumps({"size": {}, "objects": []})),
    "TensorFlow": ("_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,64,48,pit,1,1,5,5"),
    "DOTA": ("a.txt", "10 10 20 10 20 20 10 20 pit 0"),
    "KITTI": ("a.txt", "pit 0 0 0 10 10 20 20 0 0 0 0 0 0 0"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_file_or_a_format_that_is_not_read_is_named(cli, tmp_path, message):
    name, content = FAULTS[message]
    save(tmp_path / "data/a.png", photo(0))
    put(tmp_path / "data" / name, content)
    error = checked(cli, tmp_path, tmp_path / "data", ok=False)
    assert message in error and name in error


def places(node):
    """Each (container, key) in a JSON document."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else []:
        yield node, key
        yield from places(value)


@given(
    writer=st.sampled_from([exports.coco, exports.labelme, exports.label_studio, exports.createml]),
    junk=st.sampled_from([None, True, -1, 0, 1e300, float("inf"), "", "x", [], [[]], [1], {}, {"x": 1}]),
    random=st.randoms(),
)
def test_junk_anywhere_in_a_json_file_is_never_a_traceback(tmp_path_factory, writer, junk, random):
    root = tmp_path_factory.mktemp("junk")
    names, shots = exports.random_export(0)
    writer(root, names, shots[2:3])
    path = max(root.rglob("*.json"), key=lambda path: path.stat().st_size)
    document = json.loads(path.read_text())
    container, key = random.choice(list(places(document)))
    container[key] = junk
    put(path, document)
    try:
        items, problems = read_all(find_dataset(str(root), None, root))
    except UserError as error:
        assert str(root) in str(error)
    else:
        instances = [each for own in items.values() for item in own for each in real_instances(item)]
        assert all(np.isfinite(each.box).all() for each in instances) and (problems or any(items.values()))
