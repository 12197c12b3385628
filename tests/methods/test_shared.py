"""Windows, the foreground and adapters."""

import cv2
import numpy as np
import pytest
import torch
from fakes import box, noise
from hypothesis import given
from hypothesis import strategies as st

from defectbench.datasets.geometry import dilate, middle, similarity, warp_mask
from defectbench.datasets.imaging.foreground import is_texture, silhouette
from defectbench.datasets.picture import Support, from_arrays
from defectbench.diffusion.adapters import add_lora
from defectbench.diffusion.painting import paint
from defectbench.methods.contract import Draw
from defectbench.methods.placement.defects import defects_of
from defectbench.methods.window import FEATHER, Window, WindowConfig

KEY = box((128, 128), 25, 56, 80, 14) | box((128, 128), 25, 42, 24, 42) | box((128, 128), 90, 70, 8, 12)


def photo(shape, inside, outside):
    pixels = (
        np.where(shape, inside, outside)
        + np.linspace(-8, 8, 128)
        + np.random.default_rng(0).normal(0, 1.5, shape.shape)
    )
    return np.dstack([pixels.astype(np.uint8)] * 3)


@given(st.integers(20, 400), st.integers(20, 400), st.floats(0, 1), st.floats(0, 1), st.integers(1, 200))
def test_pasting_a_window_changes_the_mask_and_nothing_away_from_it(height, width, y, x, extent):
    mask = box((height, width), int(y * (height - 1)), int(x * (width - 1)), extent, extent)
    normal, window = noise(0, (height, width)), Window.around(mask, WindowConfig())
    assert window.mask(mask).any() and warp_mask(mask, window.matrix, window.shape).sum() == mask.sum()
    result = window.paste(normal, mask, noise(1, window.canvas))
    assert (result == normal)[~dilate(mask, FEATHER)].all() and (result != normal)[mask].any()


def test_a_six_pixel_defect_survives_in_a_large_frame_even_beside_a_distant_one():
    normal, speck = np.full((1200, 1920, 3), 200, np.uint8), box((1200, 1920), 700, 1500, 6, 6)
    reference = from_arrays("specks", "speck", normal, speck | box((1200, 1920), 100, 100, 4, 4))
    mask = max((defect.outline() for defect in defects_of(reference)), key=np.sum)
    window = Window.around(mask, WindowConfig())
    canvas = np.where(window.mask(mask)[..., None], np.uint8(40), window.image(normal))
    assert (mask == speck).all() and window.paste(normal, mask, canvas)[mask].mean() < 70


@pytest.mark.parametrize("kind", ["dark", "bright", "transparent"])
def test_the_foreground_is_found(kind):
    outline = KEY & ~(cv2.erode(KEY.astype(np.uint8), None, iterations=2) > 0)
    image = {"dark": photo(KEY, 50, 200), "bright": photo(KEY, 210, 30), "transparent": photo(outline, 150, 200)}[kind]
    found = silhouette(from_arrays(kind, "good", image)).mask
    assert (found & KEY).sum() / (found | KEY).sum() > 0.85


def test_a_texture_is_told_from_an_object(support):
    weave = photo(np.indices((128, 128)).sum(0) % 8 < 4, 90, 160)
    for image in (weave, noise(0, (128, 128))):
        assert is_texture(Support("cloth", (from_arrays("a", "good", image),), ()))
    assert not is_texture(support)


def test_a_folded_adapter_computes_what_peft_does():
    network = torch.nn.ModuleDict({"conv": torch.nn.Conv2d(5, 7, 3, 2, 1)})
    add_lora(network, 2, ("conv",), alpha=8)
    layer, inputs = network["conv"], torch.randn(2, 5, 9, 9)
    torch.nn.init.normal_(layer.lora_B["default"].weight)
    torch.testing.assert_close(layer(inputs), type(layer).forward(layer, inputs), atol=1e-4, rtol=1e-4)


@given(st.floats(0, 360), st.booleans(), st.integers(0, 70))
def test_an_upright_window_shows_the_defect_in_its_references_pose_and_is_turned_back(degrees, flip, shift):
    size, centre = (128, 128), middle((128, 128))
    hook = box(size, 50, 58, 28, 7) | box(size, 50, 58, 7, 18)
    pose = similarity(centre, centre + shift * np.array([0.6, 0.6]), degrees, flip=flip)
    mask, normal = warp_mask(hook, pose, size), from_arrays("n", "good", np.full((*size, 3), 200, np.uint8))
    seen = []

    def painter(group, windows, normals, masks):
        seen.append(masks[0, 0].numpy() > 0)
        return normals - masks

    (image,) = paint([Draw("hook", 0, 0, normal, normal)], [mask], WindowConfig(), painter, [pose])
    assert np.median(image[mask]) == pytest.approx(200 - 127.5, abs=4)
    rows, columns = np.nonzero(seen[0])
    if shift < 40:  # near the border, the window also shows the mask's mirror image
        assert np.ptp(rows) > 1.2 * np.ptp(columns)
        assert rows.mean() < (rows.min() + rows.max()) / 2 and columns.mean() < (columns.min() + columns.max()) / 2
