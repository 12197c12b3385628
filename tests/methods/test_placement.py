"""Placement on rendered products whose true outlines are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from products import RENDERERS, axes, product
from skimage.measure import regionprops

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.foreground import foreground, is_texture
from defectbench.datasets.geometry import components, dilate
from defectbench.datasets.picture import GOOD, Support, from_arrays
from defectbench.methods.baselines import Procedural, WarpPaste
from defectbench.methods.controls import CutPaste

product = cache(product)


def samples(support, defect_type, method=CutPaste, count=8):
    draws = [draw(support, 0, defect_type, index) for index in range(count)]
    return list(zip(draws, method(method.Config(), support, 0, {}).generate(draws), strict=True))


@pytest.mark.parametrize("name", RENDERERS)
@pytest.mark.parametrize("method", [CutPaste, WarpPaste, Procedural])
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
def test_streaks_keep_their_direction_and_stay_dark_and_chips_keep_their_edge(references):
    made = product("grained_strip", references)
    shares = []
    for d, sample in samples(made.support, "streak"):
        assert abs(np.degrees(regionprops(sample.mask.astype(int))[0].orientation)) < 10
        shares.append(sample.image[sample.mask].mean() / d.normal.image()[sample.mask].mean())
    assert np.median(shares) == pytest.approx(0.65, abs=0.07) and max(shares) < 0.85
    rows = []
    for d, sample in samples(made.support, "chip"):
        assert abs(np.nonzero(sample.mask)[1].min() - np.nonzero(made.outlines[d.normal.name])[1].min()) <= 2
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


@pytest.mark.parametrize("texture", [None, True])
def test_on_a_board_in_a_fixed_pose_a_defect_stays_on_its_component(texture):
    for _, sample in samples(replace(product("fixed_board", 1).support, texture=texture), "burn"):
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
