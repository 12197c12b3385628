"""Finding the defect inside its box."""

import cv2
import numpy as np
import pytest
from exports import Mark, photo, put, yolo_row
from fakes import box, save
from hypothesis import given, settings
from hypothesis import strategies as st

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.cases import benchmark_cases
from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.exports.boxes import find_defect, has_model_made_mask, with_defects_found
from defectbench.datasets.imaging.shapes import Shape, rectangle

SIZE = 96, 128
NOTHING = np.zeros(SIZE, bool)


def grain(seed):
    return np.random.default_rng(seed).integers(110, 150, (*SIZE, 3), dtype=np.uint8)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("change", [-60, 60, [40, -30, 0]])
def test_a_bent_scratch_is_found_in_a_box_that_it_hardly_fills(change):
    truth = cv2.polylines(np.zeros(SIZE, np.uint8), [np.array([[30, 20], [70, 35], [90, 70]])], False, 1, 4) > 0
    image = (grain(0) + truth[..., None] * np.array(change)).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))
    found = find_defect(image, np.reshape(rectangle(x, y, x + width, y + height), (4, 2)), NOTHING)
    assert found[truth].mean() > 0.95 and iou(found, truth) > 3 * truth.sum() / (width * height)


def test_a_rotated_box_is_searched_along_its_own_sides():
    truth = cv2.ellipse(np.zeros(SIZE, np.uint8), (60, 50), (30, 8), 35, 0, 360, 1, -1) > 0
    corners = np.reshape(rectangle(30, 42, 91, 59, degrees=35), (4, 2))
    assert iou(find_defect(np.where(truth[..., None], grain(0) // 3, grain(0)), corners, NOTHING), truth) > 0.85


@settings(max_examples=25)
@given(st.integers(-5, 120), st.integers(-5, 90), st.integers(6, 140), st.integers(6, 110), st.booleans())
def test_something_is_found_in_any_box_and_nothing_outside_it(left, top, width, height, is_flat):
    sides = rectangle(left, top, left + width, top + height)
    found = find_defect(grain(0) * np.uint8(not is_flat), np.reshape(sides, (4, 2)).astype(float), NOTHING)
    inside = Shape(polygons=(sides,)).draw(SIZE)
    assert not found[~inside].any() and (found.any() or inside.sum() < width * height)


def test_the_users_own_mask_is_preferred_and_the_labels_stay(tmp_path):
    own = box(top=12, left=22, height=3, width=5)
    for name in "ab":
        save(tmp_path / f"images/{name}.png", photo(ord(name), (20, 10, 32, 18)))
        put(tmp_path / f"labels/{name}.txt", yolo_row(Mark(0, (20, 10, 32, 18))))
    save(tmp_path / "masks/a_mask.png", own)
    (items,) = read_all(find_dataset(str(tmp_path), None, tmp_path))[0].values()
    found = [with_defects_found(item, None) for item in items]
    assert (found[0].mask() == own).all() and list(map(has_model_made_mask, found)) == [False, True]
    assert all((item.mask() == box()).all() for item in items)


def test_bench_follows_the_found_defects_and_tests_against_the_boxes(tmp_path):
    for index in range(5):
        save(tmp_path / f"data/{index}.png", photo(index, (20, 12, 32, 15)))
        put(tmp_path / f"data/{index}.txt", yolo_row(Mark(0, (20, 10, 32, 18))) if index < 3 else "")
    _, (case,) = benchmark_cases(resolve(Request("sham", tmp_path / "data", out=tmp_path / "out"), False), False)
    (reference,) = case.support.references
    assert reference.mask()[12:15, 22:30].all() and reference.mask().sum() < 0.8 * box().sum()
    assert [(picture.mask() == box()).all() for picture in case.test_defects] == [True, True]
