"""Placement on rendered products whose true outlines are known."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from fakes import box, noise, rendered
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.geometry import apply, centroid, components, dilate, middle, similarity, warp_mask
from defectbench.datasets.imaging.foreground import foreground, is_texture
from defectbench.datasets.picture import GOOD, Support, from_arrays
from defectbench.methods.baselines.mark_paste import MarkPaste
from defectbench.methods.baselines.procedural import Procedural
from defectbench.methods.baselines.warp_paste import WarpPaste
from defectbench.methods.controls import CutPaste
from defectbench.methods.placement import search
from defectbench.methods.placement.defects import defects_of
from defectbench.methods.placement.looks import grain, scene, surroundings
from defectbench.methods.placement.place import place
from studies.products import RENDERERS, axes, product

product = cache(product)


def samples(support, defect_type, method=CutPaste, count=8):
    draws = [draw(support, 0, defect_type, index) for index in range(count)]
    made = method(method.Config(), support, 0, {}).generate(draws)
    return [(replace(d, normal=sample.normal or d.normal), sample) for d, sample in zip(draws, made, strict=True)]


@pytest.mark.parametrize("name", RENDERERS)
@pytest.mark.parametrize("method", [CutPaste, WarpPaste, Procedural, MarkPaste])
def test_masks_lie_on_the_part_and_nothing_else_changes(name, method):
    made = product(name)
    pairs = [pair for defect_type in made.support.types for pair in samples(made.support, defect_type, method, 4)]
    on_part = sum((sample.mask & made.outlines[d.normal.name]).sum() for d, sample in pairs)
    assert on_part >= 0.95 * sum(sample.mask.sum() for _, sample in pairs)
    for d, sample in pairs:
        changed = (sample.image != d.normal.image()).any(2)
        assert changed[sample.mask].any() and not changed[~dilate(sample.mask, 4)].any()


@pytest.mark.parametrize("name", ["dark_bracket", "coloured_caps", "scattered_parts", "grained_strip"])
def test_the_foreground_and_the_kind_are_found(name):
    made = product(name)
    assert is_texture(made.support) == (name == "grained_strip")
    for normal in made.support.normals[:6]:
        found, true = foreground(made.support, normal), made.outlines[normal.name]
        assert (found & true).sum() >= 0.95 * true.sum() and not (found & ~dilate(true, 4)).any()


@pytest.mark.parametrize("references", [1, 3])
def test_streaks_keep_their_direction_and_stay_dark_and_chips_stay_on_an_edge(references):
    def darkness(image, mask):
        return image[mask].mean() / image[dilate(mask, 6) & ~dilate(mask, 1)].mean()

    made = product("grained_strip", references)
    for d, sample in samples(made.support, "streak"):
        assert abs(np.degrees(regionprops(sample.mask.astype(int))[0].orientation)) < 10
        assert sample.image[sample.mask].mean() < 0.85 * d.normal.image()[sample.mask].mean()
        assert darkness(sample.image, sample.mask) == pytest.approx(
            darkness(d.reference.image(), d.reference.mask()), abs=0.05
        )
    rows = []
    for d, sample in samples(made.support, "chip"):
        ours, strip = np.nonzero(sample.mask)[1], np.nonzero(made.outlines[d.normal.name])[1]
        assert min(abs(ours.min() - strip.min()), abs(ours.max() - strip.max())) <= 2
        rows.append(np.nonzero(sample.mask)[0].mean())
    assert np.ptp(rows) > 30


def test_a_defect_goes_to_a_part_of_its_own_colour():
    support = product("coloured_caps", 6).support
    pairs = samples(support, "scratch", count=12)
    for d, _ in pairs:
        colours = [np.median(picture.image()[60:100, 60:100], (0, 1)) for picture in (d.reference, d.normal)]
        assert np.abs(colours[0] - colours[1]).max() < 10
    assert len({d.normal.name for d, _ in pairs}) > 4


def test_a_defect_goes_to_the_same_spot_of_any_of_several_parts():
    quarters = set()
    for d, sample in samples(product("scattered_parts").support, "spot", count=12):
        assert d.normal.image()[sample.mask].min() > 190  # the head, not the shank
        quarters.add(tuple(int(axis.mean() > 80) for axis in np.nonzero(sample.mask)))
    assert len(quarters) >= 3


def test_on_a_board_in_a_fixed_pose_a_defect_stays_on_its_component():
    for _, sample in samples(product("fixed_board", 1).support, "burn"):
        assert sample.mask[50:84, 96:130].sum() == sample.mask.sum()


def test_a_broken_tip_leaves_no_piece_floating_even_if_its_label_is_short():
    def nail(degrees, label=GOOD):
        u, v = axes((80, 80), degrees)
        part = ((u > -60) & (np.abs(v) < np.minimum(5, (64 - u) / 4))) | ((np.abs(u + 55) < 5) & (np.abs(v) < 14))
        broken = (u > 36) & (label != GOOD)
        image = np.where(part & ~broken, 60, 200).astype(np.uint8)[..., None].repeat(3, 2)
        return from_arrays(f"{label}{degrees}", label, image, part & (np.abs(u - 42) < 10) & (label != GOOD))

    support = Support("nails", tuple(nail(degrees) for degrees in range(0, 360, 45)), (nail(20, "broken"),))
    for _, sample in samples(support, "broken"):
        assert len(components(sample.image[..., 0] < 130)) == 1


def grey(name, pixels, mask=None):
    image = np.clip(pixels, 0, 255).astype(np.uint8)[..., None].repeat(3, 2)
    return from_arrays(name, GOOD if mask is None else "flaw", image, mask)


def weave(seed, degrees=0, period=6, mask=None):
    u, _ = axes((80, 80), degrees)
    pixels = 130 + 50 * np.sin(2 * np.pi * u / period + seed) + np.random.default_rng(seed).normal(0, 3, u.shape)
    return grey(f"{degrees}-{period}-{seed}", pixels if mask is None else np.where(mask, 20, pixels), mask)


@pytest.mark.parametrize(("degrees", "flip"), [(0, False), (90, False), (180, True), (270, True)])
def test_the_misfit_is_the_weighted_squared_difference_of_the_looks(degrees, flip):
    reference = from_arrays("r", "flaw", noise(0, (90, 110)), box((90, 110), 40, 50, 4, 9))
    normal, (defect,) = from_arrays("n", GOOD, noise(1, (90, 110))), defects_of(reference)
    around, pose = surroundings(defect), search.POSES.index((degrees, flip))

    def posed(cells):
        return np.rot90(cells[..., ::-1] if flip else cells, -degrees // 90, (-2, -1))

    # A quarter turn reverses a direction at twice the angle, and a mirror reverses its second part.
    signs = np.array([1, -1 if flip else 1]) * (-1) ** (degrees // 90)
    look, half = posed(around.look) * np.r_[1, 1, 1, 1, signs][:, None, None], len(around.weight) // 2
    against = [np.square(each * grain(reference) - grain(normal)).sum() for each in (signs, 1)]
    found = search.misfits(defect, normal)[pose]
    for row, column in [(half, half), (45, 60), (89 - half, 109 - half)]:
        seen = scene(normal, (90, 110))[:, row - half : row + half + 1, column - half : column + half + 1]
        expected = (posed(around.weight) * (seen - look) ** 2).sum()
        expected += search.GRAIN_WEIGHT * max(0, against[0] - against[1])
        assert found[row, column] == pytest.approx(expected, rel=1e-3)


@given(st.integers(0, 359), st.integers(-8, 8), st.integers(-8, 8))
def test_a_defect_turns_with_its_object(degrees, dx, dy):
    size = 128, 128
    key = box(size, 25, 56, 80, 14) | box(size, 25, 42, 24, 42) | box(size, 90, 70, 8, 12)
    nick, motion = box(size, 90, 62, 6, 6), similarity(middle(size), middle(size) + [dx, dy], degrees)
    normal = grey(f"{degrees} {dx} {dy}", np.where(warp_mask(key, motion, size), 50, 200))
    support = Support("keys", (normal,), (grey("nicked", np.where(key & ~nick, 50, 200), nick),))
    assert (
        np.linalg.norm(centroid(place(support, draw(support, 0, "flaw", 0)).mask) - apply(motion, centroid(nick))) < 3
    )


def test_a_cap_defect_lands_on_the_cap_of_other_vials(support):
    caps = replace(support, references=(rendered(20, "cap_dent"), rendered(21, "cap_dent")))
    for d, sample in samples(caps, "cap_dent", count=12):
        red, _, blue = d.normal.image()[sample.mask].T.astype(int)
        assert np.mean(blue > red + 25) > 0.8


def test_pits_stay_off_glare_and_spread_along_the_thread():
    pairs = samples(product("shiny_thread").support, "pit", count=24)
    assert max(d.normal.image()[sample.mask].mean() for d, sample in pairs) < 170
    assert np.ptp([centroid(sample.mask)[0] for _, sample in pairs]) > 60


def test_a_defect_goes_to_its_own_weave_in_step_and_does_not_turn():
    scratch = box((160, 160), 60, 50, 4, 40)
    others = [weave(seed, degrees, period) for seed in range(3) for degrees, period in ((60, 6), (0, 17))]
    support = Support("cloth", (*others, *map(weave, range(4))), (weave(9, mask=scratch),))
    places = set()
    for d in (draw(support, 0, "flaw", index) for index in range(12)):
        placement = place(support, d)
        ring = dilate(placement.mask, 6) & ~dilate(placement.mask, 2)
        assert d.normal.name.startswith("0-6-") and np.allclose(placement.matrix[:, :2], np.eye(2))
        assert np.abs(placement.carried[ring].astype(int) - d.normal.image()[ring]).mean() < 20
        places.add(tuple(centroid(placement.mask)))
    assert len(places) == 12


def test_a_defect_turns_where_the_grain_does():
    support = Support("wood", (weave(0, 90),), (weave(9, mask=box((160, 160), 60, 50, 4, 40)),))
    for _, sample in samples(support, "flaw"):
        assert abs(np.degrees(regionprops(sample.mask.astype(int))[0].orientation)) < 8


@pytest.mark.parametrize("lacking", ["edge", "weave", "colour", "room"])
def test_nothing_is_placed_where_nothing_fits(lacking):
    flaw, blank = box((160, 160), 70, 74, 10, 10), np.full((160, 160), 130)
    reference = {
        "edge": grey("r", np.where(box((160, 160), 0, 0, 160, 80), 30, 220), flaw),
        "weave": weave(0, mask=flaw),
        "colour": from_arrays("r", "flaw", np.full((160, 160, 3), (200, 40, 40), np.uint8), flaw),
        "room": grey("r", np.full((200, 400), 130), box((200, 400), 50, 50, 20, 300)),
    }[lacking]
    assert draw(Support("plates", (grey("n", blank),), (reference,)), 0, "flaw", 0) is None
    assert draw(Support("plates", (grey("n", blank),), (grey("r", blank - 90 * flaw, flaw),)), 0, "flaw", 0)


@pytest.mark.parametrize("coarseness", [0.3, 1, 3])
def test_a_random_texture_fits_though_no_place_matches_it(coarseness):
    def gravel(seed, mask=None):
        values = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(160, 160)), (0, 0), coarseness)
        return grey(f"{coarseness} {seed}", np.where(values > 0, 220, 40), mask)

    support = Support("gravel", tuple(map(gravel, range(4))), (gravel(9, box((160, 160), 70, 60, 12, 30)),))
    assert all(draw(support, 0, "flaw", index) for index in range(4))


def test_a_defect_that_is_larger_than_its_label_still_fits():
    blank = np.full((160, 160), 200)
    reference = grey("r", blank - 170 * box((160, 160), 62, 62, 26, 26), box((160, 160), 68, 68, 14, 14))
    assert draw(Support("plates", (grey("n", blank),), (reference,)), 0, "flaw", 0)


@given(st.integers(30, 300), st.integers(30, 300), st.floats(0, 1), st.floats(0, 1), st.integers(1, 200))
def test_a_defect_arrives_whole_on_a_frame_like_its_own_even_from_its_edge(height, width, y, x, length):
    mask = box((height, width), round(y * (height - 3)), round(x * (width - 1)), 3, length)
    normal, pixels = np.random.default_rng(0).integers(140, 170, (2, height, width))
    support = Support("plates", (grey("n", normal),), (grey("r", pixels - 90 * mask, mask),))
    assert place(support, draw(support, 0, "flaw", 0)).mask.sum() == mask.sum()


def test_a_frame_of_twice_the_resolution_gets_a_defect_of_twice_the_size():
    made = product("fixed_board", 1).support
    large = from_arrays("large", GOOD, cv2.resize(made.normals[0].image(), None, fx=2, fy=2))
    for _, sample in samples(replace(made, normals=(large,)), "burn", count=3):
        assert sample.mask[100:168, 192:260].sum() == pytest.approx(4 * made.references[0].mask().sum(), rel=0.15)


@given(st.integers(0, 90), st.integers(0, 90), st.integers(1, 30), st.integers(1, 30))
def test_an_allowed_region_is_never_left_however_small(support, top, left, height, width):
    region = box((96, 96), top, left, height, width)
    fenced = replace(support, allowed=from_arrays("a", "allowed", noise(0, (96, 96)), region))
    for method in (CutPaste, MarkPaste):
        for _, sample in samples(fenced, "stain", method, 2):
            assert sample.mask.any() and not (sample.mask & ~region).any()


@given(st.integers(0, 179), st.sampled_from([CutPaste, WarpPaste, MarkPaste]))
def test_a_hairline_stays_in_one_piece(degrees, method):
    line = cv2.ellipse(np.zeros((160, 160), np.uint8), (80, 80), (50, 20), degrees, 0, 150, 1) > 0
    support = Support("wood", (weave(0, 30),), (weave(9, mask=line),))
    for _, sample in samples(support, "flaw", method, 2):
        assert len(components(sample.mask)) == 1 and sample.mask.sum() > 0.3 * line.sum()
