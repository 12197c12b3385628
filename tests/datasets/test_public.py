"""Each public dataset as a fake in its real layout, through `data check` and `bench`."""

import csv
import io
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fakes import box, checked, noise, save, scores, small

from defectbench.datasets.public import visa

REAL = Path(__file__).parents[3] / "shared/data"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="the real sample files are not beside the checkout")
seeds = iter(range(10**6))


def image(path):
    save(path, noise(next(seeds)))


def fake_mvtec(root):
    for i in range(6):
        image(root / f"nut/test/dent/{i:03}.png")
        save(root / f"nut/ground_truth/dent/{i:03}_mask.png", box())
        image(root / f"nut/{'train' if i < 4 else 'test'}/good/{i:03}.png")
    return {("good", "support"): 4, ("good", "test"): 2, ("dent", "support"): 2, ("dent", "test"): 4}


def fake_visa(root, write=lambda rows: to_csv(rows)):
    annotations, split = [["image", "label", "mask"]], [["object", "split", "label", "image", "mask"]]
    for i in range(5):
        image(root / (name := f"pcb/Data/Images/Normal/{i:04}.JPG"))
        annotations.append([name, "normal", ""])
        split.append(["pcb", "test" if i in (0, 2) else "train", "normal", name, ""])
    for i in range(4):
        image(root / (name := f"pcb/Data/Images/Anomaly/{i:03}.JPG"))
        save(root / (mask := f"pcb/Data/Masks/Anomaly/{i:03}.png"), box() * np.uint8(2))
        annotations.append([name, "wrong place" if i else "wrong place,melt", mask])
    (root / "split_csv").mkdir()
    (root / "pcb/image_anno.csv").write_bytes(write(annotations))
    (root / "split_csv/1cls.csv").write_bytes(write(split))
    counts = {("wrong place", "support"): 1, ("wrong place", "test"): 2, ("combined", "unused"): 1}
    return counts | {("good", "support"): 3, ("good", "test"): 2}


