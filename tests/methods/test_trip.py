"""What a perfect sample loses on its way through a window and an autoencoder."""

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionInpaintPipeline
from fakes import box, noise, rendered
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn

from defectbench.datasets.geometry import dilate, middle, similarity
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.mini.config import MiniConfig
from defectbench.methods.mini.networks import untrained_mini
from defectbench.methods.mini.training import Mini
from defectbench.methods.window import FEATHER, Window, with_rim
from defectbench.networks.block_dct import GREY_CHANNELS, BlockDct
from defectbench.runtime.compute import image_tensor
from studies.round_trip import finest_texture, through, window_on

ON_MINI, ON_FAST = window_on("cpu"), window_on("fast")
GREY_MINI = untrained_mini(GREY_CHANNELS)


def grey_noise(size):
    return (noise(0, size)[..., :1] // 2 + 60).repeat(3, 2)


@given(st.integers(1, 110), st.integers(1, 110), st.integers(0, 3), st.booleans())
def test_on_mini_a_defect_comes_back_within_a_grey_level(height, width, quarters, flip):
    image, mask = grey_noise((200, 240)), box((200, 240), 50, 60, height, width)
    pose = similarity(middle(mask.shape), middle(mask.shape), 90.0 * quarters, flip=flip)
    result = through(GREY_MINI, Window.around(mask, ON_MINI, pose), image, mask)
    assert np.abs(result.astype(int) - image)[mask].mean() < 1


@pytest.mark.parametrize("degrees", [10, 45])
def test_a_window_that_is_turned_freely_keeps_most_of_the_finest_texture(degrees):
    image, mask = grey_noise((200, 200)), box((200, 200), 80, 80, 40, 40)
    window = Window.around(mask, ON_MINI, similarity(middle(mask.shape), middle(mask.shape), degrees))
    assert finest_texture(through(GREY_MINI, window, image, mask), image, mask) > 0.8  # of white noise


def test_stable_diffusions_autoencoder_keeps_the_finest_texture_at_the_zoom_of_fast(with_real_autoencoder):
    backbone, image = Backbone.load(with_real_autoencoder["turbo"]), rendered(0, size=(256, 256)).image()
    zoom = Window.around(box((256, 256), 100, 100, 20, 20), ON_FAST).zoom
    # A part of that window, since the whole takes a minute.
    side, corner = round(160 / zoom), np.array([[1.0, 0, -100], [0, 1, -100]])
    mask = box((256, 256), 100, 100, side, side)
    result = through(backbone, Window(corner, (side, side), (160, 160)), image, mask)
    assert finest_texture(result, image, mask) >= 0.85


@given(st.integers(20, 900), st.integers(20, 900), st.floats(0.01, 1), st.floats(0.01, 1), st.booleans())
def test_a_window_keeps_the_frames_proportions_and_its_canvas_is_bounded(height, width, tall, wide, fast):
    config = ON_FAST if fast else ON_MINI
    window = Window.around(box((height, width), 0, 0, 1 + int(tall * height), 1 + int(wide * width)), config)
    assert np.abs(np.divide(window.canvas, window.zoom) - window.shape).max() <= 0.5 + max(window.shape) / 64 / 4
    assert np.prod(window.canvas) <= config.largest_size**2


def test_a_long_crack_is_not_scaled_down():
    assert Window.around(box((400, 400), 200, 50, 3, 300), ON_MINI).zoom == 1


@pytest.mark.parametrize(("side", "reach"), [(128, FEATHER), (1024, 10)])
def test_the_rim_that_is_hidden_grows_with_the_frame(side, reach):
    mask = box((side, side), 50, 50, 9, 9)
    assert (with_rim(mask) == dilate(mask, reach)).all()


def test_the_latent_of_a_lone_block_is_scipys_cosine_transform():
    autoencoder, image = BlockDct(GREY_CHANNELS), image_tensor([grey_noise((4, 4))])
    autoencoder.set_scales(torch.zeros(GREY_CHANNELS), torch.ones(GREY_CHANNELS))
    expected = dctn(image[0].numpy(), norm="ortho")[0].ravel()
    np.testing.assert_allclose(autoencoder.encode(image).latent_dist.mean.detach().ravel(), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_stock_diffusers_loads_mini(support, tmp_path):
    Mini(MiniConfig(unet_steps=1, crops=8)).train(support.normals, tmp_path)
    pipeline = StableDiffusionInpaintPipeline.from_pretrained(tmp_path / "model")
    image = image_tensor([support.normals[0].image()])
    decoded = pipeline.vae.decode(pipeline.vae.encode(image).latent_dist.sample()).sample
    assert (decoded - image).abs().mean() < 0.01