def to_csv(rows, encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def fake_mvtec3d(root):
    for i, part in enumerate(["train/good"] * 3 + ["validation/good", "test/good"] + ["test/hole"] * 3):
        image(root / f"tire/{part}/rgb/{i:03}.png")
        save(root / f"tire/{part}/xyz/{i:03}.tiff", np.zeros((48, 64), np.float32))
        if part.startswith("test"):
            save(root / f"tire/{part}/gt/{i:03}.png", box() * np.uint8(253 if "hole" in part else 0))
    return {("good", "support"): 4, ("good", "test"): 1, ("hole", "support"): 1, ("hole", "test"): 2}


def fake_dagm(root):
    for part, first in (("Test", 1), ("Train", 20)):
        folder, lines = root / "DAGM_KaggleUpload/Class1" / part, ["1"]
        for i in range(first, first + 9):
            save(folder / f"{i:04}.PNG", noise(next(seeds))[..., 0])
            if i >= first + 3:
                save(folder / f"Label/{i:04}_label.PNG", box())
            lines.append(
                f"{i:04}\t1\t{i:04}.PNG\t0\t{i:04}_label.PNG" if i >= first + 3 else f"{i:04}\t0\t{i:04}.PNG\t0\t0\t"
            )
        (folder / "Label/Labels.txt").write_bytes("\r\n".join(lines).encode())
        (folder / "Thumbs.db").write_bytes(b"junk")
    return {("good", "support"): 3, ("good", "test"): 3, ("defect", "support"): 5, ("defect", "test"): 7}


def fake_vials(root):
    for scene in range(4):
        image(root / f"vial/train/good/{scene:03}_regular.png")
        image(root / f"vial/test_private/{scene:03}_regular.png")
        for light in ("regular", "shift_1"):
            image(root / f"vial/test_public/bad/{scene:03}_{light}.png")
            save(root / f"vial/test_public/ground_truth/bad/{scene:03}_{light}_mask.png", box())
    image(root / "vial/test_public/good/000_regular.png")
    return {("good", "support"): 4, ("good", "test"): 1, ("defect", "support"): 2, ("defect", "test"): 6}


def roles(rows):
    return Counter((row["label"], row["role"]) for row in rows.values())


@pytest.mark.parametrize("fake", [fake_mvtec, fake_visa, fake_mvtec3d, fake_dagm, fake_vials])
def test_a_dataset_is_read_split_and_benchmarked(fake, cli, tmp_path, no_mlflow):
    name, expected = fake.__name__.removeprefix("fake_"), fake(tmp_path / "data")
    rows = checked(cli, tmp_path, name, "--data", tmp_path / "data")
    assert roles(rows) == expected
    assert {(r["width"], r["height"], r["defect_pixels"]) for r in rows.values()} == {(64, 48, 0), (64, 48, 96)}
    selection = "--dataset", name, "--data", tmp_path / "data", "--method", "cut-paste", "--evaluators", "segmenter"
    cli("bench", *selection, *small(tmp_path / "out"))
    table = scores(tmp_path / "out")
    assert set(table.dataset) == {"vials (MVTec AD 2)" if name == "vials" else name}
    assert len(table[(table.metric == "pixel_ap") & table.defect_type.fillna("").eq("")]) == 3


def test_no_vial_is_on_both_sides(cli, tmp_path):
    fake_vials(tmp_path / "data")
    rows = checked(cli, tmp_path, "vials", "--data", tmp_path / "data")
    assert [n for n, r in rows.items() if "bad" in n and r["role"] == "support"] == [
        f"test_public/bad/000_{light}.png" for light in ("regular", "shift_1")
    ]


def test_the_papers_vials_are_known_by_their_six_types(cli, tmp_path):
    image(tmp_path / "data/train/good/0.png")
    for kind in ("BE", "BB", "CE", "CS", "CA", "BA"):
        image(tmp_path / f"data/test/{kind}/0.png")
        save(tmp_path / f"data/ground_truth/{kind}/0.png", box())
        options = "--dataset", "vials", "--data", tmp_path / "data", "--out", tmp_path / "out"
        run = cli("data", "check", *options, ok=kind == "BA")
    assert "vials (the paper's set)" in run.out


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: to_csv(rows, "utf-8-sig", delimiter=";"),
        lambda rows: to_csv(rows, delimiter="\t", lineterminator="\n"),
        lambda rows: to_csv([["Exported labels", "", ""], [], [c.upper() for c in rows[0]], [""] * 3, *rows[1:]]),
        lambda rows: to_csv([[f" {cell} " for cell in row[::-1]] for row in rows], quoting=csv.QUOTE_ALL),
    ],
)
def test_visas_tables_read_the_same_as_spreadsheets_save_them(write, cli, tmp_path):
    expected = fake_visa(tmp_path / "data", write)
    assert roles(checked(cli, tmp_path, "visa", "--data", tmp_path / "data")) == expected


def test_a_table_in_another_encoding_is_refused_by_name(cli, tmp_path):
    fake_visa(tmp_path / "data", lambda rows: to_csv(rows, "utf-16"))
    assert "1cls.csv is not UTF-8" in checked(cli, tmp_path, "visa", "--data", tmp_path / "data", ok=False)


@needs_real
@pytest.mark.parametrize(
    ("dataset", "counts"), [(["dagm", "--data", REAL / "dagm"], (8, 9)), ([REAL / "coco-lpbf"], (2, 10))]
)
def test_real_files(dataset, counts, cli, tmp_path):
    good = [row["label"] == "good" for row in checked(cli, tmp_path, *dataset).values()]
    assert (good.count(True), good.count(False)) == counts


@needs_real
def test_the_real_visa_tables():
    counts = {c.name: Counter("several" if s.unused else s.label for s in c.photos) for c in visa.load(REAL / "visa")}
    assert counts["capsules"] == {"good": 602, "several": 70, "bubble": 30}
    pcb4 = {"burnt": 2, "scratch": 2, "missing": 19, "damage": 7, "extra": 12, "wrong place": 2}
    assert counts["pcb4"] == {"good": 1005, "several": 56, **pcb4}
    assert sorted(counts["candle"].values()) == [9, 9, 12, 12, 12, 13, 15, 18, 1000]
